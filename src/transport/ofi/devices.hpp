// Which of libfabric's providers, fabrics and domains Weft takes.
#pragma once

#include "transport/ofi/library.hpp"

#include <filesystem>

namespace weft::ofi {

/// The settings that choose.
struct Wishes {
    std::string provider;
    std::string fabric;
    std::string devices;
    std::string interfaces;
    bool gpus = false;
};

/// One domain of one provider.
struct Device {
    explicit Device(Info found);

    /// EFA's fabric that hands every operation straight to the adapter.
    [[nodiscard]] bool is_direct() const { return fabric == "efa-direct"; }
    [[nodiscard]] bool is_efa() const { return provider == "efa"; }
    /// Its name among the host's RDMA devices; null if the provider gives none.
    [[nodiscard]] const char* rdma_name() const;
    /// As Linux sees them now. False if it does not know the device.
    [[nodiscard]] bool ports_are_down() const;

    Info info;
    std::string name;
    /// With its layers, as in "verbs;ofi_rxm".
    std::string provider;
    std::string fabric;
    /// The adapter, not the target's processor, checks keys and moves the bytes.
    bool is_hardware;
    /// Its address means something on this host alone.
    bool is_loopback;
    /// Empty if it is not on the PCI bus.
    std::string bus_id;
    /// 0 if not known.
    double link_gb_s = 0;
    bool link_is_down = false;
};

/// The provider for the adapters that only libfabric drives, if sysfs shows one; else empty.
std::string provider_for_hardware(const std::filesystem::path& sysfs);

Result<std::vector<Device>> find_devices(const Library& library, const Wishes& wishes);

} // namespace weft::ofi
