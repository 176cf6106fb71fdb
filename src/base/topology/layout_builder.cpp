// The operating system shows each PCI port as a bridge. The layout has the chips instead:
//
//   host bridge ─ root port ══ upstream port ┬ downstream port ══ GPU        ══ is a link
//   └──────────┬──────────┘    │             └ downstream port ══ adapter
//         host bridge          └─────────── switch ──────────┘

#include "base/topology/layout_builder.hpp"

#include "base/text.hpp"
#include "base/topology/cpu.hpp"
#include "base/topology/gpu_facts.hpp"

#include <algorithm>
#include <utility>

namespace weft {
namespace {

using Node = Layout::Node;

constexpr unsigned network_base_class = 0x02;
constexpr unsigned infiniband_class = 0x0c06;

std::vector<hwloc_obj_t> io_children(hwloc_obj_t object) {
    std::vector<hwloc_obj_t> children;
    for (hwloc_obj_t child = object->io_first_child; child != nullptr;
         child = child->next_sibling) {
        children.push_back(child);
    }
    return children;
}

bool is_bridge(hwloc_obj_t object) {
    return object->type == HWLOC_OBJ_BRIDGE;
}

bool is_pci_bridge(hwloc_obj_t object) {
    return is_bridge(object) && object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

/// A port leads to one device, so a bridge above several bridges is a switch's upstream side even
/// where a port is due. Hypervisors show switches so, without a root port.
bool fans_out(hwloc_obj_t bridge) {
    const std::vector<hwloc_obj_t> children = io_children(bridge);
    return std::count_if(children.begin(), children.end(), is_bridge) > 1;
}

double link_speed(hwloc_obj_t object) {
    return to_whole_mb_s(is_bridge(object) ? object->attr->bridge.upstream.pci.linkspeed
                                           : object->attr->pcidev.linkspeed);
}

std::string network_interfaces(hwloc_obj_t device) {
    std::vector<std::string> names;
    for (hwloc_obj_t child : io_children(device)) {
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->name != nullptr &&
            (child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK ||
             child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS)) {
            names.emplace_back(child->name);
        }
    }
    std::sort(names.begin(), names.end());
    return join(names, ",");
}

Layout::Cpu describe_cpu(const HwlocTree& tree) {
    const std::vector<hwloc_obj_t> packages = tree.all(HWLOC_OBJ_PACKAGE);
    const auto fact = [&](const char* name) {
        const std::string value = packages.empty() ? "" : info_of(packages.front(), name);
        return std::string(trim(value.empty() ? info_of(tree.root(), name) : value));
    };
    const auto count = [&](hwloc_obj_type_t type) {
        return static_cast<std::uint32_t>(tree.all(type).size());
    };
    Layout::Cpu cpu;
    cpu.architecture = fact("Architecture");
    cpu.kind = cpu_kind_of(fact("CPUVendor"), cpu.architecture);
    cpu.model = fact("CPUModel");
    cpu.packages = std::max(count(HWLOC_OBJ_PACKAGE), 1U);
    cpu.numa_nodes = count(HWLOC_OBJ_NUMANODE);
    cpu.threads = count(HWLOC_OBJ_PU);
    cpu.cores = count(HWLOC_OBJ_CORE) == 0 ? cpu.threads : count(HWLOC_OBJ_CORE);
    return cpu;
}

class Builder {
public:
    explicit Builder(const HwlocTree& tree) : tree_(tree) {}

    Layout build(std::vector<GpuSurvey> gpus) && {
        layout_.cpu = describe_cpu(tree_);
        layout_.gpus = std::move(gpus);
        add_cpu_side();
        add_pci_below(tree_.root());
        for (std::size_t index = 0; index < layout_.gpus.size(); ++index) {
            add_gpu_facts(index);
        }
        return std::move(layout_);
    }

private:
    /// A package or NUMA node, and its position in the layout.
    struct Home {
        hwloc_const_cpuset_t cpus;
        int position;
    };

    Node& node(int position) { return layout_.nodes[static_cast<std::size_t>(position)]; }

    /// The new node is as near to CPUs and memory as its parent.
    int add(weft_node_kind kind, int parent) {
        Node added;
        added.kind = kind;
        added.parent = parent;
        if (parent >= 0) {
            added.numa_node = node(parent).numa_node;
            added.cpus = node(parent).cpus;
        }
        layout_.nodes.push_back(std::move(added));
        return static_cast<int>(layout_.nodes.size() - 1);
    }

    /// The smallest of the homes that has any of these CPUs, if it has them all. Looking at the
    /// smallest alone keeps a memory expander, which is near to every CPU, from being a home.
    static int home_of(hwloc_const_cpuset_t cpus, const std::vector<Home>& homes, int otherwise) {
        const Home* smallest = nullptr;
        for (const Home& home : homes) {
            if (hwloc_bitmap_intersects(home.cpus, cpus) != 0 &&
                (smallest == nullptr ||
                 hwloc_bitmap_weight(home.cpus) < hwloc_bitmap_weight(smallest->cpus))) {
                smallest = &home;
            }
        }
        const bool holds =
            smallest != nullptr && hwloc_bitmap_isincluded(cpus, smallest->cpus) != 0;
        return holds ? smallest->position : otherwise;
    }

