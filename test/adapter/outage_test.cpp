// Workers that close with every kind of work pending, while their adapters' paths break and are
// made anew. A worker that is left waiting for any of that work says so in its log.
#include "adapter/set_up.hpp"

#include <optional>
#include <random>
#include <span>
#include <thread>

namespace weft::test {
namespace {

constexpr std::size_t longest = 600 * kib;

/// The last has no adapter, so the others carry out its atomics with their own.
class Trio {
public:
    explicit Trio(unsigned seed) : random_(seed) {
        const Settings settings = {{"LOG", "info"},
                                   {"RAILS_FAIL_EVERY", show(2 + below(12))},
                                   {"RNDV_PROTOCOL", below(2) == 0 ? "read" : "write"}};
        for (const char* transports : {"shm,rails", "shm,rails", "shm"}) {
            Member& member = members_.emplace_back(on_rails(settings, transports));
            member.window = member.side.expose(member.memory, WEFT_REGION_ADAPTER_ATOMICS);
            member.address = member.side.address();
        }
    }

    /// Goes on until a path has broken so many times.
    void work(std::size_t outages) {
        const auto step = [&] {
            Member& member = members_[below(members_.size())];
            if (member.side.worker != nullptr) {
                below(3) == 0 ? post(member) : poll(member);
            }
        };
        const auto broken = [&] {
            return members_[0].side.logged("the link has failed").size() +
                   members_[1].side.logged("the link has failed").size();
        };
        wait_until([&] { return broken() >= outages; }, "the outages", step);
        for (std::size_t more = below(200); more > 0; --more) {
            step();
        }
    }

    void close_all() {
        for (std::size_t first = below(members_.size()), index = 0; index < members_.size();
             ++index) {
            Side& side = members_[(first + index) % members_.size()].side;
            CHECK_OK(weft_worker_destroy(std::exchange(side.worker, nullptr)));
            CHECK_EQUAL(side.logged("operations that have not ended").size(), 0U);
            work(0);
        }
    }

    std::uint64_t relayed = 0;

private:
    struct Member {
        explicit Member(const Setup& setup) : side(setup) {}

        const Buffer memory{WEFT_MEMORY_HOST, longest};
        Side side;
        std::optional<Window> window;
        WorkerAddress address{};
        std::array<weft_ep*, 3> eps{};
    };

    std::size_t below(std::size_t end) { return random_() % end; }

    void poll(Member& member) {
        std::array<weft_completion, 16> entries{};
        const int count =
            weft_cq_poll(member.side.cq(), entries.data(), entries.size(), sizeof entries[0]);
        CHECK_OK(count);
        for (const weft_completion& entry : std::span(entries).first(count)) {
            relayed += entry.context == this && entry.status == WEFT_OK ? 1 : 0;
        }
        std::this_thread::yield(); // For the service threads.
    }

    void post(Member& member) {
        const std::size_t target = below(members_.size());
        weft_ep*& ep = member.eps.at(target);
        if (ep == nullptr) {
            const auto params =
                sized(weft_ep_params{.flags = below(2) == 0 ? WEFT_EP_ORDERED_ATOMICS : 0U});
            CHECK_OK(weft_ep_create(member.side.worker, members_[target].address.data(),
                                    sizeof(WorkerAddress), &params, &ep));
        }
        const weft_status status = post_one(member, ep, target);
        if (status == WEFT_ERR_PEER_LOST) {
            CHECK_OK(weft_ep_destroy(std::exchange(ep, nullptr)));
        } else if (status != WEFT_AGAIN) {
            CHECK_OK(status);
        }
    }

    weft_status post_one(Member& member, weft_ep* ep, std::size_t target) {
        const weft_key key = members_[target].window->key;
        std::byte* local = member.memory.data();
        const std::size_t length = below(2) == 0 ? 64 : longest;
        switch (below(8)) {
        case 0: {
            const auto params =
                sized(weft_op_params{.flags = WEFT_SIGNAL_ADD | WEFT_IMMEDIATE, .signal_key = key});
            return weft_put(ep, local, length, key, 0, below(2) == 0 ? &params : nullptr);
        }
        case 1:
            return weft_get(ep, local, length, key, 0, nullptr);
        case 2:
            return weft_send(ep, local, length, 0, nullptr);
        case 3:
            return weft_recv(member.side.worker, local, longest, WEFT_ANY_PEER, 0, 0, nullptr);
        case 4:
            return below(2) == 0 ? weft_ep_fence(ep) : weft_ep_flush(ep, nullptr);
        default:
            const bool is_relayed = &member == &members_.back() && target < 2;
            const auto params = sized(weft_op_params{.context = is_relayed ? this : nullptr});
            return weft_atomic(ep, below(2) == 0 ? WEFT_ATOMIC_ADD : WEFT_ATOMIC_XOR,
                               WEFT_TYPE_UINT64, 1, 0, local + 8, key, 0, &params);
        }
    }

    std::minstd_rand random_;
    std::deque<Member> members_;
};

WEFT_TEST_WITHIN(a_worker_closes_at_once_with_work_pending_after_outages, 300) {
    std::uint64_t relayed = 0;
    for (unsigned seed = 1; seed <= 20 || relayed == 0; ++seed) {
        set_subject("seed " + show(seed));
        Trio trio(seed);
        trio.work(seed % 8);
        trio.close_all();
        relayed += trio.relayed;
    }
}

} // namespace
} // namespace weft::test
