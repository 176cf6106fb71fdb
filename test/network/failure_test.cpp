// Peers over tcp that die, fall silent, stop or close, and a process that runs out of descriptors.
#include "network/network.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <list>
#include <set>
#include <thread>

namespace weft::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t long_length = 32 * mib;

/// The second closes its channels at once, so that only the stream is left to notice anything.
const std::array<Setup, 2> with_and_without_channel = {
    Setup{.settings = {{"PEER_TIMEOUT", "2s"}}},
    Setup{.settings = {{"PEER_TIMEOUT", "2s"}, {"CHANNEL_IDLE_TIME", "5ms"}}}};

void await_idleness(Rank& rank, const Setup& setup) {
    if (setup.settings.size() > 1) {
        rank.poll_until([] { return connections(false).empty(); }, "the channels to close");
    }
}

/// Posts a put, a get, a receive and a flush that cannot end while the peer does not poll.
std::size_t post_pending_work(Rank& rank, const Buffer& buffer, weft_key key) {
    weft_ep* ep = rank.ep(1);
    rank.post(CALL(weft_put(ep, buffer.data(), long_length, key, 0, nullptr)));
    rank.post(CALL(weft_get(ep, buffer.data() + long_length, 8, key, 0, nullptr)));
    rank.post(CALL(weft_recv(rank.worker, buffer.data() + long_length + 8, 8, weft_ep_peer(ep), 1,
                             WEFT_EXACT_TAG, nullptr)));
    rank.post(CALL(weft_ep_flush(ep, nullptr)));
    return 4;
}

void expect_losses(Rank& rank, std::size_t count, std::string_view part) {
    std::set<weft_op> ops;
    while (ops.size() < count) {
        const Entry entry = rank.next();
        CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, part);
        CHECK(ops.insert(entry.op).second);
    }
    rank.expect_nothing();
}

std::chrono::microseconds processor_time() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           std::chrono::microseconds(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

void limit_descriptors(rlim_t count) {
    rlimit limit{};
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = count;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

} // namespace

WEFT_TEST(a_killed_peer_fails_each_operation_once_and_others_go_on) {
    const Network network;
    for (Setup setup : with_and_without_channel) {
        setup.settings[0].second = "86400s"; // Only the death itself can end the wait.
        run_ranks(4, setup, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, long_length + 16, 1);
            if (rank.index() != 0) {
                rank.send(0, window.key);
                rank.barrier();
                rank.quiet_barrier();
                rank.barrier();
                return;
            }
            const auto doomed = rank.receive<weft_key>(1);
            const auto survivor = rank.receive<weft_key>(3);
            rank.prepare(rank.ep(1), {doomed});
            rank.prepare(rank.ep(3), {survivor});
            await_idleness(rank, setup);
            rank.barrier();
            rank.stop(1);
            const std::size_t count = post_pending_work(rank, window, doomed);
            rank.expect_nothing();
            rank.kill(1);
            expect_losses(rank, count, "lost peer");
            rank.quiet_barrier();
            rank.put(rank.ep(3), window.data(), mib, survivor);
            rank.barrier();
        });
    }
}

WEFT_TEST(a_forked_child_does_not_keep_a_dead_peers_connections) {
    const Network network;
    run_ranks(2, {.worker_flags = WEFT_WORKER_PEER_EVENTS}, [](Rank& rank) {
        if (rank.index() == 1) {
            rank.expect(WEFT_OP_PEER_CONNECTED);
            const pid_t child = fork();
            if (child == 0) {
                std::this_thread::sleep_for(std::chrono::seconds(default_seconds));
                _exit(0);
            }
            rank.send(0, child);
            rank.await_death();
        }
        rank.post(CALL(weft_ep_prepare(rank.ep(), nullptr, 0, nullptr)));
        const auto child = rank.receive<pid_t>(1);
        rank.kill(1);
        while (rank.next().op != WEFT_OP_PEER_LOST) {
        }
        CHECK(::kill(child, SIGKILL) == 0);
    });
}

