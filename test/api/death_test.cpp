// Peers that die, close or only pause.
#include "api/scenario.hpp"

#include <filesystem>
#include <random>
#include <set>
#include <thread>

using namespace weft::test;

namespace {

const Setup with_events{.worker_flags = WEFT_WORKER_PEER_EVENTS};

/// Takes one entry for each of the numbered operations. Returns how many told of the loss.
std::size_t collect(Rank& rank, std::set<std::size_t> pending, Where where = {}) {
    std::size_t failed = 0;
    while (!pending.empty()) {
        const Entry entry = rank.next(nullptr, where);
        if (pending.erase(number_of(entry)) != 1) {
            where.blame("a second entry for operation " + show(number_of(entry)));
        }
        if (entry.status != WEFT_OK) {
            check_error(entry, WEFT_ERR_PEER_LOST, "", where);
            ++failed;
        }
    }
    return failed;
}

/// Posts puts and gets, with fences and flushes between, for as long as they are accepted.
std::set<std::size_t> post_many(Rank& rank, weft_ep* ep, const Buffer& local, weft_key key) {
    std::set<std::size_t> pending;
    const std::size_t half = local.size() / 2;
    for (std::size_t number = 1; number <= 40; ++number) {
        const auto params = with_flags(0, number);
        const weft_status status = rank.retry(
            CALL(number % 5 == 0   ? weft_ep_flush(ep, &params)
                 : number % 2 == 0 ? weft_put(ep, local.data(), half, key, 0, &params)
                                   : weft_get(ep, local.data() + half, half, key, half, &params)));
        if (status != WEFT_OK) {
            CHECK_ERROR(status, WEFT_ERR_PEER_LOST, "");
            break;
        }
        pending.insert(number);
        if (number % 16 == 0) {
            weft_ep_fence(ep);
        }
    }
    return pending;
}

void await_refusal(Rank& rank, weft_ep* ep, weft_key key) {
    rank.poll_until([&] { return weft_ep_fence(ep) != WEFT_OK; }, "the loss to be noticed");
    CHECK_ERROR(weft_put(ep, &key, 8, key, 0, nullptr), WEFT_ERR_PEER_LOST, "peer");
    CHECK_ERROR(weft_ep_flush(ep, nullptr), WEFT_ERR_PEER_LOST, "peer");
    CHECK_ERROR(weft_ep_prepare(ep, nullptr, 0, nullptr), WEFT_ERR_PEER_LOST, "peer");
}

/// Rank 0 works on with rank 1 after each of the others has died in the middle of transfers.
void die_in_transfers(std::span<const weft_memory_kind> kinds) {
    run_ranks(2 + static_cast<int>(kinds.size()), [&](Rank& rank) {
        if (rank.index() > 0) {
            const Window window = rank.window(
                rank.index() == 1 ? WEFT_MEMORY_HOST : kinds[rank.index() - 2], 2 * mib, 1);
            rank.send(0, window.key);
            rank.index() == 1 ? rank.barrier() : rank.await_death();
            return;
        }
        const auto survivors_key = rank.receive<weft_key>(1);
        for (int victim = 2; victim < rank.count(); ++victim) {
            set_subject(weft_memory_kind_name(kinds[victim - 2]));
            const Buffer local = rank.buffer(kinds[victim - 2], 2 * mib);
            local.fill(0);
            const auto key = rank.receive<weft_key>(victim);
            rank.put(rank.ep(victim), local.data(), mib, key);
            std::thread killer([&] {
                std::this_thread::sleep_for(3ms);
                rank.kill(victim);
            });
            wait_until(
                [&] {
                    const auto pending = post_many(rank, rank.ep(victim), local, key);
                    return collect(rank, pending) > 0 || pending.size() < 40;
                },
                "an operation to fail", [] {});
            killer.join();

            // Every operation has had its entry, so nothing touches the buffer any more.
            local.fill(5);
            await_refusal(rank, rank.ep(victim), key);
            rank.expect_nothing();
            local.check_all(5);
            round_trip(rank, rank.ep(1), survivors_key, mib);
        }
        rank.barrier();
    });
}

} // namespace

