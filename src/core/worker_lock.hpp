// The lock of a thread-safe worker. It is recursive, since a handler may post, and a thread that
// polls in a loop lets the others go first, since a plain mutex would let it starve them.
#pragma once

#include "base/clock.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace weft {

class WorkerLock : Immovable {
public:
    void lock() {
        if (!is_mine()) {
            if (!mutex_.try_lock()) {
                contend();
            }
            owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
        }
        ++depth_;
    }

    void lock_after_others() {
        // Bounded, or threads that post without pause would starve the one that polls.
        for (int left = 64;
             left > 0 && contenders_.load(std::memory_order_relaxed) > 0 && !is_mine(); --left) {
            std::this_thread::yield();
        }
        lock();
    }

    void unlock() {
        if (--depth_ == 0) {
            owner_.store({}, std::memory_order_relaxed);
            mutex_.unlock();
        }
    }

    /// For its holder.
    [[nodiscard]] bool is_nested() const { return depth_ > 1; }

    /// For a holder that is not nested: sleeps without the lock. It may return early.
    void sleep_on(std::condition_variable& condition, Instant deadline) {
        depth_ = 0;
        owner_.store({}, std::memory_order_relaxed);
        std::unique_lock held(mutex_, std::adopt_lock);
        if (deadline == never) {
            // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): the caller loops.
            condition.wait(held);
        } else {
            condition.wait_until(held, deadline);
        }
        held.release();
        owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
        depth_ = 1;
    }

private:
    /// Relaxed: only a thread itself ever stores its id here.
    [[nodiscard]] bool is_mine() const {
        return owner_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }

    void contend() {
        contenders_.fetch_add(1, std::memory_order_relaxed);
        // Most calls hold the lock for far less time than sleeping and waking take.
        bool locked = false;
        for (int left = 100; left > 0 && !locked; --left) {
            spin_pause();
            locked =
                owner_.load(std::memory_order_relaxed) == std::thread::id() && mutex_.try_lock();
        }
        if (!locked) {
            mutex_.lock();
        }
        contenders_.fetch_sub(1, std::memory_order_relaxed);
    }

    std::mutex mutex_;
    std::atomic<std::thread::id> owner_;
    unsigned depth_ = 0;
    std::atomic<unsigned> contenders_{0};
};

} // namespace weft
