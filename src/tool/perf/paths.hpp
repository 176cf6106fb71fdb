// Names the transports and protocols that a run has used, from the counters of both sides.
#pragma once

#include "perf/rank.hpp"
#include "perf/report.hpp"

namespace weft::perf {

/// Fills in the paths that `op` has taken since the counters were `before`. All ranks call it.
void name_paths(Measurement& measurement, Rank& rank, weft_op op,
                const std::vector<weft_counter>& before);

} // namespace weft::perf
