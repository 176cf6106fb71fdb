// The machine's topology, from hwloc and the GPUs' driver or from a file, loaded on first need.
#pragma once

#include <weft/transport/machine.hpp>
#include <weft/transport/status.hpp>

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class Topology final : public Machine, Immovable {
public:
    using Survey = std::function<std::vector<GpuSurvey>()>;
    using Log = std::function<void(weft_log_level, std::string_view)>;

    /// With an `xml_file` it describes that machine and never calls `survey`; without, this one.
    Topology(std::string xml_file, Survey survey, Log log);

    /// Idempotent and thread-safe. After a failure every question is answered with "not known".
    Status load();

    CpuKind cpu_kind() override;
    Distance distance(std::string_view bus_id, std::string_view other_bus_id) override;
    double host_bandwidth(std::string_view bus_id) override;
    double peer_bandwidth(std::string_view bus_id, std::string_view other_bus_id) override;
    void bind_thread_near(std::string_view bus_id) override;
    void place_memory_near(std::string_view bus_id, void* address, std::size_t length) override;

private:
    std::string xml_file_;
    Survey survey_;
    Log log_;
    std::once_flag once_;
    Status status_;
};

} // namespace weft
