// Floods of unexpected messages stay within their bounds and lose nothing, and sleepers are woken.
#include "api/message/link.hpp"

#include <thread>

using namespace weft::test;

namespace {

/// What the settings' help allows each sender beyond the limit.
constexpr std::uint64_t messages_of_grace = 8'192;
/// In the emulated guest a whole flood takes a minute, and over two on a busy host.
constexpr int flood_seconds = 90;

/// Message `number` has that tag, and the pattern from a position that depends on it.
class Flood {
public:
    Flood(Rank& rank, std::size_t length, weft_memory_kind kind = WEFT_MEMORY_HOST)
        : rank_(rank), length_(length), source_(rank.buffer(kind, length + positions)),
          target_(rank.buffer(kind, at_once * length)) {
        source_.fill(1);
        target_.fill(2);
    }

    weft_status try_to_send(weft_ep* ep) {
        const auto params = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &ended_});
        const weft_status status =
            weft_send(ep, source_.data() + sent_ % positions, length_, sent_, &params);
        sent_ += status == WEFT_OK ? 1 : 0;
        return status;
    }

    void send_up_to(weft_ep* ep, std::uint64_t count) {
        while (sent_ < count) {
            rank_.post(CALL(try_to_send(ep)));
        }
    }

    void await_sends() const {
        rank_.poll_until([&] { return ended_ == sent_; }, "the flood's sends");
    }

    /// With a mask of nothing, so that they have to come in order.
    void receive_up_to(weft_peer_id source, std::uint64_t count) {
        while (received_ < count) {
            std::vector<Patch> patches;
            for (; received_ < count && patches.size() < at_once; ++received_) {
                const std::size_t at = patches.size() * length_;
                const weft_op_params params = with_flags(0, received_);
                rank_.post(CALL(
                    weft_recv(rank_.worker, target_.data() + at, length_, source, 0, 0, &params)));
                patches.push_back({at, length_, 1, received_ % positions});
            }
            for (std::size_t index = 0; index < patches.size(); ++index) {
                const Entry entry = rank_.expect(WEFT_OP_RECV);
                CHECK(entry.tag == number_of(entry) && entry.length == length_);
            }
            for (const Patch& patch : patches) {
                target_.check(patch);
            }
        }
    }

    [[nodiscard]] bool has_arrived(std::uint64_t number) const {
        return weft_peek(rank_.worker, WEFT_ANY_PEER, number, WEFT_EXACT_TAG, {}, nullptr, 0) == 1;
    }

private:
    static constexpr std::size_t positions = 1'009;
    static constexpr std::size_t at_once = 32;

    Rank& rank_;
    std::size_t length_;
    Buffer source_;
    Buffer target_;
    std::uint64_t sent_ = 0;
    std::uint64_t ended_ = 0;
    std::uint64_t received_ = 0;
};

/// Rank 0 floods rank 2. Meanwhile rank 1 sends it more than a window of messages and of bytes.
void flood_beside_a_conversation(Rank& rank, std::size_t length, std::uint64_t count,
                                 const std::function<void(Flood&)>& at_its_height) {
    Flood flood(rank, length);
    Flood small(rank, 8);
    Flood large(rank, 100'000);
    if (rank.index() == 2) {
        rank.prepare(rank.ep(0)); // What a fabric's library takes for a connection is not counted.
        at_its_height(flood);
        rank.send(1, true);
        const weft_peer_id other = weft_ep_peer(rank.ep(1));
        small.receive_up_to(other, 3 * messages_of_grace);
        large.receive_up_to(other, 100);
        flood.receive_up_to(WEFT_ANY_PEER, count);
        CHECK_EQUAL(weft_peek(rank.worker, WEFT_ANY_PEER, 0, 0, {}, nullptr, 0), 0);
    } else if (rank.index() == 1) {
        rank.receive<bool>(2);
        small.send_up_to(rank.ep(2), 3 * messages_of_grace);
        large.send_up_to(rank.ep(2), 100);
        large.await_sends();
    } else {
        rank.receive<bool>(2);
        flood.send_up_to(rank.ep(2), count);
        flood.await_sends();
    }
    rank.barrier();
}

void check_growth(std::size_t before, std::size_t most, Where where = {}) {
    if (const std::size_t now = resident_bytes(); now > before + most) {
        where.blame("the receiver has grown by " + show(now - before) + " bytes");
    }
}

/// Sleeps for good if a wake-up is lost; a timeout would hide that.
weft_completion sleep_for_entry(Side& side) {
    weft_completion entry{};
    CHECK_EQUAL(weft_cq_wait(side.cq(), &entry, 1, sizeof entry, -1), 1);
    CHECK_EQUAL(entry.status, WEFT_OK);
    return entry;
}

} // namespace

