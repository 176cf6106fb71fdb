#include "perf/runner.hpp"

#include "common/units.hpp"
#include "perf/paths.hpp"
#include "perf/pattern.hpp"
#include "perf/report.hpp"

#include <algorithm>
#include <chrono>
#include <optional>

namespace weft::perf {
namespace {

constexpr std::uint64_t mebibyte = 1 << 20;

bool uses_every_slot(Window meaning) {
    return meaning == Window::segments || meaning == Window::threads;
}

bool is_in_flight(Window meaning) {
    return meaning == Window::in_flight || meaning == Window::batches;
}

/// By default a window is deep enough to hide a kernel launch behind small operations, and holds a
/// bounded amount of memory.
std::uint64_t window_for(const Plan& plan, Window meaning, std::uint64_t size) {
    if (meaning == Window::none || (meaning == Window::batches && plan.window == 0)) {
        return 1;
    }
    const std::uint64_t budget = (uses_every_slot(meaning) ? 128 : 64) * mebibyte;
    const std::uint64_t least = size <= 256 * mebibyte ? 2 : 1;
    const std::uint64_t window =
        plan.window != 0
            ? plan.window
            : std::clamp<std::uint64_t>(budget / std::max<std::uint64_t>(size, 1), least,
                                        meaning == Window::threads ? 1024 : 4096);
    const bool limited = is_in_flight(meaning) && plan.iterations != 0;
    return limited ? std::min(window, plan.iterations) : window;
}

Layout layout_for(const Plan& plan, Window meaning, std::uint64_t size) {
    if (plan.rotate != 0) {
        return {size, plan.rotate / Layout(size, 1, false).stride() + 1, false};
    }
    const bool scattered = uses_every_slot(meaning);
    const bool apart = scattered || meaning == Window::batches || plan.verify;
    return {size, apart ? window_for(plan, meaning, size) : 1, scattered};
}

/// Measures one size.
class RowRunner {
public:
    RowRunner(const Plan& plan, const Method& method, Rank& rank, std::uint64_t size)
        : plan_(plan), method_(method),
          rank_(rank), trial_{plan, rank, layout_for(plan, method.window, size),
                              window_for(plan, method.window, size)},
          test_(method.make(trial_)) {}

    Measurement measure() {
        // The first run meets whatever is made on first use. Under --verify it also writes each
        // slot just once, so that no later operation can cover for one that was lost.
        checked_run(one_pass(), 0);
        const std::uint64_t iterations = warm_up();

        Measurement measurement;
        measurement.size = trial_.layout.size();
        measurement.window = trial_.window;
        measurement.iterations = iterations;
        measurement.transfers = static_cast<double>(iterations) * transfers_per_iteration();
        const std::vector<weft_counter> before = rank_.worker().counters();
        measurement.seconds = checked_run(iterations, 1);
        name_paths(measurement, rank_, method_.op, before);
        test_->name_path(measurement);
        return measurement;
    }

private:
    /// The iterations that fill the window once.
    [[nodiscard]] std::uint64_t one_pass() const {
        return is_in_flight(method_.window) ? trial_.window : 1;
    }

    [[nodiscard]] double transfers_per_iteration() const {
        if (method_.traffic.in_group) {
            return 1;
        }
        const auto& sends = method_.traffic.sends;
        const std::uint64_t directions = sends[local_side] && sends[remote_side] ? 2 : 1;
        const std::uint64_t segments = uses_every_slot(method_.window) ? trial_.window : 1;
        return static_cast<double>(directions * segments);
    }

    /// Runs ever longer, for about a fifth of the measurement. Returns the iterations to measure.
    std::uint64_t warm_up() {
        for (std::uint64_t iterations = one_pass();; iterations *= 4) {
            const double seconds = timed_run(iterations);
            const bool warm = seconds >= plan_.seconds / 10;
            if (plan_.iterations != 0 && (warm || iterations >= plan_.iterations / 10)) {
                return plan_.iterations;
            }
            if (warm) {
                const double fitting = static_cast<double>(iterations) * plan_.seconds / seconds;
                return std::max(one_pass(), static_cast<std::uint64_t>(fitting));
            }
        }
    }

    /// Returns the local side's seconds, on all ranks.
    double timed_run(std::uint64_t iterations) {
        test_->ready();
        rank_.barrier();
        const auto start = std::chrono::steady_clock::now();
        test_->run(iterations);
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        rank_.check_health();
        return rank_.agree(elapsed.count());
    }

    double checked_run(std::uint64_t iterations, std::uint64_t round) {
        if (!plan_.verify) {
            return timed_run(iterations);
        }
        for (const Side side : {local_side, remote_side}) {
            load_buffers(side, round);
        }
        const double seconds = timed_run(iterations);
        for (const Side side : {local_side, remote_side}) {
            check_side(side, round);
        }
        rank_.barrier(); // A row is printed only if all ranks found it right.
        return seconds;
    }

    void load_buffers(Side side, std::uint64_t round) const {
        const Layout& layout = trial_.layout;
        const Buffers& buffers = rank_.buffers(side);
        if (buffers.source) {
            write_pattern(rank_.context(), buffers.source, layout.extent(),
                          test_->source_pattern(trial_, side, round));
        }
        if (buffers.destination) {
            write_poison(rank_.context(), buffers.destination, layout.extent());
        }
    }

    void check_side(Side side, std::uint64_t round) const {
        const Layout& layout = trial_.layout;
        if (!rank_.plays(side)) {
            return;
        }
        const std::uint64_t seed = pattern_seed(layout.size(), round, other(side));
        if (const auto mismatch = test_->mismatch(trial_, side, seed)) {
            throw std::runtime_error("wrong data after " + plan_.test + " of " +
                                     tool::format_size(layout.size()) + ": " + *mismatch);
        }
    }

    const Plan& plan_;
    const Method& method_;
    Rank& rank_;
    Trial trial_;
    std::unique_ptr<Test> test_;
};

std::uint64_t buffer_length(const Plan& plan, Window meaning) {
    std::uint64_t length = 0;
    for (const std::uint64_t size : plan.sizes) {
        length = std::max(length, layout_for(plan, meaning, size).extent());
    }
    return length;
}

} // namespace

Method method_of(const Plan& plan) {
    const std::span<const TestEntry> family =
        plan.test.starts_with("tag") ? message_tests() : rma_tests();
    return std::ranges::find(family, plan.test, &TestEntry::name)->method(plan);
}

Runner::Runner(const Plan& plan, const Method& method, const Context& context, std::size_t index,
               SideChannels channels)
    : plan_(plan), method_(method),
      rank_(plan, context, index, channels, method.traffic, buffer_length(plan, method.window)) {
    if (method.set_up != nullptr) {
        method.set_up(plan, rank_);
    }
    rank_.barrier();
}

Measurement Runner::measure(std::uint64_t size) {
    return RowRunner(plan_, method_, rank_, size).measure();
}

void run_plan(const Plan& plan, const Method& method, const Context& context, std::size_t index,
              SideChannels channels) {
    Runner runner(plan, method, context, index, channels);
    std::optional<Report> report;
    if (index == 0) {
        report.emplace(plan, method.timed, method.traffic.in_group);
    }
    for (const std::uint64_t size : plan.sizes) {
        const Measurement measurement = runner.measure(size);
        if (report) {
            report->add(measurement);
        }
    }
    runner.finish();
}

} // namespace weft::perf