WEFT_TEST(the_death_of_an_idle_peer_is_told_once) {
    run_ranks(2, with_events, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_SHARED, 64, 0);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 1) {
            const auto silent = with_flags(WEFT_SILENT);
            rank.post(CALL(weft_ep_prepare(rank.ep(), nullptr, 0, &silent)));
            rank.await_death();
        }
        // This side has no endpoint until the entry names the peer.
        const weft_peer_id peer = rank.expect(WEFT_OP_PEER_CONNECTED).peer;
        weft_ep* ep = nullptr;
        CHECK_OK(weft_ep_create_for_peer(rank.worker, peer, nullptr, &ep));
        round_trip(rank, ep, key);
        std::thread killer([&] { rank.kill(1); });
        weft_completion entry{};
        CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, -1), 1);
        killer.join();
        CHECK(entry.op == WEFT_OP_PEER_LOST && entry.status == WEFT_ERR_PEER_LOST);
        CHECK_EQUAL(entry.peer, peer);
        CHECK_CONTAINS(entry.error, "peer");
        await_refusal(rank, ep, key);
        rank.expect_nothing();
        CHECK_OK(weft_ep_destroy(ep));
        CHECK_ERROR(weft_ep_create_for_peer(rank.worker, peer, nullptr, &ep), WEFT_ERR_PEER_LOST,
                    "gone");
        CHECK(weft_ep_peer(rank.ep(0)) != peer);
    });
}

WEFT_TEST(death_in_the_middle_of_transfers) {
    die_in_transfers(
        std::array{WEFT_MEMORY_HOST, WEFT_MEMORY_SHARED, WEFT_MEMORY_HOST, WEFT_MEMORY_HOST});
}

WEFT_TEST(gpu_death_in_the_middle_of_transfers) {
    need_gpus();
    die_in_transfers(gpu_kinds);
}

WEFT_TEST(death_fails_each_waiting_operation_and_flush_once) {
    // The peer stops before it has been connected, before its key is known, or after both.
    for (const int steps : {0, 1, 2}) {
        run_ranks(2, [steps](Rank& rank) {
            set_subject(show(steps) + " steps");
            const Window window = rank.window(WEFT_MEMORY_HOST, 2 * mib, 0);
            const weft_key key = rank.exchange(window.key);
            if (rank.index() == 1) {
                rank.await_death();
            }
            if (steps > 0) {
                rank.prepare(rank.ep(), std::vector<weft_key>(steps - 1, key));
            }
            const bool direct =
                steps == 2 && chosen(rank, rank.ep(), window.data(), key, mib).direct();
            rank.stop(1);
            std::set<std::size_t> pending = post_many(rank, rank.ep(), window, key);
            const auto params = with_flags(0, 99);
            rank.post(CALL(weft_worker_flush(rank.worker, &params)));
            pending.insert(99);
            rank.poll_for(10ms);
            rank.kill(1);
            const std::size_t failed = collect(rank, pending);
            CHECK(direct || failed == 41);
            await_refusal(rank, rank.ep(), key);
            rank.expect_nothing();
        });
    }
}

WEFT_TEST_EACH_KIND(a_target_outlives_an_initiator_that_closes_in_mid_transfer) {
    const Window window = rank.window(kind, 4 * mib, 0);
    const weft_key key = rank.exchange(window.key);
    if (rank.index() == 0) {
        const Buffer local = rank.buffer(kind, 4 * mib);
        local.fill(0);
        Side brief;
        weft_ep* ep = brief.connect(rank.address_of(1));
        brief.prepare(ep, {key});
        for (int time = 0; time < 8; ++time) {
            brief.post(CALL(weft_put(ep, local.data(), 2 * mib, key, 0, nullptr)));
            brief.post(CALL(weft_get(ep, local.data() + 2 * mib, 2 * mib, key, 2 * mib, nullptr)));
        }
        brief.poll();
        CHECK_OK(weft_worker_destroy(std::exchange(brief.worker, nullptr)));
        local.fill(5); // It is free on return.
        round_trip(rank, rank.ep(), key, 64, 0);
        local.check_all(5);
    }
    rank.barrier();
    window.check_all(0);
}

WEFT_TEST(deregistration_ends_when_the_initiator_dies_in_mid_copy) {
    for (const weft_memory_kind kind : plain_kinds) {
        run_ranks(2, [kind](Rank& rank) {
            const Window window = rank.window(kind, 16 * mib, rank.index());
            const weft_key key = rank.exchange(window.key);
            if (rank.index() == 1) {
                rank.idle = [&] { rank.put(rank.ep(), window.data(), window.size(), key); };
                rank.await_death();
            }
            rank.poll_until([&] { return window.holds({0, 8, 1}); }, "the first put");
            rank.stop(1);
            const auto params = sized(weft_op_params{.cq = rank.cq()});
            CHECK_OK(weft_region_deregister(window.take_region(), &params));
            rank.poll_for(5ms);
            rank.kill(1);
            rank.expect(WEFT_OP_DEREGISTER);
        });
    }
}

