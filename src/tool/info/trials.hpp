// Times every path of put, get and send between two processes, with weft-perf's loops. Both
// processes make the same calls, and get the same answers.
#pragma once

#include "perf/runner.hpp"

#include <chrono>
#include <functional>

namespace weft::tool {

/// An operation on one kind of memory.
struct Workload {
    weft_op op;
    weft_memory_kind remote_memory;

    [[nodiscard]] bool on_gpu() const { return remote_memory == WEFT_MEMORY_CUDA; }
    [[nodiscard]] weft_memory_kind local_memory() const {
        return on_gpu() ? WEFT_MEMORY_CUDA : WEFT_MEMORY_HOST;
    }
    bool operator==(const Workload&) const = default;
};

enum Pace : std::size_t { alone, in_a_stream };

/// One path at one size.
struct Trial {
    struct Figure {
        std::vector<double> samples_us;
        /// What the counters say has run, as "halves over cma".
        std::string ran;

        /// The mean of the middle half. A median would jump where the machine has two speeds.
        [[nodiscard]] double typical_us() const;
    };

    std::uint64_t size = 0;
    std::array<Figure, 2> by_pace;

    [[nodiscard]] bool has_run() const {
        return !by_pace[alone].samples_us.empty() && !by_pace[in_a_stream].samples_us.empty();
    }
};

struct Contender {
    Workload workload;
    /// All three are empty for the selector's own choice.
    std::string protocol;
    std::string transport;
    std::string device;
    std::vector<Trial> trials;

    [[nodiscard]] bool is_automatic() const { return protocol.empty(); }
    /// Only a stream's first few messages could take it, so its time alone stands for both.
    [[nodiscard]] bool runs_only_alone() const { return protocol == "bounce"; }
    [[nodiscard]] std::string name() const { return protocol + " over " + transport; }
};

class Trials {
public:
    /// The leader starts the operations, and decides for both. `see_same_gpus`: the first GPU, if
    /// there is one, is the same for both processes.
    Trials(perf::SideChannel& channel, bool leads, bool see_same_gpus)
        : channels_{&channel}, leads_(leads), see_same_gpus_(see_same_gpus) {}

    /// Each path that can be used, with those of the sizes that it takes.
    [[nodiscard]] std::vector<Contender> find_contenders(std::span<const std::uint64_t> sizes,
                                                         bool with_automatic);

    /// Times them all, for about this long, and at least once. `progress` hears what share of it
    /// has passed.
    void run(std::vector<Contender>& contenders, std::chrono::duration<double> time,
             const std::function<void(double)>& progress);

    /// Calls `use` with an endpoint to the other process, in a context with the user's settings.
    void with_endpoint(const std::function<void(const Ep&)>& use);

private:
    /// `goes_on` is asked after each round.
    void race(std::span<Contender> rivals, Pace pace, const std::function<bool()>& goes_on);
    std::vector<Workload> find_workloads(const Context& context);
    bool agree(bool leaders_word);
    [[nodiscard]] std::size_t index() const { return leads_ ? 0 : 1; }

    std::array<perf::SideChannel*, 1> channels_;
    bool leads_;
    bool see_same_gpus_;
};

} // namespace weft::tool
