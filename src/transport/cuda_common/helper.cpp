#include "transport/cuda_common/helper.hpp"

#include "base/clock.hpp"
#include "transport/module_thread.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>

namespace weft::cuda {
namespace {

/// On an H100's host 4 threads staged 15.5 GB/s and 8 threads 28.
constexpr unsigned most_helpers = 8;

/// About what waking a sleeper costs.
constexpr Duration spin_time = std::chrono::microseconds(50);

unsigned suitable_count(Gpu& gpu) {
    // Only a thread that has been moved there can tell which CPUs near the GPU it may use.
    int cpus = 0;
    std::thread scout = modules::try_start_thread("weft-cuda-copy", [&] {
        gpu.machine().bind_thread_near(gpu.bus_id());
        cpu_set_t allowed;
        cpus =
            sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    });
    if (scout.joinable()) {
        scout.join();
    }
    return std::min(most_helpers, static_cast<unsigned>(cpus) / 2);
}

} // namespace

void copy_on_host(std::span<const HostCopy> copies) {
    for (const HostCopy& copy : copies) {
        std::memcpy(copy.to, copy.from, copy.length);
    }
}

std::vector<std::unique_ptr<Helper>> Helper::hire(Gpu& gpu, const Settings& settings,
                                                  std::size_t max_tasks) {
    const unsigned count = settings.helper_threads ? *settings.helper_threads : suitable_count(gpu);
    std::vector<std::unique_ptr<Helper>> helpers;
    while (helpers.size() < count) {
        auto counter = gpu.pinned().take_counter();
        if (!counter.ok()) {
            break;
        }
        auto helper = std::make_unique<Helper>(gpu, std::move(*counter), max_tasks);
        if (!helper->thread_.joinable()) {
            break;
        }
        helpers.push_back(std::move(helper));
    }
    return helpers;
}

Helper::Helper(Gpu& gpu, PinnedStore::Counter counter, std::size_t max_tasks)
    : counter_(std::move(counter)), tasks_(max_tasks), given_(counter_->load()),
      thread_(modules::try_start_thread("weft-cuda-copy", [this, &gpu] {
          gpu.machine().bind_thread_near(gpu.bus_id());
          run();
      })) {}

Helper::~Helper() {
    if (thread_.joinable()) {
        stopping_ = true;
        ring();
        thread_.join();
    }
}

std::uint64_t Helper::give(std::span<const HostCopy> task) {
    const std::uint64_t number = given_.load(std::memory_order_relaxed) + 1;
    tasks_[number % tasks_.size()] = task;
    given_.store(number, std::memory_order_release); // Pairs with the load in `run`.
    ring();
    return number;
}

void Helper::ring() {
    ++bell_;
    bell_.notify_one();
}

void Helper::run() {
    for (std::uint64_t ended = counter_->load();;) {
        // Read in this order, a task or a stop that is missed here has changed the bell since.
        const std::uint32_t bell = bell_;
        const bool stopping = stopping_;
        while (ended != given_.load(std::memory_order_acquire)) {
            copy_on_host(tasks_[++ended % tasks_.size()]);
            counter_->store(ended, std::memory_order_release);
        }
        if (stopping) {
            return;
        }
        for (const Instant until = Clock::now() + spin_time;
             bell_ == bell && Clock::now() < until;) {
            spin_pause();
        }
        bell_.wait(bell);
    }
}

} // namespace weft::cuda
