// What travels on a wire-up channel: frames of a header and a parcel.
//
//   the handshake      hello ► ◄ challenge, proof ► ◄ welcome (or rejection, at any point)
//   a line begins      epochs ► ◄ epochs
//   two workers meet   offer ► ◄ offer, ready ► ◄ ready; gone, when one closes
//   ...over a stream   a call of its own, then joined ► ◄ joined
//   a key is used      look_up ► ◄ grant (or denial); later ◄ withdraw, released ►, returned ►
//   an idle channel    bye ► ◄ bye, and both close. Any other end means that the peer is lost.
#pragma once

#include "base/peer_status.hpp"
#include "base/process.hpp"
#include "resource/peer.hpp"
#include "wireup/digest.hpp"

#include <weft/transport/parcel.hpp>

#include <cstdint>

namespace weft::wire {

inline constexpr std::uint32_t magic = 0x74666557; // "Weft"
inline constexpr std::uint32_t version = 1;

enum class Type : std::uint16_t {
    hello = 1,
    challenge,
    proof,
    welcome,
    rejection, ///< A failure.
    bye,
    descriptors, ///< Carries some of the next frame's, when they are too many for one.
    offer, ///< Workers, a count, and for each lane: LaneOffer, its transport, an outcome, a parcel.
    ready, ///< Workers, Reach, a count, and for each lane: LaneReady, an outcome.
    gone,  ///< Workers, a failure.
    look_up,  ///< LookUp, and the owner's slots for which the key is wanted.
    grant,    ///< Grant, and for each of those slots an outcome and a parcel.
    denial,   ///< The look-up's ticket, a failure.
    withdraw, ///< A lease's number.
    released, ///< The same: no access is left, and the imports are dropped.
    returned, ///< The same: nobody looks at its words any more, so it may serve again.
    joined,   ///< Workers, and an outcome: whether the sender has its end of their stream.
    epochs,   ///< Epochs.
};

struct Header {
    Type type;
    std::uint16_t descriptors;
    std::uint32_t length;
};
static_assert(sizeof(Header) == 8);

struct Frame {
    Type type;
    Parcel parcel;
};

template <typename... Plain>
Frame frame(Type type, const Plain&... values) {
    Frame made{type, {}};
    (made.parcel.put(values), ...);
    return made;
}

/// What a frame counts for while it waits for the peer to read it: the memory that it takes, if the
/// peer can call for any number of its type, and else nothing.
constexpr std::size_t answer_weight(Type type, std::size_t length) {
    constexpr std::size_t bookkeeping = 128;
    const bool is_answer =
        type == Type::ready || type == Type::gone || type == Type::grant || type == Type::denial;
    return is_answer ? bookkeeping + length : 0;
}

using Nonce = std::array<std::uint8_t, 16>;

/// Its first two fields stay where they are in every version.
struct Hello {
    std::uint32_t magic;
    std::uint32_t version;
    Identity wanted;
    Nonce nonce;
};
static_assert(sizeof(Hello) == 40);

struct Challenge {
    Nonce nonce;
    Digest proof;
};
static_assert(sizeof(Challenge) == 48);

struct Workers {
    std::uint32_t sender;
    std::uint32_t receiver;
};
static_assert(sizeof(Workers) == 8);

/// What a caller wants of its connection.
struct Purpose {
    enum Kind : std::uint32_t {
        /// To carry frames between the two contexts.
        line,
        /// To be handed to the transport of two workers.
        stream,
        /// Only to learn a listener's address.
        visit,
    };

    Kind kind;
    Workers workers;
};

/// The body of a proof and of a welcome.
struct Credentials {
    /// The sender's own address; enciphered, since it holds a secret.
    std::array<std::uint8_t, sizeof(PackedAddress)> address;
    ProcessToken process;
    Purpose purpose;
    Digest proof;
};
static_assert(sizeof(Credentials) == 124);

/// Each side draws a number for its link. Zero stands for one that has not been heard yet.
struct Epochs {
    std::uint64_t sender;
    std::uint64_t receiver;
};
static_assert(sizeof(Epochs) == 16);

/// How the two could get a stream, should they need one.
struct Reach {
    /// The port at which the sender listens on loopback, whatever its address advertises.
    std::uint16_t port;
    /// Whether the sender knows that it can dial the receiver.
    std::uint16_t can_dial;
};
static_assert(sizeof(Reach) == 4);

struct LaneOffer {
    std::uint32_t slot;
    /// Among the sender's devices of this transport. Lanes join devices with the same number.
    std::uint32_t ordinal;
};

struct LaneReady {
    /// The receiver's slot.
    std::uint32_t slot;
    /// What the sender can do on this lane.
    std::uint32_t operations;
};

struct LookUp {
    std::uint64_t ticket;
    std::uint64_t key;
    std::uint32_t slot_count;
    std::uint32_t reserved;
};
static_assert(sizeof(LookUp) == 24);

/// Leases lie in shared pages, a cache line each, since different workers write them.
inline constexpr std::size_t lease_stride = 64;
inline constexpr std::uint32_t leases_per_page = 256;
inline constexpr std::size_t lease_page_bytes = lease_stride * leases_per_page;

struct Grant {
    enum Page : std::uint8_t {
        /// The lease's words are not shared.
        unshared,
        /// They lie in a page that came with an earlier grant.
        known_page,
        /// A parcel with that page's file follows.
        new_page,
    };

    std::uint64_t ticket;
    std::uint64_t base;
    std::uint64_t length;
    std::uint32_t flags;
    std::uint32_t lease;
    std::int32_t memory_kind;
    std::int16_t device;
    std::uint8_t driver_copies_only;
    Page page;
};
static_assert(sizeof(Grant) == 40);

/// An outcome is a status code and its text; a failure is an outcome that is not a success.
inline void put_outcome(Parcel& parcel, const Status& status) {
    parcel.put(static_cast<std::int32_t>(status.code()));
    parcel.put_text(status.message());
}

[[nodiscard]] inline bool take_outcome(Parcel& parcel, Status& status) {
    std::int32_t code = 0;
    std::string text;
    if (!parcel.take(code) || !parcel.take_text(text) || code > WEFT_OK || code == WEFT_AGAIN) {
        return false;
    }
    status = code == WEFT_OK
                 ? Status()
                 : Status::error(static_cast<weft_status>(code), text_from_peer(std::move(text)));
    return true;
}

[[nodiscard]] inline bool take_failure(Parcel& parcel, Status& status) {
    return take_outcome(parcel, status) && status.failed();
}

/// Such a failure may pass, so it keeps its code on its way to the user.
inline bool is_shortage(const Status& status) {
    return status.code() == WEFT_ERR_LIMIT || status.code() == WEFT_ERR_NO_MEMORY;
}

inline Status malformed(const char* what) {
    return Status::error(WEFT_ERR_PROTOCOL, "it sent a malformed ", what);
}

} // namespace weft::wire
