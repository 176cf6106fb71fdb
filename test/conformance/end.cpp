#include "conformance/end.hpp"

#include "base/system.hpp"
#include "cuda/gpu.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <map>

namespace weft::test {
namespace {

constexpr std::size_t largest_parcel = 64 * kib;
constexpr std::size_t most_descriptors = 32;

Settings default_settings() {
    Settings::Pairs environment = Settings::process_environment();
    Result<Settings> settings = Settings::load(
        environment, {{"TRANSPORTS", "all"}, {"CMA_PERMIT_PEERS", "y"}, {"TCP_INTERFACES", "lo"}});
    check_ok(settings.status());
    return std::move(*settings);
}

/// One datagram, whose first byte is only there so that it is never empty.
struct Envelope {
    explicit Envelope(std::size_t length) : bytes(1 + length), part{bytes.data(), bytes.size()} {
        header.msg_iov = &part;
        header.msg_iovlen = 1;
        header.msg_control = control.data();
        header.msg_controllen = control.size();
    }

    std::vector<std::byte> bytes;
    iovec part;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
    msghdr header{};
};

void send_parcel(int line, const Parcel& parcel) {
    CHECK(parcel.bytes.size() <= largest_parcel && parcel.descriptors.size() <= most_descriptors);
    Envelope envelope(parcel.bytes.size());
    std::copy(parcel.bytes.begin(), parcel.bytes.end(), envelope.bytes.begin() + 1);
    const std::size_t length = parcel.descriptors.size() * sizeof(int);
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_len = CMSG_LEN(length);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    auto* next = reinterpret_cast<int*>(CMSG_DATA(rights));
    for (const Descriptor& descriptor : parcel.descriptors) {
        *next++ = descriptor.get();
    }
    envelope.header.msg_controllen = length == 0 ? 0 : CMSG_SPACE(length);
    CHECK(sendmsg(line, &envelope.header, 0) > 0);
}

Parcel receive_parcel(int line) {
    Envelope envelope(largest_parcel);
    const ssize_t length = recvmsg(line, &envelope.header, 0);
    CHECK(length > 0);
    Parcel parcel;
    parcel.bytes.assign(envelope.bytes.begin() + 1, envelope.bytes.begin() + length);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
        for (const int fd : std::span(reinterpret_cast<const int*>(CMSG_DATA(rights)),
                                      (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int))) {
            parcel.descriptors.emplace_back(fd);
        }
    }
    return parcel;
}

/// The test owns the socket, and closes it only when both ends have finished.
class LoopbackStream final : public Stream {
public:
    LoopbackStream(int fd, std::thread& farewell) : fd_(fd), farewell_(farewell) {}
    ~LoopbackStream() override {
        farewell_ = std::thread([fd = fd_, unsent = std::move(unsent_)] {
            pollfd room{fd, POLLOUT, 0};
            for (Bytes left = unsent; !left.empty() && ::poll(&room, 1, 5'000) == 1;) {
                const ssize_t sent = send(fd, left.data(), left.size(), MSG_NOSIGNAL);
                left = left.subspan(sent < 0 ? left.size() : static_cast<std::size_t>(sent));
            }
            shutdown(fd, SHUT_WR);
        });
    }

    [[nodiscard]] int descriptor() const override { return fd_; }
    void leave_behind(Bytes unsent) override {
        unsent_.insert(unsent_.end(), unsent.begin(), unsent.end());
    }

private:
    int fd_;
    std::thread& farewell_;
    std::vector<std::byte> unsent_;
};

/// A Unix socket pair and a TCP connection over loopback.
class Cable {
public:
    Cable() {
        std::array<int, 2> line{};
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line.data()) == 0);
        const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
        sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        auto* name = reinterpret_cast<sockaddr*>(&address);
        socklen_t length = sizeof address;
        CHECK(bind(listener.get(), name, length) == 0 && listen(listener.get(), 1) == 0);
        CHECK(getsockname(listener.get(), name, &length) == 0);
        streams_[0] = Descriptor(socket(AF_INET, SOCK_STREAM, 0));
        CHECK(::connect(streams_[0].get(), name, length) == 0);
        streams_[1] = Descriptor(accept(listener.get(), nullptr, nullptr));
        for (const std::size_t index : {0, 1}) {
            const int yes = 1;
            lines_[index] = Descriptor(line[index]);
            CHECK(fcntl(streams_[index].get(), F_SETFL, O_NONBLOCK) == 0);
            CHECK(setsockopt(streams_[index].get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) ==
                  0);
        }
    }

    [[nodiscard]] Wires wires(std::size_t end) const {
        return {lines_[end].get(), streams_[end].get()};
    }

private:
    std::array<Descriptor, 2> lines_;
    std::array<Descriptor, 2> streams_;
};

