// GPUDirect RDMA: what the driver has to do so that a network adapter can reach GPU memory.
#pragma once

#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

/// MemoryProvider::open_to_adapter.
Result<int> open_to_adapter(Platform& platform, std::byte* address, std::size_t length,
                            MemoryInfo memory, bool dmabuf);

/// MemoryProvider::flush_adapter_writes.
Status flush_adapter_writes(Platform& platform, int device);

} // namespace weft::cuda
