// When a small allocation fails, an operation ends or its worker breaks down. Nobody is left
// waiting, and the worker can be destroyed.
#include "chaos/party.hpp"
#include "chaos/script.hpp"
#include "network/network.hpp"

#include <sys/resource.h>

#include <fstream>

namespace weft::test::chaos {
namespace {

struct Outcome {
    bool has_struck;
    bool has_broken;
};

/// From the first post to the end of both contexts, fails one of this thread's small allocations.
Outcome run_with_failure(const Setup& setup, int skipped) {
    std::optional<Script> script;
    bool has_broken = false;
    {
        Party one(setup, 1);
        Party other(setup, 2);
        one.meet(other);
        other.meet(one);
        script.emplace(exhaustion, "new", skipped, 1, std::this_thread::get_id());
        CHECK(work_together(one, other) || script->has_struck());
        has_broken = one.is_broken || other.is_broken;
    }
    return {script->has_struck(), has_broken};
}

/// A worker that has broken down may take a second to close, so only a whole run tries them all.
void sweep(const Setup& setup) {
    const char* whole = std::getenv("TEST_WHOLE");
    const int step = whole != nullptr && std::string_view(whole) == "1" ? 1 : 61;
    run_with_failure(setup, INT32_MAX - 1);
    const std::size_t descriptors = open_descriptors();
    int failures = 0;
    int breakdowns = 0;
    for (int skipped = 0;; skipped += step, ++failures) {
        set_subject("allocation " + show(skipped));
        const Outcome outcome = run_with_failure(setup, skipped);
        CHECK_EQUAL(open_descriptors(), descriptors);
        if (!outcome.has_struck) {
            break;
        }
        breakdowns += outcome.has_broken ? 1 : 0;
    }
    std::printf("# %d allocations failed, and %d workers broke down\n", failures, breakdowns);
    CHECK(breakdowns > 0);
}

WEFT_TEST_WITHIN(exhaustion_at_any_point_leaves_nobody_waiting_on_one_host, 3000) {
    sweep({});
}

WEFT_TEST_WITHIN(exhaustion_at_any_point_leaves_nobody_waiting_over_tcp, 3000) {
    sweep({{{"TRANSPORTS", "tcp"}}});
}

/// While it lives, malloc has nothing left for any thread.
class Famine {
public:
    Famine() {
        std::ifstream status("/proc/self/status");
        std::string word;
        while (status >> word && word != "VmData:") {
        }
        rlim_t used_kib = 0;
        CHECK(static_cast<bool>(status >> used_kib));
        status.close();
        CHECK(getrlimit(RLIMIT_DATA, &before_) == 0);
        const rlimit tight{used_kib * kib + mib, before_.rlim_max};
        CHECK(setrlimit(RLIMIT_DATA, &tight) == 0);
        std::size_t taken = 0;
        // Each size has free lists of its own.
        for (std::size_t size = 64 * kib; size > 0; size -= size > 2 * kib ? size / 2 : 8) {
            for (void* block = nullptr; taken < 256 * mib && (block = std::malloc(size)) != nullptr;
                 taken += size) {
                *static_cast<void**>(block) = std::exchange(last_, block);
            }
        }
        if (taken >= 256 * mib) {
            skip("this system does not enforce RLIMIT_DATA");
        }
    }
    Famine(const Famine&) = delete;
    Famine& operator=(const Famine&) = delete;
    ~Famine() {
        setrlimit(RLIMIT_DATA, &before_);
        while (last_ != nullptr) {
            std::free(std::exchange(last_, *static_cast<void**>(last_)));
        }
    }

private:
    rlimit before_{};
    void* last_ = nullptr;
};

WEFT_TEST(exhaustion_of_the_real_heap_is_told_to_both_sides_and_the_context_still_closes) {
    run_processes(2, [](Process& self) {
        Side side;
        weft_ep* ep = side.connect(self.exchange(side.address()));
        side.prepare(ep);
        self.quiet_barrier();
        if (self.index() == 1) {
            const auto synchronous = sized(weft_op_params{.flags = WEFT_SYNCHRONOUS});
            CHECK_OK(weft_send(ep, "word", 5, 0, &synchronous));
            CHECK_ERROR(side.next(), WEFT_ERR_PEER_LOST, "");
            self.quiet_barrier();
            return;
        }
        const Famine famine;
        int status = 0;
        for (int waits = 0; status >= 0 && waits < 1000; ++waits) {
            status = weft_worker_wait(side.worker, 20);
        }
        CHECK_ERROR(status, WEFT_ERR_BROKEN, "memory ran out");
        self.quiet_barrier(); // The peer hears of it without the worker's destruction.
        CHECK_ERROR(weft_send(ep, "word", 5, 0, nullptr), WEFT_ERR_BROKEN, "destroy it");
        CHECK_OK(weft_context_destroy(std::exchange(side.context, nullptr)));
    });
}

WEFT_TEST(exhaustion_or_any_exception_on_the_progress_thread_ends_the_waits_of_all_threads) {
    Side sender;
    Side side({.worker_flags = WEFT_WORKER_PROGRESS_THREAD});
    const auto handler = [](void* /*argument*/, const weft_am* /*message*/) {
        throw std::runtime_error("from a handler");
    };
    CHECK_OK(weft_am_set_handler(side.worker, 0, handler, nullptr, nullptr));
    const auto listening = sized(weft_listener_params{.secret = "a secret for this test alone"});
    weft_listener* listener = nullptr;
    CHECK_OK(weft_listener_create(side.worker, "127.0.0.1:0", &listening, &listener));
    const auto wait_for_the_end = [&] {
        weft_completion entry{};
        CHECK_ERROR(weft_cq_wait(side.cq(), &entry, 1, sizeof entry, 20'000), WEFT_ERR_BROKEN,
                    "a handler or module threw");
    };
    std::thread first(wait_for_the_end);
    std::thread second(wait_for_the_end);
    weft_ep* ep = sender.connect(side.address());
    CHECK_OK(weft_am_send(ep, 0, nullptr, 0, nullptr, 0, nullptr));
    sender.expect(WEFT_OP_AM);
    char byte = 0;
    CHECK_ERROR(
        sender.outcome(CALL(weft_recv(sender.worker, &byte, 1, weft_ep_peer(ep), 0, 0, nullptr))),
        WEFT_ERR_PEER_LOST, "");
    first.join();
    second.join();
    CHECK_EQUAL(side.logged("broken down").size(), 1U);
    CHECK_OK(weft_listener_destroy(listener)); // Its handle has outlived the breakdown.
}

} // namespace
} // namespace weft::test::chaos
