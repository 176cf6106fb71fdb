// Both ends of a new channel prove that they know the callee's secret, without showing it. That is
// the secret in its address or, for a visit, the one that a listener shares with its clients.
//
//   caller                                                callee
//   hello: the identity wanted, nonce A             ──►
//                                                   ◄──   challenge: nonce B, digest of A and B
//   proof: own address, purpose, digest of it all   ──►
//                                                   ◄──   welcome: the same of the callee
#pragma once

#include "wireup/channel.hpp"
#include "wireup/ip.hpp"

namespace weft {

/// Whoever proves a listener's secret is told its worker's address.
struct Invitation {
    Secret secret;
    PackedAddress address;
};

class Handshake {
public:
    enum class State { await_hello, await_challenge, await_proof, await_welcome, done };

    /// The callee's end.
    explicit Handshake(const PackedAddress& own, const Invitation* invitation = nullptr);

    /// The caller's end. It queues the hello.
    Handshake(const PackedAddress& own, const Secret& callee, const wire::Purpose& purpose,
              Channel& channel);

    /// Answers what has arrived, and reads nothing past the handshake. Returns again until it is
    /// done. After an error the channel is of no use.
    Status advance(Channel& channel);

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] bool at_listener() const { return invitation_.has_value(); }

    /// Once done.
    [[nodiscard]] const PackedAddress& peer() const { return peer_; }
    [[nodiscard]] const Identity& peer_identity() const { return peer_identity_; }
    [[nodiscard]] const ProcessToken& peer_process() const { return peer_process_; }
    [[nodiscard]] const wire::Purpose& purpose() const { return purpose_; }

    /// Tells a caller why it is turned away.
    static void reject(Channel& channel, const Status& why);

private:
    Status receive(wire::Frame& frame, Channel& channel);
    Status answer_hello(Parcel& parcel, Channel& channel);
    Status answer_challenge(Parcel& parcel, Channel& channel);
    Status answer_proof(Parcel& parcel, Channel& channel);

    /// The type, proof or welcome, goes into the digests, so that neither can stand for the other.
    [[nodiscard]] wire::Frame credentials(wire::Type type) const;
    Result<wire::Purpose> check_credentials(wire::Type type, const Parcel& parcel);
    [[nodiscard]] Digest digest(const char* use, Bytes first = {}, Bytes second = {}) const;
    void encipher(wire::Type type, std::span<std::uint8_t, sizeof(PackedAddress)> bytes) const;

    State state_;
    PackedAddress own_;
    Secret secret_;
    std::optional<Invitation> invitation_;
    wire::Purpose purpose_{};
    PackedAddress peer_{};
    Identity peer_identity_{};
    ProcessToken peer_process_{};
    wire::Nonce caller_nonce_{};
    wire::Nonce callee_nonce_{};
};

/// A channel whose handshake is done.
struct Greeted {
    Channel channel;
    Handshake handshake;
    /// Over a Unix socket.
    bool on_this_host;
    /// Where this side dialled it, if it did so on the network.
    std::optional<Place> place;
};

} // namespace weft
