#include "waitable.hpp"

#include "endpoint.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace weft::fi {

Waitable::Watch::Watch() : set(epoll_create1(EPOLL_CLOEXEC)) {
    add(bell.fd());
}

void Waitable::Watch::add(int fd) const {
    epoll_event event{EPOLLIN, {}};
    if (epoll_ctl(set.fd(), EPOLL_CTL_ADD, fd, &event) != 0) {
        throw std::system_error(errno, std::generic_category());
    }
}

Waitable::~Waitable() {
    if (watch_ != nullptr) {
        turns().forget(watch_->bell);
    }
}

void Waitable::attach(Endpoint& endpoint) {
    if (std::find(endpoints_.begin(), endpoints_.end(), &endpoint) != endpoints_.end()) {
        return;
    }
    endpoints_.push_back(&endpoint);
    if (watch_ != nullptr) {
        watch_->add(endpoint.descriptor());
    }
}

void Waitable::detach(Endpoint& endpoint) {
    fault = 0; // If it was another endpoint's, the next poll finds it again.
    if (std::erase(endpoints_, &endpoint) > 0 && watch_ != nullptr) {
        epoll_ctl(watch_->set.fd(), EPOLL_CTL_DEL, endpoint.descriptor(), nullptr);
    }
}

const Waitable::Watch& Waitable::watch() {
    if (watch_ == nullptr) {
        auto made = std::make_unique<Watch>();
        for (const Endpoint* endpoint : endpoints_) {
            made->add(endpoint->descriptor());
        }
        watch_ = std::move(made);
    }
    return *watch_;
}

int Waitable::control(int command, void* argument) {
    if (command != FI_GETWAIT && command != FI_GETWAITOBJ) {
        return -FI_ENOSYS;
    }
    if (argument == nullptr) {
        return -FI_EINVAL;
    }
    if (command == FI_GETWAITOBJ) {
        *static_cast<fi_wait_obj*>(argument) = wait_ == FI_WAIT_UNSPEC ? FI_WAIT_FD : wait_;
        return 0;
    }
    if (!can_wait()) {
        return -FI_ENODATA;
    }
    *static_cast<int*>(argument) = watch().set.fd();
    return 0;
}

int Waitable::arm_unless(const std::function<bool()>& has_news) {
    if (!can_wait()) {
        return -FI_EINVAL;
    }
    // An ordinary turn would end by ringing this bell, and those of objects that were armed before.
    const std::lock_guard quiet_turn(turns());
    return turns().arm(endpoints_, watch().bell) && !has_news() ? 0 : -FI_EAGAIN;
}

} // namespace weft::fi
