// The kernel that does many copies in one launch. Its list of pieces lies in pinned host memory.
#include "transport/cuda_common/copy_piece.hpp"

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
