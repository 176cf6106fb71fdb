// The checking provider's endpoint: what a posted operation must look like, and how it travels.
#include "ofi/checker/checker.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace checker {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t fragment_size = 48 * 1024;
constexpr unsigned char scribble = 0xa5;

/// In the abstract namespace.
sockaddr_un socket_name(const Name& name) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "\0weft-checker"};
    std::memcpy(&address.sun_path[16], name.data(), sizeof name);
    return address;
}

int open_socket() {
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

} // namespace

Adapter::Adapter(Domain& its_domain, const fi_info& info)
    : fid_ep{}, domain(its_domain), has_rma((info.caps & FI_RMA) != 0),
      writes_take_receives((info.mode & FI_RX_CQ_DATA) != 0) {
    std::random_device source;
    std::generate(name.begin(), name.end(), std::ref(source));
}

Adapter::~Adapter() {
    {
        const std::lock_guard lock(domain.mutex);
        stopping_ = true;
        --domain.children;
        if (queue != nullptr && table != nullptr) {
            queue->adapter = table->adapter = nullptr;
        }
    }
    if (is_enabled()) {
        eventfd_write(bell_, 1);
        thread_.join();
    }
    for (const auto& [peer, link] : links_) {
        close(link.socket);
    }
    close(socket_);
    close(bell_);
}

int Adapter::enable() {
    require(table != nullptr && queue != nullptr,
            "an endpoint needs an address vector and a queue");
    socket_ = open_socket();
    bell_ = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    const sockaddr_un address = socket_name(name);
    if (bell_ < 0 || bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address)) {
        return -FI_EMFILE;
    }
    thread_ = std::thread([this] { run(); });
    return 0;
}

// ---- Posting ------------------------------------------------------------------------------------

Adapter::Local Adapter::claim(const iovec* spans, void** descriptors, std::size_t count,
                              void* context, std::uint64_t right) {
    require(count == 1, "this provider takes one local range");
    Local local{context, reinterpret_cast<std::uint64_t>(spans->iov_base), spans->iov_len, 0};
    const void* descriptor = descriptors == nullptr ? nullptr : *descriptors;
    require(descriptor != nullptr, "FI_MR_LOCAL: a local buffer needs a descriptor");
    local.key = reinterpret_cast<std::uint64_t>(descriptor);
    const auto region = domain.regions.find(local.key);
    require(region != domain.regions.end() &&
                region->second->covers(local.address, local.length, right),
            "a descriptor must cover its buffer, with the right access");
    if (domain.direct) {
        require(context != nullptr && contexts_.insert(context).second,
                "FI_CONTEXT2: each pending operation needs a context of its own");
        std::memset(context, scribble, sizeof(fi_context2));
    }
    return local;
}

char* Adapter::bytes_of(const Local& local) const {
    const auto region = domain.regions.find(local.key);
    require(region != domain.regions.end(), "a registration must outlast its operations");
    return region->second->bytes + (local.address - region->second->address);
}

/// Null if the key, range or right is wrong.
char* Adapter::bytes_of(const Packet& packet, std::uint64_t right) const {
    const auto region = domain.regions.find(packet.key);
    return region != domain.regions.end() &&
                   region->second->covers(packet.address, packet.length, right)
               ? region->second->bytes + (packet.address - region->second->address)
               : nullptr;
}

void Adapter::complete(const Local& local, std::uint64_t flags, std::size_t length, int error,
                       std::uint32_t data) {
    if (contexts_.erase(local.context) != 0) {
        const auto* bytes = static_cast<const unsigned char*>(local.context);
        require(std::count(bytes, bytes + sizeof(fi_context2), scribble) == sizeof(fi_context2),
                "FI_CONTEXT2: the context is the provider's until completion");
    }
    queue->add(
        {.op_context = local.context, .flags = flags, .len = length, .data = data, .err = error});
}

