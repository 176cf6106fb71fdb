// What a transport tells the selector about the time an operation takes.
#pragma once

#include <weft/transport/status.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// The cost of sizes from `from` up to the next piece. A lone operation takes
/// latency + overhead + size / bandwidth; in a stream, latency overlaps and the rest does not.
struct CostPiece {
    std::uint64_t from = 0;
    double latency_ns = 0;
    double overhead_ns = 0;
    double bandwidth_gb_s = 1;
};

struct Cost {
    /// In rising order, the first from 0. There are several where the hardware has a cliff.
    std::vector<CostPiece> pieces;
    /// What it adds to lend an unregistered buffer to the peer for one operation.
    double registration_ns = 0;
};

/// Whether a path can be taken, and at what cost.
struct Estimate {
    enum class Verdict {
        usable,
        /// Not what this transport is for. Nobody needs telling.
        unsuitable,
        /// It would work but for something the user could change. `cost` says what is being lost,
        /// and the user is warned if that is much.
        obstructed,
    };

    Verdict verdict = Verdict::usable;
    Cost cost;
    /// The cause and, for an obstruction, the remedy.
    std::string reason;

    static Estimate usable(Cost cost) { return {Verdict::usable, std::move(cost), {}}; }
    static Estimate unsuitable(std::string reason) {
        return {Verdict::unsuitable, {}, std::move(reason)};
    }
    static Estimate obstructed(Cost cost, std::string reason) {
        return {Verdict::obstructed, std::move(cost), std::move(reason)};
    }
};

} // namespace weft
