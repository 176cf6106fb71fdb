// The machine's topology, from hwloc and the GPUs' driver or from a file, loaded on first need.
#pragma once

#include "base/topology/layout.hpp"

#include <weft/transport/machine.hpp>
#include <weft/transport/status.hpp>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Thread-safe. Beside bus ids it takes the names of adapters' interfaces, such as "mlx5_0".
class Topology final : public Machine, Immovable {
public:
    /// Neither may call back into the topology.
    using Survey = std::function<std::vector<GpuSurvey>()>;
    using Log = std::function<void(weft_log_level, std::string_view)>;

    /// With an `xml_file` it describes that machine, never calls `survey` and binds nothing.
    Topology(std::string xml_file, Survey survey, Log log);
    ~Topology();

    /// Idempotent. After a failure every question of `Machine` is answered with "not known".
    Status load() override;

    /// These load, and what they give lives as long as this object.
    Result<const Layout*> layout();
    Result<const char*> xml();

    CpuKind cpu_kind() override;
    Distance distance(std::string_view bus_id, std::string_view other_bus_id) override;
    double host_bandwidth(std::string_view bus_id) override;
    double peer_bandwidth(std::string_view bus_id, std::string_view other_bus_id) override;
    void bind_thread_near(std::string_view bus_id) override;
    void place_memory_near(std::string_view bus_id, void* address, std::size_t length) override;

private:
    struct Loaded;

    [[nodiscard]] bool injected() const { return !xml_file_.empty(); }
    Status load_now();
    /// Loads. Null if that fails or there is no such device; otherwise `loaded_` may be read.
    const Layout::Node* find(std::string_view device);
    Layout::Link link(std::string_view device, std::string_view other_device);
    void log(weft_log_level level, std::string_view line) const;

    const std::string xml_file_;
    const Survey survey_;
    const Log log_;

    std::mutex mutex_;
    Status failure_;
    std::unique_ptr<const Loaded> loaded_; ///< Set once, under the mutex.
    std::string xml_;
};

} // namespace weft
