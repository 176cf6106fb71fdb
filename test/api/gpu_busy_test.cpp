// The driver makes some calls wait for a program's running kernels. Its peers must not wait too.
#include "api/scenario.hpp"

#include <optional>

using namespace weft::test;

namespace {

void begin_deregistration(Rank& rank, const Window& window) {
    const auto params = sized(weft_op_params{.cq = rank.cq()});
    CHECK_OK(weft_region_deregister(window.take_region(), &params));
}

/// Rank 0 copies from its `local` memory to rank 1's `remote` memory, and then runs a kernel.
/// Meanwhile both regions go, and rank 0's service thread must still answer a look-up.
void check_regions_going(Rank& rank, weft_memory_kind local, weft_memory_kind remote) {
    set_subject(std::string(weft_memory_kind_name(local)) + " to " + weft_memory_kind_name(remote));
    const bool busy = rank.index() == 0;
    const Window going = rank.window(busy ? local : remote, mib, 0);
    const Window staying = rank.window(WEFT_MEMORY_HOST, 64, 0);
    const auto keys = rank.exchange(std::array{going.key, staying.key});
    std::optional<RunningKernel> kernel;
    if (busy) {
        rank.put(rank.ep(), going.data(), mib, keys[0]);
        kernel.emplace();
    } else {
        rank.prepare(rank.ep(), {keys[0]});
    }
    rank.barrier();
    begin_deregistration(rank, going);
    if (!busy) {
        rank.expect(WEFT_OP_DEREGISTER);
    }
    rank.barrier();
    if (!busy) {
        rank.poll_for(20ms);
        round_trip(rank, rank.ep(), keys[1]);
    }
    rank.barrier();
    kernel.reset();
    if (busy) {
        rank.expect(WEFT_OP_DEREGISTER);
    }
    rank.barrier();
}

} // namespace

WEFT_TEST(gpu_a_running_kernel_does_not_stop_the_service_thread) {
    need_gpus();
    need_transport("cuda_ipc");
    need_transport("shm");
    run_ranks(2, [](Rank& rank) {
        const Buffer starts_the_gpu = rank.buffer(WEFT_MEMORY_CUDA, 64);
        check_regions_going(rank, WEFT_MEMORY_CUDA, WEFT_MEMORY_SHARED); // Pins the mapping.
        check_regions_going(rank, WEFT_MEMORY_HOST, WEFT_MEMORY_CUDA);   // Pins the local region.
    });
}
