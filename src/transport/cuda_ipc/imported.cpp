#include "transport/cuda_ipc/imported.hpp"

#include "transport/cuda_common/peer_access.hpp"

namespace weft::cuda {
namespace {

using Verdict = Estimate::Verdict;

/// A context costs hundreds of megabytes of the GPU, so host memory never causes one.
Approach for_host_memory(Platform& platform, Gpu& owner) {
    if (owner.in_use()) {
        return {.accessor = &owner, .owner = &owner};
    }
    for (const auto& gpu : platform.gpus()) {
        if (gpu->in_use() && check_peer_access(platform.settings(), *gpu, owner).ok()) {
            return {.accessor = gpu.get(), .owner = &owner};
        }
    }
    return {Verdict::unsuitable, concat("this process has no CUDA context that reaches ",
                                        owner.label(), ", and none is created for host memory")};
}

} // namespace

Approach Approach::choose(Platform& platform, MemoryInfo local, const GpuUuid* owner_uuid) {
    Gpu* accessor = local.on_gpu() ? platform.find(local.device) : platform.first_in_use();
    if (accessor == nullptr && !local.on_gpu() &&
        (owner_uuid != nullptr || local.kind != WEFT_MEMORY_PINNED)) {
        return {Verdict::unsuitable,
                "this process has no CUDA context, and none is created for host memory"};
    }
    if (owner_uuid == nullptr) {
        return {.accessor = accessor, .owner = accessor};
    }
    Gpu* owner = platform.find(*owner_uuid);
    if (owner == nullptr) {
        return {Verdict::obstructed,
                concat("this process cannot see the peer's ", uuid_text(*owner_uuid),
                       " (add it to CUDA_VISIBLE_DEVICES)")};
    }
    if (!local.on_gpu()) {
        return for_host_memory(platform, *owner);
    }
    const Status access = accessor != nullptr
                              ? check_peer_access(platform.settings(), *accessor, *owner)
                              : platform.get(local.device).status();
    return {access.ok() ? Verdict::usable : Verdict::obstructed, access.message(), accessor, owner};
}

Status Imported::prepare(Platform& platform, CudaCopier& copier, MemoryInfo local) {
    if (view_for(local) == nullptr) {
        const Approach approach = Approach::choose(platform, local, &gpu());
        if (approach.verdict != Verdict::usable) {
            return Status::error(WEFT_ERR_UNSUPPORTED, "cuda_ipc: ", approach.reason);
        }
        const auto address = mapping_->open_for(*approach.accessor);
        WEFT_TRY(address.status());
        const auto device = static_cast<std::int16_t>(approach.accessor->ordinal());
        views_.push_back({*address, {mapping_->kind(), device}, !local.on_gpu()});
    }
    return copier.prepare(local, view_for(local)->memory);
}

} // namespace weft::cuda
