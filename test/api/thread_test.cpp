// Threads share a worker without losing an entry or a wake-up, and a progress thread stands in for
// them all.
#include "api/threads.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <optional>

using namespace weft::test;

namespace {

void notify(weft_ep* ep, std::uint64_t immediate = 0) {
    weft_op_params params = with_flags(WEFT_IMMEDIATE | WEFT_SILENT);
    params.immediate = immediate;
    CHECK_OK(weft_put_batch(ep, nullptr, 0, 0, &params));
}

void flush_to(weft_worker* worker, weft_cq* cq) {
    const auto params = sized(weft_op_params{.cq = cq});
    CHECK_OK(weft_worker_flush(worker, &params));
}

bool is_readable(const Side& side, int timeout_ms) {
    pollfd watched{-1, POLLIN, 0};
    CHECK_OK(weft_worker_fd(side.worker, &watched.fd));
    return poll(&watched, 1, timeout_ms) == 1;
}

/// Arms the descriptor, and again after each spurious wake-up, until it stays quiet.
void arm_quietly(const Side& side) {
    wait_until([&] { return weft_worker_arm(side.worker) == WEFT_OK && !is_readable(side, 5); },
               "a quiet descriptor");
}

/// The loop of a program that sleeps in its own epoll.
weft_completion await_by_descriptor(const Side& side) {
    weft_completion entry{};
    do {
        CHECK(is_readable(side, long_wait_ms));
        do {
            if (weft_cq_poll(side.cq(), &entry, 1, sizeof entry) == 1) {
                return entry;
            }
        } while (weft_worker_arm(side.worker) == WEFT_AGAIN);
    } while (true);
}

/// A thread that waits on a queue. It is inside the wait once the constructor has returned.
class Sleeper {
public:
    Sleeper(weft_cq* cq, int timeout_ms)
        : thread_([=, this] {
              id_ = gettid();
              weft_completion entry{};
              result_ = weft_cq_wait(cq, &entry, 1, sizeof entry, timeout_ms);
          }) {
        int naps = 0;
        wait_until(
            [&] { return result_ != running || (naps = thread_sleeps(id_) ? naps + 1 : 0) == 20; },
            "a thread to fall asleep");
    }

    int result() {
        wait_until([&] { return result_ != running; }, "a wait to end");
        return result_;
    }

private:
    static constexpr int running = -100;

