#include "transport/ofi/iface.hpp"

#include "transport/ofi/endpoint.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

/// A worker that cannot count on an event sleeps this long at first, and ever longer while idle.
constexpr Duration shortest_nap = 20us;
constexpr Duration longest_nap = 4ms;

/// libfabric cannot cancel an access but by closing the endpoint. Some never end while their target
/// is stopped or silent: a software provider's, and on EFA a write that needs a receive. This is
/// how long an aborted one may last if closing harms no other peer, and if it does.
constexpr Duration patience_alone = 200ms;
constexpr Duration patience_with_others = 10s;

Status system_failure(const char* what) {
    const int error = errno;
    return Status::error(error == EMFILE ? WEFT_ERR_LIMIT : WEFT_ERR_SYSTEM, "ofi: cannot ", what,
                         ": ", std::generic_category().message(error),
                         error == EMFILE ? " (raise the limit with ulimit -n)" : "");
}

bool watch_descriptor(const Descriptor& epoll, int fd) {
    epoll_event event{.events = EPOLLIN, .data = {}};
    return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

} // namespace

Status OfiIface::open() {
    epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    bell_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!epoll_.valid() || !bell_.valid() || !watch_descriptor(epoll_, bell_.get())) {
        return system_failure("make a descriptor to sleep on");
    }
    return {};
}

OfiIface::~OfiIface() {
    domain.keeper.forget(*this);
    const auto lingers = [](const std::unique_ptr<Path>& path) {
        return path != nullptr && path->is_lingering(Clock::now());
    };
    // Every path has been closed, and so has a deadline.
    while (port != nullptr && std::any_of(paths_.begin(), paths_.end(), lingers)) {
        if (pump() == 0) {
            std::this_thread::sleep_for(50us);
        }
    }
    close_port(Status::bare_error(WEFT_ERR_CANCELED));
}

Status OfiIface::open_port() {
    auto opened = std::make_unique<Port>(domain, buffers);
    WEFT_TRY(opened->open());
    if (opened->descriptor() >= 0 && !watch_descriptor(epoll_, opened->descriptor())) {
        return system_failure("watch the completion queue");
    }
    port = std::move(opened);
    return {};
}

void OfiIface::close_port(const Status& why) noexcept {
    if (port != nullptr && port->descriptor() >= 0) {
        // A forked child's copy of the descriptor would keep it in the set.
        epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, port->descriptor(), nullptr);
    }
    port.reset();
    lacks_receives_ = false;
    for (const std::unique_ptr<Path>& path : paths_) {
        if (path == nullptr) {
            continue;
        }
        try {
            path->port_closed(why);
        } catch (const std::bad_alloc&) {
            path->port_closed(Status::bare_error(WEFT_ERR_NO_MEMORY));
        }
    }
}

Result<std::unique_ptr<OfiEndpoint>> OfiIface::make_endpoint() {
    const std::lock_guard lock(mutex);
    if (port == nullptr) {
        WEFT_TRY(open_port());
    }
    if (free_indices_.empty()) {
        if (paths_.size() == wire::Mark::most_peers) {
            return Status::error(WEFT_ERR_LIMIT, "the worker has reached the limit of ",
                                 paths_.size(), " peers on ", domain.device.name);
        }
        free_indices_.reserve(paths_.size() + 1); // So that freeing a path cannot fail.
        paths_.emplace_back();
        free_indices_.push_back(static_cast<std::uint32_t>(paths_.size() - 1));
    }
    const std::uint32_t index = free_indices_.back();
    auto path = std::make_unique<Path>(*this, index);
    auto endpoint = std::make_unique<OfiEndpoint>(*this, *path);
    paths_[index] = std::move(path);
    free_indices_.pop_back();
    has_peers_.store(true, std::memory_order_relaxed);
    return endpoint;
}

Result<std::unique_ptr<Endpoint>> OfiIface::accept_peer(const PeerInfo& peer, Parcel& offer) {
    if (domain.device.is_loopback && !peer.neighbour) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "the peer is on another host, and ",
                             domain.device.name, " is a loopback device");
    }
    Result<std::unique_ptr<OfiEndpoint>> endpoint = make_endpoint();
    WEFT_TRY(endpoint.status());
    WEFT_TRY(domain.keeper.watch(*this));
    offer.put(wire::Offer{(*endpoint)->identity(), domain.capabilities().operations,
                          static_cast<std::uint32_t>(domain.frame_size())});
    offer.put_text(domain.protocol());
    return std::move(*endpoint);
}

Estimate OfiIface::estimate(const PathQuery& /*query*/) {
    return Estimate::usable(domain.capabilities().transfer_cost);
}

unsigned OfiIface::progress() {
    if (!has_peers_.load(std::memory_order_relaxed)) {
        return 0;
    }
    polled_.store(true, std::memory_order_relaxed);
    Lock lock(mutex);
    armed_ = false;
    unsigned work = pump() + (std::exchange(has_news_, false) ? 1 : 0);
    if (!watched_.empty()) [[unlikely]] {
        free_stuck_accesses(Clock::now());
    }
    // A path lets go of the lock only for its endpoint's sake, so nobody frees it meanwhile.
    List<Path, Ready> ready;
    ready.take_all(ready_);
    while (Path* path = ready.pop_front()) {
        work += path->deliver(lock);
    }
    if (work > 0) {
        nap_ = {};
    }
    return work;
}

