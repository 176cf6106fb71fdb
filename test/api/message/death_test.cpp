// A peer dies or closes at each stage of a message.
#include "api/message/link.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

using namespace weft::test;

namespace {

/// More than any lane holds, so that it cannot end while one side stands still.
constexpr std::size_t long_message = 16 * mib;

enum class Stage {
    /// The envelope has arrived, and there is no receive.
    announced,
    /// A receive has taken it, and the sender has not polled since.
    matched,
    /// Both sides are at work.
    moving,
};

struct Ending {
    int victim;
    Stage stage;
    bool killed;
};

void close_worker(Side& side) {
    CHECK_OK(weft_worker_destroy(std::exchange(side.worker, nullptr)));
}

/// Sends one long message, and has one side end in the middle.
class Interruption {
public:
    Interruption(const Process& process, Forced forced, const Buffer& buffer, Ending ending)
        : rank_(process, setup(std::move(forced), ending)), link_(rank_), buffer_(buffer),
          ending_(ending) {}

    void play() {
        link_.pass(rank_.buffer(buffer_.kind(), 50'000), 50'000);
        buffer_.fill(link_.sends ? sent_seed : 0);
        reach_stage();
        if (rank_.index() == ending_.victim) {
            end();
        } else {
            survive();
        }
        // Whoever has had its entry, or has closed, has its buffer to itself.
        std::this_thread::sleep_for(1ms);
        rank_.barrier();
        if (link_.receives) {
            check_contents(buffer_, reused_seed);
        }
    }

private:
    static constexpr std::uint64_t sent_seed = 1;
    static constexpr std::uint64_t reused_seed = 2;

    static Setup setup(Forced forced, Ending ending) {
        set_subject(std::string(forced.name) + ", the " +
                    (ending.victim == 0 ? "sender" : "receiver") +
                    (ending.killed ? " dies" : " closes") + " at stage " + show(ending.stage));
        forced.settings.emplace_back("PROGRESS", "caller");
        return {.settings = forced.settings};
    }

    void reach_stage() {
        rank_.quiet_barrier();
        link_.send(buffer_.data(), buffer_.size(), 1);
        if (link_.sends) {
            CHECK_OK(weft_worker_progress(rank_.worker));
        }
        rank_.quiet_barrier();
        link_.await_message(1);
        if (ending_.stage != Stage::announced) {
            link_.receive(buffer_.data(), buffer_.size(), 1, {}, 0);
            if (link_.receives && ending_.stage == Stage::matched) {
                rank_.poll_for(2ms);
            }
        }
        rank_.quiet_barrier();
    }

    void end() {
        if (ending_.stage == Stage::moving) {
            rank_.poll_for(1ms);
        }
        if (ending_.killed) {
            rank_.kill(rank_.index());
        }
        close_worker(rank_);
        buffer_.fill(reused_seed);
        rank_.quiet_barrier();
    }

    void survive() {
        // Other receives go on.
        std::uint64_t spared = 0;
        const auto aside =
            sized(weft_op_params{.flags = WEFT_SILENT, .counter = &spared, .tag_space = 1});
        CHECK_OK(weft_recv(rank_.worker, nullptr, 0, WEFT_ANY_PEER, 0, 0, &aside));
        ending_.stage == Stage::moving ? rank_.barrier() : rank_.quiet_barrier();
        if (ending_.stage == Stage::announced) {
            link_.receive(buffer_.data(), buffer_.size(), 1, {}, 0);
        }
        const Entry entry = rank_.next(link_.queue);
        CHECK_EQUAL(entry.op, link_.sends ? WEFT_OP_SEND : WEFT_OP_RECV);
        CHECK_EQUAL(entry.peer, weft_ep_peer(peer_));
        CHECK_EQUAL(number_of(entry), 1U);
        // A killed process's GPU memory may outlast it for a moment, and be read whole.
        const bool may_be_read = ending_.killed && needs_gpu(buffer_.kind());
        if (entry.status != WEFT_OK || (ending_.stage == Stage::announced && !may_be_read)) {
            CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "peer");
        } else {
            check_contents(buffer_, sent_seed); // It was done before the end.
        }
        buffer_.fill(reused_seed);

        CHECK_OK(weft_send(rank_.ep(rank_.index()), nullptr, 0, 0, &aside));
        rank_.poll_until([&] { return spared == 2; }, "a message from elsewhere");
        rank_.expect_nothing(1ms);
        weft_completion extra{};
        CHECK(link_.sends || weft_cq_poll(link_.queue, &extra, 1, sizeof extra) == 0);
    }

    Rank rank_;
    Link link_;
    weft_ep* peer_ = rank_.ep();
    const Buffer& buffer_;
    Ending ending_;
};

std::vector<Forced> protocols_named(std::initializer_list<std::string_view> names) {
    std::vector<Forced> all = forced_protocols();
    std::erase_if(all, [&](const Forced& forced) {
        return std::find(names.begin(), names.end(), forced.name) == names.end();
    });
    return all;
}

void kill_in_the_middle(const Forced& forced, weft_memory_kind kind, int victim, Stage stage) {
    run_processes(2, [&](const Process& process) {
        Interruption(process, forced, Buffer(kind, long_message), {victim, stage, true}).play();
    });
}

} // namespace