    std::atomic<int> id_{0};
    std::atomic<int> result_{running};
    std::jthread thread_;
};

std::chrono::nanoseconds processor_time() {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

} // namespace

WEFT_TEST_WITHIN(threads_post_and_wait_on_queues_of_their_own, 120) {
    with_shared_workers([](Rank& rank) {
        constexpr std::size_t threads = 4;
        constexpr std::uint64_t rounds = 150;
        constexpr std::size_t slice = 40 * kib;
        const Window data = rank.window(WEFT_MEMORY_HOST, threads * slice, 0);
        const Window words = zeroed_words(rank, WEFT_MEMORY_HOST, threads + 1);
        const auto keys = rank.exchange(std::array{data.key, words.key});
        in_threads(threads, [&](std::size_t self) {
            weft_cq* cq = new_cq(rank);
            weft_ep* ep = rank.connect(rank.address_of(rank.other()), cq);
            const Buffer buffer(WEFT_MEMORY_HOST, slice);
            for (std::uint64_t round = 0; round < rounds; ++round) {
                const Patch patch{0, 1 + round * round % slice, round * threads + self};
                buffer.fill(patch);
                CHECK_OK(weft_put(ep, buffer.data(), patch.length, keys[0], self * slice, nullptr));
                await(cq, WEFT_OP_PUT);
                buffer.fill({0, patch.length, ~round});
                CHECK_OK(weft_ep_fence(ep));
                CHECK_OK(weft_get(ep, buffer.data(), patch.length, keys[0], self * slice, nullptr));
                await(cq, WEFT_OP_GET);
                buffer.check(patch);

                std::uint64_t before = 0;
                const weft_op_params silent = with_flags(WEFT_SILENT);
                CHECK_OK(fetch_add(ep, 1, nullptr, keys[1], threads * 8, &silent));
                CHECK_OK(fetch_add(ep, 1, &before, keys[1], self * 8));
                await(cq, WEFT_OP_ATOMIC);
                CHECK_EQUAL(before, round);
            }
            CHECK_OK(weft_ep_flush(ep, nullptr));
            await(cq, WEFT_OP_FLUSH);
            CHECK(rank.counted({"atomic"}).count >= 2 * rounds);

            const auto to_cq = sized(weft_op_params{.cq = cq});
            CHECK_OK(weft_region_deregister(rank.expose(buffer).take_region(), &to_cq));
            await(cq, WEFT_OP_DEREGISTER);
            CHECK_OK(weft_ep_destroy(ep));
            CHECK_OK(weft_cq_destroy(cq));
        });
        CHECK_EQUAL(fetch(rank, rank.ep(), keys[1], threads * 8), threads * rounds);
        rank.barrier();
    });
}

WEFT_TEST_WITHIN(threads_that_share_a_queue_get_each_entry_once, 120) {
    with_shared_workers([](Rank& rank) {
        constexpr std::size_t count = 3000;
        rank.prepare(rank.ep());
        rank.barrier();
        if (rank.index() == 0) {
            weft_ep* ep = rank.ep();
            in_threads(2, [&](std::size_t self) {
                for (std::size_t index = self; index < count; index += 2) {
                    notify(ep, index);
                }
            });
            rank.flush(ep);
            return;
        }
        std::vector<std::atomic<int>> seen(count);
        std::atomic<std::size_t> claimed{0};
        in_threads(4, [&](std::size_t self) {
            while (claimed++ < count) {
                weft_completion entry{};
                while (self == 0 && weft_cq_poll(rank.cq(), &entry, 1, sizeof entry) == 0) {
                    std::this_thread::yield();
                }
                ++seen.at((self == 0 ? entry : await(rank.cq(), WEFT_OP_NOTIFICATION)).immediate);
            }
        });
        CHECK(std::all_of(seen.begin(), seen.end(), [](const auto& times) { return times == 1; }));
    });
}

WEFT_TEST(a_failures_text_outlasts_the_reads_of_other_threads) {
    with_shared_workers([](Rank& rank) {
        weft_ep* ep = rank.ep();
        const auto fail = [&](weft_key key) {
            weft_completion entry{};
            CHECK_OK(weft_ep_prepare(ep, &key, 1, nullptr));
            CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, long_wait_ms), 1);
            CHECK_EQUAL(entry.status, WEFT_ERR_INVALID_KEY);
            return entry.error;
        };
        const char* mine = fail(0xabc);
        in_threads(1, [&](std::size_t /*self*/) {
            for (int round = 0; round < 1000; ++round) {
                fail(0);
            }
        });
        CHECK_CONTAINS(mine, "abc is not one that this peer has issued");
    });
}

WEFT_TEST(a_thread_is_woken_by_anothers_post_and_takes_over_when_that_leaves) {
    with_shared_workers([](Rank& rank) {
        rank.prepare(rank.ep());
        rank.barrier();
        if (rank.index() == 0) {
            rank.receive<bool>(1);
            notify(rank.ep());
            return;
        }
        const std::array cqs = {new_cq(rank), new_cq(rank), new_cq(rank)};
        Sleeper first(cqs[0], -1);
        Sleeper second(cqs[1], -1);
        Sleeper third(rank.cq(), -1);
        CHECK_EQUAL(Sleeper(cqs[2], 10).result(), 0);
        flush_to(rank.worker, cqs[1]);
        CHECK_EQUAL(second.result(), 1);
        flush_to(rank.worker, cqs[0]);
        CHECK_EQUAL(first.result(), 1);
        rank.send(0, true);
        CHECK_EQUAL(third.result(), 1);
    });
}

