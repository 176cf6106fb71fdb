// A signal or a notification shows only after its operation's data, and never after a failure.
#include "api/words.hpp"

#include <algorithm>

using namespace weft::test;

namespace {

weft_op_params signalling(std::uint32_t flags, weft_key key, std::uint64_t offset,
                          std::uint64_t value) {
    weft_op_params params = with_flags(flags);
    params.signal_key = key;
    params.signal_offset = offset;
    params.signal_value = value;
    return params;
}

weft_op_params notifying(std::uint64_t immediate, std::uint32_t flags = 0) {
    weft_op_params params = with_flags(WEFT_IMMEDIATE | flags, immediate);
    params.immediate = immediate;
    return params;
}

/// Moves the whole buffer, in one piece or as a batch of three.
weft_status move(weft_op op, bool batch, weft_ep* ep, const Buffer& local, std::size_t length,
                 weft_key key, const weft_op_params& params) {
    if (!batch) {
        return op == WEFT_OP_PUT ? weft_put(ep, local.data(), length, key, 0, &params)
                                 : weft_get(ep, local.data(), length, key, 0, &params);
    }
    const std::size_t third = length / 3;
    const weft_segment segments[] = {{local.data() + 2 * third, key, 2 * third, length - 2 * third},
                                     {local.data(), key, 0, third},
                                     {local.data() + third, key, third, third}};
    return (op == WEFT_OP_PUT ? weft_put_batch : weft_get_batch)(ep, segments, 3,
                                                                 sizeof segments[0], &params);
}

constexpr std::array<std::size_t, 4> lengths = {0, 8, 70 * kib, 3 * mib};

/// Rank 0 puts with a signal. Rank 1 looks at the data the moment that the word changes.
void put_with_signals(Rank& rank, weft_memory_kind data_kind, weft_memory_kind word_kind) {
    need_messages();
    const Window data = rank.window(data_kind, lengths.back(), 1);
    const Window words = zeroed_words(rank, word_kind, 3);
    const auto keys = rank.exchange(std::array{data.key, words.key});
    std::uint64_t expected = 0;
    std::uint64_t seed = 1;
    for (const std::size_t length : lengths) {
        for (const bool batch : {false, true}) {
            const std::uint64_t before =
                std::exchange(expected, batch ? expected + 5 : ++seed << 40);
            if (rank.index() == 0) {
                data.fill({0, length, seed + batch * 100});
                const auto params = batch ? signalling(WEFT_SIGNAL_ADD, keys[1], 8, 5)
                                          : signalling(WEFT_SIGNAL_SET, keys[1], 8, expected);
                rank.post(CALL(move(WEFT_OP_PUT, batch, rank.ep(), data, length, keys[0], params)));
                CHECK_EQUAL(rank.expect(WEFT_OP_PUT).length, length);
            } else {
                wait_until([&] { return word_at(words, 8) != before; }, "the signal",
                           [&] { CHECK_OK(weft_worker_progress(rank.worker)); });
                const std::size_t tail = std::min<std::size_t>(length, 64);
                data.check({length - tail, tail, seed + batch * 100, length - tail});
                data.check({0, length, seed + batch * 100});
                CHECK_EQUAL(word_at(words, 8), expected);
            }
            rank.barrier();
        }
    }
    CHECK_EQUAL(word_at(words, 0) | word_at(words, 16), 0U);
    rank.expect_nothing(1ms);
    rank.barrier();
}

} // namespace

WEFT_TEST_EACH_KIND(a_signal_shows_after_its_data) {
    put_with_signals(rank, kind, WEFT_MEMORY_SHARED);
    put_with_signals(rank, kind, kind);
}

WEFT_TEST_EACH_KIND(a_signal_after_a_get_frees_the_source) {
    need_messages();
    const Window data = rank.window(kind, 2 * mib, rank.index());
    const Window word = zeroed_words(rank, WEFT_MEMORY_SHARED);
    const auto keys = rank.exchange(std::array{data.key, word.key});
    if (rank.index() == 0) {
        const auto params = signalling(WEFT_SIGNAL_ADD, keys[1], 0, 1);
        rank.post(CALL(move(WEFT_OP_GET, true, rank.ep(), data, data.size(), keys[0], params)));
        rank.expect(WEFT_OP_GET);
        data.check_all(1);
    } else {
        rank.poll_until([&] { return word_at(word) == 1; }, "the signal");
        data.fill(2);
    }
    rank.barrier();
}