/// A full queue, or a burst of refusals that only reading the completion queue ends.
bool Adapter::refuses_now() {
    require(is_enabled(), "an endpoint must be enabled before it is used");
    if (reads_until_room_ == 0 && domain.random() % 97 == 0) {
        reads_until_room_ = 1 + domain.random() % 4;
    }
    return reads_until_room_ > 0 || operations_.size() == queue_depth;
}

ssize_t Adapter::receive(const fi_msg& message) {
    if (receives_.size() == queue_depth) {
        return -FI_EAGAIN;
    }
    receives_.push_back(
        claim(message.msg_iov, message.desc, message.iov_count, message.context, FI_RECV));
    return 0;
}

ssize_t Adapter::send(const fi_msg& message, std::uint64_t flags) {
    require(!domain.direct || message.msg_iov->iov_len <= mtu,
            "efa-direct sends one packet at most");
    require((flags & FI_INJECT) == 0 || message.msg_iov->iov_len <= 32,
            "it injects 32 bytes at most");
    if (refuses_now()) {
        return -FI_EAGAIN;
    }
    start({.type = Type::send},
          claim(message.msg_iov, message.desc, message.iov_count, message.context, FI_SEND),
          message.addr, flags);
    return 0;
}

ssize_t Adapter::access(const fi_msg_rma& message, std::uint64_t flags, bool is_write) {
    require(has_rma, "RMA needs FI_RMA");
    require(is_write ? domain.options.device_writes : domain.options.device_reads,
            "emulated RMA never ends if the peer dies");
    require(message.rma_iov_count == 1 && message.rma_iov->len == message.msg_iov->iov_len,
            "RMA has one remote range, as long as the local one");
    require(message.msg_iov->iov_len <= domain.options.max_rma, "RMA is longer than the limit");
    require((flags & (FI_INJECT | FI_FENCE)) == 0, "RMA has no FI_INJECT and no FI_FENCE");
    require(message.rma_iov->key >> 32U == 0 && message.data >> 32U == 0,
            "keys and CQ data have four bytes");
    const auto peer = table->names.find(message.addr);
    const bool awaits_handshake =
        !domain.direct && peer != table->names.end() && !greeted_.contains(peer->second);
    if (refuses_now() || awaits_handshake) {
        return -FI_EAGAIN;
    }
    start({.type = is_write ? Type::write : Type::read,
           .address = message.rma_iov->addr,
           .key = message.rma_iov->key,
           .data = static_cast<std::uint32_t>(message.data)},
          claim(message.msg_iov, message.desc, message.iov_count, message.context,
                is_write ? FI_WRITE : FI_READ),
          message.addr, flags);
    return 0;
}

void Adapter::start(Packet whole, const Local& local, fi_addr_t to, std::uint64_t flags) {
    require(table->names.contains(to), "the destination must be in the address vector");
    require(whole.type != Type::send || local.length <= fragment_size,
            "this provider sends one fragment at most");
    whole.operation = ++last_operation_;
    whole.length = local.length;
    Operation& operation = operations_[whole.operation];
    operation = {whole, local, table->names[to], flags, 0, 0};
    // Even a short write is cut in two, so that its end may land before its start. One of aligned
    // 8-byte words is cut between them, which a channel's packets require (docs/gpu.md).
    const std::size_t unit = (whole.address | local.length) % 8 == 0 ? 8 : 1;
    const std::size_t half = (local.length / 2 / unit + 1) * unit;
    const std::size_t step =
        whole.type == Type::send ? fragment_size : std::clamp<std::size_t>(half, 64, fragment_size);
    for (std::size_t offset = 0; offset == 0 || offset < local.length; offset += step) {
        Packet fragment = whole;
        fragment.offset = offset;
        fragment.address += offset;
        fragment.length = std::min(step, local.length - offset);
        schedule(operation.to, fragment);
        ++operation.fragments_left;
    }
    eventfd_write(bell_, 1);
}

