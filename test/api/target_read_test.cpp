// A long put that cannot reach its region is read by the target, or else goes in messages.
#include "api/words.hpp"

#include <dlfcn.h>

using namespace weft::test;

namespace {

/// Rank 1's region is GPU memory that no peer can open.
void with_closed_region(const std::function<void(Rank&, const Window&, weft_key)>& scenario) {
    need_gpus();
    need_transport("cuda_ipc");
    need_messages();
    run_ranks(2, {.settings = {{"PROGRESS", "caller"}}}, [&](Rank& rank) {
        const Buffer buffer = rank.buffer(WEFT_MEMORY_CUDA_VMM, 4 * mib, {.exportable = false});
        buffer.fill(1);
        const Window window = rank.expose(buffer);
        scenario(rank, window, rank.exchange(window.key));
    });
}

} // namespace

WEFT_TEST(gpu_a_long_put_into_a_closed_region_is_read_by_the_target) {
    with_closed_region([](Rank& rank, const Window& window, weft_key key) {
        if (rank.index() == 0) {
            const Buffer source = rank.buffer(WEFT_MEMORY_CUDA, window.size());
            source.fill(2);
            const Way way = chosen(rank, rank.ep(), source.data(), key, mib);
            CHECK_EQUAL(way.protocol, "read");
            CHECK_EQUAL(way.transport, "cuda_ipc");
            CHECK(!way.direct());
            const weft_segment segments[] = {{source.data() + 3, key, 5, mib},
                                             {source.data(), key, 2 * mib, 100},
                                             {source.data() + mib, key, 3 * mib, mib}};
            rank.post(CALL(weft_put_batch(rank.ep(), segments, 3, sizeof segments[0], nullptr)));
            rank.expect(WEFT_OP_PUT);
            source.fill(3);
            const Total read = rank.counted({"put", "read", "cuda_ipc"});
            CHECK_EQUAL(read.count, 2U);
            CHECK_EQUAL(read.bytes, 2 * mib);
            CHECK_EQUAL(rank.counted({"put", "emulated"}).bytes, 100U);
        }
        rank.barrier();
        if (rank.index() == 1) {
            window.check_all(1, {{5, mib, 2, 3}, {2 * mib, 100, 2}, {3 * mib, mib, 2, mib}});
        }
    });
}

WEFT_TEST(gpu_a_put_that_cannot_be_lent_goes_in_messages) {
    with_closed_region([](Rank& rank, const Window& window, weft_key key) {
        if (rank.index() == 0) {
            const Buffer source = rank.buffer(WEFT_MEMORY_CUDA_VMM, mib, {.exportable = false});
            source.fill(2);
            rank.put(rank.ep(), source.data(), mib, key);
            rank.put(rank.ep(), source.data(), mib, key, mib);
            CHECK_EQUAL(rank.counted({"put", "read"}).count, 0U);
            CHECK_EQUAL(rank.counted({"put", "emulated"}).bytes, 2 * mib);
            CHECK_EQUAL(chosen(rank, rank.ep(), source.data(), key, mib).protocol, "emulated");
        }
        rank.barrier();
        if (rank.index() == 1) {
            window.check_all(1, {{0, mib, 2}, {mib, mib, 2}});
        }
    });
}

WEFT_TEST(gpu_a_put_that_the_target_cannot_read_goes_in_messages) {
    need_gpus();
    if (!gpu_is_double()) {
        skip("needs the driver's double, to make a call fail");
    }
    with_closed_region([](Rank& rank, const Window& window, weft_key key) {
        if (rank.index() == 1) {
            constexpr int invalid_value = 1;
            reinterpret_cast<void (*)(const char*, int, int)>(
                dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuda_double_fail"))("cuIpcOpenMemHandle",
                                                                             invalid_value, 100);
        }
        rank.barrier();
        if (rank.index() == 0) {
            const Buffer source = rank.buffer(WEFT_MEMORY_CUDA, mib);
            source.fill(2);
            CHECK_EQUAL(chosen(rank, rank.ep(), source.data(), key, mib).protocol, "read");
            rank.put(rank.ep(), source.data(), mib, key);
            CHECK_EQUAL(rank.counted({"put", "read"}).count, 0U);
            CHECK_EQUAL(rank.counted({"put", "emulated"}).bytes, mib);
            CHECK_EQUAL(chosen(rank, rank.ep(), source.data(), key, mib).protocol, "emulated");
        }
        rank.barrier();
        if (rank.index() == 1) {
            window.check_all(1, {{0, mib, 2}});
        }
    });
}

WEFT_TEST(gpu_a_read_by_the_target_ends_with_its_region_or_its_peer) {
    with_closed_region([](Rank& rank, const Window& window, weft_key key) {
        const Window alias = rank.expose(window);
        const weft_key alias_key = rank.exchange(alias.key);
        const Buffer source = rank.buffer(WEFT_MEMORY_CUDA, mib);
        source.fill(2);
        rank.prepare(rank.ep(), {key, alias_key});
        rank.barrier();
        rank.quiet_barrier();
        if (rank.index() == 1) {
            rank.quiet_barrier();
            // This takes the request, which then waits for the look-up of the loan's guard.
            CHECK_OK(weft_worker_progress(rank.worker));
            CHECK_OK(weft_region_deregister(alias.take_region(), nullptr));
            window.fill(3);
            rank.barrier();
            window.check_all(3);
            rank.barrier();
            rank.await_death();
        }
        CHECK_OK(weft_put(rank.ep(), source.data(), mib, alias_key, 0, nullptr));
        rank.quiet_barrier();
        if (const Entry entry = rank.next(); entry.status != WEFT_OK) { // It may just have got in.
            CHECK_ERROR(entry, WEFT_ERR_INVALID_KEY, "deregistered");
        }
        rank.barrier();
        rank.barrier();
        rank.stop(1);
        CHECK_OK(weft_put(rank.ep(), source.data(), mib, key, 0, nullptr));
        rank.kill(1);
        CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "lost peer");
        rank.expect_nothing();
    });
}
