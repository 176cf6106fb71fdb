// Clients that come and go leave nothing behind at a worker that never polls, but for their
// messages.
#include "api/words.hpp"

#include <set>

using namespace weft::test;

namespace {

constexpr std::size_t clients = 60;

/// Rank 1 connects from one worker after another. One of them may send a message.
void come_and_go(std::uint32_t flags, bool one_sends) {
    need_messages();
    if (transports_forced() && transport_allowed("verbs")) {
        skip("verbs keeps a lost peer's queue pairs until the worker polls");
    }
    run_ranks(2, {.settings = {{"PROGRESS", "caller"}}, .worker_flags = flags}, [&](Rank& rank) {
        rank.idle = nullptr;
        std::size_t mappings = 0;
        std::size_t descriptors = 0;
        if (rank.index() == 0) {
            rank.barrier(); // The first client has brought what is made only once.
            mappings = memory_mappings();
            descriptors = open_descriptors();
            rank.barrier();
        }
        for (std::size_t client = 0; rank.index() == 1 && client < clients; ++client) {
            CHECK_OK(weft_worker_destroy(rank.worker));
            CHECK_OK(weft_worker_create(rank.context, nullptr, &rank.worker));
            weft_ep* ep = rank.connect(rank.address_of(0));
            rank.prepare(ep);
            if (client == 0) {
                rank.barrier();
                rank.barrier();
            }
            if (one_sends && client == 3) {
                rank.post(CALL(weft_send(ep, &client, sizeof client, 7, nullptr)));
                rank.expect(WEFT_OP_SEND);
            }
        }
        if (rank.index() == 1) {
            CHECK_OK(weft_worker_destroy(std::exchange(rank.worker, nullptr)));
            rank.barrier();
            return;
        }
        rank.barrier();
        // Each would hold three mappings, or a socket. Threads and channels take a few too.
        wait_until(
            [&] {
                return memory_mappings() < mappings + clients / 2 &&
                       open_descriptors() < descriptors + clients / 4;
            },
            "the clients' lanes to go");
        if (one_sends) {
            std::size_t received = 0;
            CHECK_OK(weft_recv(rank.worker, &received, sizeof received, WEFT_ANY_PEER, 7,
                               WEFT_EXACT_TAG, nullptr));
            rank.expect(WEFT_OP_RECV);
            CHECK_EQUAL(received, 3U);
        }
        std::set<weft_peer_id> here;
        for (std::size_t event = 0; flags != 0 && event < 2 * clients; ++event) {
            const Entry entry = rank.next();
            CHECK(entry.op == WEFT_OP_PEER_CONNECTED
                      ? here.insert(entry.peer).second
                      : entry.op == WEFT_OP_PEER_LOST && here.erase(entry.peer) == 1);
        }
        CHECK(here.empty());
        rank.expect_nothing();
    });
}

} // namespace

WEFT_TEST(passers_by_leave_only_their_messages_at_a_worker_that_never_polls) {
    come_and_go(0, true);
}

WEFT_TEST(passers_by_are_all_reported_to_a_worker_that_polls_late) {
    come_and_go(WEFT_WORKER_PEER_EVENTS, false);
}
