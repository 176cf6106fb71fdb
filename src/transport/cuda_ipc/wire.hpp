// What cuda_ipc sends. An exported range is a WireExport followed by, for its kind:
//   cuda       a WireChunk and a CUipcMemHandle
//   cuda-pool  a WireChunk and a CUmemPoolPtrExportData; and the pool's descriptor
//   cuda-vmm   a WireChunk for each chunk; and a descriptor for each
#pragma once

#include <weft/transport/iface.hpp>

#include <cuda.h>

#include <cstdint>

namespace weft::cuda {

struct WireOffer {
    std::uint32_t version = 1;
};
static_assert(sizeof(WireOffer) == 4);

struct WireExport {
    GpuUuid gpu;
    std::uint64_t offset; ///< Of the range in the first chunk.
    std::uint32_t kind;
    std::uint32_t chunk_count;
};
static_assert(sizeof(WireExport) == 32);

/// An allocation, or one chunk of virtual memory.
struct WireChunk {
    std::uint64_t buffer_id;
    std::uint64_t size;

    auto operator<=>(const WireChunk&) const = default;
};
static_assert(sizeof(WireChunk) == 16);
static_assert(sizeof(CUipcMemHandle) == 64 && sizeof(CUmemPoolPtrExportData) == 64);

/// A part of a cudaMalloc allocation, lent for one operation.
struct WireLoan {
    GpuUuid gpu;
    WireChunk chunk;
    /// Where the allocation lies in the lender. One that it overlaps must have been freed.
    std::uint64_t owner_address;
    std::uint64_t offset;
    CUipcMemHandle handle;
};
static_assert(sizeof(WireLoan) == 112 && sizeof(WireLoan) <= sizeof(Loan::bytes));

} // namespace weft::cuda
