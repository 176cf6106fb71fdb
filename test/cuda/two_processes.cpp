#include "cuda/two_processes.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

namespace weft::test {
namespace {

constexpr std::size_t most_descriptors = 8;

struct Packet {
    Packet() {
        header.msg_iov = &vector;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }

    /// The first byte is padding, since an empty packet looks like the end.
    std::array<std::byte, 1024> bytes{};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
    iovec vector{bytes.data(), bytes.size()};
    msghdr header{};
};

} // namespace

void Link::send(const Parcel& parcel) const {
    Packet packet;
    const std::size_t count = parcel.descriptors.size();
    CHECK(parcel.bytes.size() < packet.bytes.size() && count <= most_descriptors);
    std::copy(parcel.bytes.begin(), parcel.bytes.end(), packet.bytes.begin() + 1);
    packet.vector.iov_len = 1 + parcel.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    for (std::size_t index = 0; index < count; ++index) {
        reinterpret_cast<int*>(CMSG_DATA(rights))[index] = parcel.descriptors[index].get();
    }
    packet.header.msg_controllen = count == 0 ? 0 : CMSG_SPACE(count * sizeof(int));
    CHECK(sendmsg(socket_.get(), &packet.header, MSG_NOSIGNAL) > 0);
}

Parcel Link::receive() const {
    Packet packet;
    const ssize_t length = recvmsg(socket_.get(), &packet.header, MSG_CMSG_CLOEXEC);
    CHECK(length > 0);
    Parcel parcel;
    parcel.bytes.assign(packet.bytes.begin() + 1, packet.bytes.begin() + length);
    if (cmsghdr* rights = CMSG_FIRSTHDR(&packet.header)) {
        for (std::size_t index = 0; CMSG_LEN(index * sizeof(int)) < rights->cmsg_len; ++index) {
            parcel.descriptors.emplace_back(reinterpret_cast<int*>(CMSG_DATA(rights))[index]);
        }
    }
    return parcel;
}

void Link::meet() const {
    send({});
    CHECK(receive().bytes.empty());
}

void run_pair(const std::function<void(const Link&)>& owner,
              const std::function<void(const Link&)>& accessor) {
    std::array<int, 2> ends{};
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        close(ends[0]);
        owner(Link(ends[1]));
        _exit(0);
    }
    close(ends[1]);
    const Link link(ends[0]);
    accessor(link);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQUAL(status, 0);
}

} // namespace weft::test
