// One GPU, as a Weft context uses it: what it is, its primary context and the kernels in it.
#pragma once

#include "transport/cuda_common/handles.hpp"
#include "transport/cuda_common/pinned.hpp"

#include <weft/transport/module.hpp>

#include <atomic>
#include <mutex>
#include <string>

namespace weft::cuda {

/// As nvidia-smi prints it.
std::string uuid_text(const GpuUuid& uuid);

/// Thread-safe. Only `open` can create a CUDA context.
class Gpu : Immovable {
public:
    Gpu(Services& services, int ordinal);

    [[nodiscard]] int ordinal() const { return ordinal_; }
    [[nodiscard]] CUdevice device() const { return device_; }
    [[nodiscard]] const GpuUuid& uuid() const { return uuid_; }
    [[nodiscard]] const std::string& bus_id() const { return bus_id_; }
    [[nodiscard]] const std::string& model() const { return model_; }
    /// For messages, such as "GPU 0 (0000:3b:00.0)".
    [[nodiscard]] const std::string& label() const { return label_; }
    [[nodiscard]] Machine& machine() const { return services_.machine(); }
    [[nodiscard]] bool has(CUdevice_attribute attribute) const;

    /// Names the GPU in the calls for virtual memory and pools.
    [[nodiscard]] CUmemLocation location() const;
    [[nodiscard]] CUmemAccessDesc full_access() const;

    /// Whether the program has a primary context here, so that `open` would create none.
    [[nodiscard]] bool in_use() const;
    [[nodiscard]] bool is_primary(CUcontext context);

    /// Retains the primary context. What follows needs this to have succeeded.
    Status open();
    [[nodiscard]] const Context& context() const { return primary_.context; }
    /// For the rare work that is waited for at once.
    [[nodiscard]] CUstream side_stream() const { return side_stream_.get(); }
    PinnedStore& pinned() { return pinned_; }

    struct Kernels {
        CUfunction copy = nullptr;
        CUfunction atomics = nullptr;
        CUfunction stream_operation = nullptr;
        CUfunction reduce = nullptr;
    };

    /// All are null if they cannot run here. The first call loads them, for which the driver waits
    /// until the kernels that are running in the context have ended.
    const Kernels& kernels();

private:
    struct Primary : Immovable {
        ~Primary();
        CUdevice device = 0;
        Context context;
    };

    Status load_kernels();

    Services& services_;
    int ordinal_;
    CUdevice device_ = 0;
    GpuUuid uuid_{};
    std::string bus_id_;
    std::string model_;
    std::string label_;

    std::mutex opening_;
    std::atomic<bool> is_open_{false};
    Primary primary_; // Before all that lives in it.
    Owned<CUstream> side_stream_;
    PinnedStore pinned_{*this};

    std::once_flag kernels_loaded_;
    Owned<CUmodule> kernel_module_;
    Kernels kernels_;
};

} // namespace weft::cuda
