// A thread that destroys what the driver gives up only once the user's running kernels have ended.
// That may be never, and the service thread, above all, must go on answering peers.
#pragma once

#include "base/clock.hpp"
#include "base/list.hpp"

#include <weft/transport/status.hpp>

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>

namespace weft::cuda {

/// Thread-safe. The thread starts on first use; destroying the reaper waits for all its work.
class Reaper : Immovable {
public:
    using Ticket = std::uint64_t;

    /// The base of what it destroys. It brings its own link, since destructors hand it over.
    struct Mortal : ListNode<> {
        virtual ~Mortal() = default;
    };

    Reaper() = default;
    ~Reaper();

    /// Destroys the objects in the order of the calls; at once, if there is no thread to be had.
    Ticket destroy(std::unique_ptr<Mortal> object) noexcept;

    /// Whether the object has gone, or goes within that time.
    bool has_gone(Ticket ticket, Duration patience = {});
    void wait_for(Ticket ticket);

private:
    void run();

    std::mutex mutex_;
    std::condition_variable changed_;
    List<Mortal> doomed_; ///< Owned.
    Ticket given_ = 0;
    Ticket gone_ = 0;
    bool stopping_ = false;
    std::thread thread_;
};

} // namespace weft::cuda
