// Threads that copy between pageable and pinned memory, since one core cannot fill a PCI link.
#pragma once

#include "transport/cuda_common/platform.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

namespace weft::cuda {

struct HostCopy {
    std::byte* to;
    const std::byte* from;
    std::size_t length;
};

void copy_on_host(std::span<const HostCopy> copies);

/// One thread near a GPU, fed by one worker without locks. It does its tasks in order.
class Helper : Immovable {
public:
    /// As many as the settings ask for and the system gives; maybe none. `gpu` is open.
    static std::vector<std::unique_ptr<Helper>> hire(Gpu& gpu, const Settings& settings,
                                                     std::size_t max_tasks);

    Helper(Gpu& gpu, PinnedStore::Counter counter, std::size_t max_tasks);
    /// Ends the tasks that it has been given first.
    ~Helper();

    /// Rises by one with each task that has ended.
    [[nodiscard]] const ProgressCounter& counter() const { return *counter_; }
    /// Pairs with the thread's release of the counter.
    [[nodiscard]] std::uint64_t last_ended() const {
        return counter_->load(std::memory_order_acquire);
    }
    [[nodiscard]] std::uint64_t backlog() const { return given_ - last_ended(); }

    /// Returns the counter's value at the task's end. The backlog is less than `max_tasks`.
    std::uint64_t give(std::span<const HostCopy> task);

private:
    void ring();
    void run();

    PinnedStore::Counter counter_;
    std::vector<std::span<const HostCopy>> tasks_;
    std::atomic<std::uint64_t> given_;
    std::atomic<bool> stopping_{false};
    /// Changes with each task and with `stopping_`. It has the width that a futex needs.
    std::atomic<std::uint32_t> bell_{0};
    std::thread thread_;
};

} // namespace weft::cuda
