// The formats of tagged and active messages. All of them travel in order on one lane.
//
//   sender                                          receiver
//   Short + payload            ─────►               that is all
//
//   Envelope + header + loan   ─────►               matched now or later
//   Fragment ...               ─────►               the first `pushed` bytes, unasked
//                                                   it reads the loan, and/or asks:
//                              ◄─────               Request (+ loan)
//   Fragment ... or Supplied   ─────►
//                              ◄─────               Outcome, unless a Request was the last word
//
// The sender pays for what it sends unasked from two windows, which Credit refills.
#pragma once

#include <weft/weft.h>

#include <cstdint>

namespace weft::message {

/// The user's spaces, and then two for collectives.
inline constexpr std::uint8_t tagged_spaces = WEFT_TAG_SPACES + 2;
/// Active messages have the space after the tagged ones, and their handler's id as the tag.
inline constexpr std::uint8_t active_space = tagged_spaces;

enum Flags : std::uint8_t {
    has_immediate = 1U << 0,
    /// The sender waits for an Outcome even if it has pushed everything.
    wants_outcome = 1U << 1,
    /// It comes from a GPU that the receiver may be using too.
    shares_gpu = 1U << 2,
    /// The loan is of a copy in pinned memory, made to be read.
    bounced = 1U << 3,
    /// The sender has chosen its part as for one of a stream, and so should the receiver.
    in_stream = 1U << 4,
};

/// What matching and the completion entry need.
struct Label {
    std::uint64_t tag;
    std::uint64_t immediate;
    /// Of an active message's header, which begins the payload and is padded to 8 bytes.
    std::uint16_t header_length;
    std::uint8_t space;
    std::uint8_t flags;
    /// The sender's weft_memory_kind, in an envelope.
    std::uint8_t memory;
    std::uint8_t unused[3];

    [[nodiscard]] std::size_t header_room() const { return (header_length + 7U) & ~std::size_t{7}; }
    [[nodiscard]] bool is_users() const { return space < WEFT_TAG_SPACES || space == active_space; }
    /// See `Copy::avoid_switch`.
    [[nodiscard]] bool is_lone_on_gpu() const {
        return (flags & (shares_gpu | in_stream)) == shares_gpu;
    }
    [[nodiscard]] bool makes_sense() const {
        return space < active_space ? header_length == 0
                                    : space == active_space && tag < WEFT_AM_IDS &&
                                          header_length <= WEFT_AM_HEADER_MAX;
    }
};
static_assert(sizeof(Label) == 24);

using Short = Label;

struct Envelope {
    Label label;
    std::uint64_t length;
    std::uint64_t pushed;
    /// The sender's number for it.
    std::uint64_t send;
};
static_assert(sizeof(Envelope) == 48);

/// In place of a receiver's number: the message whose envelope came last.
inline constexpr std::uint64_t being_pushed = 0;

/// Followed by bytes of the message.
struct Fragment {
    std::uint64_t delivery;
    std::uint64_t position;
};
static_assert(sizeof(Fragment) == 16);

/// Asks for a range of the message. With a loan, the sender writes it there if it can.
struct Request {
    std::uint64_t send;
    std::uint64_t delivery;
    std::uint64_t position;
    std::uint64_t length;
    std::uint32_t last_word;
    /// The receiver reads the other half meanwhile.
    std::uint32_t half;
};
static_assert(sizeof(Request) == 40);

/// No fragments come for this many bytes: they have been written, or cannot be sent, as the text
/// that follows says.
struct Supplied {
    std::uint64_t delivery;
    std::uint64_t length;
    std::int32_t status;
    std::uint32_t unused;
};
static_assert(sizeof(Supplied) == 24);

/// The receiver needs nothing more. The text of a failure follows.
struct Outcome {
    std::uint64_t send;
    std::int32_t status;
    std::uint32_t unused;
};
static_assert(sizeof(Outcome) == 16);

struct Credit {
    std::uint64_t bytes;
    std::uint32_t messages;
    /// The receiver's budget is spent: send envelopes alone, rather than wait for bytes of credit.
    std::uint32_t full;
    /// Stands for the GPU into which it last received from this sender; 0 for none.
    std::uint64_t gpu;
};
static_assert(sizeof(Credit) == 24);

inline constexpr std::int64_t byte_window = 1 << 20;
inline constexpr std::int64_t message_window = 8192;
/// Credit returns in parts of this share of a window, and a message of any length may be pushed
/// with this share in hand.
inline constexpr std::int64_t window_shares = 4;
inline constexpr std::uint64_t most_pushed = std::uint64_t{1} << 30;
/// A payload of up to this costs no bytes of credit.
inline constexpr std::uint64_t tiny = 64;

constexpr std::int64_t price(std::uint64_t pushed) {
    return pushed <= tiny ? 0 : static_cast<std::int64_t>(pushed);
}

} // namespace weft::message
