// What the copier's copies cost, for the selector.
#pragma once

#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

/// Of a copy between GPU memory and memory of any kind. `gpu` may be null, or a GPU that the
/// program does not use; then the figures are those of a typical one.
Cost host_copy_cost(const Gpu* gpu, weft_memory_kind host_kind);

/// Within one GPU, or with peer access between two. Either may be null.
Cost gpu_copy_cost(const Gpu* one, const Gpu* other);

/// MemoryProvider::copy_cost: between two GPUs, it assumes no peer access.
Cost copy_cost(Platform& platform, MemoryInfo to, MemoryInfo from);

} // namespace weft::cuda