struct Found {
    Operations operations = 0;
    std::string missing;
};

/// A child looks, since libfabric keeps the devices that it has opened, and they are of no use to
/// the processes that are forked afterwards.
std::map<std::string, Found> find_transports() {
    std::array<int, 2> line{};
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line.data()) == 0);
    const pid_t child = fork();
    if (child == 0) {
        Parcel list;
        for (const Host host; const TransportSlot& slot : host.transports.slots()) {
            list.put_text(slot.transport);
            list.put(slot.domain != nullptr ? slot.domain->capabilities().operations
                                            : Operations{});
            list.put_text(slot.domain != nullptr ? "" : slot.missing);
        }
        send_parcel(line[1], list);
        _exit(0);
    }
    close(line[1]);
    Parcel list = receive_parcel(line[0]);
    close(line[0]);
    waitpid(child, nullptr, 0);
    std::map<std::string, Found> found;
    Found one;
    for (std::string name;
         list.take_text(name) && list.take(one.operations) && list.take_text(one.missing);) {
        found.try_emplace(name, one);
    }
    return found;
}

void test_rule(const std::string& transport, Operations needs, Rule rule) {
    gpu_missing(); // Asked once here, it is known to all the processes.
    auto& tested = *static_cast<std::atomic<bool>*>(
        mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    const auto play = [&](Relation relation, int index, const Cable& cable) {
        End end(transport, relation, index, cable.wires(index));
        if (end.connect() && end.can(needs) && rule(end)) {
            tested = true;
        }
        end.barrier();
    };
    const Cable between_processes;
    run_processes(2, [&](const Process& process) {
        set_subject("between processes");
        play(Relation::other_process, process.index(), between_processes);
    });
    run_processes(1, [&](const Process& /*process*/) {
        set_subject("between workers");
        const Cable cable;
        std::thread second([&] { play(Relation::other_worker, 1, cable); });
        play(Relation::other_worker, 0, cable);
        second.join();
        set_subject("within a worker");
        play(Relation::same_worker, 0, Cable());
    });
    if (!tested) {
        skip("it applies to no peer or memory here");
    }
}

} // namespace

void check_ok(const Status& status, Where where) {
    if (!status.ok()) {
        where.blame("status " + show(status.code()) + ": " + status.message());
    }
}

bool add_rule(const char* name, Operations needs, Rule rule) {
    return add_tests_later([=] {
        static const std::map<std::string, Found> all = find_transports();
        for (const auto& entry : all) {
            const auto run = [=] {
                if (!entry.second.missing.empty()) {
                    skip(entry.second.missing);
                }
                test_rule(entry.first, needs, rule);
            };
            // A missing transport is reported by the rules that hold for all.
            if ((needs & ~entry.second.operations) == 0) {
                add_test(entry.first + '_' + name, run, 120);
            }
        }
    });
}

Host::Host()
    : settings(default_settings()),
      topology(
          "", [this] { return transports.survey(); }, [](weft_log_level, std::string_view) {}),
      transports(settings, log, topology) {
    check_ok(transports.open());
}

const TransportSlot& Host::slot(const std::string& transport) const {
    const std::vector<TransportSlot>& slots = transports.slots();
    return *std::find_if(slots.begin(), slots.end(),
                         [&](const TransportSlot& one) { return one.transport == transport; });
}

bool Inbox::receive(std::uint8_t type, Bytes header, Bytes payload) {
    CHECK(breakage.ok() && partial_.empty());
    if (admit && !admit(type)) {
        return false;
    }
    messages.push_back({type, {header.begin(), header.end()}, {payload.begin(), payload.end()}});
    return true;
}

bool Inbox::receive_bulk(std::uint8_t type, Bytes header, Payload& payload) {
    CHECK(breakage.ok() && payload.left() > 0);
    if (admit && !admit(type)) {
        return false;
    }
    partial_.resize(payload.length);
    const std::size_t position = payload.position;
    const std::size_t count = payload.read(&partial_[position], std::min(gulp, payload.left()));
    CHECK(count <= gulp && payload.position == position + count);
    if (payload.left() == 0) {
        messages.push_back({type, {header.begin(), header.end()}, std::exchange(partial_, {})});
    }
    return count < gulp || payload.left() == 0;
}

void Outcome::complete(Status how) {
    CHECK(std::exchange(pending_, false)); // Once, and never from the call that starts the work.
    CHECK(how.ok() || how.failed());
    status = std::move(how);
    ended = true;
}

bool Outcome::started(Status returned) {
    pending_ = returned.is_pending();
    ended = !pending_ && !returned.is_again();
    if (ended) {
        status = std::move(returned);
    }
    return pending_ || ended;
}

