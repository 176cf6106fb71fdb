// What a test is: a small class with the loop to time, and a description of what that loop does.
// The runner does the rest: buffers, warm-up, iterations, --verify and the report.
#pragma once

#include "perf/layout.hpp"
#include "perf/pattern.hpp"
#include "perf/plan.hpp"
#include "perf/rank.hpp"
#include "perf/report.hpp"

#include <memory>
#include <span>

namespace weft::perf {

/// The work of one row of the report.
struct Trial {
    const Plan& plan;
    Rank& rank;
    Layout layout;
    std::uint64_t window;
};

/// Made anew for each size, on all ranks.
class Test {
public:
    virtual ~Test() = default;

    /// Called before each run, outside the clock. No rank runs until all have returned.
    virtual void ready() {}

    /// The local side's call is what is timed. Once all ranks have returned, the destinations hold
    /// the data. A side with nothing to do returns at once, and its worker is polled for it.
    virtual void run(std::uint64_t iterations) = 0;

    /// May correct what the worker's counters say of the path.
    virtual void name_path(Measurement& /*measurement*/) const {}

    /// For --verify, before a run: what the source of a side that this rank plays is to hold.
    [[nodiscard]] virtual Pattern source_pattern(const Trial& trial, Side side,
                                                 std::uint64_t round) {
        return odd_bytes(pattern_seed(trial.layout.size(), round, side));
    }

    /// For --verify, after a run: what is wrong on a side that this rank plays. Before the run its
    /// destination was poisoned, and the other side's source got the pattern of `seed`.
    [[nodiscard]] virtual std::optional<std::string> mismatch(const Trial& trial, Side side,
                                                              std::uint64_t seed) const {
        const Buffer& destination = trial.rank.buffers(side).destination;
        return destination ? first_mismatch(trial.rank.context(), destination, trial.layout,
                                            odd_bytes(seed))
                           : std::nullopt;
    }
};

/// What --window means to a test.
enum class Window {
    none,      ///< One operation at a time.
    in_flight, ///< Iteration i uses slot i, round and round.
    batches,   ///< The same, but each has its slot to itself; and by default there is one.
    segments,  ///< Each iteration uses every slot, in shuffled order.
    threads,   ///< The same, with a thread of a kernel for each slot.
};

struct Method {
    const char* timed; ///< For the report: what the latency is the time of.
    weft_op op;        ///< The operation whose counters name the path.
    Traffic traffic;
    Window window;
    std::unique_ptr<Test> (*make)(const Trial& trial);
    /// Called once on each rank, before the first size.
    void (*set_up)(const Plan& plan, Rank& rank) = nullptr;
};

struct TestEntry {
    const char* name;
    const char* summary; ///< For --help.
    /// May throw tool::UsageError, for a plan that the test cannot follow.
    Method (*method)(const Plan& plan);
    const char* default_sizes = "8:16M";
};

template <typename Concrete>
std::unique_ptr<Test> make_test(const Trial& trial) {
    return std::make_unique<Concrete>(trial);
}

/// Each family of tests has a file, and a line in main.cpp.
std::span<const TestEntry> rma_tests();
std::span<const TestEntry> message_tests();
std::span<const TestEntry> atomic_tests();
std::span<const TestEntry> device_tests();
std::span<const TestEntry> collective_tests();

} // namespace weft::perf
