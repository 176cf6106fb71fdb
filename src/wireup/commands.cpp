#include "wireup/commands.hpp"

#include "wireup/survive.hpp"

namespace weft {

void Commands::post(std::function<void()> command) {
    {
        const std::lock_guard lock(mutex_);
        posted_.push_back(std::move(command));
    }
    wakeup_.signal();
}

void Commands::await(const std::function<void()>& command) {
    const std::lock_guard turn(turn_);
    std::unique_lock lock(mutex_);
    awaited_ = &command;
    wakeup_.signal();
    done_.wait(lock, [this] { return awaited_ == nullptr; });
    if (thrown_ != nullptr) {
        std::rethrow_exception(std::exchange(thrown_, nullptr));
    }
}

Instant Commands::run() {
    std::unique_lock lock(mutex_);
    taken_.splice(taken_.end(), posted_);
    const std::function<void()>* awaited = awaited_;
    lock.unlock();

    for (auto command = taken_.begin(); command != taken_.end();) {
        command = survive(log_, *command) ? taken_.erase(command) : std::next(command);
    }
    if (awaited != nullptr) {
        std::exception_ptr thrown;
        try {
            (*awaited)();
        } catch (const std::exception&) {
            thrown = std::current_exception();
        }
        lock.lock();
        thrown_ = std::move(thrown);
        awaited_ = nullptr;
        done_.notify_one();
    }
    return taken_.empty() ? never : Clock::now() + shortage_delay;
}

} // namespace weft