WEFT_TEST(one_wake_ends_the_waits_of_all_threads_and_nothing_is_destroyed_under_them) {
    with_shared_workers([](Rank& rank) {
        weft_cq* cq = new_cq(rank);
        std::array sleepers = {Sleeper(cq, -1), Sleeper(cq, -1), Sleeper(rank.cq(), -1)};
        CHECK_ERROR(weft_cq_destroy(cq), WEFT_ERR_BUSY, "waiting on this queue");
        CHECK_ERROR(weft_worker_destroy(rank.worker), WEFT_ERR_BUSY, "weft_worker_wake");
        CHECK_ERROR(weft_context_destroy(rank.context), WEFT_ERR_BUSY, "weft_worker_wake");
        CHECK_OK(weft_worker_wake(rank.worker));
        for (Sleeper& sleeper : sleepers) {
            CHECK_EQUAL(sleeper.result(), 0);
        }

        CHECK_OK(weft_worker_wake(rank.worker)); // With nobody waiting, it ends the next wait only.
        CHECK_EQUAL(Sleeper(cq, -1).result(), 0);
        Sleeper later(cq, -1);
        flush_to(rank.worker, cq);
        CHECK_EQUAL(later.result(), 1);
    });
}

WEFT_TEST(the_descriptor_rings_whatever_other_threads_do) {
    with_shared_workers([](Rank& rank) {
        rank.prepare(rank.ep());
        rank.barrier();
        constexpr std::uint64_t rounds = 4;
        for (std::uint64_t round = 0; rank.index() == 0 && round < rounds; ++round) {
            rank.receive<bool>(1);
            notify(rank.ep(), round);
        }
        if (rank.index() == 0) {
            return;
        }
        arm_quietly(rank);
        in_threads(1, [&](std::size_t /*self*/) { flush_to(rank.worker, rank.cq()); });
        CHECK_EQUAL(await_by_descriptor(rank).op, WEFT_OP_FLUSH);

        // Alone; after a poll, which undoes the arming; and beside a thread that takes the work.
        weft_cq* other = new_cq(rank);
        std::optional<Sleeper> rival;
        for (std::uint64_t round = 0; round < rounds; ++round) {
            if (round == 2) {
                rival.emplace(other, -1);
            }
            arm_quietly(rank);
            if (round % 2 == 1) {
                in_threads(1, [&](std::size_t) { CHECK_OK(weft_worker_progress(rank.worker)); });
            }
            rank.send(0, true);
            std::this_thread::sleep_for(20ms);
            CHECK_EQUAL(await_by_descriptor(rank).immediate, round);
        }
        arm_quietly(rank);
        CHECK_OK(weft_worker_wake(rank.worker));
        CHECK_EQUAL(rival->result(), 0);
        CHECK(is_readable(rank, 0));
    });
}

WEFT_TEST(a_progress_thread_works_for_a_program_that_never_polls) {
    need_messages();
    const Setup setup{.settings = {{"PROGRESS", "thread"},
                                   {"TRANSPORTS", transport_allowed("shm") ? "^cma" : "tcp"}}};
    run_ranks(2, setup, [](Rank& rank) {
        rank.idle = nullptr;
        const Window data = rank.window(WEFT_MEMORY_HOST, 4 * mib, 9);
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const auto keys = rank.exchange(std::array{data.key, word.key});
        const Buffer copy(WEFT_MEMORY_HOST, data.size());
        std::uint64_t done = 0;
        weft_op_params params = with_flags(WEFT_SILENT | WEFT_MORE | WEFT_SIGNAL_ADD);
        params.counter = &done;
        params.signal_key = keys[1];
        params.signal_value = 1;
        for (std::uint64_t round = 1; round <= 5; ++round) {
            copy.fill(round);
            std::this_thread::sleep_for(3ms); // Both progress threads fall asleep.
            CHECK_OK(weft_get(rank.ep(), copy.data(), copy.size(), keys[0], 0, &params));
            wait_until([&] { return std::atomic_ref(done).load() == round; }, "the get");
            copy.check_all(9);
        }
        rank.barrier();
        CHECK_EQUAL(std::atomic_ref(*reinterpret_cast<std::uint64_t*>(word.data())).load(), 5U);
    });
}

