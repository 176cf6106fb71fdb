#include "station.hpp"

#include "../common/signals.hpp"
#include "devices.hpp"

#include <pthread.h>

#include <algorithm>
#include <span>

namespace weft::nccl {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds shortest_nap = 1ms;
constexpr std::chrono::milliseconds longest_nap = 32ms;

} // namespace

std::shared_ptr<Station> Station::of_this_thread() {
    thread_local std::weak_ptr<Station> latest;
    std::shared_ptr<Station> station = latest.lock();
    if (station != nullptr) {
        const auto held = station->lock();
        if (station->is_open()) {
            return station;
        }
    }
    latest = station = std::make_shared<Station>();
    return station;
}

Station::Station() : context_(shared_context()), worker_(*context_), address_(worker_.address()) {
    const adapter::SignalsBlocked blocked;
    sweeper_ = std::thread([this] { sweep(); });
}

Station::~Station() {
    {
        const std::lock_guard held(sweeper_mutex_);
        is_ending_ = true;
    }
    sweeper_told_.notify_one();
    sweeper_.join();
}

const Worker& Station::worker() const {
    if (!is_open()) [[unlikely]] {
        throw Error(WEFT_ERR_CANCELED, "the communicator was closed in the middle of a transfer");
    }
    return worker_;
}

void Station::poll() {
    was_polled_.store(true, std::memory_order_relaxed);
    std::array<weft_completion, 16> entries;
    const std::size_t count = worker().cq().poll(entries.data(), entries.size());
    for (const weft_completion& entry : std::span(entries).first(count)) {
        auto& outcome = *static_cast<Outcome*>(entry.context);
        outcome.is_pending = false;
        outcome.status = entry.status;
        outcome.length = entry.length;
        if (entry.status != WEFT_OK) [[unlikely]] {
            outcome.failure =
                entry.error != nullptr ? entry.error : weft_status_string(entry.status);
        }
    }
}

/// NCCL stops calling once its own requests are done, while a peer may still wait for an answer
/// that found the lane full. The worker's own progress thread would see to that too, but it takes
/// turns at the lock whenever polls are long, as they are during a transfer.
void Station::sweep() {
    pthread_setname_np(pthread_self(), "weft-nccl");
    std::unique_lock asleep(sweeper_mutex_);
    std::chrono::milliseconds nap = shortest_nap;
    while (!sweeper_told_.wait_for(asleep, nap, [this] { return is_ending_; })) {
        bool is_busy = was_polled_.exchange(false, std::memory_order_relaxed);
        if (!is_busy) {
            const std::unique_lock held(mutex_, std::try_to_lock);
            is_busy = !held || (is_open() && weft_worker_progress(worker_.get()) > 0);
        }
        nap = is_busy ? shortest_nap : std::min(2 * nap, longest_nap);
    }
}

} // namespace weft::nccl
