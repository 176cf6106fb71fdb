#include "base/topology/hwloc_tree.hpp"

#include "base/file.hpp"
#include "base/system.hpp"
#include "base/topology/bus_id.hpp"

#include <array>
#include <cerrno>
#include <cstdint>
#include <new>
#include <system_error>

namespace weft {
namespace {

/// A machine with hundreds of CPUs and all its PCI functions takes under 1 MiB.
constexpr std::size_t largest_file = std::size_t{64} << 20;

/// hwloc's components that would be bad guests. The first six start a GPU runtime or open a
/// display; x86 binds the caller to each CPU in turn; pci restarts libpciaccess, whose state is
/// global, only to add product names. Sysfs tells all that Weft needs.
constexpr std::array unwanted_components = {"cuda",      "nvml", "opencl", "rsmi",
                                            "levelzero", "gl",   "x86",    "pci"};

struct FreeBitmap {
    void operator()(hwloc_bitmap_t bitmap) const { hwloc_bitmap_free(bitmap); }
};
using Bitmap = std::unique_ptr<hwloc_bitmap_s, FreeBitmap>;

Bitmap empty_bitmap() {
    Bitmap bitmap(hwloc_bitmap_alloc());
    if (!bitmap) {
        throw std::bad_alloc();
    }
    return bitmap;
}

std::string errno_text() {
    return std::generic_category().message(errno);
}

} // namespace

HwlocTree::HwlocTree() {
    hwloc_topology_t handle = nullptr;
    if (hwloc_topology_init(&handle) != 0) {
        throw std::bad_alloc();
    }
    handle_.reset(handle);
    // Otherwise a GPU beside CPUs of another container would lose its place in the tree.
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
}

Result<HwlocTree> HwlocTree::discover() {
    HwlocTree tree;
    for (const char* name : unwanted_components) {
        // It fails for a component that is not installed, which is as good.
        hwloc_topology_set_components(tree.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, name);
    }
    hwloc_topology_set_cache_types_filter(tree.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_io_types_filter(tree.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(tree.get()) != 0) {
        return Status::error(WEFT_ERR_SYSTEM,
                             "hwloc cannot read this machine's topology: ", errno_text(),
                             " (is /sys mounted? WEFT_TOPOLOGY_FILE can stand in)");
    }
    return tree;
}

Result<HwlocTree> HwlocTree::read(const std::string& xml_file) {
    const Result<std::string> xml = read_file_of_setting(xml_file, largest_file);
    if (!xml.ok()) {
        return Status::error(xml.status().code(), xml_file, ": ", xml.status().message());
    }
    HwlocTree tree;
    hwloc_topology_set_io_types_filter(tree.get(), HWLOC_TYPE_FILTER_KEEP_ALL);
    const int size_with_null = static_cast<int>(xml->size() + 1);
    if (hwloc_topology_set_xmlbuffer(tree.get(), xml->c_str(), size_with_null) != 0 ||
        hwloc_topology_load(tree.get()) != 0) {
        return Status::error(WEFT_ERR_INVALID_SETTING, xml_file,
                             " is not a whole topology in hwloc 2's XML (write one with `weft-info "
                             "--topology --xml FILE`; HWLOC_XML_VERBOSE=1 shows the fault)");
    }
    return tree;
}

std::vector<hwloc_obj_t> HwlocTree::all(hwloc_obj_type_t type) const {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t object = hwloc_get_next_obj_by_type(get(), type, nullptr); object != nullptr;
         object = object->next_cousin) {
        objects.push_back(object);
    }
    return objects;
}

Result<std::string> HwlocTree::to_xml() const {
    char* buffer = nullptr;
    int length = 0;
    if (hwloc_topology_export_xmlbuffer(get(), &buffer, &length, 0) != 0) {
        return Status::error(WEFT_ERR_SYSTEM, "hwloc cannot write the topology: ", errno_text());
    }
    const auto free_buffer = [this](char* text) { hwloc_free_xmlbuffer(get(), text); };
    const std::unique_ptr<char, decltype(free_buffer)> owned(buffer, free_buffer);
    return std::string(owned.get());
}

Status HwlocTree::bind_thread(const std::string& cpus) const {
    const hwloc_const_cpuset_t allowed = hwloc_topology_get_allowed_cpuset(get());
    const Bitmap near = empty_bitmap();
    hwloc_bitmap_list_sscanf(near.get(), cpus.c_str());
    hwloc_bitmap_and(near.get(), near.get(), allowed);
    const hwloc_const_cpuset_t chosen = hwloc_bitmap_iszero(near.get()) != 0 ? allowed : near.get();
    if (hwloc_set_cpubind(get(), chosen, HWLOC_CPUBIND_THREAD) != 0) {
        const std::string cause = errno_text();
        return Status::error(WEFT_ERR_SYSTEM, "cannot bind a thread to CPUs ", cpu_list(chosen),
                             ": ", cause);
    }
    return {};
}

Status HwlocTree::prefer_node(int numa_node, void* address, std::size_t length) const {
    // A page that the range only touches also holds the data of others.
    const std::uintptr_t page = page_size();
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    const std::uintptr_t first = round_up(start, page);
    const std::uintptr_t end = (start + length) / page * page;
    if (end <= first) {
        return {};
    }
    const Bitmap nodes = empty_bitmap();
    hwloc_bitmap_only(nodes.get(), static_cast<unsigned>(numa_node));
    // Without HWLOC_MEMBIND_STRICT this is a preference: a full node does not fail the program.
    if (hwloc_set_area_membind(get(), reinterpret_cast<void*>(first), end - first, nodes.get(),
                               HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET) != 0) {
        return Status::error(WEFT_ERR_SYSTEM, "cannot place memory on NUMA node ", numa_node, ": ",
                             errno_text());
    }
    return {};
}

std::string info_of(hwloc_obj_t object, const std::string& name) {
    const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
    return value == nullptr ? "" : value;
}

std::string bus_id_of(hwloc_obj_t object) {
    const auto& pci =
        object->type == HWLOC_OBJ_BRIDGE ? object->attr->bridge.upstream.pci : object->attr->pcidev;
    return format_bus_id(pci.domain, pci.bus, pci.dev, pci.func);
}

std::string cpu_list(hwloc_const_cpuset_t cpus) {
    std::string list(static_cast<std::size_t>(hwloc_bitmap_list_snprintf(nullptr, 0, cpus)), ' ');
    hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, cpus);
    return list;
}

} // namespace weft
