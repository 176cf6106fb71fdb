// Another process's GPU allocation, opened here on first need for each GPU that is to reach it.
#pragma once

#include "transport/cuda_common/reaper.hpp"
#include "transport/cuda_common/virtual_range.hpp"
#include "transport/cuda_ipc/wire.hpp"

#include <map>
#include <mutex>
#include <vector>

namespace weft::cuda {

/// What the owner sent, checked for sense.
struct Exported {
    /// Also gives the offset of the range, which lies within the chunks.
    static Result<Exported> read(Parcel& parcel, const RemoteRange& range, std::uint64_t& offset);

    weft_memory_kind kind = WEFT_MEMORY_CUDA;
    GpuUuid gpu{};
    std::vector<WireChunk> chunks;
    std::uint64_t size = 0; ///< Of all the chunks.
    CUipcMemHandle legacy_handle{};
    CUmemPoolPtrExportData pool_pointer{};
    std::vector<Descriptor> descriptors;
};

/// Thread-safe. Destroying it may wait for the kernels that are running on its GPUs.
class Mapping final : public Reaper::Mortal {
public:
    explicit Mapping(Exported exported) : exported_(std::move(exported)) {}

    [[nodiscard]] weft_memory_kind kind() const { return exported_.kind; }
    [[nodiscard]] const GpuUuid& gpu() const { return exported_.gpu; }

    /// Its first byte, as a GPU that may access it sees it.
    Result<std::byte*> open_for(Gpu& accessor);

    /// Only for its last holder.
    [[nodiscard]] bool ever_opened() const { return pool_.valid() || virtual_ || !held_.empty(); }

private:
    Result<std::byte*> open_legacy(const Gpu& accessor);
    Result<std::byte*> open_pool(const Gpu& accessor);
    Result<std::byte*> open_virtual(const Gpu& accessor);
    Result<std::byte*> hold(Owned<CUdeviceptr> memory);

    std::mutex mutex_;
    Exported exported_;
    std::map<int, std::byte*> addresses_; ///< By accessor.
    Owned<CUmemoryPool> pool_;
    /// A legacy handle is opened for each accessor; a pool's pointer once, after the pool.
    std::vector<Owned<CUdeviceptr>> held_;
    std::unique_ptr<VirtualRange> virtual_;
};

} // namespace weft::cuda
