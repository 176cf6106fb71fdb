#include "transport/cuda_common/pointer.hpp"

#include <algorithm>
#include <array>

namespace weft::cuda {
namespace {

/// The answer is zero where the driver has none.
template <typename Value>
Value attribute_at(CUpointer_attribute attribute, CUdeviceptr address) {
    Value value{};
    void* place = &value;
    driver.cuPointerGetAttributes(1, &attribute, &place, address);
    return value;
}

Status runs_off(const Allocation& last, CUdeviceptr address, std::size_t length) {
    return Status::error(
        WEFT_ERR_OUT_OF_RANGE, "cuda: a buffer of ", length, " bytes runs ",
        length - (last.end - address), " past the end of its ", kind_name(last.kind),
        last.kind == WEFT_MEMORY_CUDA_VMM ? " mapping" : " allocation", " on GPU ", last.device);
}

/// Calls `visit` for each further chunk of a buffer that starts in `first`.
template <typename Visit>
Status visit_further_chunks(const Allocation& first, CUdeviceptr address, std::size_t length,
                            Visit visit) {
    for (Allocation last = first; last.end - address < length;) {
        // Only virtual memory may go on: other neighbours are strangers that happen to touch.
        const Allocation next =
            last.kind == WEFT_MEMORY_CUDA_VMM ? allocation_at(last.end) : Allocation();
        if (next.kind != WEFT_MEMORY_CUDA_VMM) {
            return runs_off(last, address, length);
        }
        visit(next);
        last = next;
    }
    return {};
}

/// Whether a kernel in the GPU's primary context can read and write the memory without a fault.
bool kernels_reach(Platform& platform, const Allocation& allocation) {
    Gpu* gpu = platform.find(allocation.device);
    if (gpu == nullptr) {
        return false;
    }
    switch (allocation.kind) {
    case WEFT_MEMORY_CUDA_POOL:
        return true;
    case WEFT_MEMORY_CUDA_VMM: {
        const CUmemLocation location = gpu->location();
        unsigned long long access = 0;
        return driver.cuMemGetAccess(&access, &location, allocation.begin) == CUDA_SUCCESS &&
               access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    }
    case WEFT_MEMORY_CUDA_MANAGED:
        // Without this, the CPU faults on all managed memory while any kernel runs.
        return gpu->has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) &&
               gpu->is_primary(allocation.context);
    default:
        return gpu->is_primary(allocation.context);
    }
}

Identified describe(Platform& platform, const Allocation& allocation) {
    const int device = allocation.kind == WEFT_MEMORY_PINNED ? -1 : allocation.device;
    return {
        {allocation.kind, static_cast<std::int16_t>(device), !kernels_reach(platform, allocation)},
        allocation.begin,
        allocation.end};
}

/// The allocations that a thread met last. The driver still confirms each use by the buffer id, but
/// that one attribute takes 68 ns where fourteen take 139 (H200, driver 580).
struct Recent {
    struct Entry {
        Identified identified;
        std::uint64_t buffer_id = 0;
    };

    std::array<Entry, 8> entries;
    std::size_t oldest = 0;
};
thread_local constinit Recent recent;

Status identify_afresh(Platform& platform, CUdeviceptr address, std::size_t length,
                       Identified& result) {
    result = {};
    const Allocation first = allocation_at(address);
    if (first.unmapped) {
        return Status::error(WEFT_ERR_OUT_OF_RANGE, "cuda: the buffer lies in reserved virtual "
                                                    "memory where nothing is mapped");
    }
    if (first.kind == WEFT_MEMORY_HOST ||
        (first.kind == WEFT_MEMORY_PINNED && length > first.end - address)) {
        return {};
    }
    result = describe(platform, first);
    if (length <= first.end - address) {
        recent.entries[recent.oldest++ % recent.entries.size()] = {result, first.buffer_id};
        return {};
    }
    return visit_further_chunks(first, address, length, [&](const Allocation& chunk) {
        result.end = chunk.end;
        if (chunk.device != first.device || !kernels_reach(platform, chunk)) {
            result.memory.driver_copies_only = true;
        }
    });
}

} // namespace

Allocation allocation_at(CUdeviceptr address) {
    Allocation found;
    unsigned type = 0;
    unsigned managed = 0;
    std::size_t size = 0;
    std::array attributes = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_BUFFER_ID,
        CU_POINTER_ATTRIBUTE_CONTEXT,        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    std::array<void*, attributes.size()> places = {&type,          &managed,   &found.device,
                                                   &found.begin,   &size,      &found.buffer_id,
                                                   &found.context, &found.pool};
    // It fails, within 10 ns, until the program has started the driver.
    if (driver.cuPointerGetAttributes(attributes.size(), attributes.data(), places.data(),
                                      address) != CUDA_SUCCESS ||
        type == 0) {
        return {.unmapped = size != 0};
    }
    found.end = found.begin + size;
    if (managed != 0) {
        found.kind = WEFT_MEMORY_CUDA_MANAGED;
    } else if (type == CU_MEMORYTYPE_HOST) {
        found.kind = WEFT_MEMORY_PINNED;
    } else if (found.pool != nullptr) {
        found.kind = WEFT_MEMORY_CUDA_POOL;
    } else {
        found.kind = found.context != nullptr ? WEFT_MEMORY_CUDA : WEFT_MEMORY_CUDA_VMM;
    }

    if (found.context == nullptr && found.pool == nullptr) {
        // The range is the whole reservation, holes and all.
        const auto base =
            attribute_at<CUdeviceptr>(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address);
        const auto mapped = attribute_at<std::size_t>(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, address);
        if (address - base < mapped) {
            found.begin = std::max(found.begin, base);
            found.end = std::min(found.end, base + mapped);
        }
    }
    return found;
}

std::uint64_t buffer_id_at(CUdeviceptr address) {
    return attribute_at<std::uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, address);
}

bool is_exportable(const Allocation& allocation) {
    if (allocation.kind == WEFT_MEMORY_CUDA) {
        return attribute_at<unsigned>(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                      allocation.begin) != 0;
    }
    return (attribute_at<std::uint64_t>(CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
                                        allocation.begin) &
            by_descriptor) != 0;
}

Result<std::vector<Allocation>> allocations_under(const void* address, std::size_t length) {
    const Allocation first = allocation_at(device_address(address));
    if (!MemoryInfo{first.kind}.on_gpu()) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "cuda: the buffer is not GPU memory (has it been freed?)");
    }
    std::vector<Allocation> all{first};
    WEFT_TRY(visit_further_chunks(first, device_address(address), length,
                                  [&](const Allocation& chunk) { all.push_back(chunk); }));
    return all;
}

Status identify(Platform& platform, const void* address, std::size_t length, Identified& result) {
    const CUdeviceptr start = device_address(address);
    for (Recent::Entry& entry : recent.entries) {
        const Identified& known = entry.identified;
        if (start >= known.begin && start < known.end && length <= known.end - start) {
            if (buffer_id_at(start) == entry.buffer_id) [[likely]] {
                result = known;
                return {};
            }
            entry = {};
        }
    }
    return identify_afresh(platform, start, length, result);
}

} // namespace weft::cuda
