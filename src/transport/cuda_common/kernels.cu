// The kernels that do many copies, or many atomics, in one launch, from lists in pinned host
// memory; the one that does a channel's operation in stream order; and the one that reduces.
#include "transport/cuda_common/atomic_apply.hpp"
#include "transport/cuda_common/copy_piece.hpp"
#include "transport/cuda_common/reduce_kernel.hpp"
#include "transport/cuda_common/stream_kernel.hpp"

using namespace weft::cuda;

extern "C" __global__ void __launch_bounds__(copy_kernel_threads)
    weft_copy_pieces(const Piece* pieces) {
    // One warp fetches the piece for all: each warp's read would cross the PCI bus again.
    __shared__ uint64_t fields[3];
    if (threadIdx.x < 3) {
        fields[threadIdx.x] = reinterpret_cast<const uint64_t*>(pieces + blockIdx.x)[threadIdx.x];
    }
    __syncthreads();
    copy_share(reinterpret_cast<unsigned char*>(fields[0]),
               reinterpret_cast<const unsigned char*>(fields[1]), static_cast<uint32_t>(fields[2]),
               threadIdx.x);
}

extern "C" __global__ void __launch_bounds__(atomic_kernel_threads)
    weft_apply_atomics(AtomicStep* steps, unsigned count) {
    // All threads carry the list across the PCI bus and back; one applies it, to keep the order.
    __shared__ AtomicStep near[max_atomic_steps];
    if (threadIdx.x < count) {
        near[threadIdx.x] = steps[threadIdx.x];
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned index = 0; index < count; ++index) {
            // Without a fence, only a thread's accesses to one word are seen in order.
            if (index != 0 && near[index].word != near[index - 1].word) {
                __threadfence_system();
            }
            near[index].value = apply_step(reinterpret_cast<void*>(near[index].word), near[index]);
        }
    }
    __syncthreads();
    if (threadIdx.x < count) {
        steps[threadIdx.x].value = near[threadIdx.x].value;
    }
}

extern "C" __global__ void __launch_bounds__(stream_kernel_threads)
    weft_stream_operation(weft::StreamOperation operation) {
    run_stream_operation(operation, weft::device::Block(), blockIdx.x, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(reduce_kernel_threads) weft_reduce(ReduceStep step) {
    reduce_share(step, blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x);
}
