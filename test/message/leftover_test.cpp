// Work that is unfinished, or never will be, harms no other and is freed in the end.
#include "message/pair.hpp"

namespace weft::test {
namespace {

WEFT_TEST(leftover_knowledge_of_a_buffer_lets_no_null_one_through) {
    Pair pair(over("tcp"));
    const weft_key key = pair.window.key;
    pair.side.get(pair.ep, pair.local.data(), 8, key);
    CHECK_OK(weft_get(pair.ep, pair.local.data(), 8, key, 0, nullptr));
    CHECK_ERROR(weft_get(pair.ep, nullptr, 8, key, 0, nullptr), WEFT_ERR_INVALID_ARGUMENT, "null");
    CHECK_OK(weft_get(pair.ep, pair.local.data(), 8, key, 0, nullptr));
    CHECK_ERROR(weft_put(pair.ep, nullptr, 8, key, 0, nullptr), WEFT_ERR_INVALID_ARGUMENT, "null");
    pair.side.expect(WEFT_OP_GET);
    pair.side.expect(WEFT_OP_GET);
}

WEFT_TEST(leftover_keys_go_with_their_worker) {
    std::weak_ptr<RemoteRegion> region;
    {
        const Pair pair(over("tcp"));
        RemoteKey& key = *connection_of(pair.ep).part<RemoteKeys>().find(pair.window.key);
        key.use(); // As an operation does that waits for the user's stream.
        region = key.region;
    }
    CHECK(region.expired());
}

WEFT_TEST(leftover_losses_are_told_after_an_exception) {
    struct Thrower final : KeyWatcher {
        void withdrawn(weft_key /*key*/) override {}
        void lost(const Status& /*why*/) override { throw std::bad_alloc(); }
    } thrower;
    Pair pair(over("tcp"));
    const Side third(over("tcp"));
    const std::array eps = {pair.ep, pair.side.connect(third.address())};
    pair.side.prepare(eps[1]);
    for (weft_ep* ep : eps) {
        CHECK_OK(weft_recv(pair.side.worker, nullptr, 0, weft_ep_peer(ep), 0, 0, nullptr));
    }
    connection_of(eps[0]).part<RemoteKeys>().watch(thrower);
    for (weft_ep* ep : eps) {
        connection_of(ep).cut(Status::error(WEFT_ERR_CANCELED, "cut"));
    }

    try {
        pair.worker().connections().attend();
        FAIL("the watcher has not been told");
    } catch (const std::bad_alloc&) {
        pair.worker().connections().attend();
    }
    for (weft_ep* ep : eps) {
        CHECK(connection_of(ep).state() == Connection::State::closed);
        CHECK_ERROR(pair.side.next(), WEFT_ERR_CANCELED, "cut");
    }
}

WEFT_TEST(leftover_steps_of_a_group_that_both_members_destroy_end) {
    Setup setup = over("tcp"); // The steps go by rendezvous.
    setup.settings.emplace_back("COLLECTIVE_ALGORITHM", "doubling");
    const std::array data = {Buffer(WEFT_MEMORY_HOST, 4 * kib), Buffer(WEFT_MEMORY_HOST, 4 * kib)};
    Pair pair(setup);
    const std::array sides = {&pair.side, &pair.target};
    const std::array addresses = {pair.side.address(), pair.target.address()};
    const std::array eps = {pair.ep, pair.target.connect(addresses[0])};
    std::array<weft_group*, 2> groups{};
    for (const std::size_t rank : {0, 1}) {
        CHECK_OK(weft_group_create(sides[rank]->worker, addresses.data(), 2, WEFT_ADDRESS_SIZE,
                                   nullptr, &groups[rank]));
        CHECK_OK(weft_barrier(groups[rank], nullptr));
    }
    for (Side* side : sides) {
        side->expect(WEFT_OP_BARRIER);
    }

    for (const std::size_t rank : {0, 1}) {
        data[rank].fill(rank);
        CHECK_OK(weft_allreduce(groups[rank], data[rank].data(), data[rank].data(), 4 * kib,
                                WEFT_TYPE_UINT8, WEFT_REDUCE_SUM, nullptr));
        CHECK_OK(weft_group_destroy(groups[rank]));
        CHECK(connection_of(eps[rank]).holds() > 0);
    }
    for (const std::size_t rank : {0, 1}) {
        CHECK_ERROR(sides[rank]->next(), WEFT_ERR_CANCELED, "destroyed");
        sides[rank]->poll_until([&] { return connection_of(eps[rank]).holds() == 0; },
                                "its step's send to end");
    }
}

} // namespace
} // namespace weft::test
