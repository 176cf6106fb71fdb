// The ofi or verbs module finds no memory, on whichever thread. Their scripts run these tests, with
// that transport forced.
#include "chaos/injector.hpp"
#include "chaos/party.hpp"
#include "network/network.hpp"

#include <atomic>
#include <climits>

namespace weft::test::chaos {
namespace {

/// It must outlive the threads that ask it.
class Shortage final : public Saboteur {
public:
    ~Shortage() { end(); }

    /// Lets `spared` of the module's allocations pass, and fails the next `times`.
    void begin(int spared, int times) {
        spared_ = spared;
        times_ = times;
        calls_ = 0;
        employ(this);
    }
    static void end() { employ(nullptr); }
    [[nodiscard]] bool has_struck() const { return calls_ > spared_; }

    bool wants(Fault fault, const char* /*call*/) override {
        return fault == allocation || fault == exhaustion;
    }

    bool strikes(Fault /*fault*/, const char* /*call*/, const char* where) override {
        const std::string_view frames = where;
        if (!frames.starts_with(" libweft-ofi") && !frames.starts_with(" libweft-verbs")) {
            return false;
        }
        const int number = calls_++ - spared_;
        return number >= 0 && number < times_;
    }

private:
    std::atomic<int> spared_{0};
    std::atomic<int> times_{0};
    std::atomic<int> calls_{0};
};

/// A worker may take a second to close, so only a whole run tries every allocation.
int stride() {
    return std::getenv("TEST_WHOLE") != nullptr ? 1 : 7;
}

/// Fails allocations in turn from the first meeting on: one alone, or it and all others until the
/// contexts have been destroyed.
void sweep(bool lasts) {
    Shortage shortage;
    const auto run = [&](int spared) {
        {
            Party one({}, 1);
            Party other({}, 2);
            shortage.begin(spared, lasts ? INT_MAX : 1);
            one.meet(other);
            other.meet(one);
            CHECK(work_together(one, other) || shortage.has_struck());
            for (Party* party : {&one, &other}) {
                if (!lasts && shortage.has_struck() && !party->is_broken) {
                    Side newcomer;
                    exercise(newcomer, newcomer.connect(party->side().address()), party->side());
                }
            }
        }
        Shortage::end();
    };
    run(INT_MAX);
    const std::ptrdiff_t blocks = live_blocks();
    const std::size_t descriptors = open_descriptors();
    int spared = 0;
    for (; spared == 0 || shortage.has_struck(); spared += stride()) {
        set_subject("allocation " + show(spared));
        run(spared);
        CHECK_EQUAL(live_blocks(), blocks);
        CHECK_EQUAL(open_descriptors(), descriptors);
    }
    CHECK(spared > stride());
}

WEFT_TEST_WITHIN(a_module_that_once_finds_no_memory_still_serves_new_peers, 3000) {
    sweep(false);
}

WEFT_TEST_WITHIN(a_module_that_finds_no_more_memory_still_closes, 3000) {
    sweep(true);
}

WEFT_TEST_WITHIN(a_module_that_runs_out_of_memory_as_it_loses_several_peers_still_closes, 3000) {
    const auto synchronous = sized(weft_op_params{.flags = WEFT_SYNCHRONOUS});
    Shortage shortage;
    for (int spared = 0; spared == 0 || shortage.has_struck(); spared += stride()) {
        set_subject("allocation " + show(spared));
        Shortage::end();
        const Buffer local(WEFT_MEMORY_HOST, 8);
        const Buffer exposed(WEFT_MEMORY_HOST, 8);
        Side side;
        std::vector<std::pair<weft_ep*, weft_key>> targets;
        {
            std::array<Side, 3> peers;
            for (Side& peer : peers) {
                side.neighbours = {peer.worker};
                weft_region* region = nullptr;
                CHECK_OK(weft_region_register(peer.context, exposed.data(), 8, nullptr, &region));
                const auto [ep, key] =
                    targets.emplace_back(side.connect(peer.address()), weft_region_key(region));
                side.get(ep, local.data(), 8, key);
            }
            side.neighbours.clear();
            for (const auto& [ep, key] : targets) {
                CHECK_OK(weft_send(ep, "word", 5, 0, &synchronous));
                CHECK_OK(weft_get(ep, local.data(), 8, key, 0, nullptr));
            }
        }
        shortage.begin(spared, INT_MAX);
        std::size_t ended = 0;
        const auto all_have_ended = [&] {
            weft_completion entry{};
            const int count = weft_cq_poll(side.cq(), &entry, 1, sizeof entry);
            CHECK(count <= 0 || entry.op == WEFT_OP_GET || entry.status < WEFT_AGAIN);
            ended += count > 0 ? 1 : 0;
            return count == WEFT_ERR_BROKEN || ended == 2 * targets.size();
        };
        wait_until(all_have_ended, "the operations to end");
    }
}

WEFT_TEST(a_module_without_memory_for_the_text_of_an_error_still_ends_the_operation) {
    run_processes(2, [](Process& self) {
        Shortage shortage;
        const Buffer local(WEFT_MEMORY_HOST, 8);
        Side side;
        self.idle = [&] { side.poll(); };
        const Window window = side.window(WEFT_MEMORY_HOST, 8, 1);
        const weft_key key = self.exchange(window.key);
        weft_ep* ep = side.connect(self.exchange(side.address()));
        side.get(ep, local.data(), 8, key);
        self.barrier();
        if (self.index() == 1) {
            self.await_death();
        }
        self.stop(1);
        CHECK_OK(weft_get(ep, local.data(), 8, key, 0, nullptr));
        side.poll();
        shortage.begin(0, INT_MAX);
        self.idle = {};
        self.kill(1);
        wait_until([&] { return shortage.has_struck(); }, "ofi's own thread to read the error");
        Shortage::end();
        CHECK(side.next().status < WEFT_AGAIN);
    });
}

WEFT_TEST(a_module_that_keeps_a_groups_last_word_from_leaving_leaves_no_member_waiting) {
    run_processes(2, [](Process& self) {
        Shortage shortage;
        Side side;
        self.idle = [&] { weft_worker_progress(side.worker); }; // It may break down in the end.
        std::array members = {side.address(), self.exchange(side.address())};
        side.prepare(side.connect(members[1]));
        self.barrier();
        if (self.index() == 0) {
            shortage.begin(0, INT_MAX); // Its estimates take memory, so no path can be chosen.
        }
        std::ranges::sort(members);
        weft_group* group = nullptr;
        CHECK_OK(weft_group_create(side.worker, members.data(), members.size(), WEFT_ADDRESS_SIZE,
                                   nullptr, &group));
        CHECK_OK(weft_barrier(group, nullptr));
        if (self.index() == 1) {
            CHECK_ERROR(side.next(), WEFT_ERR_PEER_LOST, "a group cannot send its message");
        }
        self.barrier();
    });
}

} // namespace
} // namespace weft::test::chaos
