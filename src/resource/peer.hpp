// The peers that a worker knows of. One that has never been used is only a name and a number.
#pragma once

#include "base/slot_table.hpp"

#include <weft/transport/status.hpp>
#include <weft/weft.h>

#include <array>
#include <cstring>
#include <memory>
#include <unordered_set>

namespace weft {

using Secret = std::array<std::uint8_t, 16>;

/// A worker's address as it travels. wireup/address.hpp reads and writes the rest of it.
struct PackedAddress {
    std::uint8_t magic;
    std::uint8_t version;
    std::uint16_t checksum;
    /// These two name the worker.
    std::uint32_t worker;
    Secret secret;
    std::uint16_t port;
    std::uint8_t ipv4_count;
    std::uint8_t ipv6_count;
    std::array<std::uint8_t, 36> ips;
};
static_assert(sizeof(PackedAddress) == WEFT_ADDRESS_SIZE);

inline bool name_one_worker(const PackedAddress& left, const PackedAddress& right) {
    return left.worker == right.worker && left.secret == right.secret;
}

/// What the protocol layer keeps for a peer in use.
class PeerAttachment {
public:
    virtual ~PeerAttachment() = default;
};

struct Peer {
    std::unique_ptr<PeerAttachment> attachment;
    weft_peer_id id = 0;
    PackedAddress address{};
    /// The endpoints that lead here.
    std::uint32_t handles = 0;
    /// It has been lost, and its address still leads here, so that they can be received.
    bool has_left_messages = false;
};

class PeerTable : Immovable {
public:
    PeerTable() = default;
    ~PeerTable() { clear(); }

    Peer& find_or_add(const PackedAddress& address);
    [[nodiscard]] Peer* find(const PackedAddress& address) const;
    [[nodiscard]] Peer* find(weft_peer_id id) const { return by_id_.find(id); }

    /// From now on its address makes a new peer, so that a failed connection can be tried afresh.
    void forget_address(Peer& peer);
    void remove(Peer& peer);
    void clear();

private:
    struct ByName {
        using is_transparent = void;

        static const PackedAddress& of(const PackedAddress& address) { return address; }
        static const PackedAddress& of(const Peer* peer) { return peer->address; }

        template <typename Named>
        std::size_t operator()(const Named& named) const noexcept {
            std::size_t random = 0;
            std::memcpy(&random, of(named).secret.data(), sizeof random);
            return random + of(named).worker;
        }

        template <typename Left, typename Right>
        bool operator()(const Left& left, const Right& right) const {
            return name_one_worker(of(left), of(right));
        }
    };

    SlotTable<Peer> by_id_; ///< It owns them.
    std::unordered_set<Peer*, ByName, ByName> by_address_;
};

} // namespace weft
