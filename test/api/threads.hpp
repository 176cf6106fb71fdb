// What the tests of thread-safe workers share. They all have "thread" in their names, and also run
// under ThreadSanitizer; see tsan.sh.
#pragma once

#include "api/words.hpp"

#include <atomic>
#include <thread>

namespace weft::test {

/// Longer than any wait should take, so that a lost wake-up fails the test where it happened.
inline constexpr int long_wait_ms = 20'000;

/// Runs the scenario on two ranks: with thread-safe workers and with progress threads, each with
/// waits that spin first and with waits that sleep at once.
inline void with_shared_workers(const std::function<void(Rank&)>& scenario) {
    need_messages();
    for (const std::uint32_t flag : {WEFT_WORKER_THREAD_SAFE, WEFT_WORKER_PROGRESS_THREAD}) {
        for (const char* spin : {"50us", "0us"}) {
            set_subject("worker flag " + show(flag) + ", spinning for " + spin);
            run_ranks(2, {.settings = {{"SPIN_TIME", spin}}, .worker_flags = flag}, scenario);
        }
    }
}

inline void in_threads(std::size_t count, const std::function<void(std::size_t)>& body) {
    std::vector<std::jthread> threads;
    for (std::size_t index = 0; index < count; ++index) {
        threads.emplace_back(body, index);
    }
}

inline weft_cq* new_cq(const Side& side) {
    weft_cq* cq = nullptr;
    CHECK_OK(weft_cq_create(side.worker, nullptr, &cq));
    return cq;
}

/// Sleeps until the queue has an entry, which must be a success of this operation.
inline weft_completion await(weft_cq* cq, weft_op op, Where where = {}) {
    weft_completion entry{};
    const auto start = std::chrono::steady_clock::now();
    const int count = weft_cq_wait(cq, &entry, 1, sizeof entry, long_wait_ms);
    check_ok(count, "weft_cq_wait", where);
    if (count == 0 || std::chrono::steady_clock::now() - start >= long_wait_ms * 1ms) {
        where.blame("a wait was not woken");
    }
    if (entry.op != op || entry.status != WEFT_OK) {
        where.blame(std::string("unexpected ") + weft_op_name(entry.op) + ": " +
                    (entry.error != nullptr ? entry.error : "a success"));
    }
    return entry;
}

} // namespace weft::test
