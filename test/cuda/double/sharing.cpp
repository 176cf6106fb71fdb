// The double's three ways to share memory between processes: legacy IPC, virtual memory and pools.
#include "cuda/double/state.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace cuda_double {
namespace {

constexpr std::size_t granule = std::size_t{2} << 20;

/// Inside a legacy handle, or a pool pointer's export data. A pool's descriptor holds one too.
struct Ticket {
    pid_t owner;
    int file;
    ino_t inode; ///< Tells a stale ticket, whose descriptor has been reused.
    std::uint64_t pool_serial;
    int gpu;
};
static_assert(sizeof(Ticket) <= sizeof(CUipcMemHandle));

struct ChunkHandle {
    std::shared_ptr<Backing> backing;
};

ChunkHandle* chunk_of(CUmemGenericAllocationHandle handle) {
    return reinterpret_cast<ChunkHandle*>(handle);
}

CUmemGenericAllocationHandle handle_for(std::shared_ptr<Backing> backing) {
    return reinterpret_cast<CUmemGenericAllocationHandle>(new ChunkHandle{std::move(backing)});
}

unsigned bit(int device) {
    return 1U << static_cast<unsigned>(device);
}

struct stat status_of(int file) {
    struct stat status {};
    fstat(file, &status);
    return status;
}

std::string path_of(pid_t process, int file) {
    return "/proc/" + std::to_string(process) + "/fd/" + std::to_string(file);
}

/// A descriptor that keeps the memory occupied for as long as it, or a mapping of it, exists.
int open_hold(pid_t process, int file) {
    const int hold = open(path_of(process, file).c_str(), O_RDWR | O_CLOEXEC);
    flock(hold, LOCK_SH);
    return hold;
}

CUresult import_backing(pid_t process, int file, std::shared_ptr<Backing>& backing) {
    std::array<char, 64> name{};
    int gpu = -1;
    if (readlink(path_of(process, file).c_str(), name.data(), name.size() - 1) < 0 ||
        std::sscanf(name.data(), "/memfd:cuda-double-%d", &gpu) != 1) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (ordinal_of(gpu) < 0) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    const int hold = open_hold(process, file);
    const auto size = static_cast<std::size_t>(status_of(hold).st_size);
    backing.reset(new Backing{hold, size, ordinal_of(gpu), true});
    return hold >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult write_ticket(CUdeviceptr address, Kind kind, void* place) {
    const std::shared_lock lock(state().mutex);
    const Block* block = block_at(address);
    DOUBLE_REQUIRE(block != nullptr && block->begin == address && block->kind == kind);
    DOUBLE_REQUIRE(block->backing->exportable);
    const int file = block->backing->file;
    const Ticket ticket{getpid(), file, status_of(file).st_ino,
                        block->pool != nullptr ? block->pool->serial : 0, 0};
    std::memcpy(place, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

/// `block` says where it is to be opened. Opening it there again only counts.
CUresult open_ticket(const void* place, Block block, CUdeviceptr* address) {
    Ticket ticket{};
    std::memcpy(&ticket, place, sizeof ticket);
    if (ticket.owner == getpid()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    DOUBLE_REQUIRE(block.pool == nullptr ||
                   (block.pool->owner == ticket.owner && block.pool->serial == ticket.pool_serial));
    for (auto& [begin, open] : state().blocks) {
        if (open.kind == block.kind && open.context == block.context && open.backing->imported &&
            status_of(open.backing->file).st_ino == ticket.inode) {
            ++open.opens;
            *address = begin;
            return CUDA_SUCCESS;
        }
    }
    DOUBLE_TRY(import_backing(ticket.owner, ticket.file, block.backing));
    if (status_of(block.backing->file).st_ino != ticket.inode) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    block.size = block.backing->size;
    block.device = block.backing->device;
    if (block.context != nullptr && block.context->device != block.device &&
        !have_peer_access(block.context->device, block.device)) {
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    return add_block(std::move(block), address);
}

CUresult set_access(unsigned& accessors, int owner, const CUmemAccessDesc* list,
                    std::size_t count) {
    for (const CUmemAccessDesc* access = list; access != list + count; ++access) {
        const int device = access->location.id;
        if (!is_device(device) || (device != owner && !have_peer_access(device, owner))) {
            return CUDA_ERROR_INVALID_DEVICE;
        }
        const bool full = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        accessors = full ? accessors | bit(device) : accessors & ~bit(device);
    }
    return CUDA_SUCCESS;
}

/// Calls `visit` for the chunks that make up exactly this range.
template <typename Visit>
CUresult for_chunks(CUdeviceptr address, std::size_t size, Visit visit) {
    const std::lock_guard lock(state().mutex);
    for (const CUdeviceptr end = address + size; address < end;) {
        Block* block = block_at(address);
        DOUBLE_REQUIRE(block != nullptr && block->kind == Kind::chunk && block->begin == address &&
                       block->size <= end - address);
        address += block->size;
        DOUBLE_TRY(visit(*block));
    }
    return CUDA_SUCCESS;
}

CUmemoryPool add_pool(const CUmemPoolHandle_st& pool) {
    return *state().pools.insert(new CUmemPoolHandle_st(pool)).first;
}

int descriptor_of(void* handle) {
    return static_cast<int>(reinterpret_cast<std::intptr_t>(handle));
}

} // namespace

void release_pool(CUmemoryPool pool) {
    if (--pool->references == 0) {
        state().pools.erase(pool);
        delete pool;
    }
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
    DOUBLE_ENTER(needs_context);
    return write_ticket(address, Kind::plain, handle);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned /*flags*/) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    const std::lock_guard lock(state().mutex);
    return open_ticket(&handle, {.kind = Kind::plain, .context = current_context()}, address);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    DOUBLE_ENTER(needs_context | needs_no_capture);
    wait_while_held();
    const std::lock_guard lock(state().mutex);
    Block* block = block_at(address);
    DOUBLE_REQUIRE(block != nullptr && block->begin == address && block->kind == Kind::plain &&
                   block->backing->imported && block->context == current_context());
    if (--block->opens == 0) {
        remove_block(address);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(std::size_t* size, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
    DOUBLE_ENTER(needs_start);
    *size = granule;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr* address, std::size_t size, std::size_t /*alignment*/,
                             CUdeviceptr /*wish*/, unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(size != 0 && size % granule == 0);
    const std::lock_guard lock(state().mutex);
    *address = reserve_addresses(size, granule);
    return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAddressFree(CUdeviceptr address, std::size_t size) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    const auto found = state().reservations.find(address);
    const auto mapped = state().blocks.lower_bound(address);
    DOUBLE_REQUIRE(found != state().reservations.end() && found->second == size);
    DOUBLE_REQUIRE(mapped == state().blocks.end() || mapped->first - address >= size);
    state().reservations.erase(found);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* properties, unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_no_capture);
    DOUBLE_REQUIRE(size % granule == 0);
    const std::lock_guard lock(state().mutex);
    std::shared_ptr<Backing> backing;
    DOUBLE_TRY(create_backing(properties->location.id, size, backing));
    backing->exportable = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    *handle = handle_for(std::move(backing));
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    delete chunk_of(handle);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
    DOUBLE_ENTER(needs_start);
    const std::shared_lock lock(state().mutex);
    const Block* block = block_at(reinterpret_cast<CUdeviceptr>(address));
    DOUBLE_REQUIRE(block != nullptr && block->kind == Kind::chunk);
    *handle = handle_for(block->backing);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    const std::shared_ptr<Backing>& backing = chunk_of(handle)->backing;
    if (offset != 0 || size != backing->size) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    const auto after = state().reservations.upper_bound(address);
    DOUBLE_REQUIRE(after != state().reservations.begin() && block_at(address) == nullptr);
    DOUBLE_REQUIRE(address + size <= std::prev(after)->first + std::prev(after)->second);
    return add_block({.kind = Kind::chunk,
                      .size = size,
                      .device = backing->device,
                      .backing = backing,
                      .begin = address},
                     &address);
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
    DOUBLE_ENTER(needs_start);
    return for_chunks(address, size, [](const Block& block) {
        remove_block(block.begin);
        return CUDA_SUCCESS;
    });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t size, const CUmemAccessDesc* list,
                        std::size_t count) {
    DOUBLE_ENTER(needs_start);
    return for_chunks(address, size, [&](Block& block) {
        return set_access(block.accessors, block.device, list, count);
    });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                        CUdeviceptr address) {
    DOUBLE_ENTER(needs_start);
    const std::shared_lock lock(state().mutex);
    const Block* block = block_at(address);
    DOUBLE_REQUIRE(block != nullptr && block->kind == Kind::chunk);
    *flags = (block->accessors & bit(location->id)) != 0 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                         : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/,
                                      unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(chunk_of(handle)->backing->exportable);
    const int hold = open_hold(getpid(), chunk_of(handle)->backing->file);
    *static_cast<int*>(descriptor) = hold;
    return hold >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* descriptor,
                                        CUmemAllocationHandleType /*type*/) {
    DOUBLE_ENTER(needs_start);
    std::shared_ptr<Backing> backing;
    DOUBLE_TRY(import_backing(getpid(), descriptor_of(descriptor), backing));
    *handle = handle_for(std::move(backing));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
    DOUBLE_ENTER(needs_start);
    const int device = properties->location.id;
    DOUBLE_REQUIRE(is_device(device));
    const std::lock_guard lock(state().mutex);
    *pool = add_pool({device, properties->handleTypes != CU_MEM_HANDLE_TYPE_NONE, false, getpid(),
                      ++state().serial, bit(device)});
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(is_device(device));
    const std::lock_guard lock(state().mutex);
    static std::array<CUmemoryPool, gpu_count> defaults;
    if (defaults.at(device) == nullptr) {
        defaults.at(device) =
            add_pool({device, false, false, getpid(), ++state().serial, bit(device)});
    }
    *pool = defaults.at(device);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    DOUBLE_REQUIRE(state().pools.contains(pool));
    release_pool(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc* list, std::size_t count) {
    DOUBLE_ENTER(needs_start);
    const std::lock_guard lock(state().mutex);
    DOUBLE_REQUIRE(state().pools.contains(pool));
    return set_access(pool->accessors, pool->device, list, count);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t size, CUmemoryPool pool,
                                 CUstream /*stream*/) {
    DOUBLE_ENTER(needs_context);
    const std::lock_guard lock(state().mutex);
    DOUBLE_REQUIRE(state().pools.contains(pool) && !pool->imported);
    Block block{.kind = Kind::pooled, .size = size, .device = pool->device, .pool = pool};
    DOUBLE_TRY(create_backing(pool->device, size, block.backing));
    block.backing->exportable = pool->exportable;
    return add_block(std::move(block), address);
}

CUresult cuMemPoolExportToShareableHandle(void* descriptor, CUmemoryPool pool,
                                          CUmemAllocationHandleType /*type*/,
                                          unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_start);
    DOUBLE_REQUIRE(pool->exportable);
    const Ticket ticket{pool->owner, -1, 0, pool->serial, state().visible[pool->device]};
    const int file = memfd_create("cuda-double-pool", MFD_CLOEXEC);
    *static_cast<int*>(descriptor) = file;
    return write(file, &ticket, sizeof ticket) > 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

/// Importing a pool again gives the same handle, and counts.
CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool* pool, void* descriptor,
                                            CUmemAllocationHandleType /*type*/,
                                            unsigned long long /*flags*/) {
    DOUBLE_ENTER(needs_start);
    Ticket ticket{};
    DOUBLE_REQUIRE(pread(descriptor_of(descriptor), &ticket, sizeof ticket, 0) == sizeof ticket);
    const int device = ordinal_of(ticket.gpu);
    DOUBLE_REQUIRE(device >= 0);
    const std::lock_guard lock(state().mutex);
    for (CUmemoryPool known : state().pools) {
        if (known->imported && known->owner == ticket.owner &&
            known->serial == ticket.pool_serial) {
            ++known->references;
            *pool = known;
            return CUDA_SUCCESS;
        }
    }
    *pool = add_pool({device, false, true, ticket.owner, ticket.pool_serial, bit(device)});
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData* data, CUdeviceptr address) {
    DOUBLE_ENTER(needs_start);
    return write_ticket(address, Kind::pooled, data);
}

CUresult cuMemPoolImportPointer(CUdeviceptr* address, CUmemoryPool pool,
                                CUmemPoolPtrExportData* data) {
    DOUBLE_ENTER(needs_context);
    const std::lock_guard lock(state().mutex);
    DOUBLE_REQUIRE(state().pools.contains(pool));
    return open_ticket(data, {.kind = Kind::pooled, .pool = pool}, address);
}
