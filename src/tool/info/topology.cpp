// weft-info --topology: the CPU, the tree, the GPUs, and the distances between devices.

#include "common/errors.hpp"
#include "common/table.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "info/json.hpp"
#include "info/reports.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <string_view>

namespace weft::tool {
namespace {

using Nodes = std::vector<weft_node_info>;
using Gpus = std::vector<weft_gpu_info>;

constexpr const char* legend = R"(
LOC  the same device                       PXB  several PCI switches, no host bridge
NVL  NVLink, direct or switched            PHB  a host bridge, within one NUMA node
PIX  one PCI switch                        SYS  across NUMA nodes, or not known
)";

/// A row of a matrix.
struct Device {
    std::string label;
    const char* bus_id;
};

std::string gpu_label(std::size_t index) {
    return "GPU" + std::to_string(index);
}

std::vector<Device> gpu_devices(const Gpus& gpus) {
    std::vector<Device> devices;
    for (const weft_gpu_info& gpu : gpus) {
        devices.push_back({gpu_label(devices.size()), gpu.bus_id});
    }
    return devices;
}

std::vector<Device> adapter_devices(const Nodes& nodes) {
    std::vector<Device> devices;
    for (const weft_node_info& node : nodes) {
        if (node.kind == WEFT_NODE_ADAPTER) {
            devices.push_back({*node.name != '\0' ? node.name : node.bus_id, node.bus_id});
        }
    }
    return devices;
}

std::string bandwidth_or(double gb_s, const char* unknown) {
    return gb_s > 0 ? format_bandwidth(gb_s) : unknown;
}

std::string counted(std::uint32_t count, const char* noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

void print_heading(const Context& context) {
    for (const weft_setting_info& setting : context.settings()) {
        if (std::string_view(setting.name) == "WEFT_TOPOLOGY_FILE" && *setting.value != '\0') {
            std::printf("From %s (WEFT_TOPOLOGY_FILE)\n", setting.value);
        }
    }
    const weft_cpu_info cpu = context.topology_cpu();
    const std::string text =
        joined({weft_cpu_kind_name(cpu.kind), cpu.architecture, counted(cpu.packages, "package"),
                counted(cpu.numa_nodes, "NUMA node"), counted(cpu.cores, "core"),
                counted(cpu.threads, "thread")});
    std::printf("CPU: %s\n\n", text.c_str());
}

std::string node_label(const weft_node_info& node) {
    switch (node.kind) {
    case WEFT_NODE_MACHINE:
        return "Machine";
    case WEFT_NODE_PACKAGE:
        return "Package " + std::to_string(node.index);
    case WEFT_NODE_NUMA:
        return "NUMA node " + std::to_string(node.index);
    case WEFT_NODE_HOST_BRIDGE:
        return "Host bridge";
    case WEFT_NODE_PCI_SWITCH:
        return "PCI switch";
    case WEFT_NODE_GPU:
        return node.index < 0 ? "GPU" : gpu_label(static_cast<std::size_t>(node.index));
    case WEFT_NODE_ADAPTER:
        return "Adapter";
    }
    return weft_node_kind_name(node.kind);
}

std::string node_detail(const weft_node_info& node) {
    if (node.kind == WEFT_NODE_GPU && node.index < 0) {
        return "not reported by the driver";
    }
    const bool shows_cpus = node.kind == WEFT_NODE_NUMA && *node.cpus != '\0';
    return joined({node.name, shows_cpus ? std::string("CPUs ") + node.cpus : "",
                   node.memory_bytes > 0 ? format_size(node.memory_bytes) : ""});
}

void print_tree(const Nodes& nodes) {
    std::vector<std::string> stems; // What each node's children are drawn after.
    std::vector<Row> rows;
    for (auto node = nodes.begin(); node != nodes.end(); ++node) {
        const bool last = std::none_of(node + 1, nodes.end(), [&](const weft_node_info& later) {
            return later.parent == node->parent;
        });
        std::string branch;
        std::string stem;
        if (node->parent >= 0) {
            const std::string& above = stems[static_cast<std::size_t>(node->parent)];
            branch = above + (last ? "`- " : "|- ");
            stem = above + (last ? "   " : "|  ");
        }
        stems.push_back(stem);
        rows.push_back({branch + node_label(*node), node->bus_id, bandwidth_or(node->link_gb_s, ""),
                        node_detail(*node)});
    }
    Table({{"TREE"}, {"BUS ID"}, {"PCI LINK", 0, Align::right}, {"DETAIL"}}).print_all(rows);
}

void print_gpus(const Gpus& gpus) {
    std::vector<Row> rows;
    for (const weft_gpu_info& gpu : gpus) {
        rows.push_back({gpu_label(rows.size()), gpu.bus_id,
                        gpu.numa_node < 0 ? "?" : std::to_string(gpu.numa_node),
                        bandwidth_or(gpu.host_gb_s, "?"), bandwidth_or(gpu.nvlink_gb_s, "-"),
                        *gpu.uuid == '\0' ? "?" : gpu.uuid});
    }
    std::puts("");
    Table({{"GPU"},
           {"BUS ID"},
           {"NUMA", 0, Align::right},
           {"TO HOST", 0, Align::right},
           {"NVLINK", 0, Align::right},
           {"UUID"}})
        .print_all(rows);
}

std::string distance_cell(const weft_link_info& link) {
    return weft_distance_name(link.distance);
}

std::string bandwidth_cell(const weft_link_info& link) {
    if (link.bandwidth_gb_s > 0) {
        return std::to_string(std::max(std::lround(link.bandwidth_gb_s), 1L));
    }
    return link.distance == WEFT_DISTANCE_LOC ? "-" : "?";
}

void print_matrix(const Context& context, const char* title, const std::vector<Device>& devices,
                  const Gpus& gpus, std::string (*cell)(const weft_link_info&)) {
    constexpr std::size_t most_labels_on_a_page = 12;
    std::vector<Column> columns = {{title, 8}};
    for (std::size_t index = 0; index < gpus.size(); ++index) {
        const bool numbers_only = gpus.size() > most_labels_on_a_page;
        columns.push_back(
            {numbers_only ? std::to_string(index) : gpu_label(index), 3, Align::right});
    }
    std::vector<Row> rows;
    for (const Device& device : devices) {
        Row& row = rows.emplace_back(Row{device.label});
        for (const weft_gpu_info& gpu : gpus) {
            row.push_back(cell(context.topology_link(device.bus_id, gpu.bus_id)));
        }
    }
    std::puts("");
    Table(columns).print_all(rows);
}

void print_as_text(const Context& context, const Nodes& nodes, const Gpus& gpus) {
    print_heading(context);
    print_tree(nodes);
    if (gpus.empty()) {
        std::puts("\nNo GPU was found, so there is no GPU-to-GPU matrix.");
        return;
    }
    print_gpus(gpus);
    std::vector<Device> devices = gpu_devices(gpus);
    if (gpus.size() > 1) {
        print_matrix(context, "GB/s", devices, gpus, bandwidth_cell);
    }
    const std::vector<Device> adapters = adapter_devices(nodes);
    devices.insert(devices.end(), adapters.begin(), adapters.end());
    print_matrix(context, "DISTANCE", devices, gpus, distance_cell);
    std::fputs(legend, stdout);
}

void print_links_as_json(const Context& context, const std::vector<Device>& devices,
                         const Gpus& gpus) {
    for (const Device& device : devices) {
        for (const Device& gpu : gpu_devices(gpus)) {
            const weft_link_info link = context.topology_link(device.bus_id, gpu.bus_id);
            print_json({{"type", "link"},
                        {"from", device.label.c_str()},
                        {"to", gpu.label.c_str()},
                        {"from_bus_id", device.bus_id},
                        {"to_bus_id", gpu.bus_id},
                        {"distance", weft_distance_name(link.distance)},
                        {"bandwidth_gb_s", link.bandwidth_gb_s}});
        }
    }
}

void print_as_json(const Context& context, const Nodes& nodes, const Gpus& gpus) {
    const weft_cpu_info cpu = context.topology_cpu();
    print_json({{"type", "cpu"},
                {"kind", weft_cpu_kind_name(cpu.kind)},
                {"model", cpu.model},
                {"architecture", cpu.architecture},
                {"packages", std::uint64_t{cpu.packages}},
                {"numa_nodes", std::uint64_t{cpu.numa_nodes}},
                {"cores", std::uint64_t{cpu.cores}},
                {"threads", std::uint64_t{cpu.threads}}});
    for (const weft_node_info& node : nodes) {
        print_json({{"type", "node"},
                    {"id", std::int64_t{&node - nodes.data()}},
                    {"parent", std::int64_t{node.parent}},
                    {"kind", weft_node_kind_name(node.kind)},
                    {"index", std::int64_t{node.index}},
                    {"name", node.name},
                    {"bus_id", node.bus_id},
                    {"numa_node", std::int64_t{node.numa_node}},
                    {"cpus", node.cpus},
                    {"memory_bytes", node.memory_bytes},
                    {"link_gb_s", node.link_gb_s}});
    }
    for (const weft_gpu_info& gpu : gpus) {
        print_json({{"type", "gpu"},
                    {"index", std::int64_t{&gpu - gpus.data()}},
                    {"bus_id", gpu.bus_id},
                    {"name", gpu.name},
                    {"uuid", gpu.uuid},
                    {"memory_bytes", gpu.memory_bytes},
                    {"numa_node", std::int64_t{gpu.numa_node}},
                    {"host_gb_s", gpu.host_gb_s},
                    {"nvlink_gb_s", gpu.nvlink_gb_s}});
    }
    print_links_as_json(context, gpu_devices(gpus), gpus);
    print_links_as_json(context, adapter_devices(nodes), gpus);
}

} // namespace

void report_topology(const Context& context, Format format) {
    const auto print = format == Format::json ? print_as_json : print_as_text;
    print(context, context.topology_nodes(), context.topology_gpus());
}

void dump_topology(const Context& context, const std::string& path) {
    const std::string xml = context.topology_xml();
    if (path.empty() || path == "-") {
        std::fputs(xml.c_str(), stdout);
        return;
    }
    std::ofstream file(path);
    file << xml;
    file.close();
    if (!file) {
        throw_system_error("cannot write " + path);
    }
}

} // namespace weft::tool
