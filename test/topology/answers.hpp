// A topology from a file, and all its answers as text.
#pragma once

#include "base/topology/topology.hpp"
#include "support/harness.hpp"

#include <sstream>
#include <string>

namespace weft::test {

inline Topology from_file(const std::string& path) {
    const auto survey = []() -> std::vector<GpuSurvey> { FAIL("a file needs no survey"); };
    return {path, survey, nullptr};
}

inline const Layout& layout_of(Topology& topology) {
    const Result<const Layout*> layout = topology.layout();
    if (!layout.ok()) {
        FAIL(layout.status().message());
    }
    return **layout;
}

/// One line for each GPU, such as "LOC PIX SYS\n".
inline std::string distance_matrix(Topology& topology) {
    std::string matrix;
    for (const GpuSurvey& from : layout_of(topology).gpus) {
        for (const GpuSurvey& to : layout_of(topology).gpus) {
            matrix += concat(distance_name(topology.distance(from.bus_id, to.bus_id)), " ");
        }
        matrix.back() = '\n';
    }
    return matrix;
}

inline std::string all_answers(Topology& topology) {
    const Layout& layout = layout_of(topology);
    std::ostringstream text;
    text.precision(17);
    text << static_cast<int>(topology.cpu_kind()) << layout.cpu.model << layout.cpu.cores << '\n';
    for (const weft_node_info& node : layout.listed_nodes()) {
        text << node.kind << ' ' << node.parent << ' ' << node.index << ' ' << node.numa_node << ' '
             << node.name << ' ' << node.bus_id << ' ' << node.cpus << ' ' << node.memory_bytes
             << ' ' << node.link_gb_s << '\n';
    }
    for (const weft_gpu_info& gpu : layout.listed_gpus()) {
        text << gpu.uuid << ' ' << gpu.host_gb_s << ' ' << gpu.nvlink_gb_s;
        for (const GpuSurvey& other : layout.gpus) {
            text << ' ' << topology.peer_bandwidth(gpu.bus_id, other.bus_id);
        }
        text << '\n';
    }
    return text.str() + distance_matrix(topology);
}

} // namespace weft::test