WEFT_TEST(a_stopped_process_is_alive) {
    const Setup impatient{.settings = {{"PEER_TIMEOUT", "2s"},
                                       {"HANDSHAKE_TIMEOUT", "200ms"},
                                       {"CHANNEL_IDLE_TIME", "100ms"}}};
    run_ranks(3, impatient, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, mib, rank.index());
        if (rank.index() > 0) {
            rank.send(0, window.key);
            rank.barrier();
            window.check_all(0);
            return;
        }
        // One has been connected, and the other has not.
        const std::array keys = {rank.receive<weft_key>(1), rank.receive<weft_key>(2)};
        rank.prepare(rank.ep(1));
        for (const int peer : {1, 2}) {
            rank.stop(peer);
            rank.post(
                CALL(weft_put(rank.ep(peer), window.data(), mib, keys[peer - 1], 0, nullptr)));
        }
        rank.post(CALL(weft_worker_flush(rank.worker, nullptr)));
        rank.expect_nothing(3s);
        rank.resume(1);
        rank.resume(2);
        rank.expect(WEFT_OP_PUT);
        rank.expect(WEFT_OP_PUT);
        rank.expect(WEFT_OP_FLUSH);
        rank.barrier();
    });
}

WEFT_TEST(closing_does_not_wait_for_a_stopped_peer) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 2 * mib, 0);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key);
        rank.barrier();
        if (rank.index() == 1) {
            await_refusal(rank, rank.ep(), key);
            return;
        }
        rank.stop(1);
        post_many(rank, rank.ep(), window, key);
        rank.worker = nullptr;
        CHECK_OK(weft_context_destroy(std::exchange(rank.context, nullptr)));
        rank.resume(1);
    });
}

WEFT_TEST(a_closed_worker_is_lost_and_its_sibling_is_not) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_SHARED, 64, 0);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 1) {
            weft_worker* first = rank.worker;
            CHECK_OK(weft_worker_create(rank.context, nullptr, &rank.worker));
            rank.neighbours = {first};
            rank.send(0, rank.address());
            rank.barrier();
            rank.neighbours.clear();
            CHECK_OK(weft_worker_destroy(first));
            rank.barrier();
            return;
        }
        weft_ep* sibling = rank.connect(rank.receive<WorkerAddress>(1));
        round_trip(rank, rank.ep(), key);
        round_trip(rank, sibling, key);
        rank.barrier();
        await_refusal(rank, rank.ep(), key);
        round_trip(rank, sibling, key);

        // Its address names nobody now.
        weft_ep* again = rank.connect(rank.address_of(1));
        CHECK_ERROR(rank.outcome(CALL(weft_put(again, &key, 8, key, 0, nullptr))),
                    WEFT_ERR_PEER_LOST, "closed");
        rank.barrier();
    });
}

WEFT_TEST_WITHIN(killed_processes_leave_nothing_behind, 120) {
    mount_own_shm(64 * mib);
    std::mt19937 random(1);
    for (int launch = 0; launch < 100; ++launch) {
        const std::chrono::microseconds lifetime(random() % 8'000);
        const bool works_first = launch % 2 == 1;
        run_processes(2, [&](Process& process) {
            if (!works_first) {
                std::thread([&] {
                    std::this_thread::sleep_for(lifetime);
                    process.kill(process.index());
                }).detach();
            }
            Rank rank(process);
            const Window window = rank.window(plain_kinds[launch / 2 % 2], 100'000, 0);
            const weft_key key = rank.exchange(window.key);
            if (works_first) {
                round_trip(rank, rank.ep(), key, window.size());
                rank.barrier();
            }
            const auto end = std::chrono::steady_clock::now() + lifetime / 4;
            while (!works_first || std::chrono::steady_clock::now() < end) {
                weft_put(rank.ep(), &key, 8, key, 0, nullptr); // It fails once the other has died.
                rank.poll();
            }
            rank.kill(rank.index());
        });
    }
    CHECK(std::filesystem::is_empty("/dev/shm"));
}
