// What a transport may ask about the machine's topology.
#pragma once

#include <weft/transport/status.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

enum class CpuKind { other, intel, amd, arm };

/// How far apart two PCI devices are, nearest first.
enum class Distance {
    loc, ///< The same device.
    nvl, ///< Joined by NVLink, directly or through switches.
    pix, ///< Under one PCI switch.
    pxb, ///< Under several PCI switches, without passing a host bridge.
    phb, ///< Through a host bridge, within one NUMA node.
    sys, ///< Across NUMA nodes, or not known.
};

constexpr const char* distance_name(Distance distance) {
    constexpr const char* names[] = {"LOC", "NVL", "PIX", "PXB", "PHB", "SYS"};
    return names[static_cast<int>(distance)];
}

/// What a GPU's driver knows and the operating system does not.
struct GpuSurvey {
    struct Link {
        std::string peer_bus_id;   ///< Empty for a link to a switch.
        double bandwidth_gb_s = 0; ///< In one direction.
    };

    std::string bus_id;
    std::string name;
    std::string uuid;
    std::uint64_t memory_bytes = 0;
    double pci_bandwidth_gb_s = 0;
    std::vector<Link> links;
};

/// Devices are named by PCI bus id, such as "0000:3b:00.0", in either case. Thread-safe. Everything
/// but `cpu_kind` loads the topology on first use, which takes milliseconds.
class Machine {
public:
    /// Loads it now. A transport whose service-thread calls would do so calls this as it opens: a
    /// child that is forked while hwloc opens its plug-ins cannot load a library.
    virtual Status load() = 0;
    virtual CpuKind cpu_kind() = 0;
    virtual Distance distance(std::string_view bus_id, std::string_view other_bus_id) = 0;
    /// GB/s in one direction between the device and the host; 0 if not known.
    virtual double host_bandwidth(std::string_view bus_id) = 0;
    /// GB/s in one direction between two devices, over NVLink if they have it; 0 if not known.
    virtual double peer_bandwidth(std::string_view bus_id, std::string_view other_bus_id) = 0;
    /// Moves the calling thread, which must be one of Weft's own, to the CPUs near the device that
    /// the process may use. Best effort.
    virtual void bind_thread_near(std::string_view bus_id) = 0;
    /// Asks that untouched pages come from the device's NUMA node. Best effort.
    virtual void place_memory_near(std::string_view bus_id, void* address, std::size_t length) = 0;

protected:
    ~Machine() = default;
};

} // namespace weft
