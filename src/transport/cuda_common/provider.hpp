// The memory provider: CUDA as the rest of Weft sees it.
#pragma once

#include "transport/cuda_common/allocator.hpp"
#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

class Provider final : public MemoryProvider {
public:
    explicit Provider(Services& services) : platform_(services) {}

    /// For the module's transports, which the provider outlives.
    Platform& platform() { return platform_; }

    Status available() override { return load_driver(); }
    Status identify(const void* address, std::size_t length, Identified& result) override;
    Result<std::unique_ptr<MemoryHold>> allocate(MemoryInfo memory, std::size_t length) override;
    Result<std::unique_ptr<MemoryHold>> pin(std::byte* address, std::size_t length,
                                            int device) override;
    Status copy_now(void* to, MemoryInfo to_memory, const void* from, MemoryInfo from_memory,
                    std::size_t length) override;
    std::unique_ptr<Copier> open_copier() override;
    Cost copy_cost(MemoryInfo to, MemoryInfo from) override;
    Result<GpuUuid> uuid(int device) override;
    Result<std::string> bus_id(int device) override;
    Result<int> open_to_adapter(std::byte* address, std::size_t length, MemoryInfo memory,
                                bool dmabuf) override;
    Status flush_adapter_writes(int device) override;
    Status load_kernels(int device) override;
    Status enqueue(int device, const StreamOperation& operation, void* stream) override;
    std::vector<GpuSurvey> survey() override;

private:
    Platform platform_;
    Allocator allocator_{platform_};
};

} // namespace weft::cuda
