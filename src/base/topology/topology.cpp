#include "base/topology/topology.hpp"

#include "base/text.hpp"
#include "base/topology/cpu.hpp"

#include <hwloc.h>

namespace weft {

Topology::Topology(std::string xml_file, Survey survey, Log log)
    : xml_file_(std::move(xml_file)), survey_(std::move(survey)), log_(std::move(log)) {}

Status Topology::load() {
    std::call_once(once_, [this] {
        hwloc_topology_t tree = nullptr;
        if (xml_file_.empty() || hwloc_topology_init(&tree) != 0) {
            return;
        }
        if (hwloc_topology_set_xml(tree, xml_file_.c_str()) != 0 ||
            hwloc_topology_load(tree) != 0) {
            status_ = Status::error(WEFT_ERR_INVALID_SETTING, "WEFT_TOPOLOGY_FILE: cannot read ",
                                    xml_file_, " as hwloc XML");
        }
        hwloc_topology_destroy(tree);
    });
    return status_;
}

CpuKind Topology::cpu_kind() {
    return this_cpu_kind();
}

// The PCI tree is not read yet, so these answer "not known" and place nothing.
Distance Topology::distance(std::string_view bus_id, std::string_view other_bus_id) {
    return lower_case(bus_id) == lower_case(other_bus_id) ? Distance::loc : Distance::sys;
}

double Topology::host_bandwidth(std::string_view) {
    return 0;
}

double Topology::peer_bandwidth(std::string_view, std::string_view) {
    return 0;
}

void Topology::bind_thread_near(std::string_view) {}

void Topology::place_memory_near(std::string_view, void*, std::size_t) {}

} // namespace weft
