#include "turns.hpp"

#include "../common/signals.hpp"
#include "endpoint.hpp"

#include <algorithm>
#include <optional>

namespace weft::fi {
namespace {

using namespace std::chrono_literals;

/// Weft's own default: about what a sleep and a wake-up cost.
constexpr auto spin_time = 50us;
/// How long the helper keeps out of the way of a program that makes calls itself.
constexpr auto stand_back_time = 1ms;
/// A sender that had a backlog soon has another, and should not start a thread for each.
constexpr auto helper_idle_time = 100ms;

} // namespace

Turns::~Turns() {
    if (helper_.joinable()) {
        {
            const std::lock_guard turn(mutex_);
            helper_must_leave_ = true;
            wake_sleepers();
        }
        helper_.join();
    }
}

void Turns::end_locked_turn() {
    ++turns_ended_;
    if (has_sleepers_.load(std::memory_order_relaxed)) { // Set in a turn, so the mutex orders it.
        wake_sleepers();
    }
    if (helper_has_left_) {
        helper_.join();
        helper_has_left_ = false;
        if (!always_locks_) {
            locks_ = false;
        }
    }
    mutex_.unlock();
}

void Turns::wake_sleepers() {
    const std::lock_guard guard(sleepers_mutex_);
    for (const Bell* bell : sleepers_) {
        bell->ring();
    }
    sleepers_.clear();
    has_sleepers_ = false;
}

bool Turns::arm(std::span<Endpoint* const> endpoints, const Bell& bell) {
    forget(bell);
    bell.clear();
    if (progress(endpoints)) {
        return false;
    }
    if (!std::all_of(endpoints.begin(), endpoints.end(), std::mem_fn(&Endpoint::arm))) {
        wake_sleepers(); // Arming makes progress too, perhaps on their behalf.
        return false;
    }
    const std::lock_guard guard(sleepers_mutex_);
    sleepers_.push_back(&bell);
    has_sleepers_ = true;
    return true;
}

void Turns::forget(const Bell& bell) {
    const std::lock_guard guard(sleepers_mutex_);
    std::erase(sleepers_, &bell);
}

bool Turns::progress(std::span<Endpoint* const> endpoints) {
    bool worked = false;
    for (Endpoint* endpoint : endpoints) {
        worked |= endpoint->progress_and_tell();
    }
    if (worked && has_sleepers_.load(std::memory_order_relaxed)) {
        wake_sleepers();
    }
    return worked;
}

void Turns::sleep(const std::vector<Endpoint*>& endpoints, const Bell& bell,
                  Clock::time_point deadline, const std::function<bool()>& done) {
    std::vector<pollfd> watched{{bell.fd(), POLLIN, 0}};
    std::vector<Endpoint*> working;
    for (Endpoint* endpoint : endpoints) {
        if (!endpoint->is_defunct()) { // It could never be armed.
            working.push_back(endpoint);
            watched.push_back({endpoint->descriptor(), POLLIN, 0});
        }
    }
    // `done` comes last: fi_cq_signal takes no turn, and rings only the bells that it finds.
    const bool may_sleep = arm(working, bell) && !done();
    unlock();
    if (may_sleep) {
        poll(watched.data(), watched.size(), milliseconds_until(deadline));
    }
    lock();
    forget(bell);
}

bool Turns::wait(const std::vector<Endpoint*>& endpoints, Clock::time_point deadline,
                 const std::function<bool()>& done) {
    std::optional<Bell> bell;
    for (Clock::time_point sleep_at = Clock::now() + spin_time;;) {
        const bool worked = progress(endpoints);
        if (done()) {
            return true;
        }
        const Clock::time_point now = Clock::now();
        if (now >= deadline) {
            return false;
        }
        if (worked) {
            sleep_at = now + spin_time;
        }
        if (now < sleep_at) {
            unlock();
            lock();
        } else {
            sleep(endpoints, bell ? *bell : bell.emplace(), deadline, done);
        }
    }
}

void Turns::progress_in_background() {
    helper_stays_ = locks_ = always_locks_ = true;
    const Turn turn(*this);
    start_helper();
}

void Turns::start_helper() {
    if (!locks_) {
        locks_ = true;
        mutex_.lock(); // For the turn that is under way.
    }
    if (helper_.joinable()) {
        helper_.join();
    }
    helper_has_left_ = false;
    const adapter::SignalsBlocked blocked;
    try {
        helper_ = std::thread([this] { help(); });
        pthread_setname_np(helper_.native_handle(), "weft-provider");
    } catch (const std::system_error&) {
        // A backlog then leaves with the program's next calls. Its operation must not fail for it.
        if (helper_stays_) {
            throw;
        }
    }
}

void Turns::help() {
    std::unique_lock turn(mutex_);
    Clock::time_point leave_at = Clock::now() + helper_idle_time;
    const auto has_backlog = [this] {
        return std::any_of(endpoints_.begin(), endpoints_.end(),
                           std::mem_fn(&Endpoint::has_backlog));
    };
    while (!helper_must_leave_) {
        const std::uint64_t seen = turns_ended_;
        turn.unlock();
        std::this_thread::sleep_for(stand_back_time);
        turn.lock();
        const bool needed = helper_stays_ || has_backlog();
        if (!needed) {
            if (Clock::now() >= leave_at) {
                break;
            }
            continue;
        }
        try {
            wait(endpoints_, Clock::time_point::max(), [&] {
                return helper_must_leave_ || turns_ended_ != seen ||
                       !(helper_stays_ || has_backlog());
            });
        } catch (const std::exception&) {
            // Out of memory or descriptors: the next round tries again.
        }
        wake_sleepers();
        leave_at = Clock::now() + helper_idle_time;
    }
    helper_has_left_ = true;
}

} // namespace weft::fi
