// The C entry points of weft/topology.h.
#include "api/entry.hpp"
#include "core/context.hpp"

#include <array>

using namespace weft;
using namespace weft::api;

namespace {

// The transports' enums are cast to those of the C API.
static_assert(static_cast<int>(Distance::sys) == WEFT_DISTANCE_SYS);
static_assert(static_cast<int>(CpuKind::arm) == WEFT_CPU_ARM);

Result<const Layout*> layout_of(weft_context* context) {
    WEFT_TRY(check(context));
    return static_cast<Context*>(context)->topology().layout();
}

Result<const Layout::Node*> find_device(const Layout& layout, const char* name) {
    WEFT_TRY(require(name, "a device's name"));
    if (const Layout::Node* device = layout.find(name)) {
        return device;
    }
    return invalid("the topology has no PCI device '", name,
                   "' (weft-info --topology shows bus ids and adapters' interfaces)");
}

template <typename Info>
Status fill(Info* out, std::size_t size, const Info& known) {
    WEFT_TRY(require(out, "the struct for the answer"));
    std::size_t count = 0;
    return list<Info>({&known, 1}, out, 1, size, count);
}

template <std::size_t Count>
const char* name_at(const std::array<const char*, Count>& names, std::size_t index) {
    return index < Count ? names[index] : nullptr;
}

} // namespace

const char* weft_cpu_kind_name(weft_cpu_kind kind) {
    return name_at(std::array{"other", "Intel", "AMD", "Arm"}, static_cast<std::size_t>(kind));
}

const char* weft_distance_name(weft_distance distance) {
    const bool known = distance >= WEFT_DISTANCE_LOC && distance <= WEFT_DISTANCE_SYS;
    return known ? distance_name(static_cast<Distance>(distance)) : nullptr;
}

const char* weft_node_kind_name(weft_node_kind kind) {
    constexpr std::array names = {"machine",    "package", "numa",   "host-bridge",
                                  "pci-switch", "gpu",     "adapter"};
    return name_at(names, static_cast<std::size_t>(kind) - WEFT_NODE_MACHINE);
}

weft_status weft_topology_cpu(weft_context* context, weft_cpu_info* cpu, size_t info_size) {
    return enter(__func__, [&]() -> Status {
        const Result<const Layout*> layout = layout_of(context);
        WEFT_TRY(layout.status());
        const Layout::Cpu& known = (*layout)->cpu;
        return fill(cpu, info_size,
                    {static_cast<weft_cpu_kind>(known.kind), 0, known.model.c_str(),
                     known.architecture.c_str(), known.packages, known.numa_nodes, known.cores,
                     known.threads});
    });
}

int weft_topology_nodes(weft_context* context, weft_node_info* nodes, size_t capacity,
                        size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        const Result<const Layout*> layout = layout_of(context);
        WEFT_TRY(layout.status());
        return list<weft_node_info>((*layout)->listed_nodes(), nodes, capacity, element_size,
                                    count);
    });
}

int weft_topology_gpus(weft_context* context, weft_gpu_info* gpus, size_t capacity,
                       size_t element_size) {
    return enter_counting(__func__, [&](std::size_t& count) -> Status {
        const Result<const Layout*> layout = layout_of(context);
        WEFT_TRY(layout.status());
        return list<weft_gpu_info>((*layout)->listed_gpus(), gpus, capacity, element_size, count);
    });
}

weft_status weft_topology_link(weft_context* context, const char* device, const char* other_device,
                               weft_link_info* link, size_t info_size) {
    return enter(__func__, [&]() -> Status {
        const Result<const Layout*> layout = layout_of(context);
        WEFT_TRY(layout.status());
        const Result<const Layout::Node*> one = find_device(**layout, device);
        WEFT_TRY(one.status());
        const Result<const Layout::Node*> other = find_device(**layout, other_device);
        WEFT_TRY(other.status());
        const Layout::Link found = (*layout)->link(**one, **other);
        return fill(link, info_size, {static_cast<weft_distance>(found.distance), 0, found.gb_s});
    });
}

weft_status weft_topology_xml(weft_context* context, const char** xml) {
    return enter(__func__, [&]() -> Status {
        WEFT_TRY(check(context));
        WEFT_TRY(require(xml, "xml"));
        const Result<const char*> text = static_cast<Context*>(context)->topology().xml();
        WEFT_TRY(text.status());
        *xml = *text;
        return {};
    });
}
