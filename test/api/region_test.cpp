// What a key allows, and what deregistration promises.
#include "api/scenario.hpp"

#include <set>

using namespace weft::test;

namespace {

/// Each way of doing it fails, whether the key has been looked up or not.
void check_refused(Rank& rank, weft_op op, const weft_segment& segment, weft_status status,
                   std::string_view text, Where where = {}) {
    weft_ep* ep = rank.ep();
    for (int time = 0; time < 2; ++time) {
        check_error(
            rank.outcome(CALL(op == WEFT_OP_PUT ? weft_put(ep, segment.buffer, segment.length,
                                                           segment.key, segment.offset, {})
                                                : weft_get(ep, segment.buffer, segment.length,
                                                           segment.key, segment.offset, {}))),
            status, text, where);
        const auto batch = op == WEFT_OP_PUT ? weft_put_batch : weft_get_batch;
        check_error(rank.outcome(CALL(batch(ep, &segment, 1, sizeof segment, {}))), status, text,
                    where);
    }
}

} // namespace

WEFT_TEST_EACH_KIND(a_bad_key_or_range_changes_no_byte) {
    constexpr std::size_t size = 10'000;
    const Window window = rank.window(kind, size, rank.index());
    const Window spare = rank.window(kind, 2 * size, 2);
    const auto [key, spare_key] = rank.exchange(std::array{window.key, spare.key});
    std::byte* local = spare.data();
    for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
        for (const auto& [offset, length] : {std::pair<std::uint64_t, std::uint64_t>{0, size + 1},
                                             {size, 1},
                                             {size + 1, 0},
                                             {size - 7, 8},
                                             {UINT64_MAX, 2},
                                             {UINT64_MAX - 7, 8},
                                             {std::uint64_t{1} << 32U, 8}}) {
            check_refused(rank, op, {local, key, offset, length}, WEFT_ERR_OUT_OF_RANGE, "10000");
        }
        // The last is a key of this side's own.
        for (const weft_key wrong : {weft_key{0}, weft_key{1}, key + 1, ~key, window.key}) {
            check_refused(rank, op, {local, wrong, 0, 8}, WEFT_ERR_INVALID_KEY, "key");
        }
        // A batch is refused whole.
        for (const weft_segment& bad :
             {weft_segment{local, key, size, 1}, {local, key ^ 2, 0, 1}, {nullptr, key, 0, 1}}) {
            const std::vector<weft_segment> batch = {
                weft_segment{local, key, 0, 100}, {local, spare_key, 9, 100}, bad};
            const auto call = op == WEFT_OP_PUT ? weft_put_batch : weft_get_batch;
            CHECK(rank.outcome(CALL(call(rank.ep(), batch.data(), 3, sizeof bad, {}))).status <
                  WEFT_AGAIN);
        }
    }
    CHECK_ERROR(weft_put(rank.ep(), local, 8, key, size, nullptr), WEFT_ERR_OUT_OF_RANGE, "offset");
    const weft_key wrong = key + 1;
    CHECK_ERROR(rank.outcome(CALL(weft_ep_prepare(rank.ep(), &wrong, 1, {}))), WEFT_ERR_INVALID_KEY,
                "key");
    rank.barrier();
    window.check_all(rank.index());
    spare.check_all(2);
    rank.barrier();
    round_trip(rank, rank.ep(), key);
    rank.barrier();
}

