// How threads share a thread-safe worker: they take turns at its lock, and one at a time drives it.
//
//   leader       the first thread that waits. It polls, spins, and sleeps on the worker's sources.
//   followers    the other threads that wait. They sleep until theirs has come, or they lead.
//   background   the progress thread, if there is one. It drives while there is no leader.
//   descriptor   the user's epoll, between an arm and its next ring.
//
// Any call may add entries, and may undo the arming of the sources. So whoever lets go of the lock
// first tells those whose wait is over, and then makes sure that somebody will look at the worker
// again: the leader, or else a follower, the background or the descriptor. Nobody sleeps with the
// lock, and each sleeper has a wake-up of its own, which no other thread clears.
#pragma once

#include "base/list.hpp"
#include "core/sleeper.hpp"
#include "core/worker_lock.hpp"

#include <memory>
#include <unordered_map>

namespace weft {

class CompletionQueue;
class Worker;

class Sharing : Immovable {
public:
    /// `sources` is the descriptor that `Worker::arm_sources` arms.
    static Result<std::unique_ptr<Sharing>> create(Worker& worker, int sources, Duration spin_time);
    ~Sharing() { stop_background(); }

    Status start_background();
    [[nodiscard]] bool has_background() const { return background_.has_value(); }
    /// Without the lock.
    void stop_background();

    /// Holds the lock for one call of the user's.
    class Turn : Immovable {
    public:
        Turn(Sharing& sharing, bool polls);
        ~Turn();

    private:
        Sharing& sharing_;
    };

    /// These stand in for the worker's own. The first two are called in a turn that is not nested.
    bool wait(const CompletionQueue* cq, int timeout_ms);
    Status arm();
    void wake();
    [[nodiscard]] int fd() const { return descriptor_.fd(); }

    /// Whether a thread is waiting on this queue or, without one, at all.
    [[nodiscard]] bool is_waited_on(const CompletionQueue* cq) const;

private:
    class Waiter;

    /// The leader or the background.
    struct Driver {
        enum class State {
            awake,
            /// It will wake soon in any case.
            dozing,
            asleep,
        };

        explicit Driver(Wakeup its_wakeup) : wakeup(std::move(its_wakeup)) {}
        void rouse();

        Wakeup wakeup;
        State state = State::awake;
        Instant spin_until;
        /// How often other threads have polled lately, and when that count starts anew.
        std::uint64_t others_polls = 0;
        Instant count_until;
    };

    Sharing(Worker& worker, int sources, Duration spin_time, Sleeper descriptor, Wakeup bell,
            Wakeup for_leader);

    void run_background();
    void rest(Driver& driver, bool worked, Instant deadline);
    void sleep(Driver& driver, Driver::State state, int sources, Instant deadline);

    void tell_waiters();
    void hand_over();
    void ring();

    Worker& worker_;
    const int sources_;
    const Duration spin_time_;
    WorkerLock lock_;

    List<Waiter, Waiter> waiters_;
    Waiter* leader_ = nullptr;
    Driver leading_;
    /// By thread: the worker's work, when it last waited for any.
    std::unordered_map<std::thread::id, std::uint64_t> work_seen_;
    std::atomic<bool> wait_is_woken_{false};

    std::optional<Driver> background_;
    std::thread thread_;
    bool stopping_ = false;

    /// Readable with the sources, or with the bell.
    Sleeper descriptor_;
    Wakeup bell_;
    bool descriptor_is_armed_ = false;
    /// The turn in progress has left the sources armed.
    bool turn_has_armed_ = false;
    std::uint64_t work_at_arm_ = 0;
    std::atomic<bool> arm_is_woken_{false};
};

} // namespace weft
