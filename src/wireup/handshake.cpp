#include "wireup/handshake.hpp"

#include "base/system.hpp"
#include "wireup/address.hpp"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

Bytes proved_part(const wire::Credentials& credentials) {
    return bytes_of(credentials).first(offsetof(wire::Credentials, proof));
}

/// A stranger's words go into logs.
std::string printable(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    return text;
}

Status wrong_secret() {
    return Status::error(WEFT_ERR_ACCESS_DENIED, "it does not know the address's secret");
}

} // namespace

Handshake::Handshake(const PackedAddress& own, const Invitation* invitation)
    : state_(State::await_hello), own_(own), secret_(own.secret),
      invitation_(invitation == nullptr ? std::nullopt : std::optional(*invitation)) {}

Handshake::Handshake(const PackedAddress& own, const Secret& callee, const wire::Purpose& purpose,
                     Channel& channel)
    : state_(State::await_challenge), own_(own), secret_(callee), purpose_(purpose),
      caller_nonce_(random_value<wire::Nonce>()) {
    channel.queue(wire::frame(wire::Type::hello, wire::Hello{wire::magic, wire::version,
                                                             identity_of(callee), caller_nonce_}));
}

Status Handshake::advance(Channel& channel) {
    // Its few short frames fit in any new socket, unless the kernel is out of memory.
    while (channel.flush() == Channel::Flushed::all) {
        if (state_ == State::done) {
            return {};
        }
        Result<wire::Frame> frame = channel.receive();
        WEFT_TRY(frame.status());
        WEFT_TRY(receive(*frame, channel));
    }
    return system_error("send a greeting", ENOMEM);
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
        return check_credentials(frame.type, frame.parcel).status();
    }
    if (Status why; frame.type == Type::rejection && state_ == State::await_challenge &&
                    wire::take_failure(frame.parcel, why)) {
        return Status::error(why.code() == WEFT_ERR_LIMIT ? WEFT_ERR_LIMIT : WEFT_ERR_ACCESS_DENIED,
                             "it refused the connection: ", printable(why.message()));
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
    } else if (invitation_ && hello.wanted == identity_of(invitation_->secret)) {
        secret_ = invitation_->secret;
        own_ = invitation_->address;
    } else if (hello.wanted != identity_of(own_.secret)) {
        refusal = Status::error(WEFT_ERR_ACCESS_DENIED, invitation_
                                                            ? "the secrets differ (see WEFT_SECRET)"
                                                            : "the call is for another context");
    }
    if (!refusal.ok()) {
        reject(channel, refusal);
        return refusal;
    }
    caller_nonce_ = hello.nonce;
    callee_nonce_ = random_value<wire::Nonce>();
    channel.queue(
        wire::frame(wire::Type::challenge, wire::Challenge{callee_nonce_, digest("challenge")}));
    state_ = State::await_proof;
    return {};
}

Status Handshake::answer_challenge(Parcel& parcel, Channel& channel) {
    wire::Challenge challenge{};
    if (!read_exactly(parcel.bytes, challenge)) {
        return wire::malformed("challenge");
    }
    callee_nonce_ = challenge.nonce;
    if (!same_digest(challenge.proof, digest("challenge"))) {
        return wrong_secret();
    }
    channel.queue(credentials(wire::Type::proof));
    state_ = State::await_welcome;
    return {};
}

Status Handshake::answer_proof(Parcel& parcel, Channel& channel) {
    const Result<wire::Purpose> purpose = check_credentials(wire::Type::proof, parcel);
    WEFT_TRY(purpose.status());
    const bool invited = secret_ != own_.secret;
    if (purpose->kind > wire::Purpose::visit ||
        invited != (purpose->kind == wire::Purpose::visit)) {
        return wire::malformed("proof");
    }
    purpose_ = *purpose;
    channel.queue(credentials(wire::Type::welcome));
    return {};
}

wire::Frame Handshake::credentials(wire::Type type) const {
    wire::Credentials own{
        std::bit_cast<decltype(wire::Credentials::address)>(own_), process_token(), purpose_, {}};
    encipher(type, own.address);
    own.proof = digest("credentials", bytes_of(type), proved_part(own));
    return wire::frame(type, own);
}

Result<wire::Purpose> Handshake::check_credentials(wire::Type type, const Parcel& parcel) {
    wire::Credentials theirs{};
    if (!read_exactly(parcel.bytes, theirs)) {
        return wire::malformed("proof");
    }
    if (!same_digest(theirs.proof, digest("credentials", bytes_of(type), proved_part(theirs)))) {
        return wrong_secret();
    }
    encipher(type, theirs.address);
    const Result<PackedAddress> address = parse_address(bytes_of(theirs.address));
    WEFT_TRY(address.status());
    peer_ = *address;
    peer_identity_ = identity_of(peer_.secret);
    peer_process_ = theirs.process;
    state_ = State::done;
    return theirs.purpose;
}

Digest Handshake::digest(const char* use, Bytes first, Bytes second) const {
    return keyed_digest(secret_, use,
                        {bytes_of(caller_nonce_), bytes_of(callee_nonce_), first, second});
}

/// With digests of the nonces as a pad that is used once. Doing it again deciphers.
void Handshake::encipher(wire::Type type,
                         std::span<std::uint8_t, sizeof(PackedAddress)> bytes) const {
    for (std::size_t start = 0; start < bytes.size(); start += sizeof(Digest)) {
        const Digest pad =
            digest("pad", bytes_of(type), bytes_of(static_cast<std::uint32_t>(start)));
        for (std::size_t index = 0; index < pad.size(); ++index) {
            bytes[start + index] ^= pad[index];
        }
    }
}

} // namespace weft
