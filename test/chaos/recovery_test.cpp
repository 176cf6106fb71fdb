// One fault at a chosen point, for each kind that the chaos test has shown to do harm.
#include "chaos/script.hpp"
#include "cuda/gpu.hpp"
#include "network/network.hpp"

#include <sys/socket.h>

#include <climits>
#include <thread>

namespace weft::test::chaos {
namespace {

const Setup over_tcp{{{"TRANSPORTS", "tcp"}}};

WEFT_TEST(recovery_from_a_read_of_a_channel_that_finds_no_memory) {
    std::optional<Script> script; // It outlives the threads that ask it.
    Side side;
    Side target;
    weft_ep* ep = side.connect(target.address());
    exercise(side, ep, target);
    script.emplace(refusal, "recvmsg", 0, 10);
    exercise(side, ep, target);
    CHECK(script->has_struck());
}

WEFT_TEST(recovery_by_streaming_where_no_shared_gate_guards_a_lent_buffer) {
    for (const char* protocol : {"read", "write"}) {
        std::optional<Script> script;
        const Setup setup{
            {{"TRANSPORTS", "shm,cma"}, {"RNDV_THRESHOLD", "4k"}, {"RNDV_PROTOCOL", protocol}}};
        Side side(setup);
        Side target(setup);
        poll_together(side, target);
        weft_ep* ep = side.connect(target.address());
        side.prepare(ep);
        const Buffer source(WEFT_MEMORY_HOST, mib);
        const Buffer received(WEFT_MEMORY_HOST, mib);
        source.fill(1);
        script.emplace(refusal, "mmap", 1); // The owner maps its page of leases, and then the peer.
        CHECK_OK(weft_recv(target.worker, received.data(), mib, WEFT_ANY_PEER, 0, 0, nullptr));
        CHECK_EQUAL(side.outcome(CALL(weft_send(ep, source.data(), mib, 0, nullptr))).status,
                    WEFT_OK);
        target.expect(WEFT_OP_RECV);
        received.check_all(1);
        CHECK_EQUAL(side.counted({.operation = "stream"}).bytes, mib);
    }
}

WEFT_TEST(recovery_of_a_peer_that_is_back_before_the_worker_has_noticed_its_loss) {
    Side slow(over_tcp);
    Side quick(over_tcp);
    weft_ep* old = quick.connect(slow.address());
    exercise(quick, old, slow);
    for (const int fd : connections(true)) {
        shutdown(fd, SHUT_RDWR);
    }
    // It sees the stream's end, and would give wire-up a moment to say why.
    CHECK_OK(weft_worker_progress(slow.worker));
    char byte = 0;
    CHECK_ERROR(
        quick.outcome(CALL(weft_recv(quick.worker, &byte, 1, weft_ep_peer(old), 0, 0, nullptr))),
        WEFT_ERR_PEER_LOST, "");
    CHECK_OK(weft_ep_destroy(old));
    quick.poll();
    weft_ep* fresh = quick.connect(slow.address());
    quick.prepare(fresh);
    slow.poll_for(50ms);
    exercise(quick, fresh, slow);
}

WEFT_TEST(recovery_after_only_one_side_has_given_a_link_up) {
    const Network network;
    Side hasty = network.side(0, {{{"CHANNEL_IDLE_TIME", "10ms"}, {"PEER_TIMEOUT", "2s"}}});
    Side patient = network.side(1, {{{"CHANNEL_IDLE_TIME", "10ms"}, {"PEER_TIMEOUT", "120s"}}});
    const Window window = hasty.window(WEFT_MEMORY_HOST, 8, 1);
    weft_ep* to_hasty = patient.connect(hasty.address());
    patient.prepare(to_hasty, {window.key});
    weft_ep* old = hasty.connect(patient.address());
    hasty.prepare(old);
    // Once for the call back, and once for good.
    for (int time = 0; time < 2; ++time) {
        wait_until([] { return connections(false).empty(); }, "the channels to close");
        std::this_thread::sleep_for(100ms);
    }
    network.silence(true);
    char byte = 0;
    CHECK_ERROR(
        hasty.outcome(CALL(weft_recv(hasty.worker, &byte, 1, weft_ep_peer(old), 0, 0, nullptr))),
        WEFT_ERR_PEER_LOST, "");
    CHECK_OK(weft_ep_destroy(old));
    network.silence(false);

    weft_ep* fresh = nullptr;
    const auto reconnects = [&] {
        if (fresh != nullptr) {
            CHECK_OK(weft_ep_destroy(fresh));
        }
        fresh = hasty.connect(patient.address());
        return hasty.outcome(CALL(weft_ep_prepare(fresh, nullptr, 0, nullptr))).status == WEFT_OK;
    };
    hasty.poll_until(reconnects, "a new connection");
    exercise(hasty, fresh, patient);
    // The old link's lease would have been taken for one of the new link's.
    CHECK(hasty.logged("malformed").empty());
}

WEFT_TEST(recovery_of_a_member_that_never_saw_the_connection_on_which_its_group_failed) {
    for (const bool is_back_first : {false, true}) {
        std::optional<Script> script;
        Side early;
        Side late;
        const std::array addresses = {early.address(), late.address()};
        const auto join = [&](const Side& side) {
            weft_group* group = nullptr;
            CHECK_OK(weft_group_create(side.worker, addresses.data(), addresses.size(),
                                       sizeof addresses[0], nullptr, &group));
            return group;
        };
        script.emplace(refusal, "socket", 0, INT_MAX);
        weft_group* failed = join(early);
        CHECK_ERROR(early.outcome(CALL(weft_barrier(failed, nullptr))), WEFT_ERR_LIMIT, "rank 1");
        CHECK_OK(weft_group_destroy(failed));
        early.poll();
        employ(nullptr);

        poll_together(early, late);
        if (is_back_first) {
            exercise(late, late.connect(early.address()), early);
        }
        weft_group* awaited = join(late);
        CHECK(late.outcome(CALL(weft_barrier(awaited, nullptr))).status < WEFT_AGAIN);
        CHECK_CONTAINS(late.outcome(CALL(weft_barrier(awaited, nullptr))).text, "rank 0 reports");
    }
}

WEFT_TEST(recovery_of_a_member_whose_strict_partner_has_only_a_slow_lane_left) {
    std::optional<Script> script;
    Side strict({.settings = {{"TRANSPORTS", "shm,tcp"}, {"STRICT", "y"}}});
    Side lenient({.settings = {{"TRANSPORTS", "shm,tcp"}}});
    poll_together(strict, lenient);
    script.emplace(refusal, "memfd_create", 0, INT_MAX); // So there is no ring.
    const std::array addresses = {strict.address(), lenient.address()};
    for (const Side* side : {&strict, &lenient}) {
        weft_group* group = nullptr;
        CHECK_OK(weft_group_create(side->worker, addresses.data(), addresses.size(),
                                   sizeof addresses[0], nullptr, &group));
        CHECK_OK(weft_barrier(group, nullptr));
    }
    CHECK_ERROR(strict.next(), WEFT_ERR_SLOW_PATH, "WEFT_STRICT");
    CHECK_ERROR(lenient.next(), WEFT_ERR_SLOW_PATH, "as rank 0 reports");
    CHECK(strict.logged("lost peer").empty());
}

/// A first message, get and atomic between two new workers. Each must end once, well or badly.
bool survives_failed_allocation(const Setup& setup, int skipped) {
    std::optional<Script> script;
    Side side(setup);
    Side target(setup);
    const Window window = target.window(WEFT_MEMORY_HOST, 100 * kib, 1);
    const Buffer source(WEFT_MEMORY_HOST, window.size());
    const Buffer received(WEFT_MEMORY_HOST, window.size());
    const Buffer got(WEFT_MEMORY_HOST, window.size());
    source.fill(2);
    weft_ep* ep = side.connect(target.address());
    const auto synchronous = sized(weft_op_params{.flags = WEFT_SYNCHRONOUS});
    CHECK_OK(
        weft_recv(target.worker, received.data(), received.size(), WEFT_ANY_PEER, 0, 0, nullptr));
    poll_together(side, target);

    script.emplace(allocation, "new", skipped);
    const Entry sent =
        side.outcome(CALL(weft_send(ep, source.data(), source.size(), 0, &synchronous)));
    const Entry read =
        side.outcome(CALL(weft_get(ep, got.data(), got.size(), window.key, 0, nullptr)));
    const Entry added = side.outcome(CALL(
        weft_atomic(ep, WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 0, 0, nullptr, window.key, 0, nullptr)));
    for (const Entry& entry : {sent, read, added}) {
        if (entry.status != WEFT_OK) {
            CHECK(script->has_struck());
            CHECK_CONTAINS(entry.text, "memory");
        }
    }
    if (sent.status == WEFT_OK) {
        target.expect(WEFT_OP_RECV);
        received.check_all(2);
    }
    if (read.status == WEFT_OK) {
        got.check_all(1);
    }
    side.expect_nothing(1ms);
    return script->has_struck();
}

WEFT_TEST(recovery_from_each_large_allocation_of_first_operations) {
    int failures = 0;
    for (const Setup& setup : {Setup(), over_tcp}) {
        for (int skipped = 0; survives_failed_allocation(setup, skipped); ++skipped) {
            ++failures;
        }
    }
    CHECK(failures > 0);
}

WEFT_TEST(recovery_from_each_large_allocation_of_a_groups_first_barrier) {
    std::optional<Script> script;
    for (int skipped = 0; skipped == 0 || script->has_struck(); ++skipped) {
        script.reset();
        std::array<Side, 2> sides;
        poll_together(sides[0], sides[1]);
        const std::array addresses = {sides[0].address(), sides[1].address()};
        for (const Side& side : sides) {
            weft_group* group = nullptr;
            CHECK_OK(weft_group_create(side.worker, addresses.data(), 2, WEFT_ADDRESS_SIZE, nullptr,
                                       &group));
            CHECK_OK(weft_barrier(group, nullptr));
        }
        script.emplace(allocation, "new", skipped);
        for (Side& side : sides) {
            CHECK(side.next().status == WEFT_OK || script->has_struck());
        }
        CHECK(skipped > 0 || script->has_struck());
    }
}

/// Fills a queue's first ring, so that its next entry needs a larger one.
void fill_ring(Side& side) {
    for (int count = 0; count < 63; ++count) {
        CHECK_OK(weft_worker_flush(side.worker, nullptr));
    }
}

WEFT_TEST(recovery_of_a_message_for_whose_entry_a_multi_receive_finds_no_memory) {
    std::optional<Script> script;
    Side side;
    Side target;
    weft_ep* ep = side.connect(target.address());
    side.prepare(ep);
    std::array<char, 100> buffer{};
    fill_ring(target);
    const auto multi = sized(weft_op_params{.flags = WEFT_MULTI_RECV});
    CHECK_OK(weft_recv(target.worker, buffer.data(), buffer.size(), WEFT_ANY_PEER, 0, 0, &multi));
    CHECK_EQUAL(side.outcome(CALL(weft_send(ep, "word", 5, 0, nullptr))).status, WEFT_OK);

    script.emplace(allocation, "new", 0);
    target.poll_until([&] { return script->has_struck(); }, "the queue to grow");
    for (int count = 0; count < 63; ++count) {
        target.expect(WEFT_OP_FLUSH);
    }
    CHECK_EQUAL(target.expect(WEFT_OP_RECV).length, 0U);
    CHECK_EQUAL(target
                    .outcome(CALL(weft_recv(target.worker, buffer.data(), buffer.size(),
                                            WEFT_ANY_PEER, 0, 0, nullptr)))
                    .length,
                5U);
    CHECK_EQUAL(std::string(buffer.data()), "word");
}

WEFT_TEST(recovery_from_a_get_for_whose_entry_there_is_no_memory) {
    std::optional<Script> script;
    const auto blocks_after_a_run = [&](const Setup& setup, bool fails) {
        {
            Side side(setup);
            Side target(setup);
            poll_together(side, target);
            const Window window = target.window(WEFT_MEMORY_HOST, 8, 1);
            const Buffer local(WEFT_MEMORY_HOST, 8);
            weft_ep* ep = side.connect(target.address());
            side.get(ep, local.data(), 8, window.key);
            fill_ring(side);
            CHECK_OK(weft_worker_flush(side.worker, nullptr));
            if (fails) {
                script.emplace(allocation, "new", 0);
                CHECK_ERROR(weft_get(ep, local.data(), 8, window.key, 0, nullptr),
                            WEFT_ERR_NO_MEMORY, "memory");
            }
        }
        return live_blocks();
    };
    for (const Setup& setup : {Setup(), over_tcp}) {
        const std::ptrdiff_t before = blocks_after_a_run(setup, false);
        CHECK_EQUAL(blocks_after_a_run(setup, true), before);
    }
}

WEFT_TEST_WITHIN(recovery_from_each_allocation_of_making_a_context_and_a_worker, 900) {
    const auto make_both = [] {
        weft_context* context = nullptr;
        weft_worker* worker = nullptr;
        int status = SETTING_UP(weft_context_create(nullptr, &context));
        if (status == WEFT_OK) {
            status = SETTING_UP(weft_worker_create(context, nullptr, &worker));
            CHECK_OK(weft_context_destroy(context));
        }
        return status;
    };
    CHECK_OK(make_both());
    const std::ptrdiff_t blocks = live_blocks();
    const std::size_t descriptors = open_descriptors();
    for (int skipped = 0;; ++skipped) {
        set_subject("allocation " + show(skipped));
        const Script script(allocation, "new", skipped);
        const int status = make_both();
        CHECK_EQUAL(live_blocks(), blocks);
        CHECK_EQUAL(open_descriptors(), descriptors);
        if (!script.has_struck()) {
            CHECK(status == WEFT_OK && skipped > 0);
            break;
        }
        // The standard library's streams and sorts do without, so it may also succeed.
        CHECK(status == WEFT_ERR_NO_MEMORY || status == WEFT_OK);
    }
}

WEFT_TEST(recovery_from_each_allocation_of_a_registration) {
    std::optional<Script> script;
    Side side;
    for (int skipped = 0; skipped == 0 || script->has_struck(); ++skipped) {
        script.reset();
        void* memory = nullptr;
        CHECK_OK(weft_mem_alloc(side.context, mib, nullptr, &memory));
        weft_region* region = nullptr;
        script.emplace(allocation, "new", skipped);
        const int status =
            SETTING_UP(weft_region_register(side.context, memory, mib, nullptr, &region));
        CHECK_EQUAL(status, script->has_struck() ? WEFT_ERR_NO_MEMORY : WEFT_OK);
        CHECK(status != WEFT_OK || skipped > 0);
        if (status == WEFT_OK) {
            CHECK_OK(weft_region_deregister(region, nullptr));
        }
        CHECK_OK(weft_mem_free(side.context, memory)); // It is busy if a region has stayed behind.
    }
}

/// Process 0 owns the memory, and its service thread alone is at work when the allocation fails.
bool export_meets_failure(Process& self, weft_memory_kind kind, int skipped) {
    std::optional<Script> script;
    Side side;
    const Window window = side.window(kind, 64 * kib, 1);
    const weft_key key = self.exchange(window.key);
    weft_ep* ep = side.connect(self.exchange(side.address()));
    side.prepare(ep);
    if (self.index() == 0) {
        script.emplace(exhaustion, "new", skipped);
    }
    self.quiet_barrier();
    if (self.index() == 1) {
        side.outcome(CALL(weft_ep_prepare(ep, &key, 1, nullptr)));
    }
    self.quiet_barrier();
    employ(nullptr);
    const bool has_struck = script && script->has_struck();
    return self.exchange(has_struck) || has_struck;
}

WEFT_TEST(gpu_an_export_keeps_no_descriptor_whichever_allocation_fails) {
    run_processes(2, [](Process& self) {
        need_gpus();
        const auto descriptors_now = [] {
            gpu_free_bytes(); // The double closes those of freed memory then.
            return open_descriptors();
        };
        for (const weft_memory_kind kind : {WEFT_MEMORY_CUDA_VMM, WEFT_MEMORY_CUDA_POOL}) {
            export_meets_failure(self, kind, INT_MAX - 1);
            self.quiet_barrier();
            const std::size_t descriptors = descriptors_now();
            int skipped = 0;
            for (; export_meets_failure(self, kind, skipped); ++skipped) {
                set_subject("allocation " + show(skipped));
                wait_until([&] { return descriptors_now() <= descriptors; },
                           "descriptors to close");
            }
            CHECK(skipped > 0);
        }
    });
}

} // namespace
} // namespace weft::test::chaos