WEFT_TEST_HOST_AND_GPU(a_peer_closes_in_the_middle_of_a_message) {
    need_messages();
    run_processes(2, [&](const Process& process) {
        const Buffer buffer(kind, long_message);
        for (const Forced& forced :
             needs_gpu(kind)
                 ? protocols_named({"pipelined", "read", "write", "runt-stream"})
                 : protocols_named({"pipelined", "read", "runt-write", "halves", "stream"})) {
            for (const int victim : {0, 1}) {
                for (const Stage stage : {Stage::announced, Stage::matched, Stage::moving}) {
                    Interruption(process, forced, buffer, {victim, stage, false}).play();
                }
            }
        }
    });
}

WEFT_TEST_WITHIN(a_peer_dies_in_the_middle_of_a_message, 120) {
    need_messages();
    for (const Forced& forced :
         protocols_named({"pipelined", "runt-read", "write", "halves", "runt-stream"})) {
        for (const int victim : {0, 1}) {
            for (const Stage stage : {Stage::announced, Stage::matched, Stage::moving}) {
                kill_in_the_middle(forced, WEFT_MEMORY_HOST, victim, stage);
            }
        }
    }
}

WEFT_TEST_WITHIN(gpu_a_peer_dies_in_the_middle_of_a_message, 120) {
    need_gpus();
    need_messages();
    kill_in_the_middle(protocols_named({"read"})[0], WEFT_MEMORY_CUDA, 0, Stage::announced);
    kill_in_the_middle(protocols_named({"write"})[0], WEFT_MEMORY_CUDA, 1, Stage::matched);
}

WEFT_TEST(a_death_fails_only_the_receives_of_messages_from_that_peer) {
    need_messages();
    for (const bool was_connected : {true, false}) {
        run_ranks(3, [&](Rank& rank) {
            rank.barrier();
            if (rank.index() == 1) {
                rank.await_death();
            }
            if (rank.index() == 2) {
                rank.receive<bool>(0);
                const weft_op_params silent = with_flags(WEFT_SILENT);
                rank.post(CALL(weft_send(rank.ep(0), nullptr, 0, 1, &silent)));
                rank.post(CALL(weft_send(rank.ep(0), nullptr, 0, 1, &silent)));
                return;
            }
            const weft_peer_id doomed = weft_ep_peer(rank.ep(1));
            was_connected ? rank.prepare(rank.ep(1)) : rank.kill(1);
            std::array<std::byte, 8> room{};
            std::size_t number = 0;
            for (const weft_peer_id source :
                 {doomed, WEFT_ANY_PEER, doomed, weft_ep_peer(rank.ep(2))}) {
                const weft_op_params params = with_flags(number == 2 ? WEFT_MULTI_RECV : 0, number);
                CHECK_OK(weft_recv(rank.worker, room.data(), 8, source, 0, 0, &params));
                ++number;
            }
            if (was_connected) {
                rank.kill(1);
            }
            for (const std::size_t expected : {0, 2}) {
                const Entry entry = rank.next();
                CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "peer");
                CHECK(entry.op == WEFT_OP_RECV && entry.peer == doomed);
                CHECK_EQUAL(number_of(entry), expected);
            }
            CHECK_ERROR(weft_recv(rank.worker, nullptr, 0, doomed, 0, 0, {}), WEFT_ERR_PEER_LOST,
                        "");
            CHECK_ERROR(weft_peek(rank.worker, doomed, 0, 0, {}, nullptr, 0), WEFT_ERR_PEER_LOST,
                        "");
            CHECK_ERROR(weft_send(rank.ep(1), nullptr, 0, 0, {}), WEFT_ERR_PEER_LOST, "");
            rank.send(2, true);
            CHECK_EQUAL(number_of(rank.expect(WEFT_OP_RECV)), 1U);
            CHECK_EQUAL(number_of(rank.expect(WEFT_OP_RECV)), 3U);
            rank.expect_nothing();
        });
    }
}

