#include "transport/cuda_common/reaper.hpp"

#include "transport/module_thread.hpp"

namespace weft::cuda {

Reaper::~Reaper() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    if (thread_.joinable()) {
        thread_.join();
    }
}

Reaper::Ticket Reaper::destroy(std::unique_ptr<Mortal> object) noexcept {
    std::unique_lock lock(mutex_);
    if (!thread_.joinable()) {
        thread_ = modules::try_start_thread("weft-cuda-close", [this] { run(); });
    }
    if (!thread_.joinable()) {
        lock.unlock();
        object.reset();
        return 0;
    }
    doomed_.push_back(*object.release());
    changed_.notify_all();
    return ++given_;
}

bool Reaper::has_gone(Ticket ticket, Duration patience) {
    std::unique_lock lock(mutex_);
    const auto gone = [&] { return gone_ >= ticket; };
    return patience == Duration::zero() ? gone() : changed_.wait_for(lock, patience, gone);
}

void Reaper::wait_for(Ticket ticket) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return gone_ >= ticket; });
}

void Reaper::run() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [this] { return stopping_ || !doomed_.empty(); });
        if (doomed_.empty()) {
            return;
        }
        std::unique_ptr<Mortal> object(doomed_.pop_front());
        lock.unlock();
        object.reset();
        lock.lock();
        ++gone_;
        changed_.notify_all();
    }
}

} // namespace weft::cuda