WEFT_TEST(a_silent_host_is_lost_after_the_timeout) {
    const Network network;
    for (const Setup& setup : with_and_without_channel) {
        run_ranks(2, setup, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, long_length + 16, 1);
            const weft_key key = rank.exchange(window.key);
            rank.prepare(rank.ep(), {key});
            rank.barrier();
            await_idleness(rank, setup);
            rank.barrier();
            if (rank.index() == 0) {
                rank.get(rank.ep(), window.data(), 8, key);
                const auto start = Clock::now();
                network.silence(true);
                expect_losses(rank, post_pending_work(rank, window, key), "WEFT_PEER_TIMEOUT");
                CHECK(since(start) >= 1500ms);
            } else {
                // This side has nothing in flight.
                rank.post(CALL(weft_recv(rank.worker, window.data(), 8, weft_ep_peer(rank.ep()), 1,
                                         WEFT_EXACT_TAG, nullptr)));
                expect_losses(rank, 1, "WEFT_PEER_TIMEOUT");
            }
            rank.barrier();
        });
        network.silence(false);
    }
}

WEFT_TEST(a_host_that_never_answers_is_given_up_and_a_short_outage_is_not) {
    const Network network;
    Side impatient = network.side(0, with_and_without_channel[0]);
    Side patient = network.side(0);
    Side callee = network.side(1);
    weft_ep* ep = patient.connect(callee.address());
    exercise(patient, ep, callee);

    network.silence(true);
    const auto start = Clock::now();
    weft_ep* hopeless = impatient.connect(callee.address());
    const Window window = callee.window(WEFT_MEMORY_HOST, 8, 1);
    patient.post(CALL(weft_ep_prepare(ep, &window.key, 1, nullptr)));
    CHECK_ERROR(impatient.outcome(CALL(weft_ep_prepare(hopeless, nullptr, 0, nullptr))),
                WEFT_ERR_PEER_LOST, "not answered within WEFT_PEER_TIMEOUT");
    CHECK(since(start) >= 2s);

    network.silence(false);
    patient.expect(WEFT_OP_PREPARE);
    exercise(patient, ep, callee);
    exercise(impatient, impatient.connect(callee.address()), callee);
}

WEFT_TEST_WITHIN(a_stopped_process_with_full_buffers_outlasts_the_timeout, 60) {
    const Network network;
    // Rank 0 has filled the stream to rank 1; rank 2 only begins to connect once that has stopped.
    const Setup& setup = with_and_without_channel[1];
    run_ranks(3, setup, [&](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, long_length, rank.index());
        if (rank.index() == 1) {
            rank.send(0, window.key);
            rank.barrier();
            rank.barrier();
            window.check_all(0);
        } else if (rank.index() == 2) {
            rank.barrier();
            rank.receive<bool>(0);
            rank.prepare(rank.ep(1));
            rank.barrier();
        } else {
            const auto key = rank.receive<weft_key>(1);
            rank.prepare(rank.ep(1), {key});
            await_idleness(rank, setup);
            rank.barrier();
            rank.stop(1);
            rank.send(2, true);
            const auto delivered = sized(weft_op_params{.flags = WEFT_DELIVERED});
            rank.post(CALL(weft_put(rank.ep(1), window.data(), long_length, key, 0, &delivered)));
            // Until the kernel's probes of the full window are further apart than the timeout.
            rank.expect_nothing(6500ms);
            rank.resume(1);
            rank.expect(WEFT_OP_PUT);
            rank.barrier();
        }
    });
}

WEFT_TEST(completed_sends_outlive_a_sender_that_closes_with_full_buffers) {
    const Network network;
    run_processes(2, [](const Process& process) {
        constexpr std::size_t length = 4000;
        Rank rank(process);
        rank.prepare(rank.ep());
        rank.barrier();
        const Buffer buffer(WEFT_MEMORY_HOST, length);
        if (rank.index() == 0) {
            rank.quiet_barrier();
            std::uint64_t completed = 0;
            const auto silent = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &completed});
            buffer.fill(1);
            for (std::uint64_t tag = 0; completed == tag && tag < 100'000; ++tag) {
                rank.post(CALL(weft_send(rank.ep(), buffer.data(), length, tag, &silent)));
                if (completed == tag) {
                    rank.poll_for(50ms);
                }
            }
            rank.send(1, completed);
            CHECK_OK(weft_context_destroy(std::exchange(rank.context, nullptr)));
            rank.idle = {};
            rank.send(1, true);
            return;
        }
        rank.idle = {};
        rank.barrier();
        const auto count = rank.receive<std::uint64_t>(0);
        CHECK(count * length > 128 * kib && count < 100'000);
        rank.receive<bool>(0);
        // A byte that reached the closed socket would wipe out what it still holds.
        const auto silent = sized(weft_op_params{.flags = WEFT_SILENT | WEFT_INJECT});
        rank.post(CALL(weft_send(rank.ep(), buffer.data(), 8, 0, &silent)));
        for (std::uint64_t tag = 0; tag < count; ++tag) {
            buffer.fill(2);
            rank.post(
                CALL(weft_recv(rank.worker, buffer.data(), length, WEFT_ANY_PEER, 0, 0, nullptr)));
            CHECK_EQUAL(rank.expect(WEFT_OP_RECV).tag, tag);
            buffer.check_all(1);
        }
    });
}

