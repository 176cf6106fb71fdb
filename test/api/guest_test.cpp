// Weft as a guest in a process and on a machine: fork, several contexts, containers, and what it
// takes of them.
#include "api/scenario.hpp"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

using namespace weft::test;

namespace {

void all_to_all(Rank& rank) {
    constexpr std::size_t piece = 300'000;
    for (const weft_memory_kind kind : plain_kinds) {
        const Window window = rank.window(kind, rank.count() * piece, 99);
        const Buffer source = rank.buffer(kind, piece);
        source.fill(rank.index());
        const auto silent = with_flags(WEFT_SILENT);
        std::vector<Patch> patches;
        for (int peer = 0; peer < rank.count(); ++peer) {
            rank.send(peer, window.key);
            patches.push_back({peer * piece, piece, std::uint64_t(peer)});
        }
        for (int peer = 0; peer < rank.count(); ++peer) {
            const auto key = rank.receive<weft_key>(peer);
            rank.post(CALL(
                weft_put(rank.ep(peer), source.data(), piece, key, rank.index() * piece, &silent)));
        }
        rank.post(CALL(weft_worker_flush(rank.worker, nullptr)));
        rank.expect(WEFT_OP_FLUSH);
        rank.barrier();
        window.check_all(99, patches);
    }
}

/// What a library must leave alone.
std::string process_state() {
    std::string state;
    sigset_t blocked;
    CHECK(pthread_sigmask(SIG_SETMASK, nullptr, &blocked) == 0);
    for (int signal = 1; signal < 32; ++signal) {
        struct sigaction action {};
        sigaction(signal, nullptr, &action);
        state +=
            show(reinterpret_cast<void*>(action.sa_handler)) + show(sigismember(&blocked, signal));
    }
    for (char** variable = environ; *variable != nullptr; ++variable) {
        state += *variable;
    }
    return state;
}

} // namespace

WEFT_TEST(after_fork_the_child_starts_afresh_and_the_parent_is_unharmed) {
    run_ranks(2, [](Rank& rank) {
        for (const weft_memory_kind kind : plain_kinds) {
            const Window window = rank.window(kind, 100'000, 0);
            const weft_key key = rank.exchange(window.key);
            weft_ep* ep = rank.ep();
            round_trip(rank, ep, key);
            rank.barrier();
            const auto as_child = [&] {
                weft_region* region = nullptr;
                CHECK_ERROR(weft_put(ep, &key, 8, key, 0, nullptr), WEFT_ERR_FORKED, "parent");
                CHECK_ERROR(weft_worker_progress(rank.worker), WEFT_ERR_FORKED, "parent");
                CHECK_ERROR(weft_region_register(rank.context, &ep, 8, nullptr, &region),
                            WEFT_ERR_FORKED, "parent");
                CHECK_ERROR(weft_region_deregister(*window.region, nullptr), WEFT_ERR_FORKED,
                            "parent");
                CHECK_ERROR(weft_context_destroy(rank.context), WEFT_ERR_FORKED, "parent");
                Side child;
                round_trip(child, child.connect(rank.address_of(1)), key, window.size(), 3);
            };
            if (rank.index() == 0) {
                run_in_child(as_child);
            }
            rank.barrier();
            if (rank.index() == 1) {
                window.check_all(3);
            }
            rank.barrier();
            round_trip(rank, ep, key, window.size(), 4);
            rank.barrier();
            window.check_all(4);
        }
    });
}

WEFT_TEST(a_child_does_not_keep_its_dead_parent_alive) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_SHARED, 64, 0);
        const weft_key key = rank.exchange(window.key);
        round_trip(rank, rank.ep(), key);
        rank.barrier();
        if (rank.index() == 1) {
            if (fork() == 0) {
                rank.idle = {};
                rank.send(0, true);
                rank.receive<bool>(0);
                std::_Exit(0); // Not _exit: see test/asan/leak_check.cpp.
            }
            rank.await_death();
        }
        rank.receive<bool>(1);
        rank.kill(1);
        rank.poll_until([&] { return weft_ep_fence(rank.ep()) == WEFT_ERR_PEER_LOST; }, "the loss");
        rank.send(1, true);
    });
}

WEFT_TEST(contexts_of_one_process_do_not_meet) {
    Side first;
    Side second({.settings = {{"LOG", "debug"}}});
    first.neighbours = {second.worker};
    second.neighbours = {first.worker};
    const Window window = first.window(WEFT_MEMORY_SHARED, mib, 0);
    round_trip(second, second.connect(first.address()), window.key, mib, 1);
    CHECK_ERROR(first.outcome(
                    CALL(weft_put(first.connect(second.address()), &window, 8, window.key, 0, {}))),
                WEFT_ERR_INVALID_KEY, "not one that this peer has issued");
    CHECK(first.logged().empty() && !second.logged().empty());
    CHECK_EQUAL(first.counted().count, 0U);
    {
        Side third;
        third.neighbours = {first.worker};
        round_trip(third, third.connect(first.address()), window.key, mib, 2);
    }
    window.check_all(2);
    round_trip(second, second.connect(first.address()), window.key, mib, 3);
}

