#include "transport/cuda_common/survey.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace weft::cuda {
namespace {

// NVML's header is missing from many toolkit installations, so this declares the little that it
// uses of the library's stable, versioned interface.

using Device = struct NvmlDevice*;

struct PciInfo {
    std::array<char, 16> short_bus_id;
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    std::array<char, 32> bus_id;
};
static_assert(sizeof(PciInfo) == 68);

struct MemoryTotals {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

constexpr unsigned most_links = 36;
constexpr unsigned remote_is_gpu = 0;
constexpr unsigned remote_is_switch = 2;

/// The library, started for as long as this lives.
class Nvml : Immovable {
public:
    // Never closed, since it may leave a thread behind.
    Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
        started_ = call("nvmlInit_v2");
    }
    ~Nvml() {
        if (started_) {
            call("nvmlShutdown");
        }
    }

    /// False if the function is missing or fails.
    template <typename... Arguments>
    bool call(const char* name, Arguments... arguments) const {
        void* function = library_ != nullptr ? dlsym(library_, name) : nullptr;
        return function != nullptr &&
               reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
    }

    std::string text(const char* name, Device device) const {
        std::array<char, 96> text{};
        call(name, device, text.data(), static_cast<unsigned>(text.size() - 1));
        return text.data();
    }

private:
    void* library_;
    bool started_ = false;
};

std::string bus_id_of(const PciInfo& pci) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.0", pci.domain, pci.bus, pci.device);
    return text.data();
}

/// The most that the GPU and its slot can do: an idle GPU lowers the current generation.
double pci_bandwidth(const Nvml& nvml, Device device) {
    constexpr std::array lane_gb_s = {0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
    unsigned generation = 0;
    unsigned width = 0;
    if (!nvml.call("nvmlDeviceGetMaxPcieLinkGeneration", device, &generation) || generation == 0 ||
        !(nvml.call("nvmlDeviceGetCurrPcieLinkWidth", device, &width) ||
          nvml.call("nvmlDeviceGetMaxPcieLinkWidth", device, &width))) {
        return 0;
    }
    return width * lane_gb_s[std::min<std::size_t>(generation, lane_gb_s.size()) - 1];
}

/// NVML numbers the versions 1.0, 2.0, 2.2, 3.0, 3.1, 4.0 and 5.0 from 1.
double link_bandwidth(unsigned version) {
    return version == 1 ? 20 : version >= 7 ? 50 : 25;
}

std::vector<GpuSurvey::Link> links_of(const Nvml& nvml, Device device) {
    std::vector<GpuSurvey::Link> links;
    for (unsigned link = 0; link < most_links; ++link) {
        unsigned active = 0;
        if (!nvml.call("nvmlDeviceGetNvLinkState", device, link, &active) || active == 0) {
            continue;
        }
        unsigned version = 0;
        unsigned remote = remote_is_gpu;
        PciInfo pci{};
        nvml.call("nvmlDeviceGetNvLinkVersion", device, link, &version);
        nvml.call("nvmlDeviceGetNvLinkRemoteDeviceType", device, link, &remote);
        if (remote == remote_is_switch) {
            links.push_back({"", link_bandwidth(version)});
        } else if (remote == remote_is_gpu &&
                   nvml.call("nvmlDeviceGetNvLinkRemotePciInfo_v2", device, link, &pci)) {
            links.push_back({bus_id_of(pci), link_bandwidth(version)});
        }
    }
    return links;
}

} // namespace

std::vector<GpuSurvey> survey_gpus() {
    const Nvml nvml;
    unsigned count = 0;
    nvml.call("nvmlDeviceGetCount_v2", &count);
    std::vector<GpuSurvey> gpus;
    for (unsigned index = 0; index < count; ++index) {
        Device device = nullptr;
        PciInfo pci{};
        // A container may be denied some of the GPUs that NVML counts.
        if (!nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
            !nvml.call("nvmlDeviceGetPciInfo_v3", device, &pci)) {
            continue;
        }
        MemoryTotals memory{};
        nvml.call("nvmlDeviceGetMemoryInfo", device, &memory);
        gpus.push_back({bus_id_of(pci), nvml.text("nvmlDeviceGetName", device),
                        nvml.text("nvmlDeviceGetUUID", device), memory.total,
                        pci_bandwidth(nvml, device), links_of(nvml, device)});
    }
    return gpus;
}

} // namespace weft::cuda
