#include "base/topology/topology.hpp"

#include "base/topology/bus_id.hpp"
#include "base/topology/cpu.hpp"
#include "base/topology/gpu_facts.hpp"
#include "base/topology/hwloc_tree.hpp"
#include "base/topology/layout_builder.hpp"

#include <new>
#include <utility>

namespace weft {

struct Topology::Loaded {
    HwlocTree tree;
    Layout layout;
};

Topology::Topology(std::string xml_file, Survey survey, Log log)
    : xml_file_(std::move(xml_file)), survey_(std::move(survey)), log_(std::move(log)) {}

Topology::~Topology() = default;

Status Topology::load() {
    const std::lock_guard lock(mutex_);
    if (loaded_ || failure_.failed()) {
        return failure_;
    }
    failure_ = load_now();
    if (failure_.failed() && injected()) {
        failure_ = Status::error(failure_.code(), "WEFT_TOPOLOGY_FILE: ", failure_.message());
    } else if (failure_.failed()) {
        // A bad file fails the context's creation, but this may reach no caller.
        log(WEFT_LOG_WARN, concat(failure_.message(), "; all devices count as far apart"));
    }
    return failure_;
}

Status Topology::load_now() {
    Result<HwlocTree> tree = injected() ? HwlocTree::read(xml_file_) : HwlocTree::discover();
    if (!tree.ok()) {
        return tree.status();
    }
    Result<std::vector<GpuSurvey>> gpus = read_gpu_facts(*tree);
    if (!gpus.ok()) {
        return Status::error(gpus.status().code(), injected() ? xml_file_ : "HWLOC_XMLFILE", ": ",
                             gpus.status().message());
    }
    if (gpus->empty()) {
        if (!injected() && survey_) {
            *gpus = tidied(survey_());
        }
        if (gpus->empty()) {
            *gpus = gpus_known_to_hwloc(*tree);
        }
        write_gpu_facts(*tree, *gpus);
    }
    Layout layout = build_layout(*tree, std::move(*gpus));
    log(WEFT_LOG_DEBUG,
        concat("topology of ", injected() ? xml_file_ : "this machine", ": ", layout.cpu.threads,
               " CPUs, ", layout.cpu.numa_nodes, " NUMA nodes, ", layout.gpus.size(), " GPUs"));
    loaded_ = std::make_unique<Loaded>(Loaded{std::move(*tree), std::move(layout)});
    return {};
}

Result<const Layout*> Topology::layout() {
    WEFT_TRY(load());
    return &loaded_->layout;
}

Result<const char*> Topology::xml() {
    WEFT_TRY(load());
    const std::lock_guard lock(mutex_);
    if (xml_.empty()) {
        Result<std::string> text = loaded_->tree.to_xml();
        if (!text.ok()) {
            return text.status();
        }
        xml_ = std::move(*text);
    }
    return xml_.c_str();
}

CpuKind Topology::cpu_kind() {
    if (!injected()) {
        return this_cpu_kind();
    }
    return load().ok() ? loaded_->layout.cpu.kind : CpuKind::other;
}

Distance Topology::distance(std::string_view bus_id, std::string_view other_bus_id) {
    // Even a device that the topology lacks is itself.
    const std::string canonical = canonical_bus_id(bus_id);
    if (!canonical.empty() && canonical == canonical_bus_id(other_bus_id)) {
        return Distance::loc;
    }
    return link(bus_id, other_bus_id).distance;
}

double Topology::host_bandwidth(std::string_view bus_id) {
    const Layout::Node* device = find(bus_id);
    return device == nullptr ? 0 : loaded_->layout.host_gb_s(*device);
}

double Topology::peer_bandwidth(std::string_view bus_id, std::string_view other_bus_id) {
    return link(bus_id, other_bus_id).gb_s;
}

void Topology::bind_thread_near(std::string_view bus_id) try {
    if (injected() || !load().ok()) {
        return;
    }
    // For an unknown device the thread still leaves the one core that its maker may be pinned to.
    const Layout::Node* device = find(bus_id);
    const Status status = loaded_->tree.bind_thread(device == nullptr ? "" : device->cpus);
    if (status.failed()) {
        log(WEFT_LOG_DEBUG, status.message());
    }
} catch (const std::bad_alloc&) {
    // Threads begin with this call, where nobody catches; and they can run anywhere.
}

void Topology::place_memory_near(std::string_view bus_id, void* address, std::size_t length) {
    const Layout::Node* device = injected() ? nullptr : find(bus_id);
    if (device == nullptr || device->numa_node < 0) {
        return;
    }
    const Status status = loaded_->tree.prefer_node(device->numa_node, address, length);
    if (status.failed()) {
        log(WEFT_LOG_DEBUG, status.message());
    }
}

const Layout::Node* Topology::find(std::string_view device) {
    return load().ok() ? loaded_->layout.find(device) : nullptr;
}

Layout::Link Topology::link(std::string_view device, std::string_view other_device) {
    const Layout::Node* one = find(device);
    const Layout::Node* other = find(other_device);
    return one == nullptr || other == nullptr ? Layout::Link{} : loaded_->layout.link(*one, *other);
}

void Topology::log(weft_log_level level, std::string_view line) const {
    if (log_) {
        log_(level, line);
    }
}

} // namespace weft
