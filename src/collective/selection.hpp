// The algorithms as candidates for the selector. All members rank them on the same figures, those
// of the group's worst link, so all make the same choice.
#pragma once

#include "collective/shape.hpp"
#include "select/ranking.hpp"

#include <optional>

namespace weft::collective {

/// Whole numbers, so that a group can take their maximum.
struct LinkCost {
    std::uint64_t latency_ns = 0;
    std::uint64_t ns_per_mib = 0;
};

/// The choices of WEFT_COLLECTIVE_ALGORITHM.
enum class Preference : std::uint8_t { automatic, doubling, ring, offload };

struct Circumstances {
    std::uint32_t ranks = 1;
    std::uint32_t aggregators = 0;
    LinkCost to_rank;
    LinkCost to_aggregator;
    Preference preference = Preference::automatic;
};

/// The host's reduction of data that has left the first cache: 12 GB/s on an AMD EPYC.
inline constexpr double reduction_ns_per_byte = 1 / 12.0;

/// A candidate's index is its `Algorithm`. Every size has a winner.
Ranking rank_algorithms(weft_op op, const Circumstances& circumstances);

} // namespace weft::collective
