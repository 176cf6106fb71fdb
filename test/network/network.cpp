#include "network/network.hpp"

#include "resource/peer.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>

#include <bit>
#include <cstdlib>
#include <filesystem>

namespace weft::test {
namespace {

Descriptor current_host() {
    Descriptor host(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
    CHECK(host.valid());
    return host;
}

bool run_ip(const std::string& host, const std::string& commands) {
    const std::string line = "PATH=$PATH:/usr/sbin:/sbin nsenter --net=" + host +
                             " ip -batch - <<END\n" + commands + "\nEND";
    return std::system(line.c_str()) == 0;
}

sockaddr_in loopback(std::uint16_t port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
}

int option_of(int fd, int level, int name) {
    int value = 0;
    socklen_t length = sizeof value;
    return getsockopt(fd, level, name, &value, &length) == 0 ? value : -1;
}

} // namespace

Network::Network() : owner_(getpid()) {
    enter_new_namespaces(CLONE_NEWNET);
    hosts_[0] = current_host();
    CHECK(unshare(CLONE_NEWNET) == 0);
    hosts_[1] = current_host();
    if (!run_ip(path_of(1), "link add eth1 type veth peer name eth1 netns " + path_of(0))) {
        skip("cannot make a veth pair, for which ip and nsenter are needed too");
    }
    for (const int host : {0, 1}) {
        ip(host, "link set lo up\naddress add 192.0.2." + show(host + 1) +
                     "/24 dev eth1\nlink set eth1 up");
    }
    setenv("TEST_RANK_NETNS", (path_of(0) + ',' + path_of(1)).c_str(), 1);
    unsetenv("WEFT_TCP_INTERFACES");
}

std::string Network::path_of(int host) const {
    return "/proc/" + show(owner_) + "/fd/" + show(hosts_.at(static_cast<std::size_t>(host)).get());
}

void Network::ip(int host, const std::string& commands, Where where) const {
    if (!run_ip(path_of(host), commands)) {
        where.blame("ip failed at: " + commands);
    }
}

void Network::enter(int host) const {
    CHECK(setns(hosts_.at(static_cast<std::size_t>(host)).get(), CLONE_NEWNET) == 0);
}

Side Network::side(int host, const Setup& setup, Where where) const {
    enter(host);
    return Side(setup, where);
}

void Network::silence(bool silent) const {
    // Frames for a hardware address that nobody has vanish without a word to their sender.
    for (const int host : {0, 1}) {
        ip(host, std::string("neighbour ") + (silent ? "replace" : "del") + " 192.0.2." +
                     show(2 - host) + " lladdr 02:00:00:00:00:99 dev eth1");
    }
}

RawSocket RawSocket::dial(std::uint16_t port, Where where) {
    RawSocket made;
    made.fd_ = Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = loopback(port);
    if (connect(made.fd_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        where.blame("cannot dial port " + show(port));
    }
    return made;
}

RawSocket RawSocket::bound(bool listens, std::uint16_t port, Where where) {
    RawSocket made;
    made.fd_ = Descriptor(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const sockaddr_in address = loopback(port);
    if (bind(made.fd_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        (listens && listen(made.fd_.get(), 16) != 0)) {
        where.blame("cannot take port " + show(port));
    }
    return made;
}

std::uint16_t RawSocket::port() const {
    sockaddr_in address{};
    socklen_t length = sizeof address;
    CHECK(getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&address), &length) == 0);
    return ntohs(address.sin_port);
}

RawSocket RawSocket::accept(Where where) const {
    RawSocket made;
    const auto accepted = [&] {
        made.fd_ = Descriptor(accept4(fd_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        return made.fd_.valid();
    };
    wait_until(accepted, "a caller", {}, where);
    return made;
}

void RawSocket::send(Bytes bytes) const {
    CHECK_EQUAL(::send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

std::vector<std::byte> RawSocket::receive(std::size_t length, Where where) const {
    std::vector<std::byte> bytes(length);
    if (recv(fd_.get(), bytes.data(), length, MSG_WAITALL) != std::ssize(bytes)) {
        where.blame("the connection ended before " + show(length) + " bytes had come");
    }
    return bytes;
}

bool RawSocket::has_ended() const {
    const ssize_t count = recv(fd_.get(), nullptr, mib, MSG_DONTWAIT | MSG_TRUNC);
    return count == 0 || (count < 0 && errno != EAGAIN);
}

std::uint16_t port_in(const WorkerAddress& address) {
    return std::bit_cast<PackedAddress>(address).port;
}

std::vector<int> connections(bool of_transport) {
    std::vector<int> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
        const int fd = std::stoi(entry.path().filename());
        if (option_of(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
            option_of(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0 &&
            (option_of(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT) > 0) == of_transport) {
            found.push_back(fd);
        }
    }
    return found;
}

void poll_together(Side& one, Side& other) {
    one.neighbours.push_back(other.worker);
    other.neighbours.push_back(one.worker);
}

void exercise(Side& side, weft_ep* ep, Side& target, Where where) {
    const std::vector<weft_worker*> before = side.neighbours;
    side.neighbours.push_back(target.worker);
    for (const std::size_t length : {std::size_t{8}, 300 * kib + 1}) {
        const Window window = target.window(WEFT_MEMORY_HOST, length, 1);
        const Buffer local(WEFT_MEMORY_HOST, length);
        side.get(ep, local.data(), length, window.key, 0, where);
        local.check_all(1, {}, where);
        local.fill(2);
        side.put(ep, local.data(), length, window.key, 0, where);
        window.check_all(2, {}, where);
    }
    side.neighbours = before;
}

bool used_only(const Side& side, std::string_view transport) {
    const std::uint64_t count = side.counted({.transport = transport}).count;
    return count > 0 && count == side.counted().count;
}

std::chrono::milliseconds since(std::chrono::steady_clock::time_point start) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() -
                                                                 start);
}

} // namespace weft::test
