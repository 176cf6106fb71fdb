// What the provider and the transports of one Weft context share: the settings and the GPUs.
#pragma once

#include "transport/cuda_common/gpu.hpp"

#include <weft/transport/module.hpp>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

namespace weft::cuda {

struct Settings {
    /// The module's rows of the settings table.
    static std::span<const SettingSpec> table();

    explicit Settings(const Services& services);

    bool fuse;
    std::optional<unsigned> helper_threads; ///< Empty: by the number of CPUs.
    std::size_t staging_size;
    Duration mapping_idle;
    Distance p2p_level;
};

/// Thread-safe. Everything but `settings` needs `load_driver` to have succeeded.
class Platform : Immovable {
public:
    explicit Platform(Services& services) : services_(services), settings_(services) {}

    [[nodiscard]] const Settings& settings() const { return settings_; }

    /// Starts the driver, which is otherwise left to the program.
    static Status start_driver();

    /// The GPUs that this process sees; none until the driver has been started.
    std::span<const std::unique_ptr<Gpu>> gpus();

    /// These return null if there is none.
    Gpu* find(int ordinal);
    Gpu* find(const GpuUuid& uuid);
    Gpu* first_in_use();

    /// Like `find`, but says why there is none.
    Result<Gpu*> get(int ordinal);

    /// The GPU, with its primary context retained.
    Result<Gpu*> open(int ordinal);

private:
    Services& services_;
    Settings settings_;
    std::mutex listing_;
    std::atomic<bool> listed_{false};
    std::vector<std::unique_ptr<Gpu>> gpus_;
};

} // namespace weft::cuda
