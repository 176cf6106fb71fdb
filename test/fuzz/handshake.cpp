// Both ends of a handshake, with a stranger between them who may change, drop, reflect and invent
// bytes. An end finishes only on the very bytes that the other wrote.
#include "wireup/handshake.hpp"
#include "fuzz/sockets.hpp"
#include "wireup/address.hpp"

namespace weft::test::fuzz::handshakes {

struct End {
    void advance() {
        if (status.is_again()) {
            status = handshake->advance(channel);
        }
    }

    /// Passes on what the other end has written, or something else.
    void hear(End& other, Input& input) {
        std::vector<std::byte> bytes = other.sockets.read();
        other.written.append(Input(bytes).text());
        if (input.one_in(16)) {
            bytes = copy_of(std::as_bytes(std::span(input.one_in(2) ? written : other.written)));
        } else if (input.one_in(16)) {
            const Bytes body = input.bytes(input.below(160));
            bytes = copy_of(bytes_of(wire::Header{static_cast<wire::Type>(input.below(9)), 0,
                                                  static_cast<std::uint32_t>(body.size())}));
            bytes.insert(bytes.end(), body.begin(), body.end());
        }
        input.garble(bytes, 5);
        heard.append(Input(bytes).text());
        const std::size_t cut = input.below(bytes.size() + 1);
        for (const Bytes part : {Bytes(bytes).first(cut), Bytes(bytes).subspan(cut)}) {
            sockets.write(part);
            advance();
        }
    }

    void check(const End& other, bool knows_secret) const {
        const std::string_view secret = Input(bytes_of(address.secret)).text();
        CHECK(written.find(secret) == std::string::npos);
        CHECK(other.written.find(secret) == std::string::npos);
        if (status.ok()) {
            CHECK(knows_secret && handshake->peer().secret == other.address.secret);
            CHECK(heard.starts_with(other.written) &&
                  other.written.size() > sizeof(wire::Credentials));
            reach("a finished handshake");
        } else if (status.failed()) {
            const std::string_view text = status.message();
            check_failure(status.code(), status.message());
            CHECK(
                std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; }));
            reach("a refusal");
        }
    }

    PackedAddress address = new_context_address();
    SocketPair sockets;
    Channel channel{std::move(sockets.tested)};
    std::optional<Handshake> handshake;
    Status status = Status::again();
    std::string written;
    std::string heard;
};

void run(Input& input) {
    End caller;
    End callee;
    const Invitation invitation{random_value<Secret>(), callee.address};
    const bool listens = input.one_in(3);
    const bool visits = listens && !input.one_in(4);
    const bool knows_secret = !input.one_in(12);
    const Secret secret = visits ? invitation.secret : callee.address.secret;
    wire::Purpose purpose{visits ? wire::Purpose::visit : wire::Purpose::line, {}};
    if (input.one_in(8)) {
        purpose = input.any<wire::Purpose>();
    }
    callee.handshake.emplace(callee.address, listens ? &invitation : nullptr);
    caller.handshake.emplace(caller.address, knows_secret ? secret : Secret{}, purpose,
                             caller.channel);
    caller.advance();
    for (int round = 0; round < 3; ++round) {
        callee.hear(caller, input);
        caller.hear(callee, input);
    }
    caller.check(callee, knows_secret);
    callee.check(caller, knows_secret);
    if (callee.status.ok()) {
        CHECK(callee.handshake->purpose().kind == purpose.kind &&
              purpose.kind <= wire::Purpose::visit);
        CHECK_EQUAL(purpose.kind == wire::Purpose::visit, visits);
    }
}

const bool added = add_target({"handshake", run, 1'500, {"a finished handshake", "a refusal"}});

} // namespace weft::test::fuzz::handshakes
