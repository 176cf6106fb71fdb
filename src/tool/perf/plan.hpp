// What the user asked to have measured, and the parsing of the flags that only weft-perf has.
#pragma once

#include <weft/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::perf {

/// The two sides of a test. The local one starts the operations, keeps the time and reports.
/// In a group, rank 0 is the local side and every other rank a remote one.
enum Side : std::size_t { local_side, remote_side };

constexpr Side other(Side side) {
    return side == local_side ? remote_side : local_side;
}

/// Where one side's buffers lie.
struct Placement {
    weft_memory_kind kind = WEFT_MEMORY_HOST;
    std::int32_t device = 0;

    /// Whether the CPU may read and write it at no special cost.
    [[nodiscard]] bool on_host() const {
        return kind == WEFT_MEMORY_HOST || kind == WEFT_MEMORY_SHARED || kind == WEFT_MEMORY_PINNED;
    }
    /// As it is written on the command line: "shared", "cuda:1".
    [[nodiscard]] std::string name() const;
};

struct Plan {
    std::string test;
    std::vector<std::uint64_t> sizes;
    std::array<Placement, 2> memory; ///< By side.
    std::uint64_t iterations = 0;    ///< 0: as many as fit in `seconds`.
    double seconds = 0.1;
    std::uint64_t window = 0;   ///< 0: chosen for each size.
    std::vector<unsigned> cpus; ///< By rank, round and round; empty if nothing is pinned.
    std::size_t ranks = 2;      ///< The processes that take part.
    weft_datatype type = WEFT_TYPE_FLOAT;
    weft_reduction reduction = WEFT_REDUCE_SUM;
    /// Receives and messages that wait in each side's queues, and never match.
    std::uint64_t posted = 0;
    std::uint64_t unexpected = 0;
    /// A stream goes round this much memory on each side; 0: it stays in one place.
    std::uint64_t rotate = 0;
    bool same_process = false;
    bool register_local = false;
    bool polled = false;
    bool verify = false;
    bool json = false;
};

// These throw tool::UsageError.

/// Sizes and ranges with commas between them: "8,4K", "8:16M". A range doubles, and has both ends.
std::vector<std::uint64_t> parse_sizes(std::string_view text);

/// "LOCAL,REMOTE", or one for both sides. Each is a kind, or "KIND:DEVICE".
std::array<Placement, 2> parse_placements(std::string_view text);

/// The CPU of each side, or of the first ranks. With only one of the `processes` here, one CPU may
/// stand for both sides.
std::vector<unsigned> parse_cpus(std::string_view text, std::size_t processes);

} // namespace weft::perf