WEFT_TEST(every_worker_of_a_context_serves_its_regions) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 100'000, 0);
        const weft_key key = rank.exchange(window.key);
        for (std::uint64_t index = 0; index < 4; ++index) {
            rank.neighbours.push_back(rank.worker);
            CHECK_OK(weft_worker_create(rank.context, nullptr, &rank.worker));
            round_trip(rank, rank.connect(rank.exchange(rank.address())), key, window.size(),
                       index);
            rank.barrier();
            window.check_all(index);
            rank.barrier();
        }
    });
}

WEFT_TEST(a_context_leaves_the_process_as_it_was) {
    run_processes(2, [](Process& process) {
        // Else glibc keeps empty heaps mapped, where threads have freed a provider's large buffers.
        mallopt(M_ARENA_MAX, 1);
        { const Side warm_up; } // A module, once loaded, stays.
        const std::string state = process_state();
        const std::size_t descriptors = open_descriptors();
        const std::size_t threads = running_threads();
        std::size_t mappings = 0;
        std::size_t allocated = 0;
        for (int round = 0; round < 8; ++round) {
            {
                Rank rank(process);
                all_to_all(rank);
                CHECK(process_state() == state);
                // The context is left to clear these away.
                void* memory = nullptr;
                weft_region* region = nullptr;
                CHECK_OK(weft_mem_alloc(rank.context, mib, nullptr, &memory));
                CHECK_OK(weft_region_register(rank.context, memory, mib, nullptr, &region));
                round_trip(rank, rank.ep(), rank.exchange(weft_region_key(region)));
                rank.barrier();
            }
            CHECK_EQUAL(open_descriptors(), descriptors);
            wait_until([&] { return running_threads() == threads; }, "its threads to end");
            mappings = round == 1 ? memory_mappings() : mappings;
            allocated = round == 1 ? allocated_bytes() : allocated;
        }
        CHECK(memory_mappings() <= mappings + 2);
        CHECK(allocated_bytes() <= allocated + 256 * kib);
    });
}

WEFT_TEST(unused_endpoints_cost_next_to_nothing) {
    constexpr std::size_t count = 100'000;
    Side side;
    Side other;
    side.neighbours = {other.worker};
    // A worker is the only source of addresses, and 100,000 of them would take too long.
    std::vector<WorkerAddress> addresses;
    for (int index = 0; index < 500; ++index) {
        weft_worker* lasting = other.worker;
        CHECK_OK(weft_worker_create(other.context, nullptr, &other.worker));
        addresses.push_back(other.address());
        CHECK_OK(weft_worker_destroy(std::exchange(other.worker, lasting)));
    }
    std::vector<weft_ep*> eps(count, nullptr);
    const std::size_t descriptors = open_descriptors();
    const std::size_t mappings = memory_mappings();
    const std::size_t resident = resident_bytes();
    for (std::size_t index = 0; index < count; ++index) {
        eps[index] = side.connect(addresses[index % addresses.size()]);
    }
    side.poll_for(5ms);
    CHECK(resident_bytes() < resident + 256 * count);
    CHECK_EQUAL(open_descriptors(), descriptors);
    CHECK(memory_mappings() < mappings + 10);

    const Window window = other.window(WEFT_MEMORY_HOST, 64, 0);
    round_trip(side, side.connect(other.address()), window.key);
    side.post(CALL(weft_worker_flush(side.worker, nullptr)));
    side.expect(WEFT_OP_FLUSH);
    for (std::size_t index = 0; index < count; index += 2) {
        CHECK_OK(weft_ep_destroy(eps[index]));
    }
}

WEFT_TEST(eight_ranks_work_with_a_small_or_full_dev_shm) {
    mount_own_shm(mib);
    run_ranks(8, all_to_all);
    CHECK(!(std::ofstream("/dev/shm/ballast") << std::string(2 * mib, 'x') << std::flush));
    run_ranks(8, all_to_all);
}

WEFT_TEST(containers_in_which_both_are_process_1) {
    if (!transport_allowed("shm") && !transport_allowed("tcp")) {
        skip("cma cannot name a process in another PID namespace");
    }
    run_processes(2, [](Process& process) {
        enter_new_namespaces(CLONE_NEWPID | CLONE_NEWIPC);
        run_in_child([&] {
            CHECK_EQUAL(getpid(), 1);
            Rank rank(process);
            all_to_all(rank);
            const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
            CHECK(chosen(rank, rank.ep(), window.data(), rank.exchange(window.key), 64).transport !=
                  "cma");
            rank.barrier();
        });
    });
}