WEFT_TEST(a_wait_for_work_counts_what_the_progress_thread_has_just_done) {
    need_messages();
    run_ranks(2, {.worker_flags = WEFT_WORKER_PROGRESS_THREAD}, [](Rank& rank) {
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const weft_key key = rank.exchange(word.key);
        fetch(rank, rank.ep(), key);
        rank.barrier();
        wait_until([&] { return weft_worker_wait(rank.worker, 10) == 0; }, "silence");
        rank.quiet_barrier();
        std::uint64_t done = 0;
        weft_op_params params = with_flags(WEFT_SILENT);
        params.counter = &done;
        CHECK_OK(fetch_add(rank.ep(), 1, nullptr, key, 0, &params));
        wait_until([&] { return std::atomic_ref(done).load() == 1; }, "the atomic");
        rank.quiet_barrier();
        CHECK_EQUAL(weft_worker_wait(rank.worker, long_wait_ms), 1);
    });
}

WEFT_TEST(idle_threads_sleep) {
    with_shared_workers([](Rank& rank) {
        rank.prepare(rank.ep());
        rank.barrier();
        std::optional<Sleeper> leader;
        std::optional<Sleeper> follower;
        for (int round = 0; round < 2; ++round) {
            const auto before = processor_time();
            std::this_thread::sleep_for(150ms);
            CHECK(processor_time() - before < 25ms); // One that spun would take all it could get.
            if (round == 0) {
                leader.emplace(rank.cq(), -1);
                follower.emplace(rank.cq(), -1);
            }
        }
        CHECK_OK(weft_worker_wake(rank.worker));
        CHECK_EQUAL(leader->result() + follower->result(), 0);
    });
}

WEFT_TEST(a_progress_thread_ends_with_its_worker) {
    const Side side;
    const std::size_t threads = running_threads();
    const std::size_t descriptors = open_descriptors();
    const auto params = sized(weft_worker_params{.flags = WEFT_WORKER_PROGRESS_THREAD});
    for (int round = 0; round < 50; ++round) {
        weft_worker* worker = nullptr;
        CHECK_OK(weft_worker_create(side.context, &params, &worker));
        CHECK(running_threads() > threads);
        std::this_thread::sleep_for(round * 10us);
        CHECK_OK(weft_worker_destroy(worker));
    }
    wait_until([&] { return running_threads() == threads; }, "the threads to go");
    CHECK_EQUAL(open_descriptors(), descriptors);
}

WEFT_TEST(a_fork_amid_busy_threads_harms_neither_process) {
    need_messages();
    const Setup setup{.worker_flags = WEFT_WORKER_PROGRESS_THREAD};
    run_ranks(2, setup, [&](Rank& rank) {
        const Window word = zeroed_words(rank, WEFT_MEMORY_HOST);
        const weft_key key = rank.exchange(word.key);
        weft_ep* ep = rank.ep();
        weft_cq* cq = rank.cq();
        std::jthread busy([&](const std::stop_token& stop) {
            for (std::uint64_t round = 0, before = 0; !stop.stop_requested(); ++round) {
                CHECK_OK(fetch_add(ep, 1, &before, key));
                await(cq, WEFT_OP_ATOMIC);
                CHECK_EQUAL(before, round);
            }
        });
        for (int round = 0; rank.index() == 0 && round < 10; ++round) {
            run_in_child([&] {
                weft_completion entry{};
                CHECK_ERROR(fetch_add(ep, 1, nullptr, key), WEFT_ERR_FORKED, "parent");
                CHECK_ERROR(weft_cq_wait(cq, &entry, 1, sizeof entry, -1), WEFT_ERR_FORKED,
                            "parent");
                CHECK_ERROR(weft_worker_destroy(rank.worker), WEFT_ERR_FORKED, "parent");
                Side child(setup);
                CHECK_EQUAL(child.outcome(CALL(weft_worker_flush(child.worker, nullptr))).status,
                            WEFT_OK);
            });
        }
        rank.quiet_barrier();
        busy = {};
        rank.quiet_barrier();
    });
}
