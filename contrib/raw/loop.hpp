// What the raw loops share. They do a benchmark row's work with no library around it.
//
// A program takes the CPU to run on, perhaps a second one for a loop that has a peer, and then one
// request a line on standard input:
//
//     $ echo memcpy 1048576 200 | weft-raw-host 1
//     {"latency_us": 33.9, "bandwidth_gb_s": 30.9, "rate_m_s": 0.0295}
//
// That is a case, a size in bytes and the milliseconds to measure. One process so serves a whole
// benchmark, which matters where starting takes a second.
#pragma once

#include <sched.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <string>

namespace raw {

struct Request {
    std::string name;
    std::size_t size = 0;
    double milliseconds = 0;
    std::string cpu;
    std::string peer_cpu;
};

/// Warms up for a fifth of the time, then returns the seconds per call of `operation`. `finish`
/// waits for whatever the calls have left running, within the clock.
template <typename Operation, typename Finish>
double seconds_per_call(const Request& request, Operation operation, Finish finish) {
    using Clock = std::chrono::steady_clock;
    // The clock is read after some microseconds of work at least.
    const std::size_t burst = 1 + (1 << 18) / (request.size + 64);
    const auto run_for = [&](double milliseconds) {
        const Clock::time_point start = Clock::now();
        const auto end = start + std::chrono::duration<double, std::milli>(milliseconds);
        std::size_t calls = 0;
        do {
            for (std::size_t call = 0; call < burst; ++call) {
                operation();
            }
            calls += burst;
        } while (Clock::now() < end);
        finish();
        const std::chrono::duration<double> elapsed = Clock::now() - start;
        return elapsed.count() / static_cast<double>(calls);
    };
    run_for(request.milliseconds / 5);
    return run_for(request.milliseconds);
}

inline void pin_this_thread(const std::string& cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(std::stoul(cpu), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0) {
        throw std::runtime_error("cannot run on CPU " + cpu);
    }
}

/// A program's main function. `start` runs before the thread is pinned. `measure` returns the
/// seconds per operation.
inline int serve(int argc, char** argv, void (*start)(), double (*measure)(const Request&)) try {
    if (argc != 2 && argc != 3) {
        std::fprintf(stderr, "Usage: echo CASE BYTES MILLISECONDS | %s CPU [PEER-CPU]\n", argv[0]);
        return 2;
    }
    start();
    pin_this_thread(argv[1]);
    Request request;
    request.cpu = argv[1];
    request.peer_cpu = argv[argc - 1];
    while (std::cin >> request.name) {
        if (!(std::cin >> request.size >> request.milliseconds)) {
            throw std::runtime_error("a request is CASE BYTES MILLISECONDS");
        }
        const double seconds = measure(request);
        std::printf("{\"latency_us\": %g, \"bandwidth_gb_s\": %g, \"rate_m_s\": %g}\n",
                    seconds * 1e6, static_cast<double>(request.size) / seconds / 1e9,
                    1e-6 / seconds);
        std::fflush(stdout);
    }
    return 0;
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

} // namespace raw
