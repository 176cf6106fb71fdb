// How other threads give the service thread work.
#pragma once

#include "base/log.hpp"
#include "base/system.hpp"

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>

namespace weft {

class Commands : Immovable {
public:
    /// `wakeup` brings the next `run`.
    Commands(const Wakeup& wakeup, const Log& log) : wakeup_(wakeup), log_(log) {}

    /// A command that throws is run again, and those behind it do not wait for that.
    void post(std::function<void()> command);

    /// Runs it once, after those posted so far, and throws what it throws. It allocates nothing.
    template <typename Command>
    void post_and_wait(const Command& command) {
        await(std::cref(command));
    }

    /// For the service thread. Returns when next to call.
    Instant run();

private:
    using Queue = std::list<std::function<void()>>;

    void await(const std::function<void()>& command);

    const Wakeup& wakeup_;
    const Log& log_;
    /// The service thread's own: those that have yet to succeed.
    Queue taken_;

    /// Held by the one thread that waits.
    std::mutex turn_;
    std::mutex mutex_;
    Queue posted_;
    const std::function<void()>* awaited_ = nullptr;
    std::exception_ptr thrown_;
    std::condition_variable done_;
};

} // namespace weft
