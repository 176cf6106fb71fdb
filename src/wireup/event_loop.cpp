#include "wireup/event_loop.hpp"

#include "base/system.hpp"

#include <sys/epoll.h>

namespace weft {

Result<EventLoop> EventLoop::create() {
    Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll.valid()) {
        return system_error("create an epoll descriptor");
    }
    return EventLoop(std::move(epoll));
}

void EventLoop::run_once(Instant deadline) const {
    epoll_event event{};
    if (wait_readable(epoll_.get(), deadline) && epoll_wait(epoll_.get(), &event, 1, 0) == 1) {
        // A copy, since the handler may end its own watch.
        const std::function<void()> handler = static_cast<Watch*>(event.data.ptr)->handler_;
        handler();
    }
}

Watch::~Watch() {
    if (events_ != 0) {
        epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
    }
}

Status Watch::want(std::uint32_t events) {
    if (events == events_) {
        return {};
    }
    int change = EPOLL_CTL_MOD;
    if (events_ == 0 || events == 0) {
        change = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_ADD;
    }
    epoll_event event{.events = events, .data = {.ptr = this}};
    if (epoll_ctl(loop_.epoll_.get(), change, fd_, &event) != 0) {
        return system_error("watch a descriptor");
    }
    events_ = events;
    return {};
}

} // namespace weft
