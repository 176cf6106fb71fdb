// What makes two machines alike in speed. It starts no driver and does not load the topology.
#pragma once

#include <string>

namespace weft {

/// Each is one line of text.
struct MachineIdentity {
    /// The CPU's model and count, and the kinds of GPU and network adapter.
    std::string hardware;
    /// The kernel's release, and the versions of those devices' drivers.
    std::string drivers;

    /// `sysfs` is where that file system is mounted.
    static MachineIdentity read(const std::string& sysfs = "/sys");

    bool operator==(const MachineIdentity&) const = default;
};

} // namespace weft
