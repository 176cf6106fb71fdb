// The double's memory. GPU addresses lie in a range that the CPU cannot touch; the bytes are mapped
// at the same offsets in a second range, where the double's own copies find them.
#include "cuda/double/state.hpp"

#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>

namespace cuda_double {
namespace {

constexpr std::size_t address_space = std::size_t{64} << 30;
constexpr std::size_t page = 4096;
constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

CUdeviceptr first_address() {
    static void* const both = mmap(nullptr, 2 * address_space, PROT_NONE, unbacked, -1, 0);
    return reinterpret_cast<CUdeviceptr>(both);
}

bool is_gpu_address(CUdeviceptr address) {
    return address - first_address() < address_space;
}

unsigned char* bytes_at(CUdeviceptr address) {
    return reinterpret_cast<unsigned char*>(address +
                                            (is_gpu_address(address) ? address_space : 0));
}

struct Ledger {
    struct Freed {
        int file;
        std::size_t size;
        int device;
    };

    std::array<std::size_t, gpu_count> used{};
    std::vector<Freed> freed; ///< Still counted, until no importer holds them.

    void settle() {
        std::erase_if(freed, [this](const Freed& entry) {
            if (flock(entry.file, LOCK_EX | LOCK_NB) != 0) {
                return false;
            }
            close(entry.file);
            used.at(entry.device) -= entry.size;
            return true;
        });
    }
};

Ledger& ledger() {
    static auto* one = new Ledger;
    return *one;
}

bool may_touch(const Block& block, CUcontext context, Access access) {
    const unsigned device = 1U << static_cast<unsigned>(context->device);
    switch (block.kind) {
    case Kind::plain:
        return access != Access::kernel || block.context == context ||
               context->peers.contains(block.context);
    case Kind::chunk:
        return access == Access::peer_copy ? block.accessors != 0 : (block.accessors & device) != 0;
    case Kind::pooled:
        return access == Access::peer_copy || (block.pool->accessors & device) != 0;
    default:
        return true;
    }
}

bool is_writable(CUdeviceptr begin, CUdeviceptr end) {
    std::ifstream maps("/proc/self/maps");
    CUdeviceptr from = 0;
    CUdeviceptr to = 0;
    char dash = 0;
    for (std::string rights; maps >> std::hex >> from >> dash >> to >> rights;
         maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
        if (from <= begin && begin < to && rights[1] == 'w') {
            begin = to;
        }
    }
    return begin >= end;
}

CUresult allocate_on_host(Kind kind, std::size_t size, CUdeviceptr* address) {
    DOUBLE_REQUIRE(size != 0);
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, unbacked, -1, 0);
    if (pages == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    const std::lock_guard lock(state().mutex);
    return add_block({.kind = kind,
                      .size = size,
                      .device = current_context()->device,
                      .context = current_context(),
                      .begin = reinterpret_cast<CUdeviceptr>(pages)},
                     address);
}

CUresult remove_if_kind(CUdeviceptr address, Kind kind) {
    const std::lock_guard lock(state().mutex);
    const Block* block = block_at(address);
    DOUBLE_REQUIRE(block != nullptr && block->begin == address && block->kind == kind);
    remove_block(address);
    return CUDA_SUCCESS;
}

template <typename Value>
CUresult answer(void* place, Value value) {
    std::memcpy(place, &value, sizeof value); // NOLINT(bugprone-sizeof-expression)
    return CUDA_SUCCESS;
}

/// Of virtual memory that is the reservation, also where nothing is mapped in it.
std::pair<CUdeviceptr, std::size_t> range_at(CUdeviceptr address, const Block* block) {
    if (block != nullptr && block->kind != Kind::chunk) {
        return {block->begin, block->size};
    }
    const auto after = state().reservations.upper_bound(address);
    if (after != state().reservations.begin()) {
        const auto [begin, size] = *std::prev(after);
        const Block* owner = block_at(begin);
        if (address - begin < size && (owner == nullptr || owner->kind == Kind::chunk)) {
            return {begin, size};
        }
    }
    return {0, 0};
}

CUresult pointer_attribute(CUpointer_attribute attribute, void* place, CUdeviceptr address) {
    const Block* found = block_at(address);
    const Block none{.device = CU_DEVICE_INVALID};
    const Block& block = found != nullptr ? *found : none;
    const bool on_host = block.kind == Kind::pinned || block.kind == Kind::registered;
    const bool exportable = block.backing && block.backing->exportable && !block.backing->imported;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return answer(place, block.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return answer<unsigned>(place, found == nullptr ? 0
                                       : on_host        ? CU_MEMORYTYPE_HOST
                                                        : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return answer<unsigned>(place, block.kind == Kind::managed ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return answer(place, block.device);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return answer(place, block.buffer_id);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return answer(place, range_at(address, found).first);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        return answer(place, range_at(address, found).second);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return answer(place, block.begin);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return answer(place, block.size);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return answer(place, block.pool);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        return answer<unsigned>(place, exportable && block.kind == Kind::plain ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return answer<std::uint64_t>(place, exportable && block.kind != Kind::plain
                                                ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                                : CU_MEM_HANDLE_TYPE_NONE);
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

} // namespace

Backing::~Backing() {
    if (imported) {
        close(file);
    } else {
        ledger().freed.push_back({file, size, device});
        ledger().settle();
    }
}

Block* block_at(CUdeviceptr address) {
    const auto after = state().blocks.upper_bound(address);
    if (after == state().blocks.begin()) {
        return nullptr;
    }
    Block& block = std::prev(after)->second;
    return address - block.begin < block.size ? &block : nullptr;
}

CUdeviceptr reserve_addresses(std::size_t size, std::size_t alignment) {
    const auto aligned = [&](CUdeviceptr at) {
        return (at + alignment - 1) / alignment * alignment;
    };
    CUdeviceptr free = aligned(first_address());
    for (const auto& [begin, taken] : state().reservations) {
        if (begin >= free && begin - free >= size) {
            break;
        }
        free = std::max(free, aligned(begin + taken));
    }
    if (size > address_space || !is_gpu_address(free + size)) {
        return 0;
    }
    state().reservations[free] = size;
    return free;
}

CUresult create_backing(int device, std::size_t size, std::shared_ptr<Backing>& backing) {
    DOUBLE_REQUIRE(size != 0 && is_device(device));
    ledger().settle();
    if (size > gpu_memory - ledger().used.at(device)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    // The name tells an importer which GPU it is.
    const std::string name = "cuda-double-" + std::to_string(state().visible[device]);
    const int file = memfd_create(name.c_str(), MFD_CLOEXEC);
    if (file < 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ledger().used.at(device) += size;
    backing.reset(new Backing{file, size, device});
    return ftruncate(file, static_cast<off_t>(size)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult add_block(Block block, CUdeviceptr* address) {
    if (block.begin == 0) {
        block.begin = reserve_addresses(block.size, page);
    }
    if (block.begin == 0 ||
        (block.backing && mmap(bytes_at(block.begin), block.size, PROT_READ | PROT_WRITE,
                               MAP_SHARED | MAP_FIXED, block.backing->file, 0) == MAP_FAILED)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (block.pool != nullptr) {
        ++block.pool->references;
    }
    block.buffer_id = ++state().serial;
    *address = block.begin;
    state().blocks[*address] = std::move(block);
    return CUDA_SUCCESS;
}

void remove_block(CUdeviceptr begin) {
    const Block& block = state().blocks.at(begin);
    if (block.backing) {
        if (mmap(bytes_at(begin), block.size, PROT_NONE, unbacked | MAP_FIXED, -1, 0) ==
            MAP_FAILED) {
            std::abort();
        }
    } else if (block.kind != Kind::registered) {
        munmap(bytes_at(begin), block.size);
    }
    if (block.kind != Kind::chunk) {
        state().reservations.erase(begin);
    }
    if (block.pool != nullptr) {
        release_pool(block.pool);
    }
    state().blocks.erase(begin);
}

unsigned char* resolve(CUdeviceptr address, std::size_t length, CUcontext context, Access access) {
    const Block* block = block_at(address);
    if (block == nullptr) {
        const bool pageable = access != Access::kernel && address != 0 && !is_gpu_address(address);
        return pageable ? bytes_at(address) : nullptr;
    }
    while (may_touch(*block, context, access)) {
        const CUdeviceptr end = block->begin + block->size;
        if (length <= end - address) {
            return bytes_at(address);
        }
        const Block* next = block_at(end);
        if (block->kind != Kind::chunk || next == nullptr || next->kind != Kind::chunk) {
            break;
        }
        block = next;
    }
    return nullptr;
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** places,
                                CUdeviceptr address) {
    DOUBLE_ENTER(needs_start);
    const std::shared_lock lock(state().mutex);
    for (unsigned index = 0; index < count; ++index) {
        DOUBLE_TRY(pointer_attribute(attributes[index], places[index], address));
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* /*value*/, CUpointer_attribute attribute,
                               CUdeviceptr /*address*/) {
    DOUBLE_ENTER(needs_context);
    return attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// No kernel driver stands behind the double's memory, so its dmabuf is a plain file of that size,
/// which only the double of an adapter takes.
CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, std::size_t size,
                                       CUmemRangeHandleType /*type*/,
                                       unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_context);
    if (!is_gpu_address(address) || address % page != 0 || size % page != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const int file = memfd_create("dmabuf", MFD_CLOEXEC);
    *static_cast<int*>(handle) = file;
    return ftruncate(file, static_cast<off_t>(size)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

extern "C" void* cuda_double_bytes_at(void* address) {
    return bytes_at(reinterpret_cast<CUdeviceptr>(address));
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget /*target*/,
                                    CUflushGPUDirectRDMAWritesScope /*scope*/) {
    DOUBLE_ENTER(needs_context);
    return CUDA_SUCCESS;
}

/// It counts what this process has allocated, until the last importer has let go of it; and what
/// this process keeps occupied by mapping it.
CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
    DOUBLE_ENTER(needs_context);
    const std::lock_guard lock(state().mutex);
    ledger().settle();
    *total = gpu_memory;
    const int device = current_context()->device;
    std::size_t used = ledger().used.at(device);
    for (const auto& [begin, block] : state().blocks) {
        used += block.backing && block.backing->imported && block.device == device ? block.size : 0;
    }
    *free = gpu_memory - std::min(used, gpu_memory);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    const std::lock_guard lock(state().mutex);
    Block block{Kind::plain, size, current_context()->device, current_context()};
    DOUBLE_TRY(create_backing(block.device, size, block.backing));
    block.backing->exportable = true;
    return add_block(std::move(block), address);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    return size > gpu_memory ? CUDA_ERROR_OUT_OF_MEMORY
                             : allocate_on_host(Kind::managed, size, address);
}

/// Unlike the real one it waits for no stream, so that work on freed memory faults.
CUresult cuMemFree(CUdeviceptr address) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    const std::lock_guard lock(state().mutex);
    Block* block = block_at(address);
    DOUBLE_REQUIRE(block != nullptr && block->begin == address);
    DOUBLE_REQUIRE(block->kind == Kind::managed || block->kind == Kind::pooled ||
                   (block->kind == Kind::plain && !block->backing->imported));
    if (--block->opens == 0) {
        remove_block(address);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    CUdeviceptr address = 0;
    DOUBLE_TRY(allocate_on_host(Kind::pinned, size, &address));
    *pointer = reinterpret_cast<void*>(address);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    return remove_if_kind(reinterpret_cast<CUdeviceptr>(pointer), Kind::pinned);
}

CUresult cuMemHostRegister(void* pointer, std::size_t size, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    auto begin = reinterpret_cast<CUdeviceptr>(pointer);
    DOUBLE_REQUIRE(size != 0 && is_writable(begin, begin + size));
    const std::lock_guard lock(state().mutex);
    const Block* overlap = block_at(begin);
    if (const auto next = state().blocks.lower_bound(begin);
        next != state().blocks.end() && next->first - begin < size) {
        overlap = &next->second;
    }
    if (overlap != nullptr) {
        return overlap->kind == Kind::registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                 : CUDA_ERROR_INVALID_VALUE;
    }
    return add_block({.kind = Kind::registered,
                      .size = size,
                      .device = current_context()->device,
                      .context = current_context(),
                      .begin = begin},
                     &begin);
}

CUresult cuMemHostUnregister(void* pointer) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    wait_while_held();
    return remove_if_kind(reinterpret_cast<CUdeviceptr>(pointer), Kind::registered);
}
