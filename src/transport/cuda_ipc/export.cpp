#include "transport/cuda_ipc/export.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

namespace weft::cuda {
namespace {

/// Of cudaMalloc memory. The driver wants the context that the memory belongs to.
Status get_legacy_handle(const Allocation& allocation, CUipcMemHandle& handle) {
    Context context{allocation.context};
    WEFT_TRY(check(driver.cuCtxGetId(context.handle, &context.id), "export GPU memory"));
    const ContextScope scope(context);
    WEFT_TRY(scope.status());
    return check(driver.cuIpcGetMemHandle(&handle, allocation.begin), "export memory of GPU ",
                 allocation.device);
}

/// Takes over what an export call has left in `descriptor`.
Status add_descriptor(CUresult exported, const int& descriptor, Parcel& parcel) {
    WEFT_TRY(check(exported, "export GPU memory as a file descriptor (is `ulimit -n` too low?)"));
    Descriptor owned(descriptor); // First, since the parcel may fail to grow.
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    parcel.descriptors.push_back(std::move(owned));
    return {};
}

/// It holds nothing of the driver's: descriptors are made for each peer, and go with the parcel.
class Export final : public Registration {
public:
    Export(Gpu& gpu, std::vector<Allocation> chunks, std::uint64_t offset)
        : gpu_(gpu), chunks_(std::move(chunks)), offset_(offset) {}

    Status export_to(const PeerInfo& peer, Parcel& parcel) override {
        if (!peer.neighbour || peer.same_process) {
            return Status::error(WEFT_ERR_UNSUPPORTED,
                                 "cuda_ipc: the peer is not another process on this host");
        }
        const Allocation& first = chunks_.front();
        if (buffer_id_at(first.begin) != first.buffer_id) {
            return Status::error(WEFT_ERR_INVALID_KEY,
                                 "cuda_ipc: the region's memory was freed while it was registered");
        }
        parcel.put(WireExport{gpu_.uuid(), offset_, static_cast<std::uint32_t>(first.kind),
                              static_cast<std::uint32_t>(chunks_.size())});
        for (const Allocation& chunk : chunks_) {
            parcel.put(WireChunk{chunk.buffer_id, chunk.size()});
        }
        if (first.kind == WEFT_MEMORY_CUDA) {
            CUipcMemHandle handle{};
            WEFT_TRY(get_legacy_handle(first, handle));
            parcel.put(handle);
            return {};
        }
        WEFT_TRY(gpu_.open());
        const ContextScope scope(gpu_.context());
        WEFT_TRY(scope.status());
        return first.kind == WEFT_MEMORY_CUDA_POOL ? export_pool(parcel) : export_chunks(parcel);
    }

    /// Virtual memory is counted by references; the other kinds are not.
    [[nodiscard]] bool importers_close_first() const override {
        return chunks_.front().kind != WEFT_MEMORY_CUDA_VMM;
    }

private:
    Status export_pool(Parcel& parcel) const {
        const Allocation& allocation = chunks_.front();
        int descriptor = -1;
        WEFT_TRY(add_descriptor(
            driver.cuMemPoolExportToShareableHandle(&descriptor, allocation.pool, by_descriptor, 0),
            descriptor, parcel));
        CUmemPoolPtrExportData pointer{};
        WEFT_TRY(check(driver.cuMemPoolExportPointer(&pointer, allocation.begin),
                       "export pool memory of ", gpu_.label()));
        parcel.put(pointer);
        return {};
    }

    Status export_chunks(Parcel& parcel) const {
        for (const Allocation& chunk : chunks_) {
            CUmemGenericAllocationHandle handle = 0;
            WEFT_TRY(check(driver.cuMemRetainAllocationHandle(&handle, as_pointer(chunk.begin)),
                           "export virtual memory of ", gpu_.label()));
            const Owned<CUmemGenericAllocationHandle> held(gpu_.context(), handle,
                                                           driver.cuMemRelease);
            int descriptor = -1;
            WEFT_TRY(add_descriptor(
                driver.cuMemExportToShareableHandle(&descriptor, handle, by_descriptor, 0),
                descriptor, parcel));
        }
        return {};
    }