unsigned OfiIface::pump() noexcept {
    try {
        const unsigned work = port != nullptr ? read_port() : 0;
        return watched_.empty() ? work : work + tend_paths();
    } catch (const std::bad_alloc&) {
        // Events may have been read and lost, and only this ends whatever waits for them.
        close_port(Status::bare_error(WEFT_ERR_NO_MEMORY));
        return 1;
    }
}

unsigned OfiIface::read_port() {
    unsigned work = 0;
    for (const Event& event : port->read()) {
        dispatch(event);
        ++work;
    }
    const ssize_t refused = port->replenish();
    if (!std::exchange(lacks_receives_, refused != 0) && refused == -FI_ENOMEM) [[unlikely]] {
        domain.services.log(WEFT_LOG_INFO, concat("ofi: ", buffers.shortage.message()));
    }
    return work;
}

void OfiIface::dispatch(const Event& event) {
    if (event.mark && event.error == 0) {
        if (Path* path = path_at(event.mark->index())) {
            path->mark_arrived(*event.mark);
        }
    }
    if (event.request == nullptr) {
        return;
    }
    if (event.request->role != Request::Role::receive) {
        event.request->path->request_ended(*event.request, event.error);
        return;
    }
    auto& buffer = static_cast<Buffer&>(*event.request);
    buffer.length = event.length;
    const bool is_frame = event.error == 0 && !event.mark && event.length >= sizeof(wire::Frame) &&
                          event.length <= domain.frame_size();
    Path* path = is_frame ? path_at(buffer.frame().index) : nullptr;
    if (path != nullptr && path->identity().nonce == buffer.frame().nonce) [[likely]] {
        path->frame_arrived(buffer);
    } else {
        buffers.give_back(buffer);
    }
}

unsigned OfiIface::tend_paths() {
    const Instant now = Clock::now();
    unsigned work = 0;
    for (Path* path = watched_.front(); path != nullptr;) {
        Path* next = watched_.next(*path);
        work += path->tend(now);
        if (path->is_spent()) {
            free_indices_.push_back(path->identity().index);
            paths_[free_indices_.back()].reset();
        }
        path = next;
    }
    return work;
}

void OfiIface::free_stuck_accesses(Instant now) {
    Instant since = never;
    for (Path* path = watched_.front(); path != nullptr; path = watched_.next(*path)) {
        since = std::min(since, path->stuck_since());
    }
    if (now < after(since, patience_alone)) {
        return;
    }
    const bool harms_others = std::any_of(paths_.begin(), paths_.end(), [&](const auto& path) {
        return path != nullptr && path->is_lingering(now);
    });
    if (!harms_others || now >= since + patience_with_others) {
        close_port(Status::error(WEFT_ERR_PEER_LOST, "ofi: the endpoint on ", domain.device.name,
                                 " had to be closed, since ", domain.device.provider,
                                 " did not end the transfers of a lost peer"));
    }
}

unsigned OfiIface::pump_for_worker() {
    const unsigned work = pump();
    has_news_ = has_news_ || work > 0;
    if ((has_news_ || !ready_.empty()) && std::exchange(armed_, false)) {
        rung_ = eventfd_write(bell_.get(), 1) == 0;
    }
    return work;
}

void OfiIface::visit() {
    // A round may only get as far as an error entry, or the end of a socket's buffer.
    constexpr int rounds = 4;
    const std::lock_guard lock(mutex);
    for (int round = 0; round < rounds; ++round) {
        pump_for_worker();
    }
}

void OfiIface::lose_link(const Status& why) {
    const std::lock_guard lock(mutex);
    for (const std::unique_ptr<Path>& path : paths_) {
        if (path != nullptr) {
            path->fail(why);
        }
    }
    pump_for_worker();
}

bool OfiIface::visit_if_neglected() {
    if (polled_.exchange(false, std::memory_order_relaxed)) {
        return false;
    }
    const Lock lock(mutex, std::try_to_lock);
    return lock.owns_lock() && pump_for_worker() > 0;
}

Duration OfiIface::arm() {
    const std::lock_guard lock(mutex);
    if (eventfd_t count = 0; std::exchange(rung_, false)) {
        eventfd_read(bell_.get(), &count);
    }
    const int waiting = port == nullptr ? 0 : port->arm();
    if (has_news_ || !ready_.empty() || waiting == -FI_EAGAIN) {
        return Duration::zero();
    }
    armed_ = true;
    if (!std::exchange(must_retry_, false) && waiting == 0 && watched_.empty() &&
        !lacks_receives_) {
        return forever;
    }
    nap_ = std::clamp(nap_ + nap_ / 4, shortest_nap, longest_nap);
    return nap_;
}

} // namespace weft::ofi
