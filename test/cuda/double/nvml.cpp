// A double of NVML, for the same machine. Like the real one, it ignores CUDA_VISIBLE_DEVICES.
#include "cuda/double/machine.hpp"

#include <atomic>

namespace {

using namespace cuda_double;

enum Outcome { success = 0, not_started = 1, invalid_argument = 2, not_supported = 3 };

constexpr unsigned links_per_gpu = 4;
constexpr std::array<int, gpu_count> gpus = {0, 1, 2, 3};
std::atomic<int> starts{0};

struct PciInfo {
    std::array<char, 16> short_bus_id;
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    std::array<char, 32> bus_id;
};

template <typename Value>
int answer(Value* place, Value value) {
    *place = value;
    return starts > 0 ? success : not_started;
}

int pci_info(int gpu, PciInfo* place) {
    PciInfo pci{};
    pci.bus = bus_of(gpu);
    std::snprintf(pci.bus_id.data(), pci.bus_id.size(), "00000000:%02X:00.0", pci.bus);
    return answer(place, pci);
}

} // namespace

extern "C" {

int nvmlInit_v2() {
    ++starts;
    return success;
}

int nvmlShutdown() {
    --starts;
    return success;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
    return answer<unsigned>(count, gpu_count);
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int** gpu) {
    return index < gpus.size() ? answer(gpu, &gpus[index]) : invalid_argument;
}

int nvmlDeviceGetName(const int* /*gpu*/, char* text, unsigned room) {
    std::snprintf(text, room, "%s", gpu_model);
    return success;
}

int nvmlDeviceGetUUID(const int* gpu, char* text, unsigned room) {
    std::snprintf(text, room, "%s", uuid_text_of(*gpu).c_str());
    return success;
}

int nvmlDeviceGetPciInfo_v3(const int* gpu, PciInfo* pci) {
    return pci_info(*gpu, pci);
}

int nvmlDeviceGetMemoryInfo(const int* /*gpu*/, std::array<unsigned long long, 3>* memory) {
    return answer(memory, {gpu_memory, gpu_memory, 0});
}

int nvmlDeviceGetMaxPcieLinkGeneration(const int* /*gpu*/, unsigned* generation) {
    return answer(generation, 4U);
}

int nvmlDeviceGetCurrPcieLinkWidth(const int* /*gpu*/, unsigned* width) {
    return answer(width, 16U);
}

int nvmlDeviceGetNvLinkState(const int* gpu, unsigned link, unsigned* active) {
    if (*gpu >= 2) {
        return not_supported;
    }
    return link < links_per_gpu ? answer(active, 1U) : invalid_argument;
}

int nvmlDeviceGetNvLinkVersion(const int* /*gpu*/, unsigned /*link*/, unsigned* version) {
    return answer(version, 4U);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(const int* /*gpu*/, unsigned /*link*/, unsigned* type) {
    return answer(type, 0U);
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(const int* gpu, unsigned /*link*/, PciInfo* pci) {
    return pci_info(1 - *gpu, pci);
}
}
