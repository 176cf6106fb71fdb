// When operations complete and how that is told: flags, fence, flush, and queues that are full.
#include "api/scenario.hpp"

using namespace weft::test;

namespace {

/// Rank 1 has a window of pattern 1, and rank 0 a buffer of pattern 0 and the window's key.
struct Target {
    Target(Rank& rank, weft_memory_kind kind, std::size_t size)
        : window(rank.window(kind, size, rank.index())), key(rank.exchange(window.key)) {}

    Window window;
    weft_key key;
};

/// Runs `part` on rank 0, with an endpoint to a rank that only polls and the key of its memory.
void with_target(const Setup& setup, const std::function<void(Rank&, const Target&)>& part) {
    run_ranks(2, setup, [&](Rank& rank) {
        const Target target(rank, WEFT_MEMORY_HOST, mib);
        if (rank.index() == 0) {
            part(rank, target);
        }
        rank.barrier();
    });
}

/// Holds every operation to rank 1 pending, on any path, since its keys cannot be looked up.
void stop_target(Rank& rank) {
    rank.prepare(rank.ep(1));
    rank.stop(1);
}

} // namespace

WEFT_TEST_EACH_KIND(silent_operations_only_count) {
    const Target target(rank, kind, 4 * kib);
    if (rank.index() == 0) {
        std::uint64_t counter = 0;
        auto params = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &counter});
        for (std::size_t at = 0; at < 2 * kib; at += 64) {
            rank.post(
                CALL(weft_put(rank.ep(), target.window.data() + at, 64, target.key, at, &params)));
        }
        rank.post(CALL(weft_get(rank.ep(), target.window.data() + 3 * kib, kib, target.key, 3 * kib,
                                &params)));
        rank.post(CALL(weft_ep_flush(rank.ep(), &params)));
        rank.poll_until([&] { return counter == 34; }, "the counter");
        rank.expect_nothing(2ms);
        target.window.check_all(0, {{3 * kib, kib, 1, 3 * kib}});

        // A failure is never silent, and never counts. A success may both count and be told.
        CHECK_ERROR(rank.outcome(CALL(weft_put(rank.ep(), &counter, 8, ~target.key, 0, &params))),
                    WEFT_ERR_INVALID_KEY, "key");
        params.flags = 0;
        rank.post(CALL(weft_ep_flush(rank.ep(), &params)));
        rank.expect(WEFT_OP_FLUSH);
        CHECK_EQUAL(counter, 35U);
    }
    rank.barrier();
    if (rank.index() == 1) {
        target.window.check_all(1, {{0, 2 * kib, 0}});
    }
}

WEFT_TEST_EACH_KIND(a_poll_starts_what_waits_for_more) {
    const Target target(rank, kind, 100 * kib);
    std::size_t landed = 0;
    for (const std::size_t count : {1, 10, 16, 17}) {
        for (std::size_t index = 0; rank.index() == 0 && index < count; ++index) {
            const std::size_t at = landed + index * kib;
            const auto params = with_flags(WEFT_MORE | WEFT_DELIVERED);
            rank.post(
                CALL(weft_put(rank.ep(), target.window.data() + at, kib, target.key, at, &params)));
        }
        for (std::size_t index = 0; rank.index() == 0 && index < count; ++index) {
            rank.expect(WEFT_OP_PUT);
        }
        landed += count * kib;
        rank.barrier();
        target.window.check_all(rank.index(), {{0, landed, 0}});
        rank.barrier();
    }
}

WEFT_TEST_EACH_KIND(an_injected_source_is_free_on_return) {
    constexpr std::size_t count = 200; // More than a ring holds.
    const Target target(rank, kind, count * WEFT_INJECT_MAX);
    const Buffer source(WEFT_MEMORY_HOST, WEFT_INJECT_MAX);
    std::vector<Patch> patches;
    for (std::size_t index = 0; index < count; ++index) {
        const Patch patch = patches.emplace_back(
            Patch{index * WEFT_INJECT_MAX, index % 2 == 0 ? WEFT_INJECT_MAX : index, 10 + index});
        if (rank.index() == 1) {
            continue;
        }
        // The first goes before the key is known, and some wait behind a fence.
        source.fill(patch.seed);
        const auto params = with_flags(WEFT_INJECT | WEFT_SILENT | (index % 3 ? WEFT_MORE : 0));
        rank.post(CALL(
            weft_put(rank.ep(), source.data(), patch.length, target.key, patch.offset, &params)));
        source.fill(0);
        if (index == count / 4) {
            rank.flush(rank.ep());
        } else if (index == 3 * count / 4) {
            CHECK_OK(weft_ep_fence(rank.ep()));
        }
    }
    if (rank.index() == 0) {
        rank.flush(rank.ep());
    }
    rank.barrier();
    if (rank.index() == 1) {
        target.window.check_all(1, patches);
    }
}

