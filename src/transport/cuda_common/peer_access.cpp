#include "transport/cuda_common/peer_access.hpp"

#include "transport/cuda_common/pointer.hpp"

namespace weft::cuda {

Status check_peer_access(const Settings& settings, const Gpu& accessor, const Gpu& owner) {
    if (&accessor == &owner) {
        return {};
    }
    int possible = 0;
    WEFT_TRY(check(driver.cuDeviceCanAccessPeer(&possible, accessor.device(), owner.device()),
                   "ask whether ", accessor.label(), " reaches ", owner.label()));
    if (possible == 0) {
        return Status::error(WEFT_ERR_UNSUPPORTED, accessor.label(), " has no peer access to ",
                             owner.label(),
                             " (choose GPUs that have, as `nvidia-smi topo -p2p r` shows them)");
    }
    if (settings.p2p_level == Distance::sys) {
        return {}; // Nothing is farther, so the topology need not be loaded.
    }
    const Distance distance = accessor.machine().distance(accessor.bus_id(), owner.bus_id());
    if (distance > settings.p2p_level) {
        return Status::error(WEFT_ERR_UNSUPPORTED, accessor.label(), " and ", owner.label(),
                             " are at distance ", distance_name(distance),
                             ", beyond WEFT_P2P_LEVEL=", distance_name(settings.p2p_level),
                             " (raise it to allow peer access)");
    }
    return {};
}

Status grant_peer_access(Gpu& accessor, Gpu& owner, const void* address, std::size_t length) {
    const auto allocations = allocations_under(address, length);
    WEFT_TRY(allocations.status());
    const Allocation& first = allocations->front();
    WEFT_TRY(accessor.open());
    if (first.kind == WEFT_MEMORY_CUDA_POOL) {
        return grant_pool_access(accessor, first.pool);
    }

    const ContextScope scope(accessor.context());
    WEFT_TRY(scope.status());
    CUresult result = CUDA_SUCCESS;
    if (first.kind == WEFT_MEMORY_CUDA_VMM) {
        const CUmemAccessDesc access = accessor.full_access();
        result =
            driver.cuMemSetAccess(first.begin, allocations->back().end - first.begin, &access, 1);
    } else {
        // Never disabled again: the program may have come to rely on it, or have enabled it itself.
        WEFT_TRY(owner.open());
        result = driver.cuCtxEnablePeerAccess(owner.context().handle, 0);
    }
    return check(result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result, "give ",
                 accessor.label(), " access to ", kind_name(first.kind), " memory on ",
                 owner.label());
}

Status grant_pool_access(const Gpu& accessor, CUmemoryPool pool) {
    const ContextScope scope(accessor.context());
    WEFT_TRY(scope.status());
    const CUmemAccessDesc access = accessor.full_access();
    return check(driver.cuMemPoolSetAccess(pool, &access, 1), "give ", accessor.label(),
                 " access to a memory pool");
}

} // namespace weft::cuda
