#include "transport/cuda_ipc/mapping.hpp"

#include "transport/cuda_common/peer_access.hpp"
#include "transport/cuda_common/pointer.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

Status nonsense() {
    return Status::error(WEFT_ERR_PROTOCOL,
                         "cuda_ipc: the peer's description of its memory makes no sense");
}

/// The driver takes a descriptor in the place of a pointer.
void* as_handle(const Descriptor& descriptor) {
    return reinterpret_cast<void*>(static_cast<std::intptr_t>(descriptor.get()));
}

bool read_chunks(Parcel& parcel, std::uint32_t count, Exported& exported) {
    const std::size_t most = exported.kind == WEFT_MEMORY_CUDA_VMM ? Parcel::max_descriptors : 1;
    if (count == 0 || count > most) {
        return false;
    }
    exported.chunks.resize(count);
    return std::all_of(exported.chunks.begin(), exported.chunks.end(), [&](WireChunk& chunk) {
        return parcel.take(chunk) && chunk.size != 0 &&
               !__builtin_add_overflow(exported.size, chunk.size, &exported.size);
    });
}

bool read_handles(Parcel& parcel, Exported& exported) {
    exported.descriptors = std::move(parcel.descriptors);
    switch (exported.kind) {
    case WEFT_MEMORY_CUDA:
        return exported.descriptors.empty() && parcel.take(exported.legacy_handle);
    case WEFT_MEMORY_CUDA_POOL:
        return exported.descriptors.size() == 1 && parcel.take(exported.pool_pointer);
    case WEFT_MEMORY_CUDA_VMM:
        return exported.descriptors.size() == exported.chunks.size();
    default:
        return false;
    }
}

} // namespace

Result<Exported> Exported::read(Parcel& parcel, const RemoteRange& range, std::uint64_t& offset) {
    WireExport header{};
    if (!parcel.take(header)) {
        return nonsense();
    }
    Exported exported;
    exported.kind = static_cast<weft_memory_kind>(header.kind);
    exported.gpu = header.gpu;
    if (!read_chunks(parcel, header.chunk_count, exported) || !read_handles(parcel, exported) ||
        header.offset > exported.size || range.length > exported.size - header.offset) {
        return nonsense();
    }
    if (!std::all_of(exported.descriptors.begin(), exported.descriptors.end(),
                     [](const Descriptor& descriptor) { return descriptor.valid(); })) {
        return Status::error(WEFT_ERR_LIMIT, "cuda_ipc: cannot receive the ",
                             exported.descriptors.size(),
                             " file descriptors of the peer's memory (raise `ulimit -n`)");
    }
    offset = header.offset;
    return exported;
}

Result<std::byte*> Mapping::open_for(Gpu& accessor) {
    const std::lock_guard lock(mutex_);
    if (const auto known = addresses_.find(accessor.ordinal()); known != addresses_.end()) {
        return known->second;
    }
    WEFT_TRY(accessor.open());
    const ContextScope scope(accessor.context());
    WEFT_TRY(scope.status());
    auto address = kind() == WEFT_MEMORY_CUDA        ? open_legacy(accessor)
                   : kind() == WEFT_MEMORY_CUDA_POOL ? open_pool(accessor)
                                                     : open_virtual(accessor);
    if (address.ok()) {
        addresses_[accessor.ordinal()] = *address;
        exported_.descriptors.clear();
    }
    return address;
}

/// Keeps what the driver has opened, if it is as large as the peer said.
Result<std::byte*> Mapping::hold(Owned<CUdeviceptr> memory) {
    const CUdeviceptr address = memory.get();
    if (const CUdeviceptr end = allocation_at(address).end;
        end < address || end - address < exported_.size) {
        return nonsense();
    }
    held_.push_back(std::move(memory));
    return as_pointer(address);
}

Result<std::byte*> Mapping::open_legacy(const Gpu& accessor) {
    CUdeviceptr address = 0;
    WEFT_TRY(check(driver.cuIpcOpenMemHandle(&address, exported_.legacy_handle,
                                             CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
                   "open the peer's memory on ", accessor.label(),
                   " (containers must share their IPC and PID namespaces)"));
    return hold({accessor.context(), address, driver.cuIpcCloseMemHandle});
}

Result<std::byte*> Mapping::open_pool(const Gpu& accessor) {
    if (!pool_.valid()) {
        CUmemoryPool pool = nullptr;
        WEFT_TRY(check(driver.cuMemPoolImportFromShareableHandle(
                           &pool, as_handle(exported_.descriptors.front()), by_descriptor, 0),
                       "open the peer's memory pool"));
        pool_ = {accessor.context(), pool, driver.cuMemPoolDestroy};
    }
    WEFT_TRY(grant_pool_access(accessor, pool_.get()));
    if (!held_.empty()) {
        return as_pointer(held_.front().get());
    }
    CUdeviceptr address = 0;
    WEFT_TRY(check(driver.cuMemPoolImportPointer(&address, pool_.get(), &exported_.pool_pointer),
                   "open the peer's pool memory on ", accessor.label()));
    return hold({accessor.context(), address, driver.cuMemFree});
}

Result<std::byte*> Mapping::open_virtual(const Gpu& accessor) {
    if (!virtual_) {
        auto range = VirtualRange::reserve(accessor, exported_.size);
        WEFT_TRY(range.status());
        for (std::size_t index = 0; index < exported_.chunks.size(); ++index) {
            CUmemGenericAllocationHandle handle = 0;
            WEFT_TRY(check(driver.cuMemImportFromShareableHandle(
                               &handle, as_handle(exported_.descriptors[index]), by_descriptor),
                           "open the peer's virtual memory"));
            const Owned<CUmemGenericAllocationHandle> chunk(accessor.context(), handle,
                                                            driver.cuMemRelease);
            WEFT_TRY((*range)->append(handle, exported_.chunks[index].size));
        }
        virtual_ = std::move(*range);
    }
    WEFT_TRY(virtual_->grant(accessor));
    return virtual_->address();
}

} // namespace weft::cuda