    Gpu& gpu_;
    std::vector<Allocation> chunks_;
    std::uint64_t offset_;
};

const char* export_obstacle(weft_memory_kind kind) {
    switch (kind) {
    case WEFT_MEMORY_CUDA_MANAGED:
        return "CUDA cannot share it between processes (use cudaMalloc or weft_mem_alloc)";
    case WEFT_MEMORY_CUDA_VMM:
        return "it was created without a shareable handle (give cuMemCreate the handle type "
               "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)";
    case WEFT_MEMORY_CUDA_POOL:
        return "its pool has no shareable handle (allocate from a pool created with the handle "
               "type "
               "cudaMemHandleTypePosixFileDescriptor)";
    default:
        return "the driver gives no IPC handle for it (use memory that this process got from "
               "cudaMalloc)";
    }
}

} // namespace

Status not_exportable(weft_memory_kind kind) {
    return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_ipc: cannot export ", kind_name(kind),
                         " memory: ", export_obstacle(kind));
}

Result<std::unique_ptr<Registration>> register_for_export(Platform& platform,
                                                          const MemoryRange& range) {
    auto chunks = allocations_under(range.address, range.length);
    WEFT_TRY(chunks.status());
    const Allocation first = chunks->front();
    if (first.kind == WEFT_MEMORY_CUDA_MANAGED ||
        !std::all_of(chunks->begin(), chunks->end(), is_exportable)) {
        return not_exportable(first.kind);
    }
    if (std::any_of(chunks->begin(), chunks->end(),
                    [&](const Allocation& chunk) { return chunk.device != first.device; })) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_ipc: cannot export a region that lies on "
                                                   "several GPUs (register each GPU's part)");
    }
    if (chunks->size() > Parcel::max_descriptors) {
        return Status::error(WEFT_ERR_LIMIT, "cuda_ipc: cannot export a region of ", chunks->size(),
                             " chunks: the limit is ", Parcel::max_descriptors,
                             " (use larger chunks or smaller regions)");
    }
    const auto gpu = platform.get(first.device);
    WEFT_TRY(gpu.status());
    return std::make_unique<Export>(**gpu, std::move(*chunks),
                                    device_address(range.address) - first.begin);
}

Status Lender::lend(const MemoryRange& range, Loan& loan) {
    const CUdeviceptr address = device_address(range.address);
    const std::uint64_t buffer_id = buffer_id_at(address);
    WireLoan& wire = known_[buffer_id % known_.size()];
    if (buffer_id == 0 || wire.chunk.buffer_id != buffer_id) [[unlikely]] {
        WEFT_TRY(describe(address, wire));
    }
    wire.offset = address - wire.owner_address;
    if (range.length > wire.chunk.size - wire.offset) [[unlikely]] {
        return Status::error(WEFT_ERR_OUT_OF_RANGE,
                             "cuda_ipc: the buffer runs past the end of its allocation");
    }
    std::memcpy(loan.bytes.data(), &wire, sizeof wire);
    loan.length = sizeof wire;
    return {};
}

Status Lender::describe(CUdeviceptr address, WireLoan& wire) {
    const Allocation allocation = allocation_at(address);
    if (allocation.kind != WEFT_MEMORY_CUDA) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_ipc: cannot lend ",
                             kind_name(allocation.kind),
                             " memory: only cudaMalloc memory has a handle that fits a message");
    }
    if (!is_exportable(allocation)) {
        return not_exportable(allocation.kind);
    }
    const auto gpu = platform_.get(allocation.device);
    WEFT_TRY(gpu.status());
    CUipcMemHandle handle{};
    WEFT_TRY(get_legacy_handle(allocation, handle));
    wire = {(*gpu)->uuid(), {allocation.buffer_id, allocation.size()}, allocation.begin, 0, handle};
    return {};
}

} // namespace weft::cuda
