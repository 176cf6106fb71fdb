// Atomics give the right values, exclude each other on every path, and keep the order asked for.
#include "api/words.hpp"

#include <algorithm>

using namespace weft::test;

namespace {

struct Case {
    weft_atomic_op op;
    weft_datatype type;
    std::uint64_t before;
    std::uint64_t operand;
    std::uint64_t compare;
    std::uint64_t after;

    [[nodiscard]] std::size_t width() const { return weft_datatype_size(type); }
};

constexpr std::uint64_t ones = ~std::uint64_t{0};
constexpr std::uint64_t high = 0xabcd'0000'0000;

/// Some 32-bit ones have rubbish in the high half of their arguments.
constexpr Case cases[] = {
    {WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 0xffff'ffff, 1, 0, 0x1'0000'0000},
    {WEFT_ATOMIC_ADD, WEFT_TYPE_INT64, 5, ones - 6, 0, ones - 1},
    {WEFT_ATOMIC_ADD, WEFT_TYPE_UINT32, 0xffff'ffff, high + 2, 0, 1},
    {WEFT_ATOMIC_ADD, WEFT_TYPE_INT32, 0x7fff'ffff, 1, 0, 0x8000'0000},
    {WEFT_ATOMIC_SWAP, WEFT_TYPE_UINT64, high, ones, 0, ones},
    {WEFT_ATOMIC_SWAP, WEFT_TYPE_INT32, 0x8000'0001, high + 7, 0, 7},
    {WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT64, high + 1, 9, high + 1, 9},
    {WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_INT64, high + 1, 9, 1, high + 1},
    {WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_UINT32, 3, 9, high + 3, 9},
    {WEFT_ATOMIC_COMPARE_SWAP, WEFT_TYPE_INT32, 3, 9, 4, 3},
    {WEFT_ATOMIC_AND, WEFT_TYPE_UINT64, high + 0b1100, ones - 0b0101, 0, high + 0b1000},
    {WEFT_ATOMIC_AND, WEFT_TYPE_UINT32, 0b1100, 0b1010, 0, 0b1000},
    {WEFT_ATOMIC_OR, WEFT_TYPE_INT64, 0b1100, high + 0b1010, 0, high + 0b1110},
    {WEFT_ATOMIC_OR, WEFT_TYPE_UINT32, 0b1100, high + 0b1010, 0, 0b1110},
    {WEFT_ATOMIC_XOR, WEFT_TYPE_UINT64, high + 0b1100, high + 0b1010, 0, 0b0110},
    {WEFT_ATOMIC_XOR, WEFT_TYPE_INT32, 0b1100, 0b1010, 0, 0b0110},
    {WEFT_ATOMIC_MIN, WEFT_TYPE_UINT64, ones, 4, 0, 4},
    {WEFT_ATOMIC_MIN, WEFT_TYPE_INT64, ones, 4, 0, ones},
    {WEFT_ATOMIC_MIN, WEFT_TYPE_UINT32, 4, 0xffff'fffe, 0, 4},
    {WEFT_ATOMIC_MIN, WEFT_TYPE_INT32, 4, 0xffff'fffe, 0, 0xffff'fffe},
    {WEFT_ATOMIC_MAX, WEFT_TYPE_UINT64, 4, ones, 0, ones},
    {WEFT_ATOMIC_MAX, WEFT_TYPE_INT64, 4, ones, 0, 4},
    {WEFT_ATOMIC_MAX, WEFT_TYPE_UINT32, 0xffff'fffe, high + 4, 0, 0xffff'fffe},
    {WEFT_ATOMIC_MAX, WEFT_TYPE_INT32, 0xffff'fffe, 4, 0, 4},
};
constexpr std::size_t stride = 16;

/// Case n has a slot of its own, and a 32-bit word lies where a 64-bit one could not.
std::size_t place_of(std::size_t index) {
    return index * stride + cases[index].width() % 8;
}

/// Checks one field of every case, and that the pattern around them is as it was.
void check_words(const Buffer& buffer, std::uint64_t seed, std::uint64_t Case::*field,
                 std::size_t shift = 0) {
    for (std::size_t index = 0; index < std::size(cases); ++index) {
        std::uint64_t word = 0;
        buffer.read(place_of(index) + shift, &word, cases[index].width());
        CHECK_EQUAL(word, cases[index].*field);
        buffer.fill({place_of(index) + shift, cases[index].width(), seed, place_of(index) + shift});
    }
    buffer.check_all(seed);
}

/// Rank 0 runs every case on the last rank's memory. Without `result_kind` it does not fetch.
void run_cases(Rank& rank, weft_memory_kind kind, weft_memory_kind result_kind) {
    need_messages();
    const int owner = rank.count() - 1;
    const Window window = rank.window(kind, std::size(cases) * stride, 1);
    for (std::size_t index = 0; index < std::size(cases); ++index) {
        window.write(place_of(index), &cases[index].before, cases[index].width());
    }
    if (rank.index() == owner) {
        rank.send(0, window.key);
    }
    if (rank.index() == 0) {
        const auto key = rank.receive<weft_key>(owner);
        const bool fetches = result_kind != WEFT_MEMORY_DEFAULT;
        const Buffer results = rank.buffer(fetches ? result_kind : WEFT_MEMORY_HOST, window.size());
        results.fill(2);
        for (std::size_t index = 0; index < std::size(cases); ++index) {
            const Case& one = cases[index];
            const weft_op_params params = with_flags(0, index);
            // A result need not be aligned.
            void* result = fetches ? results.data() + place_of(index) + 1 : nullptr;
            rank.post(CALL(weft_atomic(rank.ep(owner), one.op, one.type, one.operand, one.compare,
                                       result, key, place_of(index), &params)));
            const Entry entry = rank.expect(WEFT_OP_ATOMIC);
            CHECK_EQUAL(number_of(entry), index);
            CHECK_EQUAL(entry.length, one.width());
            CHECK_EQUAL(entry.peer, weft_ep_peer(rank.ep(owner)));
        }
        if (fetches) {
            check_words(results, 2, &Case::before, 1);
        }
    }
    rank.barrier();
    if (rank.index() == owner) {
        check_words(window, 1, &Case::after);
    }
}

/// Every rank draws tickets from rank 0's word, on whatever path it has. None may come twice.
void draw_tickets(weft_memory_kind kind, std::size_t each) {
    need_messages();
    run_ranks(3, [&](Rank& rank) {
        const Window window = zeroed_words(rank, rank.index() == 0 ? kind : WEFT_MEMORY_HOST);
        for (int to = 0; rank.index() == 0 && to < rank.count(); ++to) {
            rank.send(to, window.key);
        }
        const auto key = rank.receive<weft_key>(0);
        rank.prepare(rank.ep(0), {key});
        rank.barrier();
        std::vector<std::uint64_t> tickets(each);
        const weft_op_params silent = with_flags(WEFT_SILENT);
        for (std::uint64_t& ticket : tickets) {
            rank.post(CALL(fetch_add(rank.ep(0), 1, &ticket, key, 0, &silent)));
            CHECK_OK(weft_worker_progress(rank.worker));
        }
        rank.flush(rank.ep(0));
        if (rank.index() != 0) {
            rank.send_bytes(0, tickets.data(), each * sizeof tickets[0]);
        } else {
            tickets.resize(3 * each);
            rank.receive_bytes(1, &tickets[each], each * sizeof tickets[0]);
            rank.receive_bytes(2, &tickets[2 * each], each * sizeof tickets[0]);
            std::sort(tickets.begin(), tickets.end());
            CHECK(std::adjacent_find(tickets.begin(), tickets.end()) == tickets.end());
            CHECK_EQUAL(tickets.back() + 1, tickets.size());
            CHECK_EQUAL(word_at(window), tickets.size());
        }
    });
}

weft_ep* ordered_endpoint(Rank& rank) {
    const auto params = sized(weft_ep_params{.flags = WEFT_EP_ORDERED_ATOMICS});
    const WorkerAddress& address = rank.address_of(rank.other());
    weft_ep* ep = nullptr;
    CHECK_OK(weft_ep_create(rank.worker, address.data(), address.size(), &params, &ep));
    return ep;
}

} // namespace

WEFT_TEST_EACH_KIND(every_atomic_gives_the_right_values) {
    run_cases(rank, kind, WEFT_MEMORY_HOST);
    run_cases(rank, kind, WEFT_MEMORY_DEFAULT);
}

WEFT_TEST_EACH_KIND(an_atomic_fetches_into_any_memory) {
    run_cases(rank, WEFT_MEMORY_HOST, kind);
    run_cases(rank, WEFT_MEMORY_SHARED, kind);
}

WEFT_TEST(atomics_reach_a_workers_own_memory) {
    run_ranks(1, [](Rank& rank) { run_cases(rank, WEFT_MEMORY_HOST, WEFT_MEMORY_HOST); });
}

WEFT_TEST(gpu_atomics_reach_a_workers_own_memory) {
    need_gpus();
    run_ranks(1, [](Rank& rank) { run_cases(rank, WEFT_MEMORY_CUDA, WEFT_MEMORY_CUDA); });
}

WEFT_TEST(atomics_of_all_peers_and_paths_exclude_each_other) {
    draw_tickets(WEFT_MEMORY_HOST, repeats(20000));
    draw_tickets(WEFT_MEMORY_SHARED, repeats(20000));
}

WEFT_TEST(gpu_atomics_of_all_peers_exclude_each_other) {
    need_gpus();
    draw_tickets(WEFT_MEMORY_CUDA, 2000);
}

WEFT_TEST_EACH_KIND(explanation_and_counters_show_an_atomics_path) {
    need_transport("shm");
    const Window window = zeroed_words(rank, kind);
    const weft_key key = rank.exchange(window.key);
    const bool mapped = kind == WEFT_MEMORY_SHARED;
    const Way way = rank.explain(rank.ep(), {.op = WEFT_OP_ATOMIC, .key = key})[0];
    CHECK_EQUAL(way.protocol, mapped ? "mapped" : "emulated");
    CHECK_EQUAL(way.transport, "shm");
    CHECK_EQUAL(way.direct(), mapped);
    CHECK_EQUAL(rank.explain(rank.ep(), {.op = WEFT_OP_ATOMIC, .remote_memory = kind})[0].protocol,
                way.protocol);

    const Path path{"atomic", way.protocol, "shm"};
    const Total before = rank.counted(path);
    for (int round = 0; round < 3; ++round) {
        fetch(rank, rank.ep(), key);
    }
    CHECK_EQUAL(rank.counted(path).count - before.count, 3U);
    CHECK_EQUAL(rank.counted(path).bytes - before.bytes, 24U);
    rank.barrier();
}

WEFT_TEST(atomics_on_shared_memory_need_nothing_of_the_owner) {
    need_transport("shm");
    run_ranks(2, [](Rank& rank) {
        const Window window = zeroed_words(rank, WEFT_MEMORY_SHARED);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            rank.prepare(rank.ep(), {key});
            rank.stop(1);
            rank.post(CALL(fetch_add(rank.ep(), 7, nullptr, key)));
            rank.expect(WEFT_OP_ATOMIC);
            CHECK_EQUAL(fetch(rank, rank.ep(), key), 7U);
            rank.resume(1);
        }
        rank.barrier();
    });
}

WEFT_TEST_EACH_KIND(a_wrong_atomic_is_refused_and_changes_nothing) {
    need_messages();
    const Window window = rank.window(kind, 64, 1);
    const Window read_only = rank.expose(window, WEFT_REGION_READ);
    const Window write_only = rank.expose(window, WEFT_REGION_WRITE);
    const Window by_address = rank.expose(window, WEFT_REGION_VIRTUAL_ADDRESSES);
    weft_region* skewed = nullptr;
    CHECK_OK(weft_region_register(rank.context, window.data() + 4, 16, nullptr, &skewed));
    const auto keys = rank.exchange(std::array{window.key, read_only.key, write_only.key,
                                               by_address.key, weft_region_key(skewed)});
    const auto address = rank.exchange(reinterpret_cast<std::uintptr_t>(window.data()));
    std::uint64_t result = 5;
    const auto add = [&](std::uint64_t operand, void* into, weft_key key, std::uint64_t offset) {
        return rank.outcome(CALL(fetch_add(rank.ep(), operand, into, key, offset)));
    };
    // First in an entry, then at posting, and then with all that the fast path needs at hand.
    for (int round = 0; round < 2; ++round) {
        CHECK_ERROR(add(1, &result, keys[0], 64), WEFT_ERR_OUT_OF_RANGE, "offset 64");
        CHECK_ERROR(add(1, &result, keys[0], ones - 7), WEFT_ERR_OUT_OF_RANGE, "out of the range");
        CHECK_ERROR(add(1, &result, keys[0], 4), WEFT_ERR_INVALID_ARGUMENT, "not aligned");
        CHECK_ERROR(add(1, nullptr, keys[1], 0), WEFT_ERR_ACCESS_DENIED, "read-only");
        CHECK_ERROR(add(1, &result, keys[2], 0), WEFT_ERR_ACCESS_DENIED, "write-only");
        CHECK_ERROR(add(1, &result, keys[3], 0), WEFT_ERR_OUT_OF_RANGE, "address");
        CHECK_ERROR(add(1, &result, keys[4], 0), WEFT_ERR_INVALID_ARGUMENT, "not aligned");
        CHECK_ERROR(add(1, &result, keys[0] + 1, 0), WEFT_ERR_INVALID_KEY, "not one");
        CHECK_EQUAL(add(0, nullptr, keys[2], 0).status, WEFT_OK);
        CHECK_EQUAL(fetch(rank, rank.ep(), keys[0], 56), word_at(window, 56));
        CHECK_EQUAL(fetch(rank, rank.ep(), keys[3], address + 8), word_at(window, 8));
        CHECK_EQUAL(fetch(rank, rank.ep(), keys[4], 4), word_at(window, 8));
    }
    CHECK_ERROR(weft_atomic(rank.ep(), static_cast<weft_atomic_op>(8), WEFT_TYPE_UINT64, 1, 0,
                            nullptr, keys[0], 0, nullptr),
                WEFT_ERR_INVALID_ARGUMENT, "no atomic operation 8");
    CHECK_ERROR(weft_atomic(rank.ep(), WEFT_ATOMIC_ADD, static_cast<weft_datatype>(-1), 1, 0,
                            nullptr, keys[0], 0, nullptr),
                WEFT_ERR_INVALID_ARGUMENT, "type -1");
    for (const weft_datatype type : {WEFT_TYPE_UINT8, WEFT_TYPE_HALF, WEFT_TYPE_DOUBLE}) {
        CHECK_ERROR(
            weft_atomic(rank.ep(), WEFT_ATOMIC_ADD, type, 1, 0, nullptr, keys[0], 0, nullptr),
            WEFT_ERR_INVALID_ARGUMENT, "integers of 32 or 64 bits");
    }
    const weft_op_params signals = with_flags(WEFT_SIGNAL_ADD);
    CHECK_ERROR(fetch_add(rank.ep(), 1, nullptr, keys[0], 0, &signals), WEFT_ERR_INVALID_ARGUMENT,
                "flags");
    CHECK_ERROR(fetch_add(nullptr, 1, nullptr, keys[0]), WEFT_ERR_INVALID_HANDLE, "null");

    rank.barrier();
    CHECK_OK(weft_region_deregister(skewed, nullptr));
    rank.barrier();
    CHECK_ERROR(add(1, &result, keys[4], 4), WEFT_ERR_INVALID_KEY, "deregistered");
    rank.barrier();
    CHECK_EQUAL(result, 5U);
    window.check_all(1);
}

WEFT_TEST_EACH_KIND(fence_and_flush_cover_atomics) {
    need_messages();
    constexpr std::uint64_t count = 3000; // More than may be without a reply at once.
    const Window window = zeroed_words(rank, kind);
    const weft_key key = rank.exchange(window.key);
    const Buffer copy = rank.buffer(WEFT_MEMORY_HOST, 8);
    std::uint64_t done = 0;
    weft_op_params silent = with_flags(WEFT_SILENT);
    silent.counter = &done;
    const auto add_many = [&] {
        for (std::uint64_t index = 0; index < count; ++index) {
            rank.post(CALL(fetch_add(rank.ep(), 1, nullptr, key, 0, &silent)));
        }
    };
    if (rank.index() == 0) {
        add_many();
        CHECK_OK(weft_ep_fence(rank.ep()));
        rank.get(rank.ep(), copy.data(), 8, key);
        CHECK_EQUAL(word_at(copy), count);
        add_many();
        rank.flush(rank.ep());
        CHECK_EQUAL(done, 2 * count);
        rank.send(1, true);
    } else {
        rank.receive<bool>(0);
        CHECK_EQUAL(word_at(window), 2 * count);
    }
}

// Two keys for one word, of which one is new each time and so waits for its look-up.
WEFT_TEST_EACH_KIND(ordered_atomics_do_not_overtake_a_look_up) {
    need_messages();
    constexpr std::size_t count = 40;
    const Window window = zeroed_words(rank, kind);
    std::vector<Window> aliases;
    std::array<weft_key, count> keys{};
    for (std::size_t index = 0; index < count; ++index) {
        keys[index] = index % 2 == 1 ? window.key : aliases.emplace_back(rank.expose(window)).key;
    }
    keys = rank.exchange(keys);
    keys[10] += 1; // One that fails must not hold up the rest.
    weft_ep* ep = ordered_endpoint(rank);
    fetch(rank, ep, keys[1]);
    std::array<std::uint64_t, count> before{};
    const weft_op_params silent = with_flags(WEFT_SILENT);
    for (std::size_t index = 0; index < count; ++index) {
        rank.post(CALL(weft_atomic(ep, WEFT_ATOMIC_SWAP, WEFT_TYPE_UINT64, index + 1, 0,
                                   &before[index], keys[index], 0, &silent)));
    }
    CHECK_ERROR(rank.next(), WEFT_ERR_INVALID_KEY, "not one");
    rank.flush(ep);
    for (std::size_t index = 0; index < count; ++index) {
        CHECK_EQUAL(before[index], index == 10 ? 0 : index == 11 ? 10 : index);
    }
    rank.barrier();
}

WEFT_TEST(an_ordered_atomic_on_mapped_memory_waits_for_one_that_was_asked) {
    need_transport("shm");
    run_ranks(2, [](Rank& rank) {
        const Window asked = zeroed_words(rank, WEFT_MEMORY_HOST);
        const Window mapped = zeroed_words(rank, WEFT_MEMORY_SHARED);
        const auto keys = rank.exchange(std::array{asked.key, mapped.key});
        if (rank.index() == 0) {
            weft_ep* ep = ordered_endpoint(rank);
            fetch(rank, ep, keys[0]);
            fetch(rank, ep, keys[1]);
            rank.stop(1);
            rank.post(CALL(fetch_add(ep, 1, nullptr, keys[0])));
            rank.post(CALL(fetch_add(ep, 1, nullptr, keys[1])));
            CHECK_EQUAL(fetch(rank, rank.ep(), keys[1]), 0U); // This endpoint asks for no order.
            rank.expect_nothing();
            rank.resume(1);
            rank.expect(WEFT_OP_ATOMIC);
            rank.expect(WEFT_OP_ATOMIC);
            CHECK_EQUAL(fetch(rank, rank.ep(), keys[1]), 1U);
        }
        rank.barrier();
    });
}

WEFT_TEST(a_dead_owner_fails_each_pending_atomic_once) {
    need_messages();
    run_ranks(2, [](Rank& rank) {
        constexpr std::size_t count = 3000;
        const Window window = zeroed_words(rank, WEFT_MEMORY_HOST);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 1) {
            rank.await_death();
        }
        const std::array eps = {rank.ep(), ordered_endpoint(rank)};
        fetch(rank, eps[0], key);
        rank.stop(1);
        std::vector<std::uint64_t> results(count, ones);
        for (std::size_t index = 0; index < count; ++index) {
            const weft_op_params params = with_flags(WEFT_SILENT, index);
            CHECK_OK(fetch_add(eps[index % 2], 1, &results[index], key, 0, &params));
        }
        rank.kill(1);
        for (std::size_t index = 0; index < count; ++index) {
            const Entry entry = rank.next();
            CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "lost peer");
            CHECK_EQUAL(std::exchange(results.at(number_of(entry)), 0), ones);
        }
        rank.expect_nothing();
        CHECK_ERROR(fetch_add(eps[0], 1, nullptr, key), WEFT_ERR_PEER_LOST, "lost peer");
    });
}

WEFT_TEST(an_atomic_without_a_path_says_why) {
    need_transport("cma");
    run_ranks(2, {.settings = {{"TRANSPORTS", "cma"}}}, [](Rank& rank) {
        const Window window = zeroed_words(rank, WEFT_MEMORY_HOST);
        const weft_key key = rank.exchange(window.key);
        CHECK_ERROR(rank.outcome(CALL(fetch_add(rank.ep(), 1, nullptr, key))), WEFT_ERR_NO_PATH,
                    "atomic on host memory");
        rank.barrier();
    });
}
