// What two ends of the verbs transport tell each other.
#pragma once

#include <weft/transport/iface.hpp>

#include <array>
#include <compare>
#include <cstdint>

namespace weft::verbs {

inline constexpr std::uint32_t wire_version = 1;

using Gid = std::array<std::uint8_t, 16>;

/// Ports of different fabrics cannot talk.
enum class Fabric : std::uint8_t { infiniband, roce_v1, roce_v2_ipv4, roce_v2_ipv6 };

struct PortAddress {
    Gid gid;
    std::uint16_t lid;
    Fabric fabric;
    /// As in ibv_mtu.
    std::uint8_t mtu;

    bool operator==(const PortAddress&) const = default;
};
static_assert(sizeof(PortAddress) == 20);

/// Over wire-up.
struct Offer {
    std::uint32_t version;
    PortAddress port;
    /// Random: only the peer knows it.
    std::uint64_t nonce;
    std::uint32_t attendant_qp;
    std::uint32_t message_qp;
    std::uint32_t outbound_qp;
    std::uint32_t inbound_qp;
    std::uint32_t window;
    /// How many reads and atomics it answers at a time.
    std::uint8_t responder_depth;
    std::uint8_t has_atomics;
    std::uint16_t unused;
};
static_assert(sizeof(Offer) == 56);

/// A registration, as a key or as a loan.
struct Key {
    std::uint64_t address;
    std::uint32_t rkey;
    std::uint32_t unused;
};
static_assert(sizeof(Key) == 16);

/// Between attendants. A request asks that the inbound queue pair be ready for an epoch; epoch 0,
/// which needs nothing done, is the probe.
struct Datagram {
    enum class Kind : std::uint32_t { request, answer };

    /// The nonces of the receiver's link and of the sender's.
    std::uint64_t to;
    std::uint64_t from;
    Kind kind;
    std::uint32_t epoch;
    /// How many notifications the sender has delivered in all.
    std::uint32_t notifications;
    /// Where to answer.
    std::uint32_t qp;
    PortAddress port;
    std::uint32_t unused;
};
static_assert(sizeof(Datagram) == 56);

/// Begins every send.
struct Frame {
    enum class Kind : std::uint8_t {
        /// The header and the payload follow.
        message,
        /// Only says `taken`.
        credit,
        /// The last from a link that is closing.
        farewell,
    };

    Kind kind;
    std::uint8_t type;
    std::uint16_t header_length;
    /// How many messages and notifications the sender has taken in all.
    std::uint32_t taken;
};
static_assert(sizeof(Frame) == 8);

/// Sent behind a put, on its queue pair, where the put cannot carry the immediate itself.
struct Notice {
    std::uint64_t length;
    std::uint32_t immediate;
    std::uint32_t unused;
};
static_assert(sizeof(Notice) == 16);

inline constexpr std::size_t max_payload = 8192;
inline constexpr std::size_t max_frame = sizeof(Frame) + max_message_header + max_payload;

} // namespace weft::verbs
