// A worker's copier: sends each copy to the right GPU's lane or stager, and drives them all.
#pragma once

#include "transport/cuda_common/follower.hpp"
#include "transport/cuda_common/lane.hpp"
#include "transport/cuda_common/reducer.hpp"
#include "transport/cuda_common/stager.hpp"

#include <memory>
#include <vector>

namespace weft::cuda {

/// The GPU that does a copy: the local side's, unless that side is host memory, or is managed
/// memory (which every GPU reaches) while the far side is on a GPU too.
inline int copying_gpu(const MemoryInfo& local, const MemoryInfo& far) {
    const bool far_one =
        !local.on_gpu() || (local.kind == WEFT_MEMORY_CUDA_MANAGED && far.on_gpu());
    return far_one ? far.device : local.device;
}

/// Whether a copy involves two GPUs, of which one would need access to the other's memory.
inline bool crosses_gpus(const MemoryInfo& local, const MemoryInfo& far) {
    return local.device != far.device && local.on_gpu() && far.on_gpu() &&
           local.kind != WEFT_MEMORY_CUDA_MANAGED && far.kind != WEFT_MEMORY_CUDA_MANAGED;
}

/// The driver's peer copy wants both sides' contexts, which we know only if they are primary ones.
inline bool needs_peer_copy(const MemoryInfo& local, const MemoryInfo& far) {
    return crosses_gpus(local, far) && !local.driver_copies_only && !far.driver_copies_only;
}

/// A copy that crosses GPUs is left to the driver, which needs no peer access. A transport that has
/// arranged access says so by giving the far side the local side's device.
class CudaCopier final : public Copier {
public:
    explicit CudaCopier(Platform& platform) : platform_(platform), follower_(platform) {}

    Status copy(const Copy& copy, Completion& completion) override;
    Status atomic(std::byte* word, MemoryInfo memory, const Atomic& atomic,
                  std::uint64_t* old_value, Gate* gate, Completion& completion) override;
    bool can_reduce(int device) override;
    Status reduce(const Reduction& reduction, int device, Completion& completion) override;
    Status follow(Marker marker, void* handle, Completion& completion) override;
    void keep_to_engines(bool on) override { engines_only_ = on; }
    unsigned progress() override;
    Duration arm() override;

    /// Does now what would slow down the first copy between such memory.
    Status prepare(const MemoryInfo& local, const MemoryInfo& far);

private:
    /// All that the worker has on one GPU. Each part takes its resources on first use.
    struct Queues {
        Queues(Gpu& gpu, const Settings& settings, const bool& engines_only);
        [[nodiscard]] std::array<Lane*, 4> lanes() {
            return {&to_gpu, &to_host, &within_gpu, &atomics};
        }

        int ordinal;
        Stager stager; // First, so that it is destroyed last.
        Lane to_gpu;
        Lane to_host;
        Lane within_gpu;
        Lane atomics;
        Reducer reducer;
    };

    Queues* find_queues(int ordinal);
    Result<Queues*> open_queues(int ordinal);
    Status route(Queues& queues, const Copy& copy, Completion& completion);

    Platform& platform_;
    Follower follower_;
    std::vector<std::unique_ptr<Queues>> queues_;
    bool busy_ = false;    ///< Something may be pending.
    bool holding_ = false; ///< Some lane may be holding a copy back for `Copy::more`.
    bool slept_ = false;
    bool engines_only_ = false;
    Duration nap_{};
};

} // namespace weft::cuda
