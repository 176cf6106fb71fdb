// A range within a mapping as one worker reaches it, and the choice of the GPU that does so.
#pragma once

#include "transport/cuda_common/copier.hpp"
#include "transport/cuda_ipc/mapping.hpp"

#include <memory>
#include <vector>

namespace weft::cuda {

/// Which of this process's GPUs copies between a local buffer and a peer's GPU.
struct Approach {
    /// It creates no context. Without `owner_uuid`, the peer is taken to use the same GPU.
    static Approach choose(Platform& platform, MemoryInfo local, const GpuUuid* owner_uuid);

    Estimate::Verdict verdict = Estimate::Verdict::usable;
    std::string reason{};
    /// With `owner_uuid`, both are set if it is usable.
    Gpu* accessor = nullptr;
    const Gpu* owner = nullptr;
};

/// A peer's allocation, with its addresses on the GPUs that have been prepared to reach it.
class Imported {
public:
    struct View {
        std::byte* address;
        MemoryInfo memory; ///< Its device is the GPU that sees it there.
        bool for_host;     ///< That GPU also does the copies with host memory.
    };

    explicit Imported(std::shared_ptr<Mapping> mapping) : mapping_(std::move(mapping)) {}

    [[nodiscard]] const GpuUuid& gpu() const { return mapping_->gpu(); }

    /// Null until `prepare` has succeeded for such local memory.
    [[nodiscard]] const View* view_for(const MemoryInfo& local) const {
        for (const View& view : views_) {
            if (local.on_gpu() ? view.memory.device == local.device : view.for_host) {
                return &view;
            }
        }
        return nullptr;
    }

    Status prepare(Platform& platform, CudaCopier& copier, MemoryInfo local);

private:
    std::shared_ptr<Mapping> mapping_;
    std::vector<View> views_;
};

/// cuda_ipc's RemoteMemory: a region or a loan.
struct ImportedRange : RemoteMemory {
    Imported* allocation = nullptr;
    std::uint64_t offset = 0;
};

} // namespace weft::cuda
