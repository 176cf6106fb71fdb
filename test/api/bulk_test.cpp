// Long puts and gets over a network lane, which sends and receives them without copies.
#include "api/words.hpp"

using namespace weft::test;

namespace {

const Setup over_tcp{.settings = {{"TRANSPORTS", "tcp"}, {"PROGRESS", "caller"}}};

/// More than the sockets hold, so a transfer stands half done while one side does not poll.
constexpr std::size_t long_length = 48 * mib;

/// Rank 0 starts a transfer, and stops polling once rank 1 has served a part of it.
void stall_half_way(Rank& rank, weft_op op, const Window& window) {
    const weft_key key = rank.exchange(window.key);
    rank.prepare(rank.ep(), {key});
    rank.barrier();
    rank.quiet_barrier();
    if (rank.index() == 0) {
        CHECK_OK(op == WEFT_OP_PUT
                     ? weft_put(rank.ep(), window.data(), long_length, key, 0, nullptr)
                     : weft_get(rank.ep(), window.data(), long_length, key, 0, nullptr));
        CHECK_OK(weft_worker_progress(rank.worker));
    }
    rank.quiet_barrier();
    if (rank.index() == 1) {
        rank.poll_for(30ms);
        CHECK(op == WEFT_OP_GET || window.holds({0, 1, 0}));
    }
}

void deregister_half_way(weft_op op) {
    need_transport("tcp");
    run_ranks(2, over_tcp, [op](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, long_length, rank.index());
        const Window spare = rank.window(WEFT_MEMORY_HOST, mib, 5);
        const weft_key spare_key = rank.exchange(spare.key);
        stall_half_way(rank, op, window);
        if (rank.index() == 1) {
            CHECK_OK(weft_region_deregister(window.take_region(), nullptr));
            window.fill(2);
        }
        rank.quiet_barrier();
        if (rank.index() == 0) {
            CHECK_ERROR(rank.next(), WEFT_ERR_INVALID_KEY, "deregistered");
            CHECK(!window.holds({long_length - 64, 64, 2, long_length - 64}));
            round_trip(rank, rank.ep(), spare_key, mib);
        }
        rank.barrier();
        if (rank.index() == 1) {
            window.check_all(2);
        }
    });
}

void kill_half_way(weft_op op, int victim) {
    need_transport("tcp");
    run_ranks(2, over_tcp, [=](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, long_length, rank.index());
        stall_half_way(rank, op, window);
        rank.quiet_barrier();
        if (rank.index() == victim) {
            rank.kill(victim);
        }
        if (rank.index() == 0) {
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "lost peer");
        }
        rank.poll_until([&] { return weft_ep_fence(rank.ep()) == WEFT_ERR_PEER_LOST; }, "the loss");
        rank.expect_nothing();
        window.check_guards();
    });
}

} // namespace

WEFT_TEST(deregistration_cuts_a_bulk_put_short) {
    deregister_half_way(WEFT_OP_PUT);
}

WEFT_TEST(deregistration_cuts_a_bulk_get_short) {
    deregister_half_way(WEFT_OP_GET);
}

WEFT_TEST(either_side_may_die_in_a_bulk_transfer) {
    for (const weft_op op : {WEFT_OP_PUT, WEFT_OP_GET}) {
        kill_half_way(op, 0);
        kill_half_way(op, 1);
    }
}

WEFT_TEST(bulk_puts_and_gets_cross_in_both_directions) {
    need_transport("tcp");
    run_ranks(2, over_tcp, [](Rank& rank) {
        constexpr std::size_t half = 12 * mib;
        const Window window = rank.window(WEFT_MEMORY_HOST, 2 * half, 10 + rank.index());
        const Buffer local = rank.buffer(WEFT_MEMORY_HOST, 2 * half);
        local.fill(20 + rank.index());
        const weft_key key = rank.exchange(window.key);
        const weft_op_params silent = with_flags(WEFT_SILENT);
        for (std::size_t at = 0, round = 0; at < half; ++round) {
            const std::size_t length = std::min(half - at, (std::size_t{3} << round % 20) + 1);
            CHECK_OK(weft_put(rank.ep(), local.data() + at, length, key, at, &silent));
            CHECK_OK(
                weft_get(rank.ep(), local.data() + half + at, length, key, half + at, &silent));
            at += length;
        }
        rank.flush(rank.ep());
        rank.barrier();
        window.check_all(10 + rank.index(), {{0, half, 20U + rank.other()}});
        local.check_all(20 + rank.index(), {{half, half, 10U + rank.other(), half}});
    });
}