WEFT_TEST_WITHIN(a_flood_of_long_messages_stays_within_the_budget, flood_seconds) {
    need_messages();
    for (const std::size_t length : {3'000, 100'000}) {
        const std::uint64_t count = 64 * mib / (length + 2'000);
        const Settings settings = {
            {"UNEXPECTED_BUDGET", "4M"}, {"RNDV_THRESHOLD", "200k"}, {"LOG", "info"}};
        run_ranks(3, {.settings = settings}, [&](Rank& rank) {
            flood_beside_a_conversation(rank, length, count, [&](const Flood& flood) {
                const std::size_t before = resident_bytes();
                rank.send(0, true);
                rank.poll_until([&] { return flood.has_arrived(count - 1); }, "the last envelope");
                // The budget, the sender's share, the lane, and a record of each message.
                check_growth(before, (4 + 2 + 4) * mib + count * kib);
                CHECK(!rank.logged("WEFT_UNEXPECTED_BUDGET").empty());
            });
        });
    }
}

WEFT_TEST_WITHIN(a_flood_of_tiny_messages_stays_within_the_limit, flood_seconds) {
    need_messages();
    constexpr std::uint64_t limit = 5'000; // With its grace, less than a brief flood too.
    run_ranks(3, {.settings = {{"UNEXPECTED_LIMIT", show(limit)}}}, [&](Rank& rank) {
        flood_beside_a_conversation(rank, 8, repeats(150'000), [&](const Flood& flood) {
            const std::size_t before = resident_bytes();
            rank.send(0, true);
            rank.poll_until([&] { return !rank.logged("WEFT_UNEXPECTED_LIMIT").empty(); },
                            "the limit to be named");
            rank.poll_for(50ms);
            CHECK(flood.has_arrived(limit) && !flood.has_arrived(limit + messages_of_grace));
            check_growth(before, 4 * mib + (limit + messages_of_grace) * kib);
            CHECK_EQUAL(rank.logged().size(), 1U);
        });
    });
}

WEFT_TEST(past_the_limit_a_sender_of_messages_keeps_what_is_left_of_its_share) {
    run_link({{"UNEXPECTED_LIMIT", "10"}}, [](Link& link) {
        constexpr std::uint64_t unwanted = messages_of_grace - 100;
        Flood flood(link.rank, 8);
        if (link.sends) {
            flood.send_up_to(link.ep, unwanted);
        }
        for (std::uint64_t index = 0; index < 1'000; ++index) {
            link.send(nullptr, 0, UINT64_MAX);
            link.receive(nullptr, 0, UINT64_MAX);
            link.sends ? link.sent() : link.received();
        }
        if (link.receives) {
            flood.receive_up_to(WEFT_ANY_PEER, unwanted);
        }
        flood.await_sends();
    });
}

WEFT_TEST(messages_queued_for_one_peer_do_not_hold_up_another) {
    need_messages();
    run_ranks(3, {.settings = {{"UNEXPECTED_LIMIT", "10"}, {"MAX_OPERATIONS", "100"}}},
              [](Rank& rank) {
                  Flood flood(rank, 8);
                  Flood other(rank, 500'000);
                  if (rank.index() == 0) {
                      flood.send_up_to(rank.ep(1), messages_of_grace + 100);
                      rank.poll_for(20ms);
                      CHECK_EQUAL(flood.try_to_send(rank.ep(1)), WEFT_AGAIN);
                      other.send_up_to(rank.ep(2), 10);
                      other.await_sends();
                  } else if (rank.index() == 2) {
                      other.receive_up_to(WEFT_ANY_PEER, 10);
                  }
                  rank.barrier();
                  if (rank.index() == 1) {
                      flood.receive_up_to(WEFT_ANY_PEER, messages_of_grace + 100);
                  }
                  flood.await_sends();
              });
}

WEFT_TEST_HOST_AND_GPU(both_sides_flood_with_messages_before_they_receive) {
    run_link({{"UNEXPECTED_BUDGET", "1M"}, {"RNDV_THRESHOLD", "200k"}}, [&](Link& link) {
        Rank& rank = link.rank;
        for (const auto& [length, count] : {std::pair<std::size_t, std::uint64_t>{8, 20'000},
                                            {5'000, 1'000},
                                            {150'000, 100},
                                            {mib, 20}}) {
            set_subject(show(length) + " bytes");
            const std::uint64_t total =
                needs_gpu(kind) ? std::min<std::uint64_t>(count, 600) : count;
            Flood flood(rank, length, kind);
            flood.send_up_to(rank.ep(), total);
            rank.poll_until([&] { return flood.has_arrived(total - 1); }, "the last envelope");
            flood.receive_up_to(WEFT_ANY_PEER, total);
            flood.await_sends();
            rank.barrier();
        }
    });
}

WEFT_TEST_HOST_AND_GPU(messages_wake_a_worker_that_sleeps) {
    setenv("WEFT_SPIN_TIME", "0", 1);
    run_each_protocol(kind, [&](Link& link) {
        Rank& rank = link.rank;
        const Buffer buffer = rank.buffer(kind, 3 * mib);
        buffer.fill(link.sends ? 1 : 2);
        std::size_t round = 0;
        for (const std::size_t length : {std::size_t{8}, 100 * kib, buffer.size()}) {
            // Each side in turn sends, and each in turn is late.
            for (int step = 0; step < 4; ++step, ++round) {
                if (step / 2 == rank.index()) {
                    std::this_thread::sleep_for(1ms);
                }
                const weft_op_params params = with_flags(round % 3 == 0 ? WEFT_SYNCHRONOUS : 0);
                CHECK_OK(step % 2 == rank.index()
                             ? weft_send(rank.ep(), buffer.data(), length, round, &params)
                             : weft_recv(rank.worker, buffer.data(), length, WEFT_ANY_PEER, round,
                                         WEFT_EXACT_TAG, nullptr));
                CHECK_EQUAL(sleep_for_entry(rank).length, length);
            }
        }
        check_contents(buffer, 1);
    });
}

WEFT_TEST(credit_for_messages_wakes_a_sender_that_sleeps) {
    const Settings settings = {{"SPIN_TIME", "0"},
                               {"UNEXPECTED_LIMIT", "10"},
                               {"UNEXPECTED_BUDGET", "100k"},
                               {"RNDV_THRESHOLD", "200k"}};
    run_link(settings, [](Link& link) {
        constexpr std::size_t count = 3 * messages_of_grace;
        Rank& rank = link.rank;
        const Buffer buffer(WEFT_MEMORY_HOST, 50'000);
        const auto length_of = [&](std::size_t index) { return index % 100 == 0 ? 50'000U : 8U; };
        std::size_t ended = 0;
        for (std::size_t index = 0; index < count; ++index) {
            if (link.sends) {
                while (weft_send(link.ep, buffer.data(), length_of(index), 1, {}) != WEFT_OK) {
                    sleep_for_entry(rank);
                    ++ended;
                }
                continue;
            }
            if (index % 4'000 == 0) {
                rank.poll_for(5ms);
            }
            CHECK_OK(weft_recv(rank.worker, buffer.data(), buffer.size(), 0, 0, 0, nullptr));
            CHECK_EQUAL(sleep_for_entry(rank).length, length_of(index));
        }
        for (; link.sends && ended < count; ++ended) {
            sleep_for_entry(rank);
        }
    });
}
