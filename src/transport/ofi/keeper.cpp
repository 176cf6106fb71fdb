#include "transport/ofi/keeper.hpp"

#include "transport/module_thread.hpp"
#include "transport/ofi/iface.hpp"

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
        WEFT_TRY(modules::start_thread(thread_, "weft-ofi", [this] { run(); }));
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

void Keeper::lose_link(const OfiDomain& domain, const Status& why) {
    const std::lock_guard lock(mutex_);
    for (OfiIface* iface : ifaces_) {
        if (&iface->domain == &domain) {
            iface->lose_link(why);
        }
    }
}

void Keeper::run() {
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
