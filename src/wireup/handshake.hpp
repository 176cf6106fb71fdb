// Both ends of a new channel prove that they know the callee's secret, without showing it.
//
//   caller                                       callee
//   hello: the identity wanted, nonce A    ──►
//                                          ◄──   challenge: nonce B, digest of A and B
//   proof: own address, digest of it all   ──►
//                                          ◄──   welcome
#pragma once

#include "wireup/channel.hpp"

namespace weft {

class Handshake {
public:
    enum class State { await_hello, await_challenge, await_proof, await_welcome, done };

    /// The callee's end.
    explicit Handshake(const PackedAddress& own) : state_(State::await_hello), own_(own) {}

    /// The caller's end. It queues the hello.
    Handshake(const PackedAddress& own, const PackedAddress& callee, Channel& channel);

    /// Takes the next frame and queues the answer. After an error the channel is of no use.
    Status receive(wire::Frame& frame, Channel& channel);

    [[nodiscard]] State state() const { return state_; }

    /// Once done.
    [[nodiscard]] const PackedAddress& peer() const { return peer_; }
    [[nodiscard]] const ProcessToken& peer_process() const { return peer_process_; }

    /// Tells a caller why it is turned away.
    static void reject(Channel& channel, const Status& why);

private:
    Status answer_hello(Parcel& parcel, Channel& channel);
    Status answer_challenge(Parcel& parcel, Channel& channel);
    Status answer_proof(Parcel& parcel, Channel& channel);
    Status accept_welcome(Parcel& parcel);

    [[nodiscard]] Digest digest(const Secret& secret, const char* purpose, Bytes more = {}) const;
    void encipher(const Secret& secret, std::span<std::uint8_t, sizeof(PackedAddress)> bytes) const;

    State state_;
    PackedAddress own_;
    PackedAddress peer_{};
    ProcessToken peer_process_{};
    wire::Nonce caller_nonce_{};
    wire::Nonce callee_nonce_{};
};

} // namespace weft
