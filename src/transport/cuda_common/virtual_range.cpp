#include "transport/cuda_common/virtual_range.hpp"

namespace weft::cuda {

Result<std::unique_ptr<VirtualRange>> VirtualRange::reserve(const Gpu& gpu, std::size_t size) {
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());
    auto range = std::make_unique<VirtualRange>(gpu.context(), size);
    CUdeviceptr base = 0;
    WEFT_TRY(check(driver.cuMemAddressReserve(&base, size, 0, 0, 0), "reserve ", size,
                   " bytes of GPU addresses"));
    range->base_ = base;
    return range;
}

VirtualRange::~VirtualRange() {
    // Virtual memory outlives a reset of the context, so this goes on even if that has gone.
    const ContextScope scope(context_);
    CUdeviceptr chunk = base_;
    for (const std::size_t size : chunk_sizes_) {
        driver.cuMemUnmap(chunk, size);
        chunk += size;
    }
    if (base_ != 0) {
        driver.cuMemAddressFree(base_, size_);
    }
}

Status VirtualRange::append(CUmemGenericAllocationHandle chunk, std::size_t size) {
    const ContextScope scope(context_);
    WEFT_TRY(scope.status());
    chunk_sizes_.reserve(chunk_sizes_.size() + 1); // Or the mapping could go unrecorded.
    WEFT_TRY(check(driver.cuMemMap(base_ + mapped_, size, 0, chunk, 0), "map ", size,
                   " bytes of GPU memory"));
    chunk_sizes_.push_back(size);
    mapped_ += size;
    return {};
}

Status VirtualRange::grant(const Gpu& gpu) {
    const ContextScope scope(context_);
    WEFT_TRY(scope.status());
    const CUmemAccessDesc access = gpu.full_access();
    return check(driver.cuMemSetAccess(base_, size_, &access, 1), "give ", gpu.label(),
                 " access to virtual memory");
}

} // namespace weft::cuda