WEFT_TEST_EACH_KIND(a_notification_comes_after_its_data) {
    need_messages();
    const Window data = rank.window(kind, lengths.back(), 1);
    const weft_key key = rank.exchange(data.key);
    std::uint64_t seed = 1;
    for (const std::size_t length : lengths) {
        for (const int form : {0, 1, 2, 3}) {
            const weft_op op = form < 2 ? WEFT_OP_PUT : WEFT_OP_GET;
            const bool is_source = (rank.index() == 0) == (op == WEFT_OP_PUT);
            const std::uint64_t immediate = ++seed << 33U;
            if (is_source) {
                data.fill({0, length, seed});
            }
            rank.barrier();
            if (rank.index() == 0) {
                const auto params = notifying(immediate);
                rank.post(CALL(move(op, form % 2 == 1, rank.ep(), data, length, key, params)));
                CHECK_EQUAL(rank.expect(op).flags, 0U);
            } else {
                const Entry entry = rank.expect(WEFT_OP_NOTIFICATION);
                CHECK_EQUAL(entry.immediate, immediate);
                CHECK_EQUAL(entry.length, length);
                CHECK_EQUAL(entry.flags, std::uint32_t{WEFT_ENTRY_IMMEDIATE});
                CHECK_EQUAL(entry.peer, weft_ep_peer(rank.ep()));
                CHECK(entry.context == nullptr);
            }
            if (!is_source) {
                data.check({0, length, seed});
            } else if (rank.index() == 1) {
                data.fill({0, length, 0}); // The get is over, so this must not reach it.
            }
            rank.barrier();
        }
    }
}

WEFT_TEST(a_notification_follows_a_signal_or_an_atomic_or_nothing) {
    need_messages();
    run_ranks(2, [](Rank& rank) {
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const weft_key key = rank.exchange(word.key);
        for (std::uint64_t step = 0; step < 3; ++step) {
            if (rank.index() == 0) {
                // The first is also the connection's first use.
                auto params = step == 1 ? signalling(WEFT_SIGNAL_ADD, key, 0, 1) : with_flags(0);
                params.flags |= WEFT_IMMEDIATE;
                params.immediate = step;
                rank.post(CALL(step == 2 ? fetch_add(rank.ep(), 1, nullptr, key, 0, &params)
                                         : weft_put_batch(rank.ep(), nullptr, 0, 0, &params)));
                rank.expect(step == 2 ? WEFT_OP_ATOMIC : WEFT_OP_PUT);
            } else {
                CHECK_EQUAL(rank.expect(WEFT_OP_NOTIFICATION).immediate, step);
                CHECK_EQUAL(word_at(word), step);
            }
            rank.barrier();
        }
        CHECK_EQUAL(rank.counted({"notification"}).count, rank.index() == 0 ? 3U : 0U);
    });
}

WEFT_TEST_EACH_KIND(a_wrong_signal_moves_no_data_and_wrong_data_gives_no_signal) {
    need_messages();
    const Window data = rank.window(kind, 64, rank.index());
    const Window word = zeroed_words(rank, kind, 2);
    const Window read_only = rank.expose(word, WEFT_REGION_READ);
    const auto keys = rank.exchange(std::array{data.key, word.key, read_only.key});
    const auto put = [&](std::size_t offset, std::uint32_t flags, weft_key key, std::size_t at) {
        const auto params = signalling(flags | WEFT_IMMEDIATE, key, at, 1);
        return rank.outcome(CALL(weft_put(rank.ep(), data.data(), 8, keys[0], offset, &params)));
    };
    for (int round = 0; round < 2; ++round) {
        CHECK_ERROR(put(60, WEFT_SIGNAL_SET, keys[1], 0), WEFT_ERR_OUT_OF_RANGE, "offset 60");
        CHECK_ERROR(put(0, WEFT_SIGNAL_SET, keys[1], 16), WEFT_ERR_OUT_OF_RANGE, "the signal");
        CHECK_ERROR(put(0, WEFT_SIGNAL_ADD, keys[1], 4), WEFT_ERR_INVALID_ARGUMENT, "not aligned");
        CHECK_ERROR(put(0, WEFT_SIGNAL_ADD, keys[2], 0), WEFT_ERR_ACCESS_DENIED, "read-only");
        CHECK_ERROR(put(0, WEFT_SIGNAL_ADD, 0, 0), WEFT_ERR_INVALID_KEY, "the signal");
        CHECK_ERROR(put(0, WEFT_SIGNAL_ADD, keys[1] + 1, 0), WEFT_ERR_INVALID_KEY, "not one");
        CHECK_ERROR(put(0, WEFT_SIGNAL_ADD | WEFT_SIGNAL_SET, keys[1], 0),
                    WEFT_ERR_INVALID_ARGUMENT, "both");
    }
    rank.barrier();
    rank.expect_nothing(5ms);
    data.check_all(rank.index());
    CHECK_EQUAL(word_at(word) | word_at(word, 8), 0U);
}