WEFT_TEST_EACH_KIND(a_delivered_put_is_visible_at_completion) {
    const Target target(rank, kind, 600'001);
    for (std::uint64_t round = 2; round < 8; ++round) {
        const std::size_t length = round % 2 == 0 ? target.window.size() : 8;
        if (rank.index() == 0) {
            target.window.fill(round);
            const auto params = with_flags(WEFT_DELIVERED);
            rank.post(
                CALL(weft_put(rank.ep(), target.window.data(), length, target.key, 0, &params)));
            rank.expect(WEFT_OP_PUT);
            rank.send(1, round);
        } else {
            CHECK_EQUAL(rank.receive<std::uint64_t>(0), round);
            target.window.check({0, length, round});
        }
        rank.quiet_barrier();
    }
}

WEFT_TEST_EACH_KIND(a_source_may_be_reused_at_completion) {
    const Target target(rank, kind, 3 * mib);
    const Buffer source = rank.buffer(kind, mib);
    for (std::uint64_t part = 0; rank.index() == 0 && part < 3; ++part) {
        source.fill(10 + part);
        rank.post(CALL(weft_put(rank.ep(), source.data(), mib, target.key, part * mib, nullptr)));
        rank.expect(WEFT_OP_PUT);
        source.fill({mib - kib, kib, 0});
    }
    rank.flush(rank.ep());
    rank.barrier();
    if (rank.index() == 1) {
        target.window.check_all(1, {{0, mib, 10}, {mib, mib, 11}, {2 * mib, mib, 12}});
    }
}

WEFT_TEST_EACH_KIND(no_flag_passes_its_data_at_a_fence) {
    // The flag lies in shared memory, where a put is quickest, so it would overtake if it could.
    constexpr std::uint64_t rounds = 12;
    constexpr std::size_t length = 300'007;
    const Target data(rank, kind, rounds * length);
    const Target flag(rank, WEFT_MEMORY_SHARED, 8);
    auto* seen = reinterpret_cast<volatile std::uint64_t*>(flag.window.data());
    *seen = 0;
    rank.prepare(rank.ep(), {data.key, flag.key});
    rank.barrier();
    for (std::uint64_t round = 1; round <= rounds; ++round) {
        const std::size_t at = (round - 1) * length;
        if (rank.index() == 1) {
            rank.poll_until([&] { return *seen >= round; }, "the flag");
            data.window.check({at + length - 64, 64, 0, at + length - 64});
            data.window.check({at, length, 0, at});
            continue;
        }
        const auto silent = with_flags(WEFT_SILENT);
        const auto inject = with_flags(WEFT_SILENT | WEFT_INJECT);
        rank.post(
            CALL(weft_put(rank.ep(), data.window.data() + at, length, data.key, at, &silent)));
        CHECK_OK(weft_ep_fence(rank.ep()));
        rank.post(CALL(weft_put(rank.ep(), &round, 8, flag.key, 0, &inject)));
    }
    rank.flush(rank.ep());
    rank.barrier();
}

WEFT_TEST_EACH_KIND(a_fence_orders_puts_and_gets_of_the_same_bytes) {
    constexpr std::size_t length = 500'009;
    const Target target(rank, kind, length);
    if (rank.index() == 0) {
        const Buffer before = rank.buffer(kind, length);
        const Buffer after = rank.buffer(WEFT_MEMORY_HOST, length);
        const Buffer tail = rank.buffer(WEFT_MEMORY_HOST, 16);
        tail.fill(5);
        const auto silent = with_flags(WEFT_SILENT);
        weft_ep* ep = rank.ep();
        const auto fenced = [&](const Side::Call& call) {
            rank.post(call);
            CHECK_OK(weft_ep_fence(ep));
        };
        fenced(CALL(weft_get(ep, before.data(), length, target.key, 0, &silent)));
        fenced(CALL(weft_put(ep, target.window.data(), length, target.key, 0, &silent)));
        fenced(CALL(weft_put(ep, tail.data(), 16, target.key, length - 16, &silent)));
        fenced(CALL(weft_get(ep, after.data(), length, target.key, 0, &silent)));
        rank.flush(ep);
        before.check_all(1);
        after.check_all(0, {{length - 16, 16, 5}});
    }
    rank.barrier();
}

WEFT_TEST(a_worker_flush_waits_for_every_peer) {
    run_ranks(3, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, mib, rank.index());
        if (rank.index() != 0) {
            rank.send(0, window.key);
            rank.barrier();
            window.check_all(0);
            return;
        }
        const std::array keys = {rank.receive<weft_key>(1), rank.receive<weft_key>(2)};
        stop_target(rank);
        const auto silent = with_flags(WEFT_SILENT);
        for (const int peer : {1, 2}) {
            rank.post(
                CALL(weft_put(rank.ep(peer), window.data(), mib, keys[peer - 1], 0, &silent)));
        }
        const auto params = with_flags(0, 7);
        rank.post(CALL(weft_worker_flush(rank.worker, &params)));
        rank.flush(rank.ep(2));
        rank.expect_nothing();
        rank.resume(1);
        const Entry entry = rank.expect(WEFT_OP_FLUSH);
        CHECK_EQUAL(number_of(entry), 7U);
        CHECK_EQUAL(entry.peer, 0U);
        rank.barrier();
    });
}

