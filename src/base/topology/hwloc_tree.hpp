// Owns one loaded hwloc topology: discovery, XML in and out, and binding.
#pragma once

#include <weft/transport/status.hpp>

#include <hwloc.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace weft {

class HwlocTree {
public:
    /// This machine, with the CPUs and memory that the process may not use. It starts no driver and
    /// leaves the caller's binding alone.
    static Result<HwlocTree> discover();
    static Result<HwlocTree> read(const std::string& xml_file);

    [[nodiscard]] hwloc_topology_t get() const { return handle_.get(); }
    [[nodiscard]] hwloc_obj_t root() const { return hwloc_get_root_obj(get()); }
    [[nodiscard]] std::vector<hwloc_obj_t> all(hwloc_obj_type_t type) const;

    [[nodiscard]] Result<std::string> to_xml() const;

    /// Moves the calling thread to those CPUs of a list such as "0-15,32-47" that the process's
    /// cgroup allows; to all that it allows if there are none.
    Status bind_thread(const std::string& cpus) const;
    /// Makes a NUMA node the first choice of the pages that lie wholly within the range.
    Status prefer_node(int numa_node, void* address, std::size_t length) const;

private:
    struct Destroy {
        void operator()(hwloc_topology_t handle) const { hwloc_topology_destroy(handle); }
    };

    HwlocTree();

    std::unique_ptr<hwloc_topology, Destroy> handle_;
};

/// One of an object's named attributes; empty if it has none such.
std::string info_of(hwloc_obj_t object, const std::string& name);

/// Of a PCI device, or of a bridge that is no host bridge.
std::string bus_id_of(hwloc_obj_t object);

/// As in "0-15,32-47".
std::string cpu_list(hwloc_const_cpuset_t cpus);

} // namespace weft