WEFT_TEST(data_that_fails_on_its_way_gives_no_signal) {
    need_messages();
    const Setup setup{.settings = {{"TRANSPORTS", transport_allowed("shm") ? "^cma" : "tcp"},
                                   {"PROGRESS", "caller"}}};
    run_ranks(2, setup, [](Rank& rank) {
        const Window data = rank.window(WEFT_MEMORY_HOST, 100 * kib, rank.index());
        const Window word = zeroed_words(rank, WEFT_MEMORY_SHARED);
        const auto keys = rank.exchange(std::array{data.key, word.key});
        rank.prepare(rank.ep(), {keys[0], keys[1]});
        rank.barrier();
        rank.quiet_barrier();
        if (rank.index() == 0) {
            const auto params = signalling(WEFT_SIGNAL_SET | WEFT_IMMEDIATE, keys[1], 0, 1);
            CHECK_OK(weft_put(rank.ep(), data.data(), data.size(), keys[0], 0, &params));
            rank.quiet_barrier();
            CHECK_ERROR(rank.next(), WEFT_ERR_INVALID_KEY, "deregistered");
        } else {
            rank.quiet_barrier();
            CHECK_OK(weft_region_deregister(data.take_region(), nullptr));
        }
        rank.barrier();
        rank.expect_nothing();
        data.check_all(rank.index());
        CHECK_EQUAL(word_at(word), 0U);
    });
}

WEFT_TEST(notifications_wait_for_a_target_that_does_not_read_and_nothing_else_does) {
    need_messages();
    constexpr std::size_t capacity = 16;
    static constexpr std::uint64_t count = 5000;
    run_ranks(2, {.cq_capacity = capacity}, [](Rank& rank) {
        const Window data = rank.window(WEFT_MEMORY_SHARED, 64, 1);
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const auto keys = rank.exchange(std::array{data.key, word.key});
        if (rank.index() == 1) {
            rank.barrier();
            std::vector<int> seen(count);
            for (std::uint64_t index = 0; index < count; ++index) {
                const std::uint64_t immediate = rank.expect(WEFT_OP_NOTIFICATION).immediate;
                CHECK_EQUAL(++seen.at(immediate), 1);
                CHECK(immediate == index || on_adapters()); // There puts end in any order.
            }
            rank.expect_nothing();
        } else {
            std::uint64_t done = 0;
            for (std::uint64_t index = 0; index < count; ++index) {
                auto params = notifying(index, WEFT_SILENT);
                params.counter = &done;
                CHECK_OK(weft_put(rank.ep(), data.data(), 8, keys[0], 0, &params));
            }
            rank.poll_until([&] { return done >= capacity; }, "the first notifications");
            CHECK_EQUAL(fetch(rank, rank.ep(), keys[1]), 0U);
            rank.poll_for(50ms);
            CHECK(done <= capacity + 256);
            rank.barrier();
            rank.flush(rank.ep());
            CHECK_EQUAL(done, count);
        }
        rank.barrier();
    });
}

WEFT_TEST(a_notification_outlives_its_sender) {
    need_messages();
    run_ranks(2, [](Rank& rank) {
        const Window data = rank.window(WEFT_MEMORY_HOST, 64, rank.index());
        const weft_key key = rank.exchange(data.key);
        if (rank.index() == 0) {
            const auto params = notifying(7);
            rank.post(CALL(weft_put(rank.ep(), data.data(), 64, key, 0, &params)));
            rank.expect(WEFT_OP_PUT);
            rank.kill(0);
        }
        CHECK_EQUAL(rank.expect(WEFT_OP_NOTIFICATION).immediate, 7U);
        data.check_all(0);
    });
}

WEFT_TEST(a_dead_target_fails_each_operation_that_had_yet_to_signal_or_notify) {
    need_messages();
    run_ranks(2, [](Rank& rank) {
        constexpr std::size_t count = 1200;
        const Window data = rank.window(WEFT_MEMORY_SHARED, 64, 1);
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const auto keys = rank.exchange(std::array{data.key, word.key});
        if (rank.index() == 1) {
            rank.await_death();
        }
        rank.prepare(rank.ep(), {keys[0], keys[1]});
        rank.stop(1);
        for (std::size_t index = 0; index < count; ++index) {
            auto params =
                index % 2 == 0 ? signalling(WEFT_SIGNAL_ADD, keys[1], 0, 1) : notifying(1);
            params.context = as_context(index);
            CHECK_OK(weft_put(rank.ep(), data.data(), 8, keys[0], 0, &params));
        }
        rank.kill(1);
        std::vector<bool> seen(count);
        std::size_t succeeded = 0;
        for (std::size_t index = 0; index < count; ++index) {
            const Entry entry = rank.next();
            CHECK(!seen.at(number_of(entry)));
            seen[number_of(entry)] = true;
            if (entry.status == WEFT_OK && number_of(entry) % 2 == 1) {
                ++succeeded;
            } else {
                CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "peer");
            }
        }
        CHECK(succeeded <= 256);
        rank.expect_nothing();
    });
}

WEFT_TEST(a_notification_without_a_path_moves_no_data) {
    need_transport("cma");
    run_ranks(2, {.settings = {{"TRANSPORTS", "cma"}}}, [](Rank& rank) {
        const Window data = rank.window(WEFT_MEMORY_HOST, 64, rank.index());
        const weft_key key = rank.exchange(data.key);
        const auto params = notifying(1);
        CHECK_ERROR(rank.outcome(CALL(weft_put(rank.ep(), data.data(), 64, key, 0, &params))),
                    WEFT_ERR_NO_PATH, "a notification");
        rank.barrier();
        data.check_all(rank.index());
    });
}
