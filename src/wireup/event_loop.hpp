// The service thread's wait for its descriptors.
#pragma once

#include "base/clock.hpp"

#include <weft/transport/parcel.hpp>

#include <cstdint>
#include <functional>

namespace weft {

class EventLoop {
public:
    static Result<EventLoop> create();

    /// Waits until the deadline for one ready descriptor, and calls its handler. Only one, so that
    /// a handler is free to end other watches.
    void run_once(Instant deadline) const;

private:
    friend class Watch;
    explicit EventLoop(Descriptor epoll) : epoll_(std::move(epoll)) {}

    Descriptor epoll_;
};

/// Calls a handler while a descriptor is ready. It must end before the descriptor is closed.
class Watch : Immovable {
public:
    Watch(const EventLoop& loop, int fd, std::function<void()> handler)
        : loop_(loop), fd_(fd), handler_(std::move(handler)) {}
    ~Watch();

    /// EPOLLIN and EPOLLOUT; 0 to pause. A watch begins paused.
    Status want(std::uint32_t events);

private:
    friend class EventLoop;

    const EventLoop& loop_;
    int fd_;
    std::uint32_t events_ = 0;
    std::function<void()> handler_;
};

} // namespace weft
