// Allocates each kind of memory in the form that other processes can open.
#pragma once

#include "transport/cuda_common/platform.hpp"
#include "transport/cuda_common/reaper.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace weft::cuda {

/// Thread-safe.
class Allocator : Immovable {
public:
    explicit Allocator(Platform& platform) : platform_(platform) {}

    /// Starts the driver and creates the GPU's context, if the program has not.
    Result<std::unique_ptr<MemoryHold>> allocate(MemoryInfo memory, std::size_t length);

    Result<std::unique_ptr<MemoryHold>> pin(std::byte* address, std::size_t length, int device);

    using SharedPool = std::shared_ptr<Owned<CUmemoryPool>>;

private:
    Result<std::unique_ptr<MemoryHold>> allocate_from_pool(Gpu& gpu, std::size_t length);
    Result<SharedPool> pool_of(Gpu& gpu);

    Platform& platform_;
    Reaper unpinner_;
    std::mutex mutex_;
    /// An exportable pool gives memory back only when it is destroyed, so it goes with the last
    /// allocation from it.
    std::map<int, SharedPool::weak_type> pools_;
};

} // namespace weft::cuda