WEFT_TEST(peers_past_the_descriptor_limit_fail_by_name_and_the_others_work) {
    const Network network;
    constexpr std::size_t workers = 300;
    constexpr std::size_t in_use = 20;
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 8, rank.index());
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 1) {
            rlimit limit{};
            CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
            if (limit.rlim_max < 4096) {
                skip("needs 4096 descriptors");
            }
            limit_descriptors(4096);
            for (std::size_t index = 0; index < workers; ++index) {
                weft_worker*& worker = rank.neighbours.emplace_back();
                CHECK_OK(weft_worker_create(rank.context, nullptr, &worker));
                WorkerAddress address{};
                std::size_t length = address.size();
                CHECK_OK(weft_worker_address(worker, address.data(), &length));
                rank.send(0, address);
            }
            rank.neighbours.resize(in_use);
            rank.barrier();
            return;
        }
        limit_descriptors(256);
        std::vector<WorkerAddress> addresses;
        std::vector<weft_ep*> eps;
        for (std::size_t index = 0; index < 2000; ++index) {
            addresses.push_back(index < workers ? rank.receive<WorkerAddress>(1)
                                                : addresses[index % workers]);
            eps.push_back(rank.connect(addresses.back()));
        }
        const auto use_some = [&] {
            for (weft_ep* ep : std::span(eps).first(in_use)) {
                window.fill(0);
                rank.get(ep, window.data(), 8, key);
                window.check_all(1);
            }
        };
        use_some();
        std::size_t failed = 0;
        for (weft_ep* ep : std::span(eps).first(workers)) {
            if (const Entry entry = rank.outcome(CALL(weft_ep_prepare(ep, nullptr, 0, nullptr)));
                entry.status != WEFT_OK) {
                CHECK_ERROR(entry, WEFT_ERR_LIMIT, "limit of 256 open descriptors");
                ++failed;
            }
        }
        CHECK(failed >= workers - 256 && failed < workers - 200);
        use_some();
        rank.barrier();
    });
}

WEFT_TEST(a_callee_without_descriptors_says_so_does_not_spin_and_recovers) {
    const Network network;
    run_ranks(2, [&](Rank& rank) {
        if (rank.index() == 1) {
            limit_descriptors(64);
            std::vector<Descriptor> hoard;
            while (hoard.emplace_back(open("/dev/null", O_RDONLY)).valid()) {
            }
            rank.quiet_barrier();
            const auto start = Clock::now();
            const auto used = processor_time();
            rank.idle = [] { std::this_thread::sleep_for(10ms); };
            rank.barrier();
            CHECK(processor_time() - used < since(start) / 2);
            CHECK(!rank.logged("limit of 64 open descriptors").empty());
            hoard.clear();
            rank.barrier();
            rank.barrier();
            return;
        }
        rank.barrier();
        CHECK_ERROR(rank.outcome(CALL(weft_ep_prepare(rank.ep(), nullptr, 0, nullptr))),
                    WEFT_ERR_LIMIT, "limit of 64 open descriptors");
        network.enter(1);
        std::list<RawSocket> crowd;
        while (crowd.size() < 50) {
            crowd.push_back(RawSocket::dial(port_in(rank.address_of(1))));
        }
        std::this_thread::sleep_for(500ms);
        rank.barrier();
        rank.barrier();
        rank.prepare(rank.connect(rank.address_of(1)));
        rank.barrier();
    });
}

} // namespace weft::test
