// Sleeping instead of polling: the wait calls, wake, and the descriptor for epoll.
#include "api/scenario.hpp"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <thread>

using namespace weft::test;

namespace {

using Clock = std::chrono::steady_clock;

/// Only the shared memory rings, unless the environment says otherwise: then the target must poll.
Setup polled_path() {
    return transports_forced() || !processes_share_host()
               ? Setup{}
               : Setup{.settings = {{"TRANSPORTS", "shm"}}};
}

/// An event loop of the user's around the worker's descriptor. It sleeps without a time limit, so
/// a lost wake-up hangs the test.
class EventLoop {
public:
    explicit EventLoop(weft_worker* worker) : worker_(worker), epoll_(epoll_create1(0)) {
        int fd = -1;
        CHECK_OK(weft_worker_fd(worker, &fd));
        epoll_event event{.events = EPOLLIN};
        CHECK(epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) == 0);
    }
    EventLoop(const EventLoop&) = delete;
    EventLoop& operator=(const EventLoop&) = delete;
    ~EventLoop() { close(epoll_); }

    [[nodiscard]] bool is_readable(int timeout_ms) const {
        epoll_event event{};
        return epoll_wait(epoll_, &event, 1, timeout_ms) == 1;
    }

    /// Sleeps if it may, and polls.
    void turn() const {
        const weft_status armed = weft_worker_arm(worker_);
        CHECK(armed == WEFT_AGAIN || (armed == WEFT_OK && is_readable(-1)));
        CHECK_OK(weft_worker_progress(worker_));
    }

private:
    weft_worker* worker_;
    int epoll_;
};

long times_slept() {
    rusage usage{};
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

/// Passes a number round all the ranks, as puts that the next one has to poll for.
void pass_token(Rank& rank, std::uint64_t laps, const std::function<void()>& sleep) {
    const Window window = rank.window(WEFT_MEMORY_HOST, 8, 0);
    auto* token = reinterpret_cast<volatile std::uint64_t*>(window.data());
    *token = 0;
    const int next = (rank.index() + 1) % rank.count();
    rank.send((rank.index() + rank.count() - 1) % rank.count(), window.key);
    const auto key = rank.receive<weft_key>(next);
    const bool direct = chosen(rank, rank.ep(next), &laps, key, 8).direct();
    rank.barrier();
    if (direct) {
        skip("a put on a direct path wakes nobody");
    }
    const auto params = with_flags(WEFT_SILENT | WEFT_INJECT);
    for (std::uint64_t lap = 1; lap <= laps; ++lap) {
        if (rank.index() == 0) {
            rank.post(CALL(weft_put(rank.ep(next), &lap, 8, key, 0, &params)));
        }
        while (*token != lap) {
            sleep();
        }
        if (rank.index() != 0) {
            rank.post(CALL(weft_put(rank.ep(next), &lap, 8, key, 0, &params)));
        }
    }
    rank.flush(rank.ep(next));
    rank.barrier();
}

} // namespace

WEFT_TEST(an_idle_wait_sleeps_until_its_timeout) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
        round_trip(rank, rank.ep(), rank.exchange(window.key));
        rank.barrier();
        rank.poll_for(20ms);
        rank.quiet_barrier();
        weft_completion entry{};
        const long slept = times_slept();
        const auto start = Clock::now();
        CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, 150), 0);
        CHECK(Clock::now() - start >= 150ms);
        CHECK(times_slept() > slept);
        CHECK(times_slept() < slept + 20); // No napping and looking.
        CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, 0), 0);
        rank.quiet_barrier();
    });
}

WEFT_TEST(a_wake_ends_the_current_or_the_next_wait) {
    Side side;
    weft_completion entry{};
    CHECK_OK(weft_worker_wake(side.worker));
    CHECK_EQUAL(weft_worker_wait(side.worker, -1), 0);

    // Only one: this wait runs its course.
    const auto start = Clock::now();
    CHECK_EQUAL(weft_worker_wait(side.worker, 20), 0);
    CHECK(Clock::now() - start >= 20ms);

    std::atomic<int> waits = 0;
    std::thread waker([&] {
        for (int round = 0; round < 300; ++round) {
            wait_until([&] { return waits == round; }, "the waiter");
            std::this_thread::sleep_for(round % 4 * 30us);
            CHECK_OK(weft_worker_wake(side.worker));
        }
    });
    for (; waits < 300; ++waits) {
        CHECK_EQUAL(waits % 2 == 0 ? weft_worker_wait(side.worker, -1)
                                   : weft_cq_wait(side.cq(), &entry, 1, sizeof entry, -1),
                    0);
    }
    waker.join();
}

WEFT_TEST(the_descriptor_is_quiet_until_there_is_a_reason) {
    Side side;
    const EventLoop loop(side.worker);
    CHECK_EQUAL(weft_worker_arm(side.worker), WEFT_OK);
    CHECK(!loop.is_readable(20));
    CHECK_OK(weft_worker_wake(side.worker));
    CHECK(loop.is_readable(0));
    side.post(CALL(weft_worker_arm(side.worker)));
    CHECK(!loop.is_readable(0));

    side.post(CALL(weft_worker_flush(side.worker, nullptr)));
    CHECK_EQUAL(weft_worker_arm(side.worker), WEFT_AGAIN);
    CHECK(weft_worker_wait(side.worker, -1) > 0);
    side.expect(WEFT_OP_FLUSH);
    CHECK_EQUAL(weft_worker_arm(side.worker), WEFT_OK);
}

WEFT_TEST_EACH_KIND(a_sleeper_sees_its_transfers_through) {
    // Both sleep from before the connection is made, and the data is more than a ring holds.
    const Window window = rank.window(kind, 3 * mib, rank.index());
    const Buffer copy = rank.buffer(kind, window.size());
    const weft_key key = rank.exchange(window.key);
    const EventLoop loop(rank.worker);
    if (rank.index() == 1) {
        std::atomic<bool> done = false;
        std::thread listener([&] {
            wait_until([&] { return rank.has_mail(0); }, "the other rank");
            done = true;
            CHECK_OK(weft_worker_wake(rank.worker));
        });
        while (!done) {
            loop.turn();
        }
        listener.join();
        rank.receive<bool>(0);
        window.check_all(0);
        return;
    }
    std::uint64_t counter = 0;
    const auto counted = sized(weft_op_params{.flags = WEFT_SILENT, .counter = &counter});
    CHECK_EQUAL(weft_get(rank.ep(), copy.data(), copy.size(), key, 0, &counted), WEFT_OK);
    while (counter == 0) {
        loop.turn();
    }
    copy.check_all(1);
    const auto delivered = with_flags(WEFT_DELIVERED | WEFT_MORE);
    CHECK_EQUAL(weft_put(rank.ep(), window.data(), window.size(), key, 0, &delivered), WEFT_OK);
    weft_completion entry{};
    CHECK_EQUAL(weft_cq_wait(rank.cq(), &entry, 1, sizeof entry, -1), 1);
    CHECK_EQUAL(entry.status, WEFT_OK);
    rank.send(1, true);
}

WEFT_TEST(no_wake_up_is_lost_on_the_descriptor) {
    run_ranks(2, polled_path(), [](Rank& rank) {
        const EventLoop loop(rank.worker);
        pass_token(rank, 3'000, [&] { loop.turn(); });
    });
}

WEFT_TEST_WITHIN(eight_ranks_share_one_core, 60) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    run_ranks(8, polled_path(), [](Rank& rank) {
        pass_token(rank, 1'000, [&] { CHECK_OK(weft_worker_wait(rank.worker, -1)); });
    });
}
