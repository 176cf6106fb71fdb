#include "transport/ofi/keeper.hpp"

#include "transport/ofi/iface.hpp"

#include <pthread.h>

#include <csignal>

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_pause = 50us;
/// A hundred looks a second cost far less than 1% of a core.
constexpr Duration longest_pause = 10ms;

} // namespace

Keeper::~Keeper() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_one();
    if (thread_.joinable()) {
        thread_.join();
    }
}

Status Keeper::watch(OfiIface& iface) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
        // The thread inherits the mask, and so takes none of the program's signals.
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        Status started;
        try {
            thread_ = std::thread([this] { run(); });
        } catch (const std::system_error& error) {
            started = Status::error(WEFT_ERR_LIMIT, "cannot start a thread: ", error.what());
        }
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        WEFT_TRY(started);
    }
    if (std::find(ifaces_.begin(), ifaces_.end(), &iface) == ifaces_.end()) {
        ifaces_.push_back(&iface);
    }
    pause_ = shortest_pause;
    changed_.notify_one();
    return {};
}

void Keeper::forget(OfiIface& iface) {
    const std::lock_guard lock(mutex_);
    std::erase(ifaces_, &iface);
}

void Keeper::visit_all() {
    const std::lock_guard lock(mutex_);
    for (OfiIface* iface : ifaces_) {
        iface->visit();
    }
}

void Keeper::run() {
    pthread_setname_np(pthread_self(), "weft-ofi");
    std::unique_lock lock(mutex_);
    while (!stopping_) {
        bool worked = false;
        for (OfiIface* iface : ifaces_) {
            worked |= iface->visit_if_neglected();
        }
        pause_ = worked ? shortest_pause : std::min(pause_ + pause_ / 4, longest_pause);
        if (ifaces_.empty()) {
            changed_.wait(lock);
        } else {
            changed_.wait_for(lock, Duration(pause_));
        }
    }
}

} // namespace weft::ofi
