// Asks the driver what lies at an address. None of this needs a context, or starts the driver.
#pragma once

#include "transport/cuda_common/platform.hpp"

#include <cstdint>
#include <vector>

namespace weft::cuda {

/// One allocation; or, of virtual memory, one mapped chunk.
struct Allocation {
    /// Host memory if the driver does not know the address.
    weft_memory_kind kind = WEFT_MEMORY_HOST;
    int device = -1;
    CUdeviceptr begin = 0;
    CUdeviceptr end = 0;
    /// Never recurs within a process, as addresses do.
    std::uint64_t buffer_id = 0;
    /// Null for virtual and pool memory, which belong to none.
    CUcontext context = nullptr;
    CUmemoryPool pool = nullptr;
    /// The address lies in a reserved range of virtual memory, and nothing is mapped there.
    bool unmapped = false;

    [[nodiscard]] std::size_t size() const { return end - begin; }
};

Allocation allocation_at(CUdeviceptr address);

/// Zero if the driver does not know the address. The cheapest question there is.
std::uint64_t buffer_id_at(CUdeviceptr address);

/// Whether another process can open it: by a legacy handle, or else through a descriptor.
bool is_exportable(const Allocation& allocation);

/// The allocations under a GPU buffer, in order: one, unless it is virtual memory.
Result<std::vector<Allocation>> allocations_under(const void* address, std::size_t length);

/// MemoryProvider::identify.
Status identify(Platform& platform, const void* address, std::size_t length, Identified& result);

} // namespace weft::cuda
