// Tagged and active messages from many threads, and what a handler may do on any kind of worker.
#include "api/threads.hpp"

using namespace weft::test;

namespace {

constexpr std::size_t threads = 4;

/// Short ones go at once, and long ones by rendezvous.
std::size_t length_of(std::uint64_t round) {
    constexpr std::size_t lengths[] = {8, 0, 100, 5000, 40 * kib, 8, 300 * kib};
    return lengths[round % std::size(lengths)];
}

/// Answers each question from inside the handler, and counts the answers.
struct Echo {
    struct Header {
        std::uint64_t thread;
        std::uint64_t round;
    };
    static constexpr std::uint32_t question = 1;
    static constexpr std::uint32_t answer = 2;

    static void handle(void* argument, const weft_am* message) {
        auto& self = *static_cast<Echo*>(argument);
        const auto& header = *static_cast<const Header*>(message->header);
        if (message->id == answer) {
            CHECK_EQUAL(self.answered.at(header.thread)++, header.round);
            return;
        }
        // Not atomic: no two handlers of one worker run at once.
        CHECK_EQUAL(self.asked.at(header.thread)++, header.round);
        CHECK_EQUAL(message->length, length_of(header.round));
        CHECK_EQUAL(match_pattern(message->payload, message->length, header.round),
                    message->length);
        const weft_op_params silent = with_flags(WEFT_SILENT);
        CHECK_OK(weft_am_send(self.ep, answer, &header, sizeof header, nullptr, 0, &silent));
    }

    weft_ep* ep;
    std::array<std::uint64_t, threads> asked{};
    std::array<std::atomic<std::uint64_t>, threads> answered{};
};

} // namespace

WEFT_TEST_WITHIN(threads_exchange_tagged_messages, 120) {
    with_shared_workers([](Rank& rank) {
        weft_ep* ep = rank.ep();
        in_threads(threads, [&](std::size_t self) {
            const auto sends = sized(weft_op_params{.cq = new_cq(rank)});
            const auto receives = sized(weft_op_params{.cq = new_cq(rank)});
            const Buffer out(WEFT_MEMORY_HOST, 300 * kib);
            const Buffer in(WEFT_MEMORY_HOST, out.size());
            for (std::uint64_t round = 0; round < 70; ++round) {
                const Patch patch{0, length_of(round), round * threads + self};
                out.fill(patch);
                CHECK_OK(weft_send(ep, out.data(), patch.length, self, &sends));
                weft_message_info info{};
                const auto claim = sized(weft_peek_params{.flags = WEFT_PEEK_CLAIM});
                if (round % 3 == 0 && weft_peek(rank.worker, WEFT_ANY_PEER, self, WEFT_EXACT_TAG,
                                                &claim, &info, sizeof info) == 1) {
                    CHECK_OK(weft_recv_claimed(rank.worker, info.claim, in.data(), in.size(),
                                               &receives));
                } else {
                    CHECK_OK(weft_recv(rank.worker, in.data(), in.size(), WEFT_ANY_PEER, self,
                                       WEFT_EXACT_TAG, &receives));
                }
                CHECK_EQUAL(await(receives.cq, WEFT_OP_RECV).length, patch.length);
                in.check(patch);
                await(sends.cq, WEFT_OP_SEND);
            }
        });
    });
}

WEFT_TEST_WITHIN(threads_exchange_active_messages, 120) {
    with_shared_workers([](Rank& rank) {
        constexpr std::uint64_t rounds = 70;
        Echo echo{rank.ep()};
        for (const std::uint32_t id : {Echo::question, Echo::answer}) {
            CHECK_OK(weft_am_set_handler(rank.worker, id, Echo::handle, &echo, nullptr));
        }
        in_threads(threads, [&](std::size_t self) {
            const auto sends = sized(weft_op_params{.cq = new_cq(rank)});
            const Buffer out(WEFT_MEMORY_HOST, 300 * kib);
            for (std::uint64_t round = 0; round < rounds; ++round) {
                const Echo::Header header{self, round};
                out.fill({0, length_of(round), round});
                CHECK_OK(weft_am_send(echo.ep, Echo::question, &header, sizeof header, out.data(),
                                      length_of(round), &sends));
                await(sends.cq, WEFT_OP_AM);
                // Whichever thread runs the handler, this one must hear of it.
                while (echo.answered[self] == round) {
                    CHECK_EQUAL(weft_worker_wait(rank.worker, long_wait_ms), 1);
                }
            }
        });
        rank.barrier();
        CHECK_OK(weft_am_set_handler(rank.worker, Echo::question, nullptr, nullptr, nullptr));
        for (const std::uint64_t asked : echo.asked) {
            CHECK_EQUAL(asked, rounds);
        }
    });
}

WEFT_TEST(a_handler_on_any_thread_may_post_but_not_poll_wait_or_destroy) {
    struct State {
        Rank& rank;
        weft_cq* spare;
    };
    const weft_am_handler handler = [](void* argument, const weft_am* /*message*/) {
        const auto& [rank, spare] = *static_cast<State*>(argument);
        weft_completion entry{};
        CHECK_ERROR(weft_cq_poll(spare, &entry, 1, sizeof entry), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_cq_wait(spare, &entry, 1, sizeof entry, -1), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_worker_progress(rank.worker), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_worker_wait(rank.worker, -1), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_worker_arm(rank.worker), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_cq_destroy(spare), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_worker_destroy(rank.worker), WEFT_ERR_BUSY, "handler");
        CHECK_ERROR(weft_context_destroy(rank.context), WEFT_ERR_BUSY, "handler");
        CHECK_OK(weft_worker_flush(rank.worker, nullptr));
    };
    const auto scenario = [&](Rank& rank) {
        State state{rank, new_cq(rank)};
        CHECK_OK(weft_am_set_handler(rank.worker, 0, handler, &state, nullptr));
        const weft_op_params silent = with_flags(WEFT_SILENT);
        CHECK_OK(weft_am_send(rank.ep(), 0, nullptr, 0, nullptr, 0, &silent));
        await(rank.cq(), WEFT_OP_FLUSH);
        CHECK_OK(weft_cq_destroy(state.spare));
    };
    with_shared_workers(scenario);
    set_subject("a plain worker");
    run_ranks(2, scenario);
}
