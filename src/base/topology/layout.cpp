#include "base/topology/layout.hpp"

#include "base/text.hpp"
#include "base/topology/bus_id.hpp"

#include <algorithm>
#include <optional>

namespace weft {
namespace {

using Node = Layout::Node;
using Way = std::vector<const Node*>;

bool is_device(const Node& node) {
    return node.kind == WEFT_NODE_GPU || node.kind == WEFT_NODE_ADAPTER ||
           node.kind == Layout::other_device;
}

/// The node and all above it, the machine last.
Way way_up(const Layout& layout, const Node& node) {
    Way way = {&node};
    while (way.back()->parent >= 0) {
        way.push_back(&layout.nodes[static_cast<std::size_t>(way.back()->parent)]);
    }
    return way;
}

/// Of the links whose speed is known.
double narrowest(const Way& way) {
    double least = 0;
    for (const Node* node : way) {
        if (node->link_gb_s > 0 && (least == 0 || node->link_gb_s < least)) {
            least = node->link_gb_s;
        }
    }
    return least;
}

/// To a peer, or with an empty bus id to the switches.
std::optional<double> nvlinks_of(const Layout& layout, const Node& gpu, const std::string& peer) {
    if (gpu.kind == WEFT_NODE_GPU && gpu.index >= 0) {
        for (const GpuSurvey::Link& link : layout.gpus[static_cast<std::size_t>(gpu.index)].links) {
            if (link.peer_bus_id == peer) {
                return link.bandwidth_gb_s;
            }
        }
    }
    return std::nullopt;
}

/// A machine's NVSwitches form one fabric, in which a GPU reaches any other with all its links.
/// A direct link counts if either end knows it, since a container may hide the other.
std::optional<double> nvlink_between(const Layout& layout, const Node& one, const Node& other) {
    std::optional<double> gb_s =
        std::max(nvlinks_of(layout, one, other.bus_id), nvlinks_of(layout, other, one.bus_id));
    if (const auto fabric = std::min(nvlinks_of(layout, one, ""), nvlinks_of(layout, other, ""))) {
        gb_s = gb_s.value_or(0) + *fabric;
    }
    return gb_s;
}

Layout::Link pci_between(const Layout& layout, const Node& one, const Node& other) {
    Way up = way_up(layout, one);
    Way down = way_up(layout, other);
    const Node* turn = up.back();
    while (!up.empty() && !down.empty() && up.back() == down.back()) {
        turn = up.back();
        up.pop_back();
        down.pop_back();
    }

    Distance distance = Distance::sys;
    if (!one.slot.empty() && one.slot == other.slot) {
        distance = Distance::pix;
    } else if (turn->kind == WEFT_NODE_PCI_SWITCH) {
        distance = up.size() == 1 && down.size() == 1 ? Distance::pix : Distance::pxb;
    } else if (turn->kind == WEFT_NODE_HOST_BRIDGE || turn->kind == WEFT_NODE_NUMA) {
        distance = Distance::phb;
    }
    return {distance, std::min(narrowest(up), narrowest(down))};
}

void list_branch(const Layout& layout, int position, int listed_parent,
                 std::vector<weft_node_info>& list) {
    const Node& node = layout.nodes[static_cast<std::size_t>(position)];
    if (node.kind == Layout::other_device) {
        return;
    }
    const std::size_t listed = list.size();
    list.push_back({node.kind, listed_parent, node.index, node.numa_node, node.name.c_str(),
                    node.bus_id.c_str(), node.cpus.c_str(), node.memory_bytes, node.link_gb_s});
    for (std::size_t child = 0; child < layout.nodes.size(); ++child) {
        if (layout.nodes[child].parent == position) {
            list_branch(layout, static_cast<int>(child), static_cast<int>(listed), list);
        }
    }
    const bool bridge = node.kind == WEFT_NODE_HOST_BRIDGE || node.kind == WEFT_NODE_PCI_SWITCH;
    if (bridge && list.size() == listed + 1) {
        list.pop_back();
    }
}

} // namespace

const Node* Layout::find(std::string_view device) const {
    const std::string bus_id = canonical_bus_id(device);
    const auto found = std::find_if(nodes.begin(), nodes.end(), [&](const Node& node) {
        if (!bus_id.empty()) {
            return is_device(node) && node.bus_id == bus_id;
        }
        if (node.kind != WEFT_NODE_ADAPTER) {
            return false;
        }
        const std::vector<std::string> interfaces = split(node.name, ',');
        return std::find(interfaces.begin(), interfaces.end(), device) != interfaces.end();
    });
    return found == nodes.end() ? nullptr : &*found;
}

double Layout::host_gb_s(const Node& device) const {
    return narrowest(way_up(*this, device));
}

Layout::Link Layout::link(const Node& device, const Node& other) const {
    if (&device == &other) {
        return {Distance::loc, 0};
    }
    if (const std::optional<double> gb_s = nvlink_between(*this, device, other)) {
        return {Distance::nvl, *gb_s};
    }
    return pci_between(*this, device, other);
}

std::vector<weft_node_info> Layout::listed_nodes() const {
    std::vector<weft_node_info> list;
    list_branch(*this, 0, -1, list);
    return list;
}

std::vector<weft_gpu_info> Layout::listed_gpus() const {
    std::vector<weft_gpu_info> list;
    for (const GpuSurvey& gpu : gpus) {
        const Node& node = *find(gpu.bus_id);
        double nvlink_gb_s = 0;
        for (const GpuSurvey::Link& each : gpu.links) {
            nvlink_gb_s += each.bandwidth_gb_s;
        }
        list.push_back({gpu.bus_id.c_str(), gpu.name.c_str(), gpu.uuid.c_str(), gpu.memory_bytes,
                        host_gb_s(node), nvlink_gb_s, node.numa_node, 0});
    }
    return list;
}

} // namespace weft