    int parent_near(hwloc_const_cpuset_t cpus) const {
        return home_of(cpus, numa_nodes_, home_of(cpus, packages_, 0));
    }

    void add_cpu_side() {
        Node& machine = node(add(WEFT_NODE_MACHINE, -1));
        machine.name = info_of(tree_.root(), "HostName");
        machine.cpus = cpu_list(tree_.root()->cpuset);
        machine.memory_bytes = tree_.root()->total_memory;

        for (hwloc_obj_t object : tree_.all(HWLOC_OBJ_PACKAGE)) {
            packages_.push_back({object->cpuset, add(WEFT_NODE_PACKAGE, 0)});
            Node& package = layout_.nodes.back();
            package.index = static_cast<int>(object->logical_index);
            package.name = trim(info_of(object, "CPUModel"));
            package.cpus = cpu_list(object->cpuset);
        }
        for (hwloc_obj_t object : tree_.all(HWLOC_OBJ_NUMANODE)) {
            const int parent = home_of(object->cpuset, packages_, 0);
            numa_nodes_.push_back({object->cpuset, add(WEFT_NODE_NUMA, parent)});
            Node& numa = layout_.nodes.back();
            numa.index = numa.numa_node = static_cast<int>(object->os_index);
            numa.cpus = cpu_list(object->cpuset);
            numa.memory_bytes = object->attr->numanode.local_memory;
        }
    }

    void add_pci_below(hwloc_obj_t cpu_side) {
        const int parent = parent_near(cpu_side->cpuset);
        for (hwloc_obj_t child : io_children(cpu_side)) {
            if (is_bridge(child) && !is_pci_bridge(child)) {
                add_chip(WEFT_NODE_HOST_BRIDGE, child, parent);
            } else { // A file that was written without bridges.
                add_behind_port(child, nullptr, parent);
            }
        }
        for (hwloc_obj_t child = cpu_side->first_child; child != nullptr;
             child = child->next_sibling) {
            add_pci_below(child);
        }
    }

    /// A host bridge or a switch, whose children are its ports and its built-in devices.
    int add_chip(weft_node_kind kind, hwloc_obj_t bridge, int parent) {
        const int chip = add(kind, parent);
        for (hwloc_obj_t child : io_children(bridge)) {
            if (is_pci_bridge(child) && !fans_out(child)) {
                for (hwloc_obj_t behind : io_children(child)) {
                    add_behind_port(behind, child, chip);
                }
            } else {
                add_behind_port(child, nullptr, chip);
            }
        }
        return chip;
    }

    void add_behind_port(hwloc_obj_t object, hwloc_obj_t port, int parent) {
        if (!is_pci_bridge(object) && object->type != HWLOC_OBJ_PCI_DEVICE) {
            return;
        }
        Node& added = node(is_bridge(object) ? add_chip(WEFT_NODE_PCI_SWITCH, object, parent)
                                             : add_device(object, parent));
        added.bus_id = bus_id_of(object);
        // Both ends report a link, but a virtual function reports none.
        added.link_gb_s = link_speed(object);
        if (added.link_gb_s == 0 && port != nullptr) {
            added.link_gb_s = link_speed(port);
        }
        added.slot =
            port != nullptr ? bus_id_of(port) : added.bus_id.substr(0, added.bus_id.rfind('.'));
    }

    int add_device(hwloc_obj_t device, int parent) {
        if (is_gpu(device)) {
            return add(WEFT_NODE_GPU, parent);
        }
        const unsigned pci_class = device->attr->pcidev.class_id;
        std::string interfaces = network_interfaces(device);
        if (pci_class >> 8 != network_base_class && pci_class != infiniband_class &&
            interfaces.empty()) {
            return add(Layout::other_device, parent);
        }
        const int adapter = add(WEFT_NODE_ADAPTER, parent);
        node(adapter).name = std::move(interfaces);
        return adapter;
    }

    void add_gpu_facts(std::size_t index) {
        const GpuSurvey& facts = layout_.gpus[index];
        const Node* found = layout_.find(facts.bus_id);
        // A sandbox may hide the PCI tree. If there is only one NUMA node, the GPU is in that.
        Node& gpu = node(found != nullptr ? static_cast<int>(found - layout_.nodes.data())
                                          : add(WEFT_NODE_GPU, parent_near(tree_.root()->cpuset)));
        gpu.kind = WEFT_NODE_GPU;
        gpu.index = static_cast<int>(index);
        gpu.name = facts.name;
        gpu.bus_id = facts.bus_id;
        gpu.memory_bytes = facts.memory_bytes;
        // An idle GPU slows its link to save power, and sysfs reports the speed of the moment.
        if (facts.pci_bandwidth_gb_s > 0) {
            gpu.link_gb_s = facts.pci_bandwidth_gb_s;
        }
    }

    const HwlocTree& tree_;
    Layout layout_;
    std::vector<Home> packages_;
    std::vector<Home> numa_nodes_;
};

} // namespace

Layout build_layout(const HwlocTree& tree, std::vector<GpuSurvey> gpus) {
    return Builder(tree).build(std::move(gpus));
}

} // namespace weft
