#include "base/topology/gpu_facts.hpp"

#include "base/text.hpp"
#include "base/topology/bus_id.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

namespace weft {
namespace {

constexpr unsigned nvidia_vendor = 0x10de;
constexpr unsigned display_base_class = 0x03;
constexpr unsigned other_bridge_class = 0x0680;
constexpr std::string_view switch_word = "switch";

std::optional<std::uint64_t> parse_number(std::string_view text) {
    std::uint64_t value = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

double from_mb_s(std::uint64_t mb_s) {
    return static_cast<double>(mb_s) / 1000;
}

std::string mb_s_text(double gb_s) {
    return std::to_string(std::llround(gb_s * 1000));
}

std::string fact_name(std::size_t gpu, const char* fact) {
    return concat("WeftGpu", gpu, fact);
}

/// From "0000:3c:00.0=300000,switch=50000".
std::optional<std::vector<GpuSurvey::Link>> parse_links(std::string_view text) {
    std::vector<GpuSurvey::Link> links;
    for (const std::string& item : split(text, ',')) {
        const std::vector<std::string> parts = split(item, '=');
        if (parts.size() != 2) {
            return std::nullopt;
        }
        const std::string peer = canonical_bus_id(parts[0]);
        const std::optional<std::uint64_t> mb_s = parse_number(parts[1]);
        if (!mb_s || (peer.empty() && parts[0] != switch_word)) {
            return std::nullopt;
        }
        links.push_back({peer, from_mb_s(*mb_s)});
    }
    return links;
}

Result<GpuSurvey> read_gpu(hwloc_obj_t root, std::size_t index) {
    const auto fact = [&](const char* name) { return info_of(root, fact_name(index, name)); };
    const auto number = [&](const char* name) {
        return fact(name).empty() ? std::optional<std::uint64_t>(0) : parse_number(fact(name));
    };
    const auto wrong = [&](const char* name, const char* expected) {
        return Status::error(WEFT_ERR_INVALID_SETTING, fact_name(index, name), " is '", fact(name),
                             "', which is not ", expected);
    };

    const std::string bus_id = canonical_bus_id(fact("BusId"));
    if (bus_id.empty()) {
        return wrong("BusId", "a bus id such as 0000:3b:00.0");
    }
    const auto memory_bytes = number("MemoryBytes");
    if (!memory_bytes) {
        return wrong("MemoryBytes", "a whole number");
    }
    const auto pci_mb_s = number("PciMBps");
    if (!pci_mb_s) {
        return wrong("PciMBps", "a whole number");
    }
    const auto links = parse_links(fact("NvlinkMBps"));
    if (!links) {
        return wrong("NvlinkMBps", "a list such as 0000:3c:00.0=300000,switch=50000");
    }
    return GpuSurvey{bus_id,        fact("Name"),         fact("Uuid"),
                     *memory_bytes, from_mb_s(*pci_mb_s), *links};
}

std::vector<GpuSurvey::Link> merged(const std::vector<GpuSurvey::Link>& links) {
    std::map<std::string, double> sums;
    for (const GpuSurvey::Link& link : links) {
        const std::string peer = canonical_bus_id(link.peer_bus_id);
        if (peer.empty() == link.peer_bus_id.empty()) { // A garbled peer is no switch.
            sums[peer] += link.bandwidth_gb_s;
        }
    }
    std::vector<GpuSurvey::Link> one_each;
    one_each.reserve(sums.size());
    for (const auto& [peer, gb_s] : sums) {
        one_each.push_back({peer, to_whole_mb_s(gb_s)});
    }
    return one_each;
}

/// An end of an NVLink in lstopo's matrix: a GPU's bus id, or empty for a switch. Nothing for a
/// CPU, which POWER machines have there.
std::optional<std::string> link_end(hwloc_obj_t object) {
    if (object != nullptr && object->type == HWLOC_OBJ_OS_DEVICE) {
        object = object->parent;
    }
    if (object == nullptr || object->type != HWLOC_OBJ_PCI_DEVICE ||
        object->attr->pcidev.vendor_id != nvidia_vendor) {
        return std::nullopt;
    }
    return object->attr->pcidev.class_id == other_bridge_class ? "" : bus_id_of(object);
}

void add_links_from_matrix(const HwlocTree& tree, std::vector<GpuSurvey>& gpus) {
    hwloc_distances_s* found = nullptr;
    unsigned count = 1;
    if (hwloc_distances_get_by_name(tree.get(), "NVLinkBandwidth", &count, &found, 0) != 0 ||
        count == 0) {
        return;
    }
    const auto release = [&](hwloc_distances_s* held) {
        hwloc_distances_release(tree.get(), held);
    };
    const std::unique_ptr<hwloc_distances_s, decltype(release)> matrix(found, release);

    for (unsigned row = 0; row < matrix->nbobjs; ++row) {
        const auto from = link_end(matrix->objs[row]);
        const auto gpu = std::find_if(gpus.begin(), gpus.end(),
                                      [&](const GpuSurvey& each) { return each.bus_id == from; });
        for (unsigned column = 0; gpu != gpus.end() && column < matrix->nbobjs; ++column) {
            const std::uint64_t mb_s = matrix->values[row * matrix->nbobjs + column];
            const auto to = link_end(matrix->objs[column]);
            if (to && to != from && mb_s > 0) {
                gpu->links.push_back({*to, from_mb_s(mb_s)});
            }
        }
    }
}

/// Its children are the views of NVML, CUDA and others, each with a few of the facts.
GpuSurvey described_by_children(hwloc_obj_t pci_device) {
    GpuSurvey gpu;
    gpu.bus_id = bus_id_of(pci_device);
    gpu.name = info_of(pci_device, "PCIDevice");
    for (hwloc_obj_t view = pci_device->io_first_child; view != nullptr;
         view = view->next_sibling) {
        if (std::string model = info_of(view, "GPUModel"); !model.empty()) {
            gpu.name = std::move(model);
        }
        if (std::string uuid = info_of(view, "NVIDIAUUID"); !uuid.empty()) {
            gpu.uuid = std::move(uuid);
        }
        if (const auto kib = parse_number(info_of(view, "CUDAGlobalMemorySize"))) {
            gpu.memory_bytes = *kib * 1024;
        }
    }
    return gpu;
}

} // namespace

double to_whole_mb_s(double gb_s) {
    return std::isfinite(gb_s) && gb_s > 0 ? std::round(gb_s * 1000) / 1000 : 0;
}

bool is_gpu(hwloc_obj_t pci_device) {
    const auto& pci = pci_device->attr->pcidev;
    return pci.vendor_id == nvidia_vendor && pci.class_id >> 8 == display_base_class;
}

std::vector<GpuSurvey> tidied(std::vector<GpuSurvey> gpus) {
    std::map<std::string, GpuSurvey> by_bus_id;
    for (GpuSurvey& gpu : gpus) {
        const std::string bus_id = canonical_bus_id(gpu.bus_id);
        if (!bus_id.empty()) {
            gpu.bus_id = bus_id;
            gpu.pci_bandwidth_gb_s = to_whole_mb_s(gpu.pci_bandwidth_gb_s);
            gpu.links = merged(gpu.links);
            by_bus_id.emplace(bus_id, std::move(gpu));
        }
    }
    gpus.clear();
    for (auto& [bus_id, gpu] : by_bus_id) {
        gpus.push_back(std::move(gpu));
    }
    return gpus;
}

Result<std::vector<GpuSurvey>> read_gpu_facts(const HwlocTree& tree) {
    std::vector<GpuSurvey> gpus;
    while (!info_of(tree.root(), fact_name(gpus.size(), "BusId")).empty()) {
        Result<GpuSurvey> gpu = read_gpu(tree.root(), gpus.size());
        if (!gpu.ok()) {
            return gpu.status();
        }
        gpus.push_back(std::move(*gpu));
    }
    return tidied(std::move(gpus));
}

void write_gpu_facts(HwlocTree& tree, const std::vector<GpuSurvey>& gpus) {
    for (std::size_t index = 0; index < gpus.size(); ++index) {
        const GpuSurvey& gpu = gpus[index];
        const auto write = [&](const char* name, const std::string& value) {
            if (!value.empty()) {
                hwloc_obj_add_info(tree.root(), fact_name(index, name).c_str(), value.c_str());
            }
        };
        std::vector<std::string> links;
        for (const GpuSurvey::Link& link : gpu.links) {
            const std::string_view peer = link.peer_bus_id.empty() ? switch_word : link.peer_bus_id;
            links.push_back(concat(peer, "=", mb_s_text(link.bandwidth_gb_s)));
        }
        write("BusId", gpu.bus_id);
        write("Name", gpu.name);
        write("Uuid", gpu.uuid);
        write("MemoryBytes", std::to_string(gpu.memory_bytes));
        write("PciMBps", mb_s_text(gpu.pci_bandwidth_gb_s));
        write("NvlinkMBps", join(links, ","));
    }
}

std::vector<GpuSurvey> gpus_known_to_hwloc(const HwlocTree& tree) {
    std::vector<GpuSurvey> gpus;
    for (hwloc_obj_t device : tree.all(HWLOC_OBJ_PCI_DEVICE)) {
        if (is_gpu(device)) {
            gpus.push_back(described_by_children(device));
        }
    }
    add_links_from_matrix(tree, gpus);
    return tidied(std::move(gpus));
}

} // namespace weft
