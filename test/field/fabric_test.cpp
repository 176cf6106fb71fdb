// On the provider that stands in for EFA: a fabric that orders nothing, and memory that it cannot
// lock.
#include "field/field.hpp"
#include "ofi/set_up.hpp"

#include <sys/resource.h>

#include <algorithm>

using namespace weft::test;

WEFT_TEST_WITHIN(flags_and_tags_keep_their_order_for_100000_rounds_on_an_unordered_fabric, 600) {
    // Round r writes r all over a slot, and then to that slot's flag, and sends it.
    constexpr std::uint64_t rounds = 100'000;
    constexpr std::size_t slots = 500;
    constexpr std::size_t words = 32;
    using Slot = std::array<std::uint64_t, words>;
    setenv("CHECKER_DELAY", "10", 1);
    Setup setup = over_efa("efa-direct");
    setup.settings.emplace_back("SPIN_TIME", "0us"); // The adapters' threads need the processor.
    run_ranks(2, setup, [&](Rank& rank) {
        const Window data = zeroed_words(rank, WEFT_MEMORY_HOST, slots * words);
        const Window flags = zeroed_words(rank, WEFT_MEMORY_HOST, slots);
        const auto keys = rank.exchange(std::array{data.key, flags.key});
        const auto params = with_flags(WEFT_INJECT | WEFT_SILENT);
        const auto send_round = [&](std::size_t slot, std::uint64_t round) {
            Slot filled{};
            filled.fill(round);
            weft_ep* ep = rank.ep();
            rank.post(
                CALL(weft_put(ep, &filled, sizeof filled, keys[0], slot * sizeof filled, &params)));
            CHECK_OK(weft_ep_fence(ep));
            rank.post(CALL(weft_put(ep, &round, 8, keys[1], slot * 8, &params)));
            rank.post(CALL(weft_send(ep, &round, 8, 7, &params)));
        };
        const auto check_round = [&](std::size_t slot, std::uint64_t round) {
            const auto* flag = reinterpret_cast<const std::uint64_t*>(flags.data()) + slot;
            rank.poll_until([&] { return __atomic_load_n(flag, __ATOMIC_ACQUIRE) == round; },
                            "a flag");
            CHECK(std::ranges::count(word_at<Slot>(data, slot * sizeof(Slot)), round) == words);
        };
        std::vector<std::uint64_t> received(slots);
        for (std::uint64_t first = 1; first <= rounds; first += slots) {
            for (std::size_t slot = 0; slot < slots; ++slot) {
                rank.index() == 0 ? send_round(slot, first + slot)
                                  : check_round(slot, first + slot);
            }
            for (std::size_t slot = 0; rank.index() == 1 && slot < slots; ++slot) {
                CHECK_OK(weft_recv(rank.worker, &received[slot], 8, WEFT_ANY_PEER, 7,
                                   WEFT_EXACT_TAG, nullptr));
                rank.expect(WEFT_OP_RECV);
                CHECK_EQUAL(received[slot], first + slot);
            }
            rank.barrier();
        }
    });
}

WEFT_TEST(a_local_buffer_that_cannot_be_locked_moves_in_messages) {
    run_processes(2, [](const Process& process) {
        if (process.index() == 0) {
            setenv("CHECKER_MAX_LOCKED", "500000", 1);
            set_limit(RLIMIT_MEMLOCK, 64 * kib);
        }
        Rank rank(process, over_efa("auto"));
        const Window window = rank.window(WEFT_MEMORY_HOST, mib, rank.index());
        const weft_key key = rank.exchange(window.key);
        // More than there is credit for, if each kept what it had taken to ride with its write.
        constexpr std::uint64_t notifications = 260;
        constexpr std::size_t length = 500'001;
        if (rank.index() == 0) {
            round_trip(rank, rank.ep(), key, window.size());
            CHECK_EQUAL(rank.counted({.protocol = "emulated"}).bytes, 2 * window.size());
            // One that can be locked still goes straight.
            round_trip(rank, rank.ep(), key, 100'000);
            CHECK_EQUAL(rank.counted({.protocol = "emulated"}).bytes, 2 * window.size());
        }
        for (std::uint64_t number = 0; number < notifications; ++number) {
            const auto params = sized(weft_op_params{.flags = WEFT_IMMEDIATE, .immediate = number});
            if (rank.index() == 0) {
                rank.post(CALL(weft_put(rank.ep(), window.data(), length, key, 0, &params)));
                rank.expect(WEFT_OP_PUT);
            } else {
                CHECK_EQUAL(rank.expect(WEFT_OP_NOTIFICATION).immediate, number);
                window.check({length - 64, 64, 0, length - 64});
            }
        }
        CHECK_EQUAL(rank.logged("the locked-memory limit is 64 KiB (raise it").size(),
                    rank.index() == 0 ? 1U : 0U);
        rank.barrier();
    });
}
