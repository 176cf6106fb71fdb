// Put and get move the right bytes, and no others.
#include "support/rank.hpp"

using namespace weft::test;

WEFT_TEST(a_put_lands) {
    run_ranks(2, [](Rank& rank) {
        const Window window = rank.window(WEFT_MEMORY_HOST, 100, rank.index());
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            rank.put(rank.ep(), window.data(), 100, key);
        }
        rank.barrier();
        window.check_all(0);
    });
}
