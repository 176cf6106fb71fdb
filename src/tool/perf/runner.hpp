// Takes a test through every size of a plan. All ranks run this same code, in step.
#pragma once

#include "perf/test.hpp"

namespace weft::perf {

/// Plays the rank of this index. Rank 0 prints the report.
void run_plan(const Plan& plan, const Method& method, const Context& context, std::size_t index,
              SideChannels channels);

} // namespace weft::perf
