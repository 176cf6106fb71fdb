// What all members must agree on about one collective, and how its longer buffer falls into blocks.
#pragma once

#include "collective/reduce.hpp"

#include <algorithm>
#include <vector>

namespace weft::collective {

enum class Algorithm : std::uint8_t {
    /// The data rides on the members' agreement: log n steps, each with all of it.
    doubling,
    /// Each block travels once around the ring to be reduced, and once more to be shared.
    ring,
    /// Each block goes straight to an aggregator and back: a member, or a process of its own.
    hosted,
    offload,
};
inline constexpr std::size_t algorithm_count = 4;

constexpr const char* name_of(Algorithm algorithm) {
    constexpr const char* names[] = {"doubling", "ring", "hosted", "offload"};
    return names[static_cast<std::size_t>(algorithm)];
}

inline constexpr std::size_t op_count = WEFT_OP_BARRIER - WEFT_OP_ALLREDUCE + 1;

constexpr bool is_collective(weft_op op) {
    return op >= WEFT_OP_ALLREDUCE && op <= WEFT_OP_BARRIER;
}
constexpr std::size_t index_of(weft_op op) {
    return static_cast<std::size_t>(op - WEFT_OP_ALLREDUCE);
}
constexpr const char* name_of(weft_op op) {
    constexpr const char* names[] = {"allreduce", "allgather", "reduce-scatter", "broadcast",
                                     "barrier"};
    return is_collective(op) ? names[index_of(op)] : nullptr;
}

struct Range {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
};

struct Shape {
    weft_op op = WEFT_OP_BARRIER;
    /// What is not reduced is bytes.
    weft_datatype type = WEFT_TYPE_UINT8;
    weft_reduction reduction = WEFT_REDUCE_SUM;
    std::uint32_t root = 0;
    /// Of the longer buffer, in bytes.
    std::uint64_t length = 0;
    /// Where each rank's block begins, and the last one ends. Empty if all are alike.
    std::vector<std::uint64_t> bounds;

    [[nodiscard]] bool reduces() const {
        return op == WEFT_OP_ALLREDUCE || op == WEFT_OP_REDUCE_SCATTER;
    }

    /// The blocks from `first` up to `end`, of `blocks` in all. A broadcast is all the root's
    /// block.
    [[nodiscard]] Range span(std::uint32_t first, std::uint32_t end, std::uint32_t blocks) const {
        const std::uint64_t offset = begin(first, blocks);
        return {offset, begin(end, blocks) - offset};
    }
    [[nodiscard]] Range block(std::uint32_t index, std::uint32_t blocks) const {
        return span(index, index + 1, blocks);
    }

private:
    [[nodiscard]] std::uint64_t begin(std::uint32_t index, std::uint32_t blocks) const {
        if (op == WEFT_OP_BROADCAST) {
            return index <= root ? 0 : length;
        }
        if (!bounds.empty()) {
            return bounds[index];
        }
        const std::uint64_t unit = std::max(describe(type).size, 1U);
        const std::uint64_t count = length / unit;
        return (count / blocks * index + std::min<std::uint64_t>(index, count % blocks)) * unit;
    }
};

} // namespace weft::collective