WEFT_TEST_HOST_AND_GPU(a_completed_message_outlives_its_sender) {
    need_messages();
    run_processes(2, [&](const Process& process) {
        static constexpr std::array<std::size_t, 4> lengths = {0, 8, 3'000, 40'001};
        const Buffer buffer(kind, lengths.back());
        // The receiver polls meanwhile; only afterwards; or not before it has posted.
        for (const int first_poll : {0, 1, 2}) {
            set_subject("case " + show(first_poll));
            Rank rank(process, {.settings = {{"RNDV_THRESHOLD", "100k"}}});
            Link link(rank);
            buffer.fill(link.sends ? 1 : 2);
            if (link.sends) {
                for (const std::size_t length : lengths) {
                    link.send(buffer.data(), length, length);
                    link.sent();
                }
                rank.post(CALL(weft_am_send(link.ep, 1, nullptr, 0, buffer.data(), 100, {})));
                rank.expect(WEFT_OP_AM);
                CHECK_OK(weft_context_destroy(std::exchange(rank.context, nullptr)));
                rank.quiet_barrier();
                continue;
            }
            first_poll == 0 ? rank.barrier() : rank.quiet_barrier();
            first_poll < 2 ? rank.poll_for(50ms) : std::this_thread::sleep_for(50ms);
            const weft_peer_id sender = weft_ep_peer(rank.ep());
            for (const std::size_t length : lengths) {
                rank.post(CALL(weft_recv(rank.worker, buffer.data(), length, sender, 0, 0, {})));
                CHECK_EQUAL(rank.expect(WEFT_OP_RECV).tag, length);
                check_contents(buffer, 2, {{0, length, 1}});
            }
            CHECK_ERROR(rank.outcome(CALL(weft_recv(rank.worker, nullptr, 0, sender, 0, 0, {}))),
                        WEFT_ERR_PEER_LOST, "peer");
            std::atomic<std::size_t> handled = 0;
            const auto handle = [](void* count, const weft_am* message) {
                *static_cast<std::atomic<std::size_t>*>(count) +=
                    match_pattern(message->payload, message->length, 1);
            };
            CHECK_OK(weft_am_set_handler(rank.worker, 1, handle, &handled, nullptr));
            rank.poll_until([&] { return handled == 100; }, "the active message");
        }
    });
}

WEFT_TEST_HOST_AND_GPU(a_message_arrives_though_its_sender_closes_on_completion) {
    run_each_protocol(kind, [&](Link& link) {
        const Buffer buffer = link.rank.buffer(kind, 700'001);
        buffer.fill(link.sends ? 1 : 2);
        link.send(buffer.data(), buffer.size(), 1);
        link.receive(buffer.data(), buffer.size(), 1);
        if (link.sends) {
            link.sent();
            close_worker(link.rank);
            buffer.fill(3);
        } else {
            link.received();
            check_contents(buffer, 1);
        }
    });
}

WEFT_TEST(a_message_succeeds_though_its_receiver_closes_on_completion) {
    run_each_protocol(WEFT_MEMORY_HOST, [&](Link& link) {
        const Buffer buffer(WEFT_MEMORY_HOST, 700'001);
        link.send(buffer.data(), buffer.size(), 1, {.flags = WEFT_SYNCHRONOUS});
        link.receive(buffer.data(), buffer.size(), 1);
        link.sends ? link.sent() : link.received();
        if (link.receives) {
            close_worker(link.rank);
        }
    });
}

WEFT_TEST_HOST_AND_GPU(a_worker_closes_with_messages_in_every_state) {
    need_messages();
    run_ranks(1, [&](Rank& rank) {
        const Buffer buffer = rank.buffer(kind, 4 * mib);
        Link link(rank);
        std::optional<GpuStream> stream;
        for (const std::size_t length : {std::size_t{8}, mib}) {
            link.send(buffer.data(), length, 1);
            link.send(buffer.data(), length, 2, {.flags = WEFT_SYNCHRONOUS});
            link.await_message(2, WEFT_PEEK_CLAIM);
            rank.post(CALL(weft_am_send(link.ep, 1, "header", 6, buffer.data(), length, nullptr)));
        }
        link.receive(buffer.data() + mib, mib, 3, {.flags = WEFT_MULTI_RECV});
        link.receive(buffer.data() + 2 * mib, mib, 4);
        if (needs_gpu(kind)) {
            stream.emplace().fill_later(*buffer.gpu_buffer(), 0, 200ms);
            const weft_op_params after{.flags = WEFT_AFTER_STREAM, .after = stream->handle()};
            link.receive(buffer.data() + 3 * mib, mib, 1, after);
            link.send(buffer.data(), 8, 5, after);
        }
        link.send(buffer.data(), mib, 3);
        close_worker(rank);
        CHECK_EQUAL(rank.logged().size(), 0U);
    });
}

WEFT_TEST(a_closed_senders_messages_all_come_though_every_other_is_unexpected) {
    static constexpr std::uint64_t pairs = 25;
    run_link({}, [](Link& link) {
        Rank& rank = link.rank;
        link.pass(Buffer(WEFT_MEMORY_HOST, 8), 8);
        std::uint64_t word = 0;
        for (std::uint64_t tag = 0; tag < pairs; ++tag) {
            link.receive(&word, 8, tag);
        }
        rank.quiet_barrier();
        if (link.sends) {
            for (std::uint64_t tag = 0; tag < 2 * pairs; ++tag) {
                link.send(&word, 8, tag / 2, {.tag_space = static_cast<std::uint32_t>(tag % 2)});
                link.sent();
            }
            CHECK_OK(weft_worker_destroy(std::exchange(rank.worker, nullptr)));
        }
        rank.quiet_barrier();
        std::this_thread::sleep_for(20ms); // So that the loss is known before the first poll.
        for (std::uint64_t tag = 0; link.receives && tag < pairs; ++tag) {
            link.receive(&word, 8, tag, {.tag_space = 1});
            link.received();
            link.received();
        }
    });
}
