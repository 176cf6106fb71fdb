// Takes a test through every size of a plan. Both ranks run this same code, in step.
#pragma once

#include "perf/test.hpp"

namespace weft::perf {

/// Without a channel, this process plays both sides. The local side prints the report.
void run_plan(const Plan& plan, const Method& method, const Context& context, Side side,
              SideChannel* channel);

} // namespace weft::perf
