#include "transport/cuda_common/allocator.hpp"

#include "transport/cuda_common/virtual_range.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

using Held = Result<std::unique_ptr<MemoryHold>>;

class DeviceMemory final : public MemoryHold {
public:
    explicit DeviceMemory(Owned<CUdeviceptr> memory, Allocator::SharedPool pool = nullptr)
        : pool_(std::move(pool)), memory_(std::move(memory)) {}

    [[nodiscard]] std::byte* address() const override { return as_pointer(memory_.get()); }

private:
    Allocator::SharedPool pool_;
    Owned<CUdeviceptr> memory_;
};

class Pin final : public MemoryHold {
public:
    Pin(Owned<void*> pin, Reaper& reaper)
        : address_(static_cast<std::byte*>(pin.get())), reaper_(reaper) {
        pages_->pin = std::move(pin);
    }
    ~Pin() override { reaper_.wait_for(ticket_); }

    [[nodiscard]] std::byte* address() const override { return address_; }

    bool let_go() override {
        if (pages_) {
            ticket_ = reaper_.destroy(std::move(pages_));
        }
        return reaper_.has_gone(ticket_);
    }

private:
    struct Pages final : Reaper::Mortal {
        Owned<void*> pin;
    };

    std::byte* address_;
    std::unique_ptr<Pages> pages_ = std::make_unique<Pages>();
    Reaper& reaper_;
    Reaper::Ticket ticket_ = 0;
};

Status check_allocation(CUresult result, const Gpu& gpu, weft_memory_kind kind,
                        std::size_t length) {
    return check(result, "allocate ", length, " bytes of ", kind_name(kind), " memory on ",
                 gpu.label());
}

Held allocate_pinned(Gpu& gpu, std::size_t length) {
    auto memory = PinnedMemory::allocate(gpu, length, PinnedMemory::Owner::user);
    WEFT_TRY(memory.status());
    return std::move(*memory);
}

Held allocate_plain(const Gpu& gpu, weft_memory_kind kind, std::size_t length) {
    CUdeviceptr address = 0;
    const CUresult result = kind == WEFT_MEMORY_CUDA
                                ? driver.cuMemAlloc(&address, length)
                                : driver.cuMemAllocManaged(&address, length, CU_MEM_ATTACH_GLOBAL);
    WEFT_TRY(check_allocation(result, gpu, kind, length));
    return std::make_unique<DeviceMemory>(Owned(gpu.context(), address, driver.cuMemFree));
}

Held allocate_virtual(const Gpu& gpu, std::size_t length) {
    const auto checked = [&](CUresult result) {
        return check_allocation(result, gpu, WEFT_MEMORY_CUDA_VMM, length);
    };
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = gpu.location();
    if (gpu.has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)) {
        properties.requestedHandleTypes = by_descriptor;
    }
    if (gpu.has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)) {
        properties.allocFlags.gpuDirectRDMACapable = 1;
    }
    std::size_t granule = 0;
    WEFT_TRY(checked(driver.cuMemGetAllocationGranularity(&granule, &properties,
                                                          CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)));
    if (length > SIZE_MAX - granule) {
        return checked(CUDA_ERROR_OUT_OF_MEMORY);
    }
    const std::size_t size = (length + granule - 1) / granule * granule;

    CUmemGenericAllocationHandle handle = 0;
    WEFT_TRY(checked(driver.cuMemCreate(&handle, size, &properties, 0)));
    const Owned<CUmemGenericAllocationHandle> chunk(gpu.context(), handle, driver.cuMemRelease);
    auto range = VirtualRange::reserve(gpu, size);
    WEFT_TRY(range.status());
    WEFT_TRY((*range)->append(chunk.get(), size));
    WEFT_TRY((*range)->grant(gpu));
    return std::move(*range);
}

} // namespace

Held Allocator::allocate(MemoryInfo memory, std::size_t length) {
    if (memory.kind != WEFT_MEMORY_PINNED && !(is_memory_kind(memory.kind) && memory.on_gpu())) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "cuda: only pinned and GPU memory come from the driver");
    }
    WEFT_TRY(Platform::start_driver());
    int ordinal = memory.device;
    if (memory.kind == WEFT_MEMORY_PINNED && ordinal < 0) {
        const Gpu* in_use = platform_.first_in_use();
        ordinal = in_use != nullptr ? in_use->ordinal() : 0;
    }
    const auto opened = platform_.open(ordinal);
    WEFT_TRY(opened.status());
    Gpu& gpu = **opened;
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());

    length = std::max<std::size_t>(length, 1); // The driver refuses zero.
    switch (memory.kind) {
    case WEFT_MEMORY_PINNED:
        return allocate_pinned(gpu, length);
    case WEFT_MEMORY_CUDA_VMM:
        return allocate_virtual(gpu, length);
    case WEFT_MEMORY_CUDA_POOL:
        return allocate_from_pool(gpu, length);
    default:
        return allocate_plain(gpu, memory.kind, length);
    }
}

Held Allocator::pin(std::byte* address, std::size_t length, int device) {
    const auto gpu = platform_.get(device);
    WEFT_TRY(gpu.status());
    auto pin = pin_range(**gpu, address, length);
    WEFT_TRY(pin.status());
    return std::make_unique<Pin>(std::move(*pin), unpinner_);
}

Held Allocator::allocate_from_pool(Gpu& gpu, std::size_t length) {
    const auto checked = [&](CUresult result) {
        return check_allocation(result, gpu, WEFT_MEMORY_CUDA_POOL, length);
    };
    const auto pool = pool_of(gpu);
    WEFT_TRY(pool.status());
    CUdeviceptr address = 0;
    WEFT_TRY(checked(
        driver.cuMemAllocFromPoolAsync(&address, length, (*pool)->get(), gpu.side_stream())));
    auto memory =
        std::make_unique<DeviceMemory>(Owned(gpu.context(), address, driver.cuMemFree), *pool);
    WEFT_TRY(checked(driver.cuStreamSynchronize(gpu.side_stream())));
    return memory;
}

Result<Allocator::SharedPool> Allocator::pool_of(Gpu& gpu) {
    const std::lock_guard lock(mutex_);
    if (SharedPool pool = pools_[gpu.ordinal()].lock()) {
        return pool;
    }
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = gpu.location();
    if (gpu.has(CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES)) {
        properties.handleTypes = by_descriptor;
    }
    CUmemoryPool handle = nullptr;
    WEFT_TRY(check(driver.cuMemPoolCreate(&handle, &properties), "create a memory pool on ",
                   gpu.label()));
    auto pool = std::make_shared<Owned<CUmemoryPool>>(
        Owned(gpu.context(), handle, driver.cuMemPoolDestroy));
    pools_[gpu.ordinal()] = pool;
    return pool;
}

} // namespace weft::cuda
