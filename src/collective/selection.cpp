#include "collective/selection.hpp"

#include "base/text.hpp"
#include "collective/wire.hpp"

namespace weft::collective {
namespace {

/// When all send to all, their streams meet at the receivers. A guess, which leaves the longest
/// collectives to the ring.
constexpr double crowding = 1.1;
/// What one more message of a burst costs its two ends.
constexpr double message_ns = 300;

double per_byte(const LinkCost& link) {
    return static_cast<double>(link.ns_per_mib) / (1 << 20);
}

Curve line(double fixed_ns, double ns_per_byte) {
    constexpr double least = 1e-6;
    return Curve::of({{{0, fixed_ns, 0, 1 / std::max(ns_per_byte, least)}}});
}

Curve predict(Algorithm algorithm, weft_op op, const Circumstances& given) {
    const double ranks = given.ranks;
    const auto hop = static_cast<double>(given.to_rank.latency_ns);
    const double wire = per_byte(given.to_rank);
    const double reduction =
        op == WEFT_OP_ALLREDUCE || op == WEFT_OP_REDUCE_SCATTER ? reduction_ns_per_byte : 0;
    const double steps = static_cast<double>(std::bit_width(given.ranks)) +
                         (std::has_single_bit(given.ranks) ? -1 : 1);
    const double agreement = steps * hop;
    // A slice takes two hops, since its receiver first says that it is ready.
    const double slice = 2 * (hop + message_ns);
    const double passes = op == WEFT_OP_ALLREDUCE ? 2 : 1;
    const double share = (ranks - 1) / ranks;
    const bool broadcast = op == WEFT_OP_BROADCAST;

    switch (algorithm) {
    case Algorithm::doubling:
        return line(agreement, (op == WEFT_OP_ALLGATHER ? share : steps) * (wire + reduction));
    case Algorithm::ring:
        return line(agreement + passes * (ranks - 1) * slice,
                    broadcast ? wire : share * (passes * wire + reduction));
    case Algorithm::hosted:
        return line(agreement + passes * (slice + std::max(ranks - 2, 0.0) * message_ns),
                    crowding *
                        (broadcast ? (ranks - 1) * wire : share * (passes * wire + reduction)));
    case Algorithm::offload:
        break;
    }
    // A rank sends and receives everything once; an aggregator its block, once for each rank.
    const double far = per_byte(given.to_aggregator);
    const double load = ranks / std::max(given.aggregators, 1U);
    return line(agreement + 4 * static_cast<double>(given.to_aggregator.latency_ns) +
                    2 * ranks * message_ns,
                std::max(far, load * (far + reduction)));
}

/// Why it cannot be used at any size, or null.
const char* objection(Algorithm algorithm, weft_op op, const Circumstances& given) {
    if (op == WEFT_OP_BARRIER) {
        return algorithm == Algorithm::doubling ? nullptr : "a barrier has no data";
    }
    if (algorithm == Algorithm::offload && op != WEFT_OP_ALLREDUCE) {
        return "only in an allreduce does an aggregator spare the ranks any bytes";
    }
    if (algorithm == Algorithm::offload && given.aggregators == 0) {
        return "the group has no aggregator (see WEFT_AGGREGATORS)";
    }
    if (given.preference == Preference::ring && algorithm != Algorithm::ring) {
        return "WEFT_COLLECTIVE_ALGORITHM asks for the ring";
    }
    const bool has_aggregator = op == WEFT_OP_ALLREDUCE && given.aggregators > 0;
    if (given.preference == Preference::offload &&
        algorithm != (has_aggregator ? Algorithm::offload : Algorithm::hosted)) {
        return "WEFT_COLLECTIVE_ALGORITHM or WEFT_GROUP_OFFLOAD asks for aggregators";
    }
    return nullptr;
}

} // namespace

Ranking rank_algorithms(weft_op op, const Circumstances& circumstances) {
    std::vector<Candidate> candidates(algorithm_count);
    for (std::size_t index = 0; index < algorithm_count; ++index) {
        const auto algorithm = static_cast<Algorithm>(index);
        Candidate& candidate = candidates[index];
        candidate.protocol = name_of(algorithm);
        candidate.time = predict(algorithm, op, circumstances);
        candidate.direct = false;
        if (const char* why = objection(algorithm, op, circumstances)) {
            candidate.verdict = Estimate::Verdict::unsuitable;
            candidate.reason = why;
        } else if (algorithm == Algorithm::doubling && op != WEFT_OP_BARRIER) {
            candidate.most = longest_ride;
            candidate.limit = concat("it carries at most ", format_bytes(longest_ride));
        } else if (algorithm != Algorithm::doubling &&
                   circumstances.preference == Preference::doubling) {
            candidate.least = longest_ride + 1;
            candidate.limit = "WEFT_COLLECTIVE_ALGORITHM asks for doubling";
        }
    }
    return rank(std::move(candidates), false);
}

} // namespace weft::collective
