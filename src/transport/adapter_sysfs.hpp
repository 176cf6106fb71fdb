// What Linux says of a network adapter in sysfs, for the transports that drive adapters. All of it
// is in this header, since modules link to nothing of libweft.
#pragma once

#include "base/file.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

namespace weft::adapter {

using Counters = std::vector<std::pair<std::string, std::uint64_t>>;

/// The folder of an RDMA device, such as mlx5_0.
inline std::filesystem::path device_folder(const std::string& name) {
    return std::filesystem::path("/sys/class/infiniband") / name;
}

/// The PCI bus id of the device behind a sysfs class folder; empty for a software device.
inline std::string bus_id(const std::filesystem::path& folder) {
    std::error_code error;
    const std::filesystem::path device = std::filesystem::canonical(folder / "device", error);
    // A subfunction or a virtio device lies below its PCI function.
    for (auto at = device; !error && at.has_relative_path(); at = at.parent_path()) {
        std::error_code no_subsystem;
        if (std::filesystem::read_symlink(at / "subsystem", no_subsystem).filename() == "pci") {
            return at.filename();
        }
    }
    return {};
}

/// The counters of one port, sorted by name. They count for all processes.
inline Counters hardware_counters(const std::filesystem::path& folder, unsigned port) {
    Counters counters;
    for (const char* group : {"counters", "hw_counters"}) {
        for (const auto& file : list_folder(folder / "ports" / std::to_string(port) / group)) {
            const std::string name = file.filename();
            // `lifespan` is a setting: how long the kernel keeps the others before it asks again.
            if (std::uint64_t value = 0; name != "lifespan" && std::ifstream(file) >> value) {
                counters.emplace_back(name, value);
            }
        }
    }
    std::sort(counters.begin(), counters.end());
    return counters;
}

} // namespace weft::adapter
