#include "transport/cuda_common/provider.hpp"

#include "transport/cuda_common/adapter_access.hpp"
#include "transport/cuda_common/copier.hpp"
#include "transport/cuda_common/costs.hpp"
#include "transport/cuda_common/pointer.hpp"
#include "transport/cuda_common/stream_kernel.hpp"
#include "transport/cuda_common/survey.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

/// The driver refuses a copy that starts in pinned memory and runs out of it, so this splits there.
CUresult copy_in_parts(CUdeviceptr to, CUdeviceptr from, std::size_t length, bool to_host,
                       CUstream stream) {
    for (std::size_t done = 0; done < length;) {
        const CUdeviceptr host = (to_host ? to : from) + done;
        const Allocation pinned = allocation_at(host);
        const std::size_t part = pinned.kind == WEFT_MEMORY_PINNED
                                     ? std::min<std::size_t>(length - done, pinned.end - host)
                                     : length - done;
        if (const CUresult result = driver.cuMemcpyAsync(to + done, from + done, part, stream);
            result != CUDA_SUCCESS) {
            return result;
        }
        done += part;
    }
    return CUDA_SUCCESS;
}

unsigned blocks_for(const StreamOperation& operation) {
    // Over the PCI bus 1 MiB in flight is plenty, and the rest of the GPU goes on computing.
    const std::uint64_t most = operation.crosses_bus ? 32 : 65536;
    return static_cast<unsigned>(
        std::clamp<std::uint64_t>((operation.amount + stream_slice - 1) / stream_slice, 1, most));
}

} // namespace

Status Provider::identify(const void* address, std::size_t length, Identified& result) {
    return cuda::identify(platform_, address, length, result);
}

Result<std::unique_ptr<MemoryHold>> Provider::allocate(MemoryInfo memory, std::size_t length) {
    return allocator_.allocate(memory, length);
}

Result<std::unique_ptr<MemoryHold>> Provider::pin(std::byte* address, std::size_t length,
                                                  int device) {
    return allocator_.pin(address, length, device);
}

Status Provider::copy_now(void* to, MemoryInfo to_memory, const void* from, MemoryInfo from_memory,
                          std::size_t length) {
    if (length == 0) {
        return {};
    }
    const auto opened = platform_.open(copying_gpu(to_memory, from_memory));
    WEFT_TRY(opened.status());
    const Gpu& gpu = **opened;
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());

    const CUdeviceptr target = device_address(to);
    const CUdeviceptr source = device_address(from);
    CUresult result = CUDA_SUCCESS;
    if (needs_peer_copy(to_memory, from_memory)) {
        const auto other = platform_.open(from_memory.device);
        WEFT_TRY(other.status());
        result = driver.cuMemcpyPeerAsync(target, gpu.context().handle, source,
                                          (*other)->context().handle, length, gpu.side_stream());
    } else if (to_memory.on_gpu() && from_memory.on_gpu()) {
        result = driver.cuMemcpyAsync(target, source, length, gpu.side_stream());
    } else {
        result = copy_in_parts(target, source, length, from_memory.on_gpu(), gpu.side_stream());
    }
    // Also after a failure, since an earlier part may be under way.
    const CUresult waited = driver.cuStreamSynchronize(gpu.side_stream());
    return check(result != CUDA_SUCCESS ? result : waited, "copy ", length, " bytes on ",
                 gpu.label());
}

std::unique_ptr<Copier> Provider::open_copier() {
    return std::make_unique<CudaCopier>(platform_);
}

Cost Provider::copy_cost(MemoryInfo to, MemoryInfo from) {
    return cuda::copy_cost(platform_, to, from);
}

Result<GpuUuid> Provider::uuid(int device) {
    const auto gpu = platform_.get(device);
    WEFT_TRY(gpu.status());
    return (*gpu)->uuid();
}

Result<std::string> Provider::bus_id(int device) {
    const auto gpu = platform_.get(device);
    WEFT_TRY(gpu.status());
    return (*gpu)->bus_id();
}

Result<int> Provider::open_to_adapter(std::byte* address, std::size_t length, MemoryInfo memory,
                                      bool dmabuf) {
    return cuda::open_to_adapter(platform_, address, length, memory, dmabuf);
}

Status Provider::flush_adapter_writes(int device) {
    return cuda::flush_adapter_writes(platform_, device);
}

Status Provider::load_kernels(int device) {
    WEFT_TRY(Platform::start_driver());
    const auto gpu = platform_.open(device);
    WEFT_TRY(gpu.status());
    if ((*gpu)->kernels().stream_operation == nullptr) {
        return Status::error(WEFT_ERR_UNSUPPORTED,
                             "cuda: a channel needs kernels, and none runs on ", (*gpu)->label(),
                             " (an earlier warning says why)");
    }
    return {};
}

Status Provider::enqueue(int device, const StreamOperation& operation, void* stream) {
    Gpu& gpu = *platform_.find(device);
    const ContextScope scope(gpu.context());
    WEFT_TRY(scope.status());
    const bool copies =
        operation.channel.remote != nullptr && (operation.kind == StreamOperation::Kind::put ||
                                                operation.kind == StreamOperation::Kind::get);
    StreamOperation argument = operation;
    void* arguments[] = {&argument};
    return check(driver.cuLaunchKernel(gpu.kernels().stream_operation,
                                       copies ? blocks_for(operation) : 1, 1, 1,
                                       copies ? stream_kernel_threads : 1, 1, 1, 0,
                                       static_cast<CUstream>(stream), arguments, nullptr),
                 "queue an operation on the stream, which must be one of ", gpu.label());
}

std::vector<GpuSurvey> Provider::survey() {
    return survey_gpus();
}

} // namespace weft::cuda
