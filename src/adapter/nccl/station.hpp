// The worker of one NCCL communicator.
//
// Each communicator has a service thread, which listens, connects, registers and closes, and a
// progress thread, which posts and tests. So the comms that one thread opens share a station, whose
// lock only those two threads want, and communicators neither wait for nor break each other.
#pragma once

#include "entry.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace weft::nccl {

/// The context of every operation on a station's worker.
struct Outcome {
    bool is_pending = false;
    weft_status status = WEFT_OK;
    std::uint64_t length = 0;
    std::string failure;
};

class Station {
public:
    static std::shared_ptr<Station> of_this_thread();

    Station();
    ~Station();

    [[nodiscard]] const Context& context() const { return *context_; }
    [[nodiscard]] const Address& address() const { return address_; }
    /// Never the same twice.
    std::uint64_t take_number() { return ++last_number_; }

    /// All that follows needs it.
    [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

    [[nodiscard]] bool is_open() const { return static_cast<bool>(worker_); }
    /// These two throw once it has been shut down.
    [[nodiscard]] const Worker& worker() const;
    void poll();

    /// Ends all operations at once, which nothing else can do for a send. Peers see a loss.
    void shut_down() { worker_.reset(); }

    /// Destroys an endpoint or group, unless that has gone with the worker.
    template <typename Owner>
    void dispose(Owner& owner) {
        if (is_open()) {
            owner.reset();
        } else {
            owner.release();
        }
    }

private:
    void sweep();

    const std::shared_ptr<const Context> context_;
    Worker worker_;
    const Address address_;
    std::atomic<std::uint64_t> last_number_{0};
    std::mutex mutex_;

    std::atomic<bool> was_polled_{false};
    std::mutex sweeper_mutex_;
    std::condition_variable sweeper_told_;
    bool is_ending_ = false;
    std::thread sweeper_;
};

} // namespace weft::nccl