WEFT_TEST(a_flush_fails_with_what_it_waited_for) {
    with_target({}, [](Rank& rank, const Target& target) {
        rank.flush(rank.ep()); // With nothing to wait for, it needs no connection.
        stop_target(rank);
        rank.post(CALL(weft_put(rank.ep(), target.window.data(), 8, target.key, mib, nullptr)));
        rank.post(CALL(weft_ep_flush(rank.ep(), nullptr)));
        rank.resume(1);
        for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_FLUSH}) {
            const Entry entry = rank.next();
            CHECK_EQUAL(entry.op, op);
            CHECK_ERROR(entry, WEFT_ERR_OUT_OF_RANGE, "offset 1048576");
        }
        round_trip(rank, rank.ep(), target.key);
    });
}

WEFT_TEST(an_empty_batch_completes) {
    with_target({}, [](Rank& rank, const Target& target) {
        rank.post(CALL(weft_put_batch(rank.ep(), nullptr, 0, sizeof(weft_segment), nullptr)));
        CHECK_EQUAL(rank.expect(WEFT_OP_PUT).length, 0U);
        rank.post(CALL(weft_get(rank.ep(), nullptr, 0, target.key, mib, nullptr)));
        CHECK_EQUAL(rank.expect(WEFT_OP_GET).length, 0U);
    });
}

WEFT_TEST(a_full_queue_refuses_posts_and_loses_no_entry) {
    with_target({.cq_capacity = 4}, [](Rank& rank, const Target& target) {
        constexpr std::size_t accepted = 300;
        stop_target(rank);
        for (std::size_t index = 0; index < accepted; ++index) {
            const auto params = with_flags(0, index);
            CHECK_EQUAL(
                weft_put(rank.ep(), target.window.data(), 8, target.key, 8 * index, &params),
                WEFT_OK);
            CHECK_OK(weft_ep_fence(rank.ep()));
        }
        std::uint64_t flushed = 0;
        const auto silent = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &flushed});
        CHECK_EQUAL(weft_ep_flush(rank.ep(), &silent), WEFT_OK);
        rank.resume(1);
        rank.poll_until([&] { return flushed == 1; }, "the flush");

        const std::uint64_t started = rank.counted().count;
        for (std::size_t index = 0; index < accepted; ++index) {
            if (accepted - index >= 4) {
                CHECK_EQUAL(weft_put(rank.ep(), &flushed, 8, target.key, 0, nullptr), WEFT_AGAIN);
                CHECK_EQUAL(weft_get(rank.ep(), &flushed, 8, target.key, 0, nullptr), WEFT_AGAIN);
                CHECK_EQUAL(weft_worker_flush(rank.worker, nullptr), WEFT_AGAIN);
            }
            CHECK_EQUAL(number_of(rank.expect(WEFT_OP_PUT)), index);
        }
        CHECK_EQUAL(rank.counted().count, started);
        round_trip(rank, rank.ep(), target.key);
    });
}

