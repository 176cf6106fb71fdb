// The contract's rules for messages: order, refusal, room, waking, and a peer that has gone.
#include "conformance/end.hpp"

using namespace weft;
using namespace weft::test;

namespace {

/// A message whose every byte follows from its number.
struct Numbered {
    Numbered(std::size_t number, std::size_t payload_length)
        : type(static_cast<std::uint8_t>(number)), header(number % (max_message_header + 1)),
          payload(payload_length) {
        write_pattern(header.data(), header.size(), 2 * number);
        write_pattern(payload.data(), payload.size(), 2 * number + 1);
    }

    [[nodiscard]] Message message(Urgency urgency = Urgency::soon) const {
        return {type, urgency, header, payload};
    }

    std::uint8_t type;
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
};

/// Mostly short, with every length up to 130 and the longest among them.
Numbered mixed(const End& end, std::size_t number) {
    const std::size_t most = end.capabilities.max_payload;
    return {number, number % 41 == 0   ? most - number / 41 % 3
                    : number % 13 == 0 ? number * 97 % most
                                       : number % 131};
}

bool try_send(End& end, const Message& message) {
    const Status status = end.endpoint->send(message);
    if (!status.is_again()) {
        check_ok(status);
    }
    return status.ok();
}

void send(End& end, const Message& message) {
    end.poll_until([&] { return try_send(end, message); }, "room for a message");
}

void expect(End& end, const Numbered& wanted, Where where = {}) {
    end.poll_until([&] { return !end.inbox.messages.empty(); }, "a message", where);
    const Received& got = end.inbox.messages.front();
    if (got.type != wanted.type || got.header != wanted.header || got.payload != wanted.payload) {
        where.blame("expected message " + show(wanted.type) + " of " + show(wanted.payload.size()) +
                    " bytes, and got " + show(got.type) + " of " + show(got.payload.size()));
    }
    end.inbox.messages.pop_front();
}

void stream_messages(End& end, std::size_t count) {
    for (std::size_t number = 0; number < count; ++number) {
        send(end, mixed(end, number).message(static_cast<Urgency>(number / 50 % 3)));
    }
    for (std::size_t number = 0; number < count; ++number) {
        expect(end, mixed(end, number));
    }
    end.barrier();
    CHECK(end.inbox.messages.empty());
}

/// Sends, without polling, until there is no room. Returns how many it sent.
std::size_t fill_path(End& end, Urgency urgency) {
    std::size_t count = 0;
    for (; try_send(end, Numbered(count, end.capabilities.max_payload).message(urgency)); ++count) {
        CHECK(count * end.capabilities.max_payload < 256 * mib); // It must be bounded.
    }
    return count;
}

std::size_t exchange_count(End& end, std::size_t count) {
    Parcel parcel;
    parcel.put(count);
    CHECK(end.exchange(std::move(parcel), true).take(count));
    return count;
}

void send_bulk(End& end, const Numbered& numbered, Gate* gate, Outcome& outcome) {
    end.poll_until(
        [&] { return outcome.started(end.endpoint->send_bulk(numbered.message(), gate, outcome)); },
        "room for a bulk message");
}

} // namespace