void Adapter::schedule(const Name& to, const Packet& packet, std::uint64_t least_delay_us) {
    // Now and then one is overtaken by many.
    const std::uint64_t most = domain.options.delay_us * (domain.random() % 64 == 0 ? 16 : 1);
    const std::chrono::microseconds delay(least_delay_us + domain.random() % (most + 1));
    delayed_.emplace(Clock::now() + delay, std::pair(to, packet));
}

bool Adapter::is_sending_to(const Name& peer) const {
    return std::any_of(operations_.begin(), operations_.end(),
                       [&](const auto& entry) { return entry.second.to == peer; });
}

void Adapter::progress() {
    reads_until_room_ -= reads_until_room_ > 0 ? 1 : 0;
    for (; needs_progress(); unexpected_.pop_front()) {
        greeted_.insert(unexpected_.front().first.from);
        deliver(unexpected_.front().first, unexpected_.front().second.data());
    }
}

// ---- The adapter's thread -----------------------------------------------------------------------

void Adapter::run() {
    std::vector<char> room(sizeof(Packet) + fragment_size);
    Clock::time_point next_probe = Clock::now();
    std::unique_lock lock(domain.mutex);
    while (!stopping_) {
        for (int left = 64; left > 0 && recv(socket_, room.data(), room.size(), 0) > 0; --left) {
            Packet packet;
            std::memcpy(&packet, room.data(), sizeof packet);
            arrived(packet, &room[sizeof packet]);
        }
        const Clock::time_point now = Clock::now();
        for (; !delayed_.empty() && delayed_.begin()->first <= now;
             delayed_.erase(delayed_.begin())) {
            links_[delayed_.begin()->second.first].waiting.push_back(
                delayed_.begin()->second.second);
        }
        // A peer may have died with packets that it had not answered.
        if (now >= next_probe) {
            next_probe = now + 50ms;
            for (auto& [peer, link] : links_) {
                if (link.waiting.empty() && is_sending_to(peer)) {
                    link.waiting.push_back({.type = Type::probe});
                }
            }
        }
        std::vector<pollfd> watched = {{socket_, POLLIN, 0}, {bell_, POLLIN, 0}};
        for (auto& [peer, link] : links_) {
            transmit(peer, link);
            if (!link.waiting.empty()) {
                watched.push_back({link.socket, POLLOUT, 0});
            }
        }
        const bool idle = delayed_.empty() && operations_.empty();
        const auto until = delayed_.empty() ? next_probe : delayed_.begin()->first;
        const timespec pause{0, std::clamp<long>((until - Clock::now()).count(), 0, 50'000'000)};
        lock.unlock();
        ppoll(watched.data(), watched.size(), idle ? nullptr : &pause, nullptr);
        if (eventfd_t count = 0; watched[1].revents != 0) {
            eventfd_read(bell_, &count);
        }
        lock.lock();
    }
}

