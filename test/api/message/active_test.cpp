// Active messages: headers, payloads, order, handlers that post, claims, and handlers set late.
#include "api/message/link.hpp"

#include <atomic>

using namespace weft::test;

namespace {

/// Sets a handler for as long as it lives.
class Handler {
public:
    using Body = std::function<void(const weft_am&)>;

    Handler(weft_worker* worker, std::uint32_t id, Body body, std::uint32_t flags = 0)
        : worker_(worker), id_(id), body_(std::move(body)) {
        const auto params = sized(weft_am_params{.flags = flags});
        const auto call = [](void* self, const weft_am* message) {
            static_cast<Handler*>(self)->body_(*message);
            ++static_cast<Handler*>(self)->calls;
        };
        CHECK_OK(weft_am_set_handler(worker, id, call, this, &params));
    }
    Handler(const Handler&) = delete;
    Handler& operator=(const Handler&) = delete;
    ~Handler() { CHECK_OK(weft_am_set_handler(worker_, id_, nullptr, nullptr, nullptr)); }

    std::atomic<std::size_t> calls = 0;

private:
    weft_worker* worker_;
    std::uint32_t id_;
    Body body_;
};

std::uint64_t header_word(const weft_am& message) {
    CHECK_EQUAL(message.header_length, 8U);
    return *static_cast<const std::uint64_t*>(message.header);
}

void send_numbered(Link& link, std::uint32_t id, std::uint64_t number, const void* payload,
                   std::size_t length) {
    link.rank.post(CALL(weft_am_send(link.ep, id, &number, 8, payload, length, nullptr)));
}

void expect_sent(Link& link, std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) {
        link.rank.expect(WEFT_OP_AM);
    }
}

/// Every length of header with every length of payload, all in flight at once.
void try_lengths(Link& link, weft_memory_kind kind) {
    constexpr std::array<std::size_t, 6> headers = {0, 1, 8, 61, 511, WEFT_AM_HEADER_MAX};
    constexpr std::array<std::size_t, 7> payloads = {300'001, 0, 1, 999, 8'190, 32'700, 70'001};
    constexpr std::size_t count = headers.size() * payloads.size();
    std::size_t next = 0;
    const Handler handler(link.rank.worker, WEFT_AM_IDS - 1, [&](const weft_am& message) {
        CHECK(message.id == WEFT_AM_IDS - 1 && message.claim == 0);
        CHECK_EQUAL(message.header_length, headers[next % headers.size()]);
        CHECK_EQUAL(message.length, payloads[next % payloads.size()]);
        CHECK_EQUAL(match_pattern(message.header, message.header_length, next),
                    message.header_length);
        CHECK_EQUAL(match_pattern(message.payload, message.length, 1, next), message.length);
        CHECK(reinterpret_cast<std::uintptr_t>(message.header) % 8 == 0);
        CHECK(reinterpret_cast<std::uintptr_t>(message.payload) % 8 == 0);
        ++next;
    });
    link.rank.barrier(); // The handler of an earlier round has gone.
    if (link.sends) {
        const Buffer buffer = link.rank.buffer(kind, payloads[0] + count);
        buffer.fill(1);
        std::array<std::byte, WEFT_AM_HEADER_MAX> header{};
        for (std::size_t index = 0; index < count; ++index) {
            write_pattern(header.data(), header.size(), index);
            link.rank.post(CALL(weft_am_send(link.ep, WEFT_AM_IDS - 1, header.data(),
                                             headers[index % headers.size()], buffer.data() + index,
                                             payloads[index % payloads.size()], nullptr)));
        }
        expect_sent(link, count);
    }
    if (link.receives) {
        link.rank.poll_until([&] { return handler.calls == count; }, "all active messages");
    }
    link.rank.barrier();
}

} // namespace

WEFT_TEST_EACH_PROTOCOL(active_messages_come_whole_and_in_order_by_each_protocol) {
    try_lengths(link, kind);
}

WEFT_TEST_HOST_AND_GPU(active_messages_come_from_any_kind_of_memory) {
    need_messages();
    for (const int ranks : {2, 1}) {
        if (ranks == 1 && needs_gpu(kind)) {
            continue;
        }
        run_ranks(ranks, [&](Rank& rank) {
            Link link(rank);
            for (const weft_memory_kind from : all_kinds) {
                if (needs_gpu(from) == needs_gpu(kind)) {
                    set_subject(weft_memory_kind_name(from));
                    try_lengths(link, from);
                }
            }
        });
    }
}