WEFT_RULE(delivers_messages_whole_and_in_order, can_message) {
    stream_messages(end, 8'000);
    return true;
}

WEFT_RULE(offers_a_refused_message_again, can_message) {
    std::size_t offers = 0;
    end.inbox.admit = [&](std::uint8_t /*type*/) { return ++offers % 7 != 0; };
    stream_messages(end, 1'000);
    CHECK(offers > 1'100);
    end.inbox.admit = {};
    return true;
}

WEFT_RULE(lets_a_receiver_send, can_message) {
    constexpr std::size_t count = 200;
    end.inbox.admit = [&](std::uint8_t type) {
        return type + 1U == count || try_send(end, Numbered(type + 1, 100).message());
    };
    send(end, Numbered(0, 100).message());
    for (std::size_t number = 0; number < count; ++number) {
        expect(end, Numbered(number, 100));
    }
    return true;
}

WEFT_RULE(sends_an_urgent_message_without_another_call, can_message) {
    for (const std::uint64_t turn : {0, 1}) {
        const std::array<Numbered, 3> messages = {{{1, 8}, {2, 8}, {3, 8}}};
        if (turn == end.self) {
            CHECK(try_send(end, messages[0].message(Urgency::soon)));
            CHECK(try_send(end, messages[1].message(Urgency::later)));
            CHECK(try_send(end, messages[2].message(Urgency::now)));
        }
        for (std::size_t index = 0; turn == end.other && index < messages.size(); ++index) {
            expect(end, messages[index]);
        }
        end.quiet_barrier();
    }
    return true;
}

WEFT_RULE(wakes_a_sleeper_for_a_message, can_message) {
    for (std::size_t number = 0; number < 300; ++number) {
        if (end.self == 0) {
            // Now and then long enough for the other end to have gone to sleep for good.
            std::this_thread::sleep_for(number % 30 == 0 ? 5ms : 0ms);
            send(end, Numbered(number, 8).message(Urgency::now));
        }
        while (end.inbox.messages.empty()) {
            end.sleep_and_poll();
        }
        expect(end, Numbered(number, 8));
        if (end.self == 1) {
            send(end, Numbered(number, 8).message(Urgency::now));
        }
    }
    return true;
}

WEFT_RULE(runs_out_of_room_and_wakes_the_sender_when_there_is_some, can_message) {
    const std::size_t length = end.capabilities.max_payload;
    const std::size_t count =
        exchange_count(end, end.self == 0 ? fill_path(end, Urgency::soon) : 0);
    if (end.self == 0) {
        const Numbered last(7, length);
        while (!try_send(end, last.message())) {
            end.sleep_and_poll();
        }
    }
    if (end.other == 0) {
        CHECK(count > 0);
        std::this_thread::sleep_for(10ms);
        for (std::size_t number = 0; number < count; ++number) {
            expect(end, Numbered(number, length));
        }
        expect(end, Numbered(7, length));
    }
    return true;
}

WEFT_RULE(delivers_what_a_peer_sent_before_it_closed, can_message) {
    if (end.relation == Relation::same_worker) {
        return false;
    }
    if (end.self == 0) {
        const std::size_t count = fill_path(end, Urgency::later);
        end.endpoint.reset();
        exchange_count(end, count);
        return true;
    }
    const std::size_t count = exchange_count(end, 0);
    end.inbox.admit = [](std::uint8_t /*type*/) { return false; };
    CHECK(!end.endpoint->drain());
    end.inbox.admit = {};
    wait_until([&] { return end.endpoint->drain(); }, "the path to drain");
    CHECK_EQUAL(end.inbox.messages.size(), count);
    for (std::size_t number = 0; number < count; ++number) {
        expect(end, Numbered(number, end.capabilities.max_payload));
    }
    return true;
}

WEFT_RULE(keeps_bulk_and_short_messages_in_order, can_bulk) {
    constexpr std::array<std::size_t, 7> lengths = {1, 9 * mib + 1, 100, 65'536, 3, mib, 20'001};
    for (const std::size_t gulp : {SIZE_MAX, std::size_t{30'011}}) {
        end.barrier();
        end.inbox.gulp = gulp;
        std::deque<Numbered> sent;
        std::deque<Outcome> outcomes;
        for (const std::size_t length : lengths) {
            send_bulk(end, sent.emplace_back(sent.size(), length), nullptr,
                      outcomes.emplace_back());
            send(end, sent.emplace_back(sent.size(), 50).message());
        }
        for (const Numbered& numbered : sent) {
            expect(end, numbered);
        }
        for (const Outcome& outcome : outcomes) {
            end.poll_until([&] { return outcome.ended; }, "a bulk send");
            check_ok(outcome.status);
        }
    }
    return true;
}

WEFT_RULE(reads_a_bulk_payload_only_through_its_gate, can_bulk) {
    constexpr std::size_t length = 48 * mib; // More than the system buffers.
    if (end.self == 0) {
        GateWords words;
        words.open_for = 42;
        Gate gate(words, 42);
        Numbered bulk(1, length);
        Outcome outcome;
        CHECK(gate.enter());
        send_bulk(end, bulk, &gate, outcome);
        gate.leave();
        gate.close(GateWords::withdrawn);
        CHECK(gate.drained() && !outcome.ended);
        std::fill(bulk.payload.begin(), bulk.payload.end(), std::byte{0xff});
        end.quiet_barrier();
        end.poll_until([&] { return outcome.ended; }, "the bulk send");
        CHECK_EQUAL(outcome.status.code(), WEFT_ERR_INVALID_KEY);
        send(end, Numbered(2, 8).message());
        return true;
    }
    end.quiet_barrier();
    end.poll_until([&] { return end.inbox.messages.size() == 2; }, "both messages");
    const std::vector<std::byte>& payload = end.inbox.messages.front().payload;
    CHECK_EQUAL(payload.size(), length);
    const std::size_t sent_in_time = match_pattern(payload.data(), length, 3);
    CHECK(sent_in_time < length);
    for (const std::byte byte : Bytes(payload).subspan(sent_in_time)) {
        CHECK(byte == std::byte{});
    }
    end.inbox.messages.pop_front();
    expect(end, Numbered(2, 8));
    return true;
}

WEFT_RULE(ends_a_bulk_send_after_an_abort, can_bulk) {
    if (end.self == 0) {
        const Numbered bulk(1, 48 * mib);
        Outcome outcome;
        send_bulk(end, bulk, nullptr, outcome);
        end.endpoint->abort(Status::error(WEFT_ERR_CANCELED, "a test"));
        end.poll_until([&] { return outcome.ended; }, "the bulk send");
        CHECK_EQUAL(outcome.status.code(), WEFT_ERR_CANCELED);
    }
    end.quiet_barrier();
    return true;
}