WEFT_TEST_EACH_KIND(rights_are_kept) {
    const Window readable = rank.window(kind, 5'000, 1, WEFT_REGION_READ);
    const Window writable = rank.window(kind, 5'000, 2, WEFT_REGION_WRITE);
    const auto [read_key, write_key] = rank.exchange(std::array{readable.key, writable.key});
    const Buffer local = rank.buffer(kind, 5'000);
    local.fill(3);
    check_refused(rank, WEFT_OP_PUT, {local.data(), read_key, 0, 8}, WEFT_ERR_ACCESS_DENIED,
                  "read-only");
    check_refused(rank, WEFT_OP_GET, {local.data(), write_key, 0, 8}, WEFT_ERR_ACCESS_DENIED,
                  "write-only");
    local.check_all(3);
    rank.get(rank.ep(), local.data(), local.size(), read_key);
    rank.put(rank.ep(), local.data(), local.size(), write_key);
    rank.barrier();
    readable.check_all(1);
    writable.check_all(1);
}

WEFT_TEST_EACH_KIND(a_part_of_an_allocation_is_named_by_address) {
    const Buffer buffer = rank.buffer(kind, 30'000);
    buffer.fill(rank.index());
    const auto params = sized(weft_region_params{.flags = WEFT_REGION_VIRTUAL_ADDRESSES});
    weft_region* region = nullptr;
    CHECK_OK(weft_region_register(rank.context, buffer.data() + 5'003, 9'001, &params, &region));
    const auto [key, start] = rank.exchange(std::array<std::uint64_t, 2>{
        weft_region_key(region), reinterpret_cast<std::uintptr_t>(buffer.data() + 5'003)});
    for (const std::uint64_t outside : {std::uint64_t{0}, start - 1, start + 9'000}) {
        check_refused(rank, WEFT_OP_PUT, {buffer.data(), key, outside, 2}, WEFT_ERR_OUT_OF_RANGE,
                      "address");
    }
    rank.put(rank.ep(), buffer.data() + 20'000, 9'000, key, start + 1);
    rank.barrier();
    buffer.check_all(rank.index(), {{5'004, 9'000, std::uint64_t(rank.other()), 20'000}});
    CHECK_OK(weft_region_deregister(region, nullptr));
}

WEFT_TEST_EACH_KIND(a_stale_key_reaches_nothing) {
    const Buffer buffer = rank.buffer(kind, 70'000);
    const Buffer local = rank.buffer(kind, buffer.size());
    local.fill(5);
    const Window used = rank.expose(buffer);
    const Window unused = rank.expose(buffer);
    const auto stale = rank.exchange(std::array{used.key, unused.key});
    rank.put(rank.ep(), local.data(), local.size(), stale[0]);
    rank.barrier();

    // The peer does not poll meanwhile, and the same memory comes back under a new key.
    CHECK_OK(weft_region_deregister(used.take_region(), nullptr));
    CHECK_OK(weft_region_deregister(unused.take_region(), nullptr));
    buffer.fill(6);
    const Window again = rank.expose(buffer);
    rank.quiet_barrier();
    for (const weft_key key : stale) {
        check_refused(rank, WEFT_OP_PUT, {local.data(), key, 0, local.size()}, WEFT_ERR_INVALID_KEY,
                      "deregistered");
        check_refused(rank, WEFT_OP_GET, {local.data(), key, 0, 8}, WEFT_ERR_INVALID_KEY,
                      "deregistered");
    }
    local.check_all(5);
    rank.get(rank.ep(), local.data(), local.size(), rank.exchange(again.key));
    local.check_all(6);
    rank.barrier();
}

WEFT_TEST_EACH_KIND(nothing_lands_once_deregistration_has_completed) {
    constexpr std::size_t size = 400'000;
    const Buffer buffer = rank.buffer(kind, size);
    buffer.fill(0);
    for (int round = 0; round < 6; ++round) {
        if (rank.index() == 1) {
            const Window window = rank.expose(buffer);
            rank.send(0, window.key);
            rank.receive<bool>(0);
            if (round % 2 == 0) {
                CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
            } else {
                const auto params =
                    sized(weft_op_params{.context = as_context(9), .cq = rank.cq()});
                CHECK_OK(weft_region_deregister(window.take_region(), &params));
                CHECK_EQUAL(number_of(rank.expect(WEFT_OP_DEREGISTER)), 9U);
            }
            buffer.fill(7);
            rank.barrier();
            buffer.check_all(7);
            buffer.fill(0);
            continue;
        }
        // Puts and gets stream until one fails. No get that succeeds may see what came afterwards.
        const auto key = rank.receive<weft_key>(1);
        const Buffer got = rank.buffer(kind, size);
        bool refused = false;
        const auto note = [&](weft_status status) {
            CHECK(status == WEFT_OK || status == WEFT_ERR_INVALID_KEY);
            refused |= status != WEFT_OK;
            return status == WEFT_OK;
        };
        rank.put(rank.ep(), buffer.data(), size, key);
        rank.send(1, true);
        const auto stream = [&] {
            int pending = 0;
            for (int index = 0; index < 4; ++index) {
                pending +=
                    note(rank.retry(CALL(weft_put(rank.ep(), buffer.data(), size, key, 0, {}))));
            }
            pending += note(rank.retry(CALL(weft_get(rank.ep(), got.data(), size, key, 0, {}))));
            for (; pending > 0; --pending) {
                if (const Entry entry = rank.next();
                    note(entry.status) && entry.op == WEFT_OP_GET) {
                    got.check_all(0);
                }
            }
            return refused;
        };
        wait_until(stream, "the key to go stale", [] {});
        rank.barrier();
    }
}

WEFT_TEST_EACH_KIND(deregistration_does_not_wait_for_a_peer_that_does_not_poll) {
    const Window window = rank.window(kind, 2 * mib, rank.index());
    const weft_key key = rank.exchange(window.key);
    if (rank.index() == 1) {
        rank.receive<bool>(0);
        rank.poll_for(2ms); // So that it has begun to answer, where it has to.
        CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
        rank.quiet_barrier();
        return;
    }
    rank.prepare(rank.ep(), {key});
    CHECK_EQUAL(weft_get(rank.ep(), window.data(), window.size(), key, 0, nullptr), WEFT_OK);
    rank.send(1, true);
    rank.quiet_barrier();
    if (const Entry entry = rank.next(); entry.status == WEFT_OK) {
        window.check_all(1);
    } else {
        CHECK_ERROR(entry, WEFT_ERR_INVALID_KEY, "deregistered");
    }
}

WEFT_TEST(deregistration_does_not_wait_for_a_stopped_peer) {
    run_ranks(2, [](Rank& rank) {
        for (const weft_memory_kind kind : plain_kinds) {
            const Window window = rank.window(kind, 64, 0);
            const weft_key key = rank.exchange(window.key);
            round_trip(rank, rank.ep(), key);
            rank.barrier();
            if (rank.index() == 1) {
                rank.stop(0);
                CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
                rank.resume(0);
            }
            rank.barrier();
            if (rank.index() == 0) {
                check_refused(rank, WEFT_OP_PUT, {window.data(), key, 0, 8}, WEFT_ERR_INVALID_KEY,
                              "deregistered");
            }
            rank.barrier();
        }
    });
}

WEFT_TEST(regions_that_come_and_go_leave_nothing_behind) {
    run_ranks(2, [](Rank& rank) {
        std::set<weft_key> keys;
        std::size_t descriptors = 0;
        std::size_t mappings = 0;
        for (std::uint64_t round = 0; round < repeats(200); ++round) {
            const Window window = rank.window(plain_kinds[round % 2], 5'000, round);
            CHECK(keys.insert(window.key).second);
            round_trip(rank, rank.ep(), rank.exchange(window.key), 64, round);
            rank.barrier();
            if (round == 11) {
                descriptors = open_descriptors();
                mappings = memory_mappings();
            }
        }
        rank.poll_until(
            [&] { return open_descriptors() <= descriptors && memory_mappings() <= mappings + 4; },
            "descriptors and mappings to go");
    });
}

WEFT_TEST(shared_memory_is_zeroed_and_outlives_its_regions) {
    Side side;
    void* memory = nullptr;
    CHECK_OK(weft_mem_alloc(side.context, 10'000, nullptr, &memory));
    auto* bytes = static_cast<char*>(memory);
    CHECK(std::string_view(bytes, 10'000) == std::string(10'000, '\0'));
    weft_memory_kind kind{};
    std::int32_t device = 0;
    CHECK_OK(weft_mem_query(side.context, bytes + 9'999, &kind, &device));
    CHECK(kind == WEFT_MEMORY_SHARED && device == -1);
    CHECK_OK(weft_mem_query(side.context, &device, &kind, nullptr));
    CHECK_EQUAL(kind, WEFT_MEMORY_HOST);

    weft_region* region = nullptr;
    CHECK_ERROR(weft_region_register(side.context, bytes + 1, 10'000, nullptr, &region),
                WEFT_ERR_OUT_OF_RANGE, "allocation");
    CHECK_OK(weft_region_register(side.context, bytes + 1, 9'999, nullptr, &region));
    CHECK_ERROR(weft_mem_free(side.context, memory), WEFT_ERR_BUSY, "deregister");
    CHECK_OK(weft_region_deregister(region, nullptr));
    CHECK_ERROR(weft_mem_free(side.context, bytes + 1), WEFT_ERR_INVALID_ARGUMENT, "start");
    CHECK_OK(weft_mem_free(side.context, memory));
    CHECK_ERROR(weft_mem_free(side.context, memory), WEFT_ERR_INVALID_ARGUMENT, "allocation");
}

WEFT_TEST(an_empty_region_takes_only_empty_transfers) {
    run_ranks(2, [](Rank& rank) {
        weft_region* region = nullptr;
        CHECK_OK(weft_region_register(rank.context, nullptr, 0, nullptr, &region));
        const weft_key key = rank.exchange(weft_region_key(region));
        rank.put(rank.ep(), nullptr, 0, key);
        check_refused(rank, WEFT_OP_GET, {&region, key, 0, 1}, WEFT_ERR_OUT_OF_RANGE, "0 bytes");
    });
}
