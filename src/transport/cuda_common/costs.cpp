#include "transport/cuda_common/costs.hpp"

#include "transport/cuda_common/copier.hpp"

#include <algorithm>

namespace weft::cuda {
namespace {

// Measured on an H100 and an H200 on PCIe 5, with driver 580.

/// From posting a lone small copy to seeing its flag.
constexpr double lone_copy_ns = 9000;
/// The CPU's time for a copy that shares a launch, and for one that has a driver call of its own.
constexpr double fused_ns = 30;
constexpr double driver_call_ns = 6000;

constexpr double kernel_gb_s = 1000;
constexpr double within_gpu_gb_s = 1430;
constexpr double typical_link_gb_s = 63;
/// The part of a link's speed that copies reach: 53 of 63 GB/s.
constexpr double link_efficiency = 0.84;
constexpr double one_core_gb_s = 9;
constexpr double helpers_gb_s = 25;

Cost lane_cost(Route route, double fused_gb_s, double driver_gb_s) {
    return {{{0, lone_copy_ns, fused_ns, fused_gb_s},
             {driver_copy_threshold(route), lone_copy_ns - driver_call_ns, driver_call_ns,
              driver_gb_s}}};
}

double usable(double link_gb_s) {
    return link_efficiency * (link_gb_s > 0 ? link_gb_s : typical_link_gb_s);
}

/// Loading the topology takes milliseconds, which a program that uses no GPU should not pay.
bool worth_asking(const Gpu* gpu) {
    return gpu != nullptr && gpu->in_use();
}

double host_link_gb_s(const Gpu* gpu) {
    return usable(worth_asking(gpu) ? gpu->machine().host_bandwidth(gpu->bus_id()) : 0);
}

} // namespace

Cost host_copy_cost(const Gpu* gpu, weft_memory_kind host_kind) {
    const double link = host_link_gb_s(gpu);
    if (host_kind == WEFT_MEMORY_PINNED) {
        return lane_cost(Route::to_gpu, link, link);
    }
    return {{{0, lone_copy_ns, 2 * fused_ns, std::min(link, one_core_gb_s)},
             {helper_threshold, 4 * lone_copy_ns, driver_call_ns, std::min(link, helpers_gb_s)}}};
}

Cost gpu_copy_cost(const Gpu* one, const Gpu* other) {
    if (one == nullptr || other == nullptr || one == other) {
        return lane_cost(Route::within_gpu, kernel_gb_s, within_gpu_gb_s);
    }
    const double link = usable(
        worth_asking(one) ? one->machine().peer_bandwidth(one->bus_id(), other->bus_id()) : 0);
    return lane_cost(Route::within_gpu, link, link);
}

Cost copy_cost(Platform& platform, MemoryInfo to, MemoryInfo from) {
    if (crosses_gpus(to, from)) {
        // The driver goes through the host, and nothing is fused.
        const double link = std::min(host_link_gb_s(platform.find(to.device)),
                                     host_link_gb_s(platform.find(from.device)));
        return {{{0, 2 * lone_copy_ns, driver_call_ns, link / 2}}};
    }
    if (to.on_gpu() && from.on_gpu()) {
        return gpu_copy_cost(nullptr, nullptr);
    }
    return to.on_gpu() ? host_copy_cost(platform.find(to.device), from.kind)
                       : host_copy_cost(platform.find(from.device), to.kind);
}

} // namespace weft::cuda
