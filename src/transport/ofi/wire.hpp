// What two ends of an ofi path tell each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::ofi::wire {

inline constexpr std::uint32_t version = 1;

/// Numbered frames that a sender may have beyond the last that the receiver has handed on. With
/// 8 KiB each, they cover 25 us at 20 GB/s.
inline constexpr std::uint32_t window = 64;

/// An endpoint's name in libfabric, with zeroes after it.
struct Address {
    std::uint32_t length = 0;
    std::array<std::byte, 124> bytes{};

    auto operator<=>(const Address&) const = default;
};

/// Names one end of a path. Its nonce is random, is told only over wire-up, and comes back in every
/// frame: so a stranger's frame, or a late one from an earlier peer, is never taken.
struct Identity {
    std::uint64_t nonce = 0;
    std::uint32_t index = 0;
    std::uint32_t version = wire::version;
    Address address;
};
static_assert(sizeof(Identity) == 144);

/// Followed by the provider's name.
struct Offer {
    Identity identity;
    std::uint32_t operations;
    std::uint32_t frame_size;
};
static_assert(sizeof(Offer) == 152);

enum class Kind : std::uint8_t {
    /// Numbered. The message's header follows, padded to 8 bytes, and then its payload.
    message,
    /// Numbered. A `Notice` follows, which counts once its write's mark has come too.
    notice,
    /// Not numbered. `type` holds signs; with `hello`, the sender's `Identity` follows.
    control,
};

using Signs = std::uint8_t;
inline constexpr Signs hello = 1U << 0U;
/// Answers hello: its nonce has crossed, and its sender is in this side's address vector.
inline constexpr Signs welcome = 1U << 1U;
/// Only `Frame::acknowledged` is news.
inline constexpr Signs credit = 1U << 2U;
/// The sender has closed, after `Frame::number` numbered frames.
inline constexpr Signs farewell = 1U << 3U;
/// Answers farewell, once all of those have come or nobody is left to read them.
inline constexpr Signs receipt = 1U << 4U;

struct Frame {
    /// These two are the receiver's.
    std::uint64_t nonce;
    std::uint32_t index;
    std::uint32_t number;
    /// How many of the receiver's numbered frames the sender has handed on.
    std::uint32_t acknowledged;
    Kind kind;
    std::uint8_t type;
    std::uint16_t header_length;
};
static_assert(sizeof(Frame) == 24);

constexpr std::size_t payload_offset(std::size_t header_length) {
    return sizeof(Frame) + (header_length + 7) / 8 * 8;
}

struct Notice {
    std::uint64_t length;
    std::uint32_t immediate;
    std::uint32_t unused;
};
static_assert(sizeof(Notice) == 16);

/// The CQ data of a put with an immediate. EFA carries four bytes and providers differ on source
/// and length, so the mark only names the notice that has the rest, and that travels beside it.
struct Mark {
    static constexpr std::uint32_t most_peers = (1U << 18U) - 1;

    static Mark of(const Identity& receiver, std::uint32_t number) {
        return {receiver.index << 14U | static_cast<std::uint32_t>(receiver.nonce & 0xffU) << 6U |
                number % window};
    }
    [[nodiscard]] std::uint32_t index() const { return bits >> 14U; }
    [[nodiscard]] std::uint32_t place() const { return bits % window; }

    std::uint32_t bits;
};
static_assert(window == 1U << 6U);

/// Names no path. It goes with a put that the target's processor lands, and counts as work there:
/// otherwise a worker could sleep on after the keeper, or arming the queue, had landed it.
inline constexpr Mark knock{UINT32_MAX};

/// A registered range, or a loan.
struct Key {
    /// What the provider calls the first byte.
    std::uint64_t base;
    std::uint64_t key;
};
static_assert(sizeof(Key) == 16);

} // namespace weft::ofi::wire
