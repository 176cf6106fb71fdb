// The gate: once it is closed and drained, nobody touches the memory behind it.
#include "support/harness.hpp"

#include <weft/transport/gate.hpp>

#include <thread>

using namespace weft;
using namespace weft::test;

WEFT_TEST(gate_admits_only_its_key_and_says_why_it_closed) {
    GateWords words;
    Gate gate(words, 42);
    CHECK(!gate.enter());
    words.open_for = 42;
    CHECK(gate.enter() && gate.enter());
    gate.close(GateWords::withdrawn);
    gate.close(GateWords::owner_lost);
    CHECK(!gate.is_open() && !gate.enter());
    CHECK_EQUAL(gate.refusal().code(), WEFT_ERR_INVALID_KEY);
    for (int depth = 2; depth > 0; --depth) {
        CHECK(!gate.drained() && !words.quiet());
        gate.leave();
    }
    CHECK(gate.drained() && words.quiet());

    // The words serve another key now, whose gate the old one can neither pass nor close.
    words.open_for = 43;
    Gate next(words, 43);
    gate.close(GateWords::withdrawn);
    CHECK(!gate.enter() && next.is_open());
    next.close(GateWords::owner_lost);
    CHECK_EQUAL(next.refusal().code(), WEFT_ERR_PEER_LOST);
    CHECK_CONTAINS(next.refusal().message(), "peer");
}

WEFT_TEST(gate_drains_when_all_launched_work_has_ended_even_unseen) {
    GateWords words;
    words.open_for = 42;
    Gate gate(words, 42);
    ProgressCounter one{0};
    ProgressCounter other{0};
    CHECK(gate.enter());
    gate.launch(one, 1);
    gate.launch(other, 5);
    gate.launch(one, 2);
    gate.leave();
    gate.close(GateWords::withdrawn);
    one = 1;
    other = 6;
    CHECK(!gate.drained());
    one = 2;
    CHECK(gate.drained());
    for (int left = 3; left > 0; --left) {
        CHECK(!words.quiet());
        gate.retire();
    }
    CHECK(words.quiet());
}

WEFT_TEST(gate_lets_no_access_follow_its_closing) {
    constexpr std::uint64_t last_key = 200'000;
    GateWords words;
    std::atomic<std::uint64_t> accesses{0};
    std::atomic<std::uint64_t> valid_for{0};
    std::atomic<bool> over{false};
    std::thread accessor([&] {
        while (!over) {
            const std::uint64_t key = words.open_for.load(std::memory_order_relaxed);
            if (Gate gate(words, key); key > GateWords::owner_lost && gate.enter()) {
                accesses.fetch_add(1, std::memory_order_relaxed);
                CHECK_EQUAL(valid_for.load(std::memory_order_relaxed), key);
                gate.leave();
            }
        }
    });
    for (std::uint64_t key = 2; key <= last_key || accesses < 1'000; ++key) {
        valid_for = key;
        words.open_for = key;
        Gate(words, key).close(GateWords::withdrawn);
        while (!words.quiet()) {
            std::this_thread::yield();
        }
        valid_for = 0;
    }
    over = true;
    accessor.join();
}