WEFT_TEST(an_active_message_handler_posts_but_does_not_poll) {
    run_link({}, [](Link& link) {
        constexpr std::uint64_t rounds = 2'000;
        Rank& rank = link.rank;
        std::uint64_t answer = 0;
        const weft_op_params silent = with_flags(WEFT_SILENT | WEFT_INJECT);
        const Handler handler(rank.worker, 3, [&](const weft_am& message) {
            const std::uint64_t next = header_word(message) + 1;
            weft_ep* back = nullptr;
            CHECK_OK(weft_ep_create_for_peer(rank.worker, message.peer, nullptr, &back));
            if (next < rounds) {
                CHECK_OK(weft_am_send(back, 3, &next, 8, nullptr, 0, &silent));
            }
            if (next >= rounds - 1) {
                CHECK_OK(weft_recv(rank.worker, &answer, 8, message.peer, 1, 1, nullptr));
                CHECK_OK(weft_send(back, &next, 8, 1, &silent));
                weft_completion entry{};
                CHECK_ERROR(weft_worker_progress(rank.worker), WEFT_ERR_BUSY, "handler");
                CHECK_ERROR(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, 1), WEFT_ERR_BUSY,
                            "handler");
                CHECK_ERROR(weft_worker_destroy(rank.worker), WEFT_ERR_BUSY, "handler");
                CHECK_EQUAL(weft_peek(rank.worker, 0, 2, WEFT_EXACT_TAG, {}, nullptr, 0), 0);
            }
            CHECK_OK(weft_ep_destroy(back));
        });
        if (link.sends) {
            send_numbered(link, 3, 0, nullptr, 0);
            expect_sent(link, 1);
        }
        rank.expect(WEFT_OP_RECV);
        CHECK_EQUAL(answer, link.sends ? rounds - 1 : rounds);
        rank.barrier();
        CHECK_EQUAL(handler.calls.load(), rounds / 2);
    });
}

WEFT_TEST_EACH_PROTOCOL(an_active_message_handler_chooses_where_the_payload_goes) {
    constexpr std::array<std::size_t, 3> lengths = {0, 500, 300'001};
    constexpr std::size_t slot = 310'000;
    Rank& rank = link.rank;
    const Buffer buffer = rank.buffer(kind, 6 * slot);
    buffer.fill(link.sends ? 1 : 2);
    if (link.sends) {
        for (std::uint64_t number = 0; number < 9; ++number) {
            send_numbered(link, 0, number, buffer.data() + number, lengths[number % 3]);
        }
        expect_sent(link, 9);
        return;
    }
    // Three are received at once, three later, and three not at all.
    std::vector<weft_claim> claims;
    std::vector<Patch> patches;
    const auto receive = [&](std::uint64_t number) {
        patches.push_back({number * slot, lengths[number % 3], 1, number});
        CHECK_OK(weft_recv_claimed(rank.worker, claims[number], buffer.data() + number * slot, slot,
                                   nullptr));
    };
    const auto take = [&](const weft_am& message) {
        const std::uint64_t number = claims.size();
        claims.push_back(message.claim);
        CHECK(message.payload == nullptr && message.length == lengths[number % 3]);
        if (number < 3) {
            receive(number);
        } else if (number >= 6) {
            CHECK_OK(weft_discard(rank.worker, message.claim));
        }
        CHECK_EQUAL(header_word(message), number);
    };
    const Handler handler(rank.worker, 0, take, WEFT_AM_CLAIM);
    rank.poll_until([&] { return handler.calls == 9; }, "all claims");
    for (const std::uint64_t number : {5, 3, 4}) {
        receive(number);
    }
    for (int index = 0; index < 6; ++index) {
        rank.expect(WEFT_OP_RECV);
    }
    check_contents(buffer, 2, patches);
}

WEFT_TEST(an_active_message_waits_for_its_handler_and_later_ones_with_it) {
    run_each_protocol(WEFT_MEMORY_HOST, [](Link& link) {
        Rank& rank = link.rank;
        const Buffer buffer(WEFT_MEMORY_HOST, 400'000);
        buffer.fill(1);
        if (link.sends) {
            send_numbered(link, 1, 0, buffer.data(), 8);
            send_numbered(link, 2, 1, buffer.data(), buffer.size());
            send_numbered(link, 1, 2, buffer.data(), 8);
            send_numbered(link, 2, 3, buffer.data(), 8);
            const weft_op_params silent = with_flags(WEFT_SILENT);
            rank.post(CALL(weft_send(link.ep, nullptr, 0, 1, &silent)));
            expect_sent(link, 4);
            return;
        }
        std::uint64_t next = 0;
        const auto check = [&](const weft_am& message) {
            CHECK_EQUAL(header_word(message), next++);
            CHECK_EQUAL(match_pattern(message.payload, message.length, 1), message.length);
        };
        const Handler first(rank.worker, 1, check);
        link.await_message(1); // Tagged messages are not held up.
        CHECK_EQUAL(first.calls.load(), 1U);
        const Handler second(rank.worker, 2, check);
        rank.poll_until([&] { return first.calls + second.calls == 4; }, "the rest");
    });
}

WEFT_TEST(a_synchronous_active_message_waits_for_its_handler) {
    run_link({}, [](Link& link) {
        Rank& rank = link.rank;
        const weft_op_params synchronous = with_flags(WEFT_SYNCHRONOUS, 7);
        if (link.sends) {
            rank.post(CALL(weft_am_send(link.ep, 9, nullptr, 0, "word", 4, &synchronous)));
        }
        rank.expect_nothing();
        rank.barrier();
        const Handler handler(rank.worker, 9, [](auto& message) { CHECK(message.length == 4); });
        if (link.sends) {
            const Entry entry = rank.expect(WEFT_OP_AM);
            CHECK(number_of(entry) == 7 && entry.length == 4);
        }
        rank.barrier();
        CHECK_EQUAL(rank.counted({link.sends ? "am" : "recv", "eager"}).bytes, 4U);
        CHECK_EQUAL(handler.calls.load(), link.sends ? 0U : 1U);
    });
}
