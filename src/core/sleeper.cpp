#include "core/sleeper.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

namespace weft {

Result<Sleeper> Sleeper::create() {
    Sleeper sleeper;
    sleeper.epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    if (!sleeper.epoll_.valid()) {
        return system_error("create an epoll descriptor");
    }
    return sleeper;
}

Status Sleeper::add(int fd) const {
    epoll_event event{.events = EPOLLIN, .data = {}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
        return system_error("watch a descriptor");
    }
    return {};
}

Status Sleeper::set_alarm(Duration delay) {
    if (delay == forever && !alarm_is_set_) {
        return {};
    }
    if (!timer_.valid()) {
        Descriptor timer(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
        if (!timer.valid()) {
            return system_error("create a timer");
        }
        WEFT_TRY(add(timer.get()));
        timer_ = std::move(timer);
    }
    alarm_is_set_ = delay != forever;
    const itimerspec when{.it_interval = {},
                          .it_value = alarm_is_set_ ? to_timespec(delay) : timespec{}};
    if (timerfd_settime(timer_.get(), 0, &when, nullptr) != 0) {
        return system_error("set a timer");
    }
    return {};
}

} // namespace weft
