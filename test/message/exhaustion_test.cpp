// Without memory, a destructor does not abort, and a call that fails leaves nothing behind.
#include "base/block_pool.hpp"
#include "collective/workshop.hpp"
#include "message/pair.hpp"
#include "protocol/message/bounce.hpp"
#include "support/starvation.hpp"
#include "transport/shm/iface.hpp"

namespace weft::test {
namespace {

/// A region that a peer has looked up can be retired only by the service thread.
template <typename Owner>
void check_withdraws_without_memory(std::optional<Owner>& owner, Engine& engine, weft_key key) {
    CHECK(engine.regions.find(key).ok());
    starved([&] { owner.reset(); });
    CHECK(!engine.regions.find(key).ok());
}

WEFT_TEST(without_memory_a_pool_keeps_its_count) {
    for (std::size_t granted = 0; granted < 3; ++granted) {
        Pool<int> pool;
        try {
            starved([&] { pool.take(); }, granted);
            FAIL("a first object takes three allocations");
        } catch (const std::bad_alloc&) {
            CHECK_EQUAL(pool.in_use(), 0U);
        }
    }
}

WEFT_TEST(without_memory_a_block_can_be_given_back) {
    BlockPool pool;
    BlockPool::Block block = pool.take(100);
    starved([&] { pool.give_back(block); });
    CHECK(block.bytes == nullptr);
}

WEFT_TEST(without_memory_a_shm_endpoint_keeps_no_place_on_the_bell) {
    const Capabilities capabilities;
    Result<shm::Bell> bell = shm::Bell::create();
    CHECK(bell.ok());
    shm::ShmIface iface(capabilities, std::move(*bell));
    const auto make_offer = [&] {
        Parcel offer;
        CHECK(iface.accept_peer({.neighbour = true}, offer).ok());
        return std::move(offer.bytes);
    };
    const auto first = make_offer();
    for (std::size_t granted = 0;; ++granted) {
        try {
            CHECK(starved(make_offer, granted) == first && granted > 0);
            return;
        } catch (const std::bad_alloc&) {
            CHECK(make_offer() == first);
        }
    }
}

WEFT_TEST(without_memory_a_lender_goes) {
    const Pair pair(over("tcp"));
    const Window own = pair.side.window(WEFT_MEMORY_HOST, 8, 1);
    const auto& region = *static_cast<Region*>(*own.region);
    Connection& connection = connection_of(pair.ep);
    std::optional<Lender> lender(connection);
    Lent lent;
    CHECK(lender->lend_from(region, connection.message_slot, region.range, lent).ok());
    LoanTerms terms{};
    CHECK(read_exactly(lent.view(), terms));
    check_withdraws_without_memory(lender, connection.engine, terms.guard);
}

WEFT_TEST(without_memory_a_bounce_area_goes) {
    const Side side(over("tcp"));
    Engine& engine = static_cast<Worker*>(side.worker)->engine();
    std::optional<message::BounceArea> area(engine);
    area->take(1, 0); // It has its region even where no driver pins that.
    check_withdraws_without_memory(area, engine, area->region().key);
}

WEFT_TEST(without_memory_the_scratch_of_collectives_goes) {
    const Side side(over("tcp"));
    auto& worker = *static_cast<Worker*>(side.worker);
    std::optional<collective::Workshop> workshop(worker);
    collective::Workshop::Taken scratch;
    CHECK(workshop->provide(scratch, {WEFT_MEMORY_SHARED}, 4096).ok());
    const weft_key key = scratch->bytes.region->key;
    scratch.reset();
    check_withdraws_without_memory(workshop, worker.engine(), key);
}

WEFT_TEST(without_memory_an_endpoint_gives_up_its_keys) {
    Pair pair(over("tcp"));
    CHECK_EQUAL(starved(CALL(weft_ep_destroy(pair.ep))), WEFT_OK);
    pair.side.get(pair.side.connect(pair.target.address()), pair.local.data(), 8, pair.window.key);
    pair.local.check_all(1);
}

WEFT_TEST(without_memory_a_look_up_leaves_its_key_usable) {
    Pair pair(over("tcp"));
    auto& keys = connection_of(pair.ep).part<RemoteKeys>();
    for (std::size_t granted = 0;; ++granted) {
        const Window window = pair.target.window(WEFT_MEMORY_HOST, 8, granted);
        try {
            CHECK(starved([&] { return keys.look_up(window.key).ok(); }, granted) && granted > 0);
            return;
        } catch (const std::bad_alloc&) {
            pair.side.get(pair.ep, pair.local.data(), 8, window.key);
            pair.local.check_all(granted);
        }
    }
}

WEFT_TEST(without_memory_an_operation_keeps_no_place_among_those_in_flight) {
    constexpr int first_ring = 64;
    Setup setup = over("tcp");
    setup.settings.emplace_back("MAX_OPERATIONS", "1");
    Pair pair(setup);
    const weft_key key = pair.window.key;
    const std::vector<weft_segment> batch(100, {pair.local.data(), key, 0, 8});
    // The first chooses the route, and the second takes the short way.
    pair.side.get(pair.ep, pair.local.data(), 8, key);
    pair.side.get(pair.ep, pair.local.data(), 8, key);
    for (int entry = 0; entry < first_ring; ++entry) {
        CHECK_OK(weft_ep_flush(pair.ep, nullptr));
    }

    // With its one place kept, the next call would return WEFT_AGAIN.
    for (const Side::Call& call :
         {Side::Call(CALL(weft_get_batch(pair.ep, batch.data(), 100, sizeof batch[0], nullptr))),
          Side::Call(CALL(weft_get(pair.ep, pair.local.data(), 8, key, 0, nullptr))),
          Side::Call(CALL(weft_ep_flush(pair.ep, nullptr)))}) {
        CHECK_EQUAL(starved(call), WEFT_ERR_NO_MEMORY);
    }
    CHECK_EQUAL(weft_ep_flush(pair.ep, nullptr), WEFT_OK);
}

WEFT_TEST(without_memory_a_half_made_group_holds_no_queue_and_calls_nobody) {
    Pair pair(over("tcp"));
    const auto listening =
        sized(weft_listener_params{.flags = WEFT_LISTENER_AGGREGATOR, .secret = "a test's secret"});
    weft_listener* listener = nullptr;
    CHECK_OK(weft_listener_create(pair.target.worker, "127.0.0.1:0", &listening, &listener));
    const std::string place = "127.0.0.1:" + show(weft_listener_port(listener));
    const WorkerAddress own = pair.side.address();

    const auto can_make_group = [&](std::size_t granted) {
        auto params =
            sized(weft_group_params{.aggregators = place.c_str(), .secret = listening.secret});
        CHECK_OK(weft_cq_create(pair.side.worker, nullptr, &params.cq));
        weft_group* group = nullptr;
        const weft_status status =
            starved(CALL(weft_group_create(pair.side.worker, &own, 1, sizeof own, &params, &group)),
                    granted);
        if (status == WEFT_OK) {
            CHECK_OK(weft_barrier(group, nullptr));
            pair.side.expect(WEFT_OP_BARRIER, params.cq);
            return true;
        }
        CHECK_EQUAL(status, WEFT_ERR_NO_MEMORY);
        CHECK_OK(weft_cq_destroy(params.cq));
        return false;
    };
    // Twice, since what the first failures leave made lets later tries skip some allocations.
    for (int sweep = 0; sweep < 2; ++sweep) {
        std::size_t granted = 0;
        while (!can_make_group(granted)) {
            ++granted;
        }
        CHECK(granted > 0);
    }
}

} // namespace
} // namespace weft::test
