// GPU memory that a peer has opened for a message goes back to the GPU.
#include "field/field.hpp"

using namespace weft::test;

namespace {

/// Leaves room for what Weft and the driver keep for good: streams, kernels and their stacks.
bool has_come_back(std::size_t free_before) {
    return gpu_free_bytes() + (gpu_is_double() ? 256 * kib : 32 * mib) >= free_before;
}

/// Only the ends are filled and checked, since gibibytes would take minutes through the host.
void pass_ends(Rank& rank, const Buffer& buffer, std::uint64_t seed) {
    const std::array ends = {Patch{0, 4 * kib, seed},
                             Patch{buffer.size() - 4 * kib, 4 * kib, seed}};
    if (rank.index() == 1) {
        buffer.fill(ends[0]);
        buffer.fill(ends[1]);
        rank.post(CALL(weft_send(rank.ep(), buffer.data(), buffer.size(), 0, nullptr)));
        rank.expect(WEFT_OP_SEND);
        return;
    }
    CHECK_OK(weft_recv(rank.worker, buffer.data(), buffer.size(), WEFT_ANY_PEER, 0, 0, nullptr));
    CHECK_EQUAL(rank.expect(WEFT_OP_RECV).length, buffer.size());
    buffer.check(ends[0]);
    buffer.check(ends[1]);
}

/// The receiver opens the sender's buffer, and keeps it open for a while.
Setup by_reading(const char* idle_time) {
    need_gpus();
    need_transport("cuda_ipc");
    return {.settings = {{"RNDV_THRESHOLD", "1000"},
                         {"RNDV_PROTOCOL", "read"},
                         {"CUDA_MAPPING_IDLE", idle_time}}};
}

std::size_t free_bytes_at_rest(Rank& rank) {
    rank.barrier();
    const std::size_t bytes = gpu_free_bytes();
    rank.barrier();
    return bytes;
}

} // namespace

WEFT_TEST_WITHIN(gpu_200_buffers_that_are_sent_and_freed_arrive_fresh_and_are_not_held, 180) {
    run_ranks(2, by_reading("2s"), [](Rank& rank) {
        // The double's memory is the host's, and every page of it costs a fault.
        const std::size_t unit = gpu_is_double() ? 512 * kib : 64 * mib;
        const Buffer lasting(WEFT_MEMORY_CUDA, unit);
        pass_ends(rank, lasting, 0); // It brings what is made only once.
        const std::size_t before = free_bytes_at_rest(rank);
        for (std::size_t round = 1; round <= 200; ++round) {
            pass_ends(rank, Buffer(WEFT_MEMORY_CUDA, (1 + round * 5 % 8) * unit), round);
        }
        CHECK(rank.index() == 1 || rank.counted({.transport = "cuda_ipc"}).count == 201);
        rank.poll_until([&] { return has_come_back(before); }, "GPU memory to come back");
        rank.barrier();
    });
}

WEFT_TEST_WITHIN(gpu_a_killed_owners_memory_is_free_within_5_s, 180) {
    const Setup setup = by_reading("86400s");
    check_in_time(5s, [&](Stopwatch& watch) {
        run_ranks(2, setup, [&](Rank& rank) {
            const std::size_t size = gpu_is_double() ? 32 * mib : 4 * gib;
            const Buffer own(WEFT_MEMORY_CUDA, rank.index() == 0 ? size : mib);
            const std::size_t before = free_bytes_at_rest(rank);
            if (rank.index() == 1) {
                // It is open to the other both as a region and as a message.
                const Window window = rank.expose(Buffer(WEFT_MEMORY_CUDA, size));
                pass_ends(rank, window, 1);
                rank.send(0, window.key);
                rank.await_death();
            }
            pass_ends(rank, own, 1);
            rank.get(rank.ep(), own.data(), size, rank.receive<weft_key>(1));
            CHECK_EQUAL(rank.counted({.transport = "cuda_ipc"}).bytes, 2 * size);
            CHECK(!has_come_back(before));
            CHECK_OK(weft_recv(rank.worker, nullptr, 0, weft_ep_peer(rank.ep()), 0, 0, nullptr));
            watch.start();
            rank.kill(1);
            CHECK_ERROR(rank.next(), WEFT_ERR_PEER_LOST, "peer");
            rank.poll_until([&] { return has_come_back(before); }, "GPU memory to come back");
            watch.stop();
        });
    });
}
