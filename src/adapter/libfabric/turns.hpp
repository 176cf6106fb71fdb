// How threads share one domain: they take turns, sleep without holding it, and get help from a
// thread of the provider's.
//
// Weft's workers here are not thread-safe, so any call on one undoes its arming. Hence whoever ends
// a turn wakes the sleepers, who look at their queues and arm again.
#pragma once

#include "bell.hpp"

#include <atomic>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace weft::fi {

class Endpoint;

class Turns : Immovable {
public:
    class [[nodiscard]] Turn : Immovable {
    public:
        explicit Turn(Turns& turns) : turns_(turns) { turns_.lock(); }
        ~Turn() {
            if (turns_.locks_) [[unlikely]] {
                turns_.end_locked_turn();
            }
        }

    private:
        Turns& turns_;
    };

    /// `endpoints` are all that the domain has enabled. Unless it is `thread_safe`, the program
    /// sees to it that only one of its threads calls at a time.
    Turns(const std::vector<Endpoint*>& endpoints, bool thread_safe)
        : endpoints_(endpoints), locks_(thread_safe), always_locks_(thread_safe) {}
    ~Turns();

    Turn take() { return Turn(*this); }

    /// A turn whose end wakes nobody.
    void lock() {
        if (locks_) [[unlikely]] {
            mutex_.lock();
        }
    }
    void unlock() {
        if (locks_) [[unlikely]] {
            mutex_.unlock();
        }
    }

    /// Starts the thread for good. Call it before the domain is used.
    void progress_in_background();

    /// In a turn: has the thread make progress for as long as an endpoint holds data back that the
    /// program believes to be on its way. MPI_Send may be a rank's last call for hours.
    void see_backlog_out() {
        if (!helper_.joinable() || helper_has_left_) {
            start_helper();
        }
    }

    /// In a turn: makes progress on the endpoints until `done`. False if the deadline came first.
    bool wait(const std::vector<Endpoint*>& endpoints, Clock::time_point deadline,
              const std::function<bool()>& done);

    /// In a turn: whether the endpoints' descriptors will tell of work. Then the bell rings at the
    /// end of the next turn, unless it is forgotten before.
    bool arm(std::span<Endpoint* const> endpoints, const Bell& bell);
    void forget(const Bell& bell);

    /// For any thread, in a turn or not.
    void wake_sleepers();

private:
    void end_locked_turn();
    void sleep(const std::vector<Endpoint*>& endpoints, const Bell& bell,
               Clock::time_point deadline, const std::function<bool()>& done);
    void start_helper();
    void help();
    bool progress(std::span<Endpoint* const> endpoints);

    const std::vector<Endpoint*>& endpoints_;
    /// Only the program's threads change it, and only while there is no helper.
    bool locks_;
    bool always_locks_;
    std::mutex mutex_;
    std::uint64_t turns_ended_ = 0;

    std::mutex sleepers_mutex_;
    std::vector<const Bell*> sleepers_;
    std::atomic<bool> has_sleepers_{false};

    std::thread helper_;
    bool helper_stays_ = false;
    bool helper_must_leave_ = false;
    bool helper_has_left_ = false;
};

} // namespace weft::fi
