#include "wireup/handshake.hpp"

#include "base/system.hpp"
#include "wireup/address.hpp"

#include <bit>

namespace weft {
namespace {

Bytes proved_part(const wire::Proof& proof) {
    return bytes_of(proof).first(offsetof(wire::Proof, proof));
}

Status wrong_secret() {
    return Status::error(WEFT_ERR_ACCESS_DENIED, "it does not know the address's secret");
}

} // namespace

Handshake::Handshake(const PackedAddress& own, const PackedAddress& callee, Channel& channel)
    : state_(State::await_challenge), own_(own), peer_(callee),
      caller_nonce_(random_value<wire::Nonce>()) {
    channel.queue(
        wire::frame(wire::Type::hello, wire::Hello{wire::magic, wire::version,
                                                   identity_of(callee.secret), caller_nonce_}));
}

void Handshake::reject(Channel& channel, const Status& why) {
    wire::Frame frame = wire::frame(wire::Type::rejection);
    wire::put_outcome(frame.parcel, why);
    channel.queue(std::move(frame));
    channel.flush();
}

Status Handshake::receive(wire::Frame& frame, Channel& channel) {
    using wire::Type;
    if (frame.type == Type::hello && state_ == State::await_hello) {
        return answer_hello(frame.parcel, channel);
    }
    if (frame.type == Type::challenge && state_ == State::await_challenge) {
        return answer_challenge(frame.parcel, channel);
    }
    if (frame.type == Type::proof && state_ == State::await_proof) {
        return answer_proof(frame.parcel, channel);
    }
    if (frame.type == Type::welcome && state_ == State::await_welcome) {
        return accept_welcome(frame.parcel);
    }
    if (Status why; frame.type == Type::rejection && state_ == State::await_challenge &&
                    wire::take_failure(frame.parcel, why)) {
        return Status::error(why.code() == WEFT_ERR_LIMIT ? WEFT_ERR_LIMIT : WEFT_ERR_ACCESS_DENIED,
                             "it refused the connection: ", why.message());
    }
    return wire::malformed("greeting");
}

Status Handshake::answer_hello(Parcel& parcel, Channel& channel) {
    std::array<std::uint32_t, 2> start{};
    if (!parcel.take(start) || start[0] != wire::magic) {
        return wire::malformed("greeting");
    }
    wire::Hello hello{};
    Status refusal;
    if (start[1] != wire::version) {
        refusal = Status::error(WEFT_ERR_PROTOCOL, "the caller speaks version ", start[1],
                                " of the wire protocol, and the callee version ", wire::version);
    } else if (!read_exactly(parcel.bytes, hello)) {
        return wire::malformed("greeting");
    } else if (hello.wanted != identity_of(own_.secret)) {
        refusal = Status::error(WEFT_ERR_ACCESS_DENIED, "the call is for another context");
    }
    if (!refusal.ok()) {
        reject(channel, refusal);
        return refusal;
    }
    caller_nonce_ = hello.nonce;
    callee_nonce_ = random_value<wire::Nonce>();
    channel.queue(wire::frame(wire::Type::challenge,
                              wire::Challenge{callee_nonce_, digest(own_.secret, "callee")}));
    state_ = State::await_proof;
    return {};
}

Status Handshake::answer_challenge(Parcel& parcel, Channel& channel) {
    wire::Challenge challenge{};
    if (!read_exactly(parcel.bytes, challenge)) {
        return wire::malformed("challenge");
    }
    callee_nonce_ = challenge.nonce;
    if (!same_digest(challenge.proof, digest(peer_.secret, "callee"))) {
        return wrong_secret();
    }
    wire::Proof proof{std::bit_cast<decltype(wire::Proof::address)>(own_), process_token(), {}};
    encipher(peer_.secret, proof.address);
    proof.proof = digest(peer_.secret, "caller", proved_part(proof));
    channel.queue(wire::frame(wire::Type::proof, proof));
    state_ = State::await_welcome;
    return {};
}

Status Handshake::answer_proof(Parcel& parcel, Channel& channel) {
    wire::Proof proof{};
    if (!read_exactly(parcel.bytes, proof)) {
        return wire::malformed("proof");
    }
    if (!same_digest(proof.proof, digest(own_.secret, "caller", proved_part(proof)))) {
        return wrong_secret();
    }
    encipher(own_.secret, proof.address);
    const Result<PackedAddress> address = parse_address(bytes_of(proof.address));
    WEFT_TRY(address.status());
    peer_ = *address;
    peer_process_ = proof.process;
    channel.queue(wire::frame(wire::Type::welcome, wire::Welcome{process_token()}));
    state_ = State::done;
    return {};
}

Status Handshake::accept_welcome(Parcel& parcel) {
    wire::Welcome welcome{};
    if (!read_exactly(parcel.bytes, welcome)) {
        return wire::malformed("welcome");
    }
    peer_process_ = welcome.process;
    state_ = State::done;
    return {};
}

Digest Handshake::digest(const Secret& secret, const char* purpose, Bytes more) const {
    return keyed_digest(secret, purpose, {bytes_of(caller_nonce_), bytes_of(callee_nonce_), more});
}

/// With digests of the nonces as a pad that is used once. Doing it again deciphers.
void Handshake::encipher(const Secret& secret,
                         std::span<std::uint8_t, sizeof(PackedAddress)> bytes) const {
    for (std::size_t start = 0; start < bytes.size(); start += sizeof(Digest)) {
        const Digest pad = digest(secret, "pad", bytes_of(static_cast<std::uint32_t>(start)));
        for (std::size_t index = 0; index < pad.size(); ++index) {
            bytes[start + index] ^= pad[index];
        }
    }
}

} // namespace weft
