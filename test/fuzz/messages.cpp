// Tagged and active messages, in both directions and by each protocol.
#include "fuzz/scripted_peer.hpp"
#include "protocol/message/wire.hpp"

namespace weft::test::fuzz::messages {

using namespace weft::message;
using enum MessageType;

/// The second has little room for unexpected messages, and prefers loans.
weft_context* context(bool tight) {
    static weft_context* const usual = open_context({ScriptedPeer::transports});
    static weft_context* const other = open_context({ScriptedPeer::transports,
                                                     {"RNDV_THRESHOLD", "1000"},
                                                     {"RNDV_PROTOCOL", "halves"},
                                                     {"UNEXPECTED_BUDGET", "4k"}});
    return tight ? other : usual;
}

class Script {
public:
    explicit Script(Input& input)
        : input_(input), stage_(context(input.one_in(2))), peer_(stage_, input) {
        const auto read = [](void* /*argument*/, const weft_am* message) {
            CHECK(message->header_length <= WEFT_AM_HEADER_MAX);
            copy_of({static_cast<const std::byte*>(message->header), message->header_length});
            if (message->length > 0) {
                copy_of({static_cast<const std::byte*>(message->payload) + message->length - 1, 1});
            }
            reach("a handler");
        };
        const auto keep = [](void* claims, const weft_am* message) {
            static_cast<std::vector<weft_claim>*>(claims)->push_back(message->claim);
        };
        const auto claiming = sized(weft_am_params{.flags = WEFT_AM_CLAIM});
        CHECK_OK(weft_am_set_handler(stage_.worker, 0, read, nullptr, nullptr));
        CHECK_OK(weft_am_set_handler(stage_.worker, 1, keep, &claims_, &claiming));
    }

    void run() {
        for (int step = 0; step < 48 && !input_.empty() && peer_.is_connected(); ++step) {
            const std::size_t choice = input_.below(12);
            if (choice < 3) {
                post();
            } else if (choice == 3) {
                peer_.grant_keys();
            } else if (const auto packet = choice < 9 ? peer_.take() : std::nullopt) {
                answer(*packet);
            } else if (to_push_ > 0) {
                supply(being_pushed, pushed_at_, to_push_);
            } else {
                begin_message();
            }
            peer_.turn();
        }
        peer_.leave();
        // What the peer has left behind can still be received.
        for (int step = 0; step < 4; ++step) {
            post();
        }
        stage_.finish();
    }

private:
    void post() {
        const std::size_t length = some_length(input_);
        const std::size_t choice = input_.below(8);
        if (choice < 3) {
            const weft_op_params options{.flags =
                                             input_.among<std::uint32_t>({0, 0, WEFT_SYNCHRONOUS})};
            stage_.post(length, options, [&](std::byte* buffer, const weft_op_params* params) {
                return weft_send(peer_.ep, buffer, length, 1, params);
            });
        } else if (claims_.empty()) {
            const weft_op_params options{.flags = choice == 7 ? WEFT_MULTI_RECV : 0U};
            stage_.post(length, options, [&](std::byte* buffer, const weft_op_params* params) {
                return weft_recv(stage_.worker, buffer, length, weft_ep_peer(peer_.ep), choice % 3,
                                 input_.below(2), params);
            });
        } else if (choice == 7) {
            CHECK_OK(weft_discard(stage_.worker, take_claim()));
        } else {
            stage_.post(length, {}, [&](std::byte* buffer, const weft_op_params* params) {
                return weft_recv_claimed(stage_.worker, take_claim(), buffer, length, params);
            });
        }
    }

    weft_claim take_claim() {
        const weft_claim claim = claims_.back();
        claims_.pop_back();
        return claim;
    }

    void begin_message() {
        const bool active = input_.one_in(3);
        const Label label{
            .tag = input_.among<std::uint64_t>({0, 1, 0, 1, 2}),
            .header_length = active ? input_.among<std::uint16_t>({0, 8, 13, WEFT_AM_HEADER_MAX})
                                    : std::uint16_t{0},
            .space = active ? active_space : std::uint8_t{0},
            .flags = static_cast<std::uint8_t>(input_.below(32)),
            .memory = static_cast<std::uint8_t>(input_.one_in(4) ? 1 + input_.below(7) : 1)};
        const std::uint64_t length = some_length(input_);
        if (input_.one_in(3)) {
            peer_.send(Packet::of(message_short, label,
                                  std::vector<std::byte>(label.header_room() + length)));
            return;
        }
        pushed_at_ = 0;
        to_push_ = input_.among<std::uint64_t>({0, length, length / 2});
        const Envelope envelope{label, length, to_push_, to_push_ < length ? 1 : input_.below(2)};
        peer_.send(Packet::of(message_envelope, envelope,
                              input_.one_in(2) ? peer_.loan(length, label.header_room())
                                               : std::vector<std::byte>(label.header_room())));
    }

    /// Sends or gives up some of a range, and takes that off it.
    void supply(std::uint64_t delivery, std::uint64_t& position, std::uint64_t& left) {
        std::uint64_t size = std::min(left, input_.among<std::uint64_t>({30'000, 30'000, 500}));
        if (input_.one_in(6)) {
            size = left;
            peer_.send(Packet::of(message_supplied, Supplied{delivery, size, input_.status(), 0},
                                  copy_of(input_.bytes(input_.below(4)))));
        } else {
            peer_.send_maybe_in_bulk(Packet::of(message_fragment, Fragment{delivery, position},
                                                std::vector<std::byte>(size)));
        }
        position += size;
        left -= size;
    }

    void answer(const Packet& packet) {
        if (Request request{}; packet.is(message_request, request)) {
            for (int piece = 0; piece < 4 && request.length > 0; ++piece) {
                supply(request.delivery, request.position, request.length);
            }
        } else if (Envelope envelope{};
                   packet.is(message_envelope, envelope) && envelope.send != 0) {
            const std::uint64_t rest = envelope.length - envelope.pushed;
            const bool asks = rest > 0 && !input_.one_in(4);
            const std::uint32_t last_word = asks ? input_.below(2) : 0;
            if (asks) {
                const std::uint64_t length = input_.among({rest, (rest + 1) / 2});
                const Request asked{envelope.send, 1,         envelope.length - length,
                                    length,        last_word, length < rest};
                peer_.send(
                    Packet::of(message_request, asked,
                               input_.one_in(2) ? peer_.loan(length) : std::vector<std::byte>()));
            }
            if (last_word == 0) {
                peer_.send(Packet::of(message_outcome, Outcome{envelope.send, input_.status(), 0}));
            }
        } else if (packet.type == message_short) {
            peer_.send(Packet::of(message_credit,
                                  Credit{static_cast<std::uint64_t>(price(packet.payload.size())),
                                         1, input_.one_in(4), input_.below(2)}));
        }
    }

    Input& input_;
    std::vector<weft_claim> claims_;
    Stage stage_;
    ScriptedPeer peer_;
    std::uint64_t pushed_at_ = 0;
    std::uint64_t to_push_ = 0;
};

const bool added = add_target({"messages",
                               [](Input& input) { Script(input).run(); },
                               250,
                               {"send", "recv", "a handler", "a direct transfer",
                                "a peer that stays", "a peer that is dropped"}});

} // namespace weft::test::fuzz::messages
