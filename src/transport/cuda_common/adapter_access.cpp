#include "transport/cuda_common/adapter_access.hpp"

namespace weft::cuda {
namespace {

int attribute(const Gpu& gpu, CUdevice_attribute which) {
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, which, gpu.device()) == CUDA_SUCCESS ? value : 0;
}

} // namespace

Result<int> open_to_adapter(Platform& platform, std::byte* address, std::size_t length,
                            MemoryInfo memory, bool dmabuf) {
    if (memory.kind == WEFT_MEMORY_CUDA_MANAGED) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: managed memory moves, so no adapter can "
                                                   "reach it (use cudaMalloc)");
    }
    const auto opened = platform.open(memory.device);
    WEFT_TRY(opened.status());
    const Gpu& gpu = **opened;
    if (!gpu.has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: ", gpu.label(), " has no GPUDirect RDMA");
    }
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());
    if (memory.kind == WEFT_MEMORY_CUDA) {
        // Otherwise a cudaMemcpy into it may return before an adapter could read the data. The
        // driver has this for cudaMalloc memory only.
        const unsigned yes = 1;
        WEFT_TRY(check(driver.cuPointerSetAttribute(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                                    device_address(address)),
                       "ready memory on ", gpu.label(), " for an adapter"));
    }
    if (!dmabuf) {
        return -1;
    }
    if (!gpu.has(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: the driver exports no dmabuf for ",
                             gpu.label(), " (use NVIDIA's open kernel modules)");
    }
    int descriptor = -1;
    WEFT_TRY(
        check(driver.cuMemGetHandleForAddressRange(&descriptor, device_address(address), length,
                                                   CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0),
              "export ", length, " bytes of ", kind_name(memory.kind), " memory on ", gpu.label(),
              " as a dmabuf"));
    return descriptor;
}

Status flush_adapter_writes(Platform& platform, int device) {
    const auto opened = platform.open(device);
    WEFT_TRY(opened.status());
    const Gpu& gpu = **opened;
    if (attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
        CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER) {
        return {};
    }
    if ((attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
         CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) == 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, "cuda: ", gpu.label(),
                             " cannot flush an adapter's writes (set WEFT_GDR_LEVEL=LOC)");
    }
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());
    return check(
        driver.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                          CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER),
        "flush an adapter's writes to ", gpu.label());
}

} // namespace weft::cuda