void Adapter::transmit(const Name& to, Link& link) {
    if (domain.options.unreachable == 2) {
        link.waiting.clear();
    }
    const bool sends = !link.waiting.empty() && link.waiting.front().type == Type::send;
    if (domain.options.drop_first != 0 && sends && dropped_.insert(to).second) {
        return lose(to, domain.options.drop_first == 1 ? FI_ENOTCONN : 0);
    }
    if (link.socket < 0 && !link.waiting.empty()) {
        link.socket = open_socket();
        const sockaddr_un address = socket_name(to);
        if (domain.options.unreachable != 0 ||
            connect(link.socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
                0) {
            return lose(to, FI_EHOSTUNREACH);
        }
    }
    for (; !link.waiting.empty(); link.waiting.pop_front()) {
        Packet packet = link.waiting.front();
        packet.from = name;
        char* payload = nullptr;
        if (packet.type == Type::send || packet.type == Type::write) {
            const auto operation = operations_.find(packet.operation);
            if (operation == operations_.end()) {
                continue;
            }
            payload = bytes_of(operation->second.local) + packet.offset;
        } else if (packet.type == Type::data && packet.error == 0) {
            payload = bytes_of(packet, FI_REMOTE_READ);
            packet.error = payload == nullptr ? FI_EINVAL : 0;
        }
        std::array<iovec, 2> parts = {
            {{&packet, sizeof packet}, {payload, payload == nullptr ? 0 : packet.length}}};
        const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
        if (sendmsg(link.socket, &message, MSG_NOSIGNAL) < 0) {
            return errno == EAGAIN ? void() : lose(to, FI_ECONNABORTED);
        }
        // Only delivery completion waits for the target.
        if (packet.type == Type::write && (operations_[packet.operation].flags &
                                           (FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA)) == 0) {
            answered(packet, nullptr);
        }
    }
}

void Adapter::lose(const Name& peer, int error) {
    Link& link = links_[peer];
    close(link.socket);
    link = {};
    std::erase_if(operations_, [&](const auto& entry) {
        if (entry.second.to == peer) {
            complete(entry.second.local, 0, 0, error);
        }
        return entry.second.to == peer;
    });
}

void Adapter::arrived(Packet packet, const char* payload) {
    const bool is_stranger = domain.direct && !table->knows(packet.from);
    switch (packet.type) {
    case Type::send:
    case Type::mark:
        if (!domain.direct && packet.type == Type::send) {
            unexpected_.emplace_back(packet, std::string(payload, packet.length));
            queue->ring();
        } else if (!deliver(packet, payload)) {
            packet.type = Type::not_ready;
            return schedule(packet.from, packet, 300);
        }
        break;
    case Type::write:
        if (char* bytes = bytes_of(packet, FI_REMOTE_WRITE); bytes != nullptr && !is_stranger) {
            std::memcpy(bytes, payload, packet.length);
        } else {
            packet.error = is_stranger ? FI_ENOTCONN : FI_EINVAL;
        }
        break;
    case Type::read:
        packet.type = Type::data;
        packet.error = is_stranger ? FI_ENOTCONN : 0;
        return schedule(packet.from, packet);
    case Type::probe:
        return;
    default:
        return answered(packet, payload);
    }
    packet.type = Type::answer;
    schedule(packet.from, packet);
}

/// False if it needs a receive and there is none.
bool Adapter::deliver(const Packet& packet, const char* payload) {
    const bool is_mark = packet.type == Type::mark;
    Local local{};
    if (!is_mark || writes_take_receives) {
        if (receives_.empty()) {
            return false;
        }
        local = receives_.front();
        receives_.pop_front();
    }
    if (is_mark) {
        complete(local, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, packet.length, 0,
                 packet.data);
    } else {
        std::memcpy(bytes_of(local), payload, std::min(packet.length, local.length));
        complete(local, FI_MSG | FI_RECV, packet.length,
                 packet.length > local.length ? FI_ETRUNC : 0);
    }
    return true;
}

void Adapter::answered(const Packet& packet, const char* payload) {
    const auto found = operations_.find(packet.operation);
    if (found == operations_.end()) {
        return;
    }
    Operation& operation = found->second;
    if (packet.type == Type::not_ready) {
        return schedule(operation.to, operation.whole);
    }
    if (packet.type == Type::answer && operation.whole.type == Type::write &&
        (operation.flags & (FI_DELIVERY_COMPLETE | FI_REMOTE_CQ_DATA)) == 0) {
        return; // It was counted as it left.
    }
    if (packet.error != 0) {
        operation.error = packet.error;
    } else if (packet.type == Type::data) {
        std::memcpy(bytes_of(operation.local) + packet.offset, payload, packet.length);
    }
    if (--operation.fragments_left > 0) {
        return;
    }
    const Type type = operation.whole.type;
    if (type == Type::write && (operation.flags & FI_REMOTE_CQ_DATA) != 0 && operation.error == 0) {
        operation.whole.type = Type::mark;
        operation.fragments_left = 1;
        return schedule(operation.to, operation.whole);
    }
    complete(operation.local,
             type == Type::send ? FI_MSG | FI_SEND
                                : FI_RMA | (type == Type::read ? FI_READ : FI_WRITE),
             0, operation.error);
    operations_.erase(found);
}

} // namespace checker
