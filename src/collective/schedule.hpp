// The algorithms for long collectives, as lists of steps. Plain data goes in and comes out.
//
// A collective's blocks are cut into slices. The nth slices of all blocks form the nth stripe,
// which a member works through with one slot of scratch memory, independently of the other stripes.
#pragma once

#include "collective/wire.hpp"

namespace weft::collective {

struct Place {
    enum class Area : std::uint8_t { source, result, slot };

    Area area = Area::slot;
    std::uint64_t offset = 0;
};

/// Sends and receives go on while later steps run. Between two members they keep their order.
struct Step {
    enum class Kind : std::uint8_t { send, receive, copy, reduce, await_receives, await_all };

    Kind kind = Kind::await_all;
    /// A rank, or the number of ranks plus an aggregator's index.
    std::uint32_t member = 0;
    std::uint64_t length = 0;
    Place to;
    Place from;
    /// What `from` is reduced with, on its right.
    Place with;
};

/// One member's part in one collective.
struct Plan {
    /// A slot has room for so many slices.
    static constexpr std::uint64_t slices_in_slot = 4;

    Shape shape;
    Algorithm algorithm = Algorithm::ring;
    std::uint32_t ranks = 1;
    std::uint32_t aggregators = 0;
    /// As in `Step::member`. An aggregator's shape is that of its own block.
    std::uint32_t own = 0;
    std::uint64_t slice = 0;
    /// Whoever reduces the slot's memory cannot reach this buffer.
    bool stages_source = false;
    bool stages_result = false;

    [[nodiscard]] bool is_aggregator() const { return own >= ranks; }
    [[nodiscard]] bool needs_slot() const {
        return is_aggregator() || (shape.reduces() && algorithm != Algorithm::offload && ranks > 1);
    }
    [[nodiscard]] std::uint32_t blocks() const {
        return is_aggregator() ? 1 : algorithm == Algorithm::offload ? aggregators : ranks;
    }
    [[nodiscard]] std::uint64_t stripes() const;

    /// Replaces `steps`. The last one awaits all.
    void write_steps(std::uint64_t stripe, std::vector<Step>& steps) const;
};

} // namespace weft::collective