WEFT_TEST(operations_in_flight_are_bounded) {
    with_target({.settings = {{"MAX_OPERATIONS", "10"}}}, [](Rank& rank, const Target& target) {
        stop_target(rank);
        const auto put = CALL(weft_put(rank.ep(), target.window.data(), 8, target.key, 0, nullptr));
        for (int index = 0; index < 10; ++index) {
            CHECK_EQUAL(put(), WEFT_OK);
        }
        CHECK_EQUAL(put(), WEFT_AGAIN);
        rank.resume(1);
        rank.post(put);
        for (int index = 0; index < 11; ++index) {
            rank.expect(WEFT_OP_PUT);
        }
        rank.expect_nothing();
    });
}

WEFT_TEST(entries_go_to_the_queue_that_was_named) {
    with_target({}, [](Rank& rank, const Target& target) {
        weft_cq* of_endpoint = nullptr;
        weft_cq* of_operation = nullptr;
        CHECK_OK(weft_cq_create(rank.worker, nullptr, &of_endpoint));
        CHECK_OK(weft_cq_create(rank.worker, nullptr, &of_operation));
        weft_ep* ep = rank.connect(rank.address_of(1), of_endpoint);
        CHECK_EQUAL(weft_ep_peer(ep), weft_ep_peer(rank.ep()));
        stop_target(rank);
        const auto params = sized(weft_op_params{.cq = of_operation});
        rank.post(CALL(weft_put(ep, target.window.data(), 8, target.key, 0, nullptr)));
        rank.post(CALL(weft_get(ep, target.window.data() + 8, 8, target.key, 8, &params)));
        CHECK_ERROR(weft_cq_destroy(of_endpoint), WEFT_ERR_BUSY, "queue");
        CHECK_ERROR(weft_cq_destroy(of_operation), WEFT_ERR_BUSY, "queue");
        CHECK_ERROR(weft_cq_destroy(rank.cq()), WEFT_ERR_INVALID_ARGUMENT, "own queue");

        // The operations outlive every handle of their peer.
        CHECK_OK(weft_ep_destroy(ep));
        CHECK_OK(weft_ep_destroy(rank.ep()));
        rank.resume(1);
        rank.expect(WEFT_OP_GET, of_operation);
        rank.expect(WEFT_OP_PUT, of_endpoint);
        rank.expect_nothing();
        target.window.check_all(0, {{8, 8, 1, 8}});
        CHECK_OK(weft_cq_destroy(of_endpoint));
        CHECK_OK(weft_cq_destroy(of_operation));
        round_trip(rank, rank.connect(rank.address_of(1)), target.key);
    });
}

WEFT_TEST_EACH_KIND(the_caller_may_say_what_the_buffer_is) {
    const Target target(rank, kind, 200'000);
    if (rank.index() == 0) {
        const auto by_region = sized(weft_op_params{.region = *target.window.region});
        const auto by_kind = sized(weft_op_params{.memory = kind});
        std::byte* data = target.window.data();
        rank.post(CALL(weft_put(rank.ep(), data + 1, 99'999, target.key, 1, &by_region)));
        rank.expect(WEFT_OP_PUT);
        rank.post(
            CALL(weft_get(rank.ep(), data + 100'000, 100'000, target.key, 100'000, &by_kind)));
        rank.expect(WEFT_OP_GET);
        CHECK_ERROR(weft_put(rank.ep(), data + 1, 200'000, target.key, 0, &by_region),
                    WEFT_ERR_OUT_OF_RANGE, "local buffer");
        rank.flush(rank.ep());
    }
    rank.barrier();
    target.window.check_all(1, rank.index() == 0 ? std::vector<Patch>{{0, 100'000, 0}}
                                                 : std::vector<Patch>{{1, 99'999, 0, 1}});
}
