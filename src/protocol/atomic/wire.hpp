// Atomics that the region's owner carries out.
//
//   initiator            target
//   request        ──►
//                  ◄──   reply, when the word has changed
//
// The target takes requests in the order of their coming, and replies to each exactly once.
#pragma once

#include <cstdint>

namespace weft::atomic_wire {

/// Requests that may be without a reply at once, which bounds what a target keeps for a peer.
inline constexpr std::uint32_t window = 1024;

struct Request {
    std::uint64_t id;
    std::uint64_t key;
    std::uint64_t offset;
    std::uint64_t operand;
    std::uint64_t compare;
    std::uint16_t op;
    std::uint16_t type;
    /// If not, the reply tells nothing of the word.
    std::uint32_t fetches;
};
static_assert(sizeof(Request) == 48);

/// After a failure, the payload is its text.
struct Reply {
    std::uint64_t id;
    std::uint64_t old_value;
    std::int32_t status;
    std::uint32_t reserved;
};
static_assert(sizeof(Reply) == 24);

} // namespace weft::atomic_wire
