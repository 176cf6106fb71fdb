// Takes a test through every size of a plan. All ranks run this same code, in step.
#pragma once

#include "perf/test.hpp"

namespace weft::perf {

/// For a plan that names a test of puts, gets or tagged messages.
Method method_of(const Plan& plan);

/// One rank's part in measuring. Its calls return once all ranks have made them.
class Runner {
public:
    /// The plan outlives it. Its buffers have room for the plan's sizes, and for smaller ones.
    Runner(const Plan& plan, const Method& method, const Context& context, std::size_t index,
           SideChannels channels);

    [[nodiscard]] Rank& rank() { return rank_; }
    Measurement measure(std::uint64_t size);
    /// Without it, one rank's leaving could look like a death to another.
    void finish() { rank_.barrier(); }

private:
    const Plan& plan_;
    Method method_;
    Rank rank_;
};

/// Plays the rank of this index. Rank 0 prints the report.
void run_plan(const Plan& plan, const Method& method, const Context& context, std::size_t index,
              SideChannels channels);

} // namespace weft::perf
