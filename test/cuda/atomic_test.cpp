// The copier's atomics: each operation and type, their order, fusing, gates and failures.
#include "cuda/rig.hpp"

#include <deque>
#include <thread>

namespace weft::test {
namespace {

constexpr std::uint64_t untouched = 0xdeadbeef;

/// Atomics on a buffer of two 64-bit words.
struct Words {
    struct Posted {
        std::uint64_t old_value = untouched;
        Outcome outcome;
    };

    explicit Words(weft_memory_kind kind = WEFT_MEMORY_CUDA) : buffer(kind, 16) { set(0, 0); }

    void set(std::uint64_t first, std::uint64_t second) {
        const std::array words{first, second};
        buffer.write(0, words.data(), sizeof words);
    }

    [[nodiscard]] std::uint64_t at(std::size_t index) const {
        std::uint64_t word = 0;
        buffer.read(8 * index, &word, sizeof word);
        return word;
    }

    Posted& post(Copier& copier, const Atomic& atomic, std::size_t offset = 0) {
        Posted& one = posted.emplace_back();
        CHECK(copier
                  .atomic(buffer.data() + offset, info_of(buffer), atomic, &one.old_value,
                          &open.gate, one.outcome)
                  .is_pending());
        return one;
    }

    GpuBuffer buffer;
    OpenGate open;
    std::deque<Posted> posted;
};

constexpr Atomic increment{WEFT_ATOMIC_ADD, WEFT_TYPE_UINT64, 1};

WEFT_TEST_WITHIN(kernel_applies_every_atomic_to_every_type, 120) {
    need_gpus();
    struct Case {
        weft_atomic_op op;
        std::int64_t compare;
        std::int64_t if_unsigned;
        std::int64_t if_signed;
    };
    // Of a word that holds -6, with the operand 12.
    constexpr Case cases[] = {{WEFT_ATOMIC_ADD, 0, 6, 6},
                              {WEFT_ATOMIC_SWAP, 0, 12, 12},
                              {WEFT_ATOMIC_COMPARE_SWAP, -6, 12, 12},
                              {WEFT_ATOMIC_COMPARE_SWAP, 6, -6, -6},
                              {WEFT_ATOMIC_AND, 0, 8, 8},
                              {WEFT_ATOMIC_OR, 0, -2, -2},
                              {WEFT_ATOMIC_XOR, 0, -10, -10},
                              {WEFT_ATOMIC_MIN, 0, 12, -6},
                              {WEFT_ATOMIC_MAX, 0, -6, 12}};
    constexpr std::uint64_t neighbours = 0x1122334455667788;
    Rig rig;
    for (const weft_memory_kind kind : every_gpu_kind) {
        Words words(kind);
        for (const weft_datatype type :
             {WEFT_TYPE_UINT64, WEFT_TYPE_INT64, WEFT_TYPE_UINT32, WEFT_TYPE_INT32}) {
            const std::uint64_t mask = Atomic{.type = type}.width() == 8 ? UINT64_MAX : UINT32_MAX;
            const auto in_word = [&](std::int64_t value) {
                return (static_cast<std::uint64_t>(value) & mask) | (neighbours & ~mask);
            };
            const bool is_signed = type == WEFT_TYPE_INT64 || type == WEFT_TYPE_INT32;
            for (const Case& each : cases) {
                words.set(in_word(-6), neighbours);
                auto& posted = words.post(
                    rig.copier(), {each.op, type, 12, static_cast<std::uint64_t>(each.compare)});
                CHECK_OK(rig.wait(posted.outcome));
                CHECK_EQUAL(posted.old_value, in_word(-6) & mask);
                CHECK_EQUAL(words.at(0), in_word(is_signed ? each.if_signed : each.if_unsigned));
                CHECK_EQUAL(words.at(1), neighbours);
            }
        }
        CHECK(words.open.words.quiet());
    }
}

WEFT_TEST_WITHIN(kernel_applies_a_backlog_of_atomics_in_order, 120) {
    need_gpus();
    constexpr std::uint64_t count = 5000;
    Rig rig;
    Words words;
    for (std::uint64_t index = 0; index < count; ++index) {
        words.post(rig.copier(), {WEFT_ATOMIC_SWAP, WEFT_TYPE_UINT64, index + 1},
                   index / 100 % 2 * 8);
        if (index > 4000) {
            rig.copier().progress();
        }
    }
    std::array<std::uint64_t, 2> last{};
    for (std::uint64_t index = 0; index < count; ++index) {
        CHECK_OK(rig.wait(words.posted[index].outcome));
        CHECK_EQUAL(words.posted[index].old_value,
                    std::exchange(last.at(index / 100 % 2), index + 1));
    }
    CHECK(words.open.words.quiet());
}

WEFT_TEST(atomics_of_two_workers_lose_no_update) {
    need_gpus();
    Rig rig;
    Words words;
    const auto add = [&] {
        const auto copier = rig.provider().open_copier();
        std::vector<Outcome> outcomes(2000);
        for (Outcome& outcome : outcomes) {
            CHECK(copier
                      ->atomic(words.buffer.data(), info_of(words.buffer), increment, nullptr,
                               nullptr, outcome)
                      .is_pending());
        }
        while (outcomes.back().calls == 0) {
            copier->progress();
            std::this_thread::yield();
        }
    };
    std::thread other(add);
    add();
    other.join();
    CHECK_EQUAL(words.at(0), 4000U);
}

WEFT_TEST(a_backlog_of_atomics_shares_one_launch) {
    need_double();
    Rig rig({{"WEFT_CUDA_FUSE", 0}}); // That is about copies.
    Words words;
    DRIVER(cuda_double_hold)(true);
    for (int index = 0; index < 100; ++index) {
        words.post(rig.copier(), increment);
        CHECK_EQUAL(calls_of("cuLaunchKernel"), 1);
    }
    DRIVER(cuda_double_hold)(false);
    CHECK_OK(rig.wait(words.posted.back().outcome));
    CHECK_EQUAL(calls_of("cuLaunchKernel"), 2);
    CHECK_EQUAL(words.at(0), 100U);
}

WEFT_TEST(an_atomic_that_fails_changes_nothing) {
    need_double();
    Rig rig;
    Words words;
    DRIVER(cuda_double_fail)("cuLaunchKernel", CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 1);
    auto& refused = words.post(rig.copier(), increment);
    CHECK_FAILS(rig.wait(refused.outcome), WEFT_ERR_DEVICE, "atomic kernel");

    DRIVER(cuda_double_hold)(true);
    auto& launched = words.post(rig.copier(), increment);
    auto& stopped = words.post(rig.copier(), increment);
    words.open.gate.close(GateWords::withdrawn);
    CHECK(!words.open.gate.drained());
    DRIVER(cuda_double_hold)(false);
    CHECK_FAILS(rig.wait(stopped.outcome), WEFT_ERR_INVALID_KEY, "deregistered");
    CHECK_OK(rig.wait(launched.outcome));
    CHECK(words.open.words.quiet());
    CHECK_EQUAL(words.at(0), 1U);
    CHECK(refused.old_value == untouched && stopped.old_value == untouched);
}

WEFT_TEST(bad_atomics_are_refused) {
    need_gpus();
    Rig rig;
    const Words words;
    Outcome outcome;
    const auto attempt = [&](std::size_t offset, MemoryInfo memory) {
        return rig.copier().atomic(words.buffer.data() + offset, memory, increment, nullptr,
                                   nullptr, outcome);
    };
    CHECK_FAILS(attempt(4, info_of(words.buffer)), WEFT_ERR_INVALID_ARGUMENT, "aligned to 8");
    CHECK_FAILS(attempt(0, {}), WEFT_ERR_INVALID_ARGUMENT, "GPU memory");
    CHECK_FAILS(attempt(0, {WEFT_MEMORY_CUDA, 0, true}), WEFT_ERR_UNSUPPORTED, "primary context");
    CHECK_EQUAL(outcome.calls, 0);
}

} // namespace
} // namespace weft::test