End::End(const std::string& transport, Relation how, int index, Wires wires)
    : relation(how), self(index), other(how == Relation::same_worker ? index : 1 - index),
      domain(*host.slot(transport).domain), capabilities(domain.capabilities()),
      copier(host.transports.gpu() != nullptr ? host.transports.gpu()->open_copier() : nullptr),
      wires_(wires) {
    Result<std::unique_ptr<Iface>> opened = domain.open_iface(copier.get());
    check_ok(opened.status());
    iface = std::move(*opened);
    peer.context.fill(static_cast<std::uint8_t>(1 + other));
    peer.neighbour = true;
    peer.same_process = relation != Relation::other_process;
    peer.same_worker = relation == Relation::same_worker;
    Parcel process;
    process.put(getpid());
    CHECK(exchange(std::move(process)).take(peer.process));
}

End::~End() {
    endpoint.reset();
    if (farewell_.joinable()) {
        farewell_.join();
    }
}

bool End::connect() {
    const auto serves = [](const Status& status) {
        CHECK(status.ok() || *status.message() != '\0');
        if (status.code() != WEFT_ERR_UNSUPPORTED) {
            check_ok(status);
        }
        return status.ok();
    };
    if (capabilities.needs_stream && peer.same_worker) {
        return false; // A stream has two ends, and here there is one endpoint.
    }
    Parcel offer;
    Result<std::unique_ptr<Endpoint>> accepted = iface->accept_peer(peer, offer);
    if (!agree(serves(accepted.status()))) {
        return false;
    }
    Parcel theirs = exchange(std::move(offer));
    if (!agree(serves((*accepted)->connect(theirs)))) {
        return false;
    }
    endpoint = std::move(*accepted);
    if (capabilities.needs_stream) {
        endpoint->take_stream(std::make_unique<LoopbackStream>(wires_.stream, farewell_));
    }
    endpoint->activate(inbox);
    return true;
}

Parcel End::exchange(Parcel parcel, bool quiet, Where where) {
    if (relation == Relation::same_worker) {
        return parcel;
    }
    send_parcel(wires_.line, parcel);
    pollfd line{wires_.line, POLLIN, 0};
    const auto has_come = [&] { return ::poll(&line, 1, 0) == 1; };
    if (quiet) {
        wait_until(has_come, "the other end", {}, where);
    } else {
        poll_until(has_come, "the other end", where);
    }
    return receive_parcel(wires_.line);
}

bool End::agree(bool yes) {
    Parcel parcel;
    parcel.put(yes);
    bool theirs = false;
    CHECK(exchange(std::move(parcel), true).take(theirs));
    return yes && theirs;
}

void End::poll() {
    unsigned work = copier != nullptr ? copier->progress() : 0;
    work += iface->needs_progress() ? iface->progress() : 0;
    if (iface->gathers()) {
        iface->push();
    }
    if (work == 0) {
        std::this_thread::sleep_for(10us);
    }
}

void End::poll_until(const std::function<bool()>& done, const std::string& what, Where where) {
    wait_until(
        done, what, [this] { poll(); }, where);
}

void End::sleep_and_poll() {
    constexpr Duration patience = 20s;
    const Duration allowed = iface->arm();
    if (allowed > Duration::zero() &&
        !wait_readable(iface->descriptor(), Clock::now() + std::min(allowed, patience))) {
        CHECK(allowed < patience); // Otherwise it has slept through its work.
    }
    poll();
}

bool End::can(Operations wanted) const {
    return (wanted & ~(capabilities.operations & ~endpoint->lacks())) == 0;
}

Memory End::memory(weft_memory_kind kind, std::size_t size, std::uint64_t seed) const {
    if (kind != WEFT_MEMORY_SHARED) {
        Memory made{Buffer(kind, size), {}};
        made.fill(seed);
        Identified identified;
        if (needs_gpu(kind)) {
            check_ok(host.transports.gpu()->identify(made.data(), size, identified));
        }
        made.range = {made.data(), size, identified.memory};
        return made;
    }
    const std::size_t length = size + 2 * Buffer::guard;
    Result<Descriptor> file = create_shared_file("weft-test", length);
    check_ok(file.status());
    Result<Mapping> mapping = Mapping::map(*file, 0, length, Mapping::Use::user_writable);
    check_ok(mapping.status());
    const auto owner =
        std::make_shared<std::pair<Descriptor, Mapping>>(std::move(*file), std::move(*mapping));
    Memory made{Buffer(kind, size, std::shared_ptr<void>(owner, owner->second.data())), {}};
    made.fill(seed);
    made.range = {made.data(), size, {kind}, true, owner->first.get(), Buffer::guard};
    return made;
}

} // namespace weft::test
