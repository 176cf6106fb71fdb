// What members and aggregators send each other. All of it is tagged messages in two spaces that the
// user cannot reach. A tag is the group's key, with the kind of message in its low bits.
//
//   agreement   Signature + data, or + Dispute          log n steps begin every collective
//   data        ◄── ready      data ──►                 nothing is sent before its buffer waits
//   aggregator  Notice::join ──►   ◄── welcome          once; then rank 0 sends a Job for each
//   end         Notice::left or failed ──►              the sender's last word to that member
#pragma once

#include "collective/shape.hpp"

#include <weft/weft.h>

#include <bit>
#include <string>

namespace weft::collective {

inline constexpr std::uint8_t work_space = WEFT_TAG_SPACES;
inline constexpr std::uint8_t notice_space = WEFT_TAG_SPACES + 1;

inline constexpr std::uint64_t key_mask = ~std::uint64_t{0xffff};

namespace tag {
inline constexpr std::uint64_t agreement = 0x100;
inline constexpr std::uint64_t welcome = 0x200;
inline constexpr std::uint64_t job = 0x300;
/// These two are followed by the number of the slot.
inline constexpr std::uint64_t ready = 0x400;
/// The only kind whose buffer may be the user's.
inline constexpr std::uint64_t data = 0x8000;
} // namespace tag

inline constexpr std::uint32_t most_members = 1U << 16;
inline constexpr std::uint32_t most_aggregators = 255;
inline constexpr std::size_t most_pending = 1024;
/// Slices in flight. With fewer, a member idles while it waits to hear that the next one is ready.
inline constexpr std::uint32_t slot_count = 4;
inline constexpr std::uint64_t slice_alignment = 256;
inline constexpr std::uint64_t longest_slice = std::uint64_t{16} << 20;
/// The most data that rides on an agreement.
inline constexpr std::uint64_t longest_ride = std::uint64_t{32} << 10;

/// For digests. Every bit of either input reaches every bit of the result.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
    constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
    for (int round = 0; round < 2; ++round) {
        digest = (digest + value + odd) * odd;
        digest ^= digest >> 29U;
    }
    return digest;
}

/// With up to 16 bytes of data it fits one cache line of a shared ring.
struct Signature {
    std::uint64_t length;
    /// The root, or a digest of the blocks' bounds.
    std::uint32_t detail;
    std::uint8_t op;
    std::uint8_t type;
    std::uint8_t reduction;
    std::uint8_t algorithm;

    bool operator==(const Signature&) const = default;
};
static_assert(sizeof(Signature) == 16);

/// The immediate data of an agreement: what the sender has heard so far.
enum Heard : std::uint64_t {
    some_gpu = 1U << 0,
    disputed = 1U << 1,
};

/// Two members that differ.
struct Dispute {
    std::array<Signature, 2> signatures;
    std::array<std::uint32_t, 2> ranks;
};
static_assert(sizeof(Dispute) == 40);

/// An aggregator's block of one allreduce.
struct Job {
    std::uint64_t length;
    std::uint32_t slice;
    std::uint8_t type;
    std::uint8_t reduction;
    std::uint8_t first_slot;
    std::uint8_t unused;
};
static_assert(sizeof(Job) == 16);

/// It is all immediate data, so that it never waits for a receive.
struct Notice {
    enum class Kind : std::uint8_t { join = 1, left, failed };

    /// join: the sender's rank. Otherwise the member that has left or failed first.
    std::uint32_t member;
    /// join: the last rank, and which of the group's aggregators the receiver is.
    std::uint16_t last_rank;
    /// failed: the weft_status, negated.
    std::uint8_t detail;
    Kind kind;

    [[nodiscard]] std::uint64_t packed() const { return std::bit_cast<std::uint64_t>(*this); }
};
static_assert(sizeof(Notice) == 8);

} // namespace weft::collective
