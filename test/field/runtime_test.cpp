// Memory from CUDA's runtime, which this program links statically: no library could hook its calls.
#include "field/field.hpp"

#include <cuda_runtime_api.h>

using namespace weft::test;

namespace {

constexpr std::size_t size = 300'000;
constexpr std::size_t inside = 1'001;

/// One of each of the runtime's allocators. They last as long as the process.
std::vector<std::pair<weft_memory_kind, std::byte*>> allocate_each() {
    std::array<void*, 4> made{};
    CHECK_EQUAL(cudaMalloc(made.data(), inside + size), cudaSuccess);
    CHECK_EQUAL(cudaMallocAsync(&made[1], inside + size, nullptr), cudaSuccess);
    CHECK_EQUAL(cudaMallocManaged(&made[2], inside + size), cudaSuccess);
    CHECK_EQUAL(cudaMallocHost(&made[3], inside + size), cudaSuccess);
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
    const auto within = [&](std::size_t index) {
        return static_cast<std::byte*>(made[index]) + inside;
    };
    return {{WEFT_MEMORY_CUDA, within(0)},
            {WEFT_MEMORY_CUDA_POOL, within(1)},
            {WEFT_MEMORY_CUDA_MANAGED, within(2)},
            {WEFT_MEMORY_PINNED, within(3)}};
}

void pass(Rank& rank, std::byte* memory, std::uint64_t seed) {
    const Buffer host(WEFT_MEMORY_HOST, size);
    host.fill(rank.index() == 0 ? seed : 0);
    CHECK_EQUAL(cudaMemcpy(memory, host.data(), size, cudaMemcpyDefault), cudaSuccess);
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
    rank.post(CALL(rank.index() == 0
                       ? weft_send(rank.ep(), memory, size, 0, nullptr)
                       : weft_recv(rank.worker, memory, size, WEFT_ANY_PEER, 0, 0, nullptr)));
    rank.expect(rank.index() == 0 ? WEFT_OP_SEND : WEFT_OP_RECV);
    CHECK_EQUAL(cudaMemcpy(host.data(), memory, size, cudaMemcpyDefault), cudaSuccess);
    host.check_all(seed);
}

} // namespace

WEFT_TEST_WITHIN(gpu_pointers_of_a_static_runtime_are_known_whenever_they_were_made, 120) {
    need_gpus();
    run_processes(2, [](const Process& process) {
        if (gpu_is_double()) {
            skip("CUDA's runtime needs the real driver");
        }
        std::uint64_t seed = 0;
        for (const char* transports : {"all", "^cuda_copy,cuda_ipc"}) {
            const auto earlier = allocate_each();
            Rank rank(process, {.settings = {{"TRANSPORTS", transports}}});
            for (const auto& allocations : {earlier, allocate_each()}) {
                for (const auto& [kind, memory] : allocations) {
                    set_subject(std::string(transports) + ", " + weft_memory_kind_name(kind));
                    weft_memory_kind found{};
                    CHECK_OK(weft_mem_query(rank.context, memory, &found, nullptr));
                    CHECK_EQUAL(found, kind);
                    pass(rank, memory, ++seed);
                }
            }
            rank.barrier();
        }
    });
}
