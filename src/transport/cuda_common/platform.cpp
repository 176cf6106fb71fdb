#include "transport/cuda_common/platform.hpp"

namespace weft::cuda {

std::span<const SettingSpec> Settings::table() {
    static constexpr SettingSpec rows[] = {
        {"WEFT_CUDA_FUSE", SettingType::flag, "y",
         "Do batches and backlogs of small GPU copies in one kernel. Without it each copy costs "
         "a driver call, and only atomics run a kernel."},
        {"WEFT_CUDA_HELPER_THREADS", SettingType::number, "auto",
         "Threads, for each worker and GPU, that stage large copies of pageable memory. auto: half "
         "of the usable CPUs near the GPU, and at most 8.",
         "auto", 0, 64},
        {"WEFT_CUDA_STAGING_SIZE", SettingType::size, "32M",
         "Pinned memory, for each worker and GPU, through which pageable memory is staged.",
         nullptr, std::uint64_t{64} << 10, std::uint64_t{1} << 30},
        {"WEFT_CUDA_MAPPING_IDLE", SettingType::duration, "2s",
         "How long an unused mapping of a peer's unregistered GPU buffer is kept. Until it goes, "
         "the buffer occupies the GPU even if the peer has freed it.",
         nullptr, 0, INT64_MAX},
    };
    return rows;
}

Settings::Settings(const Services& services)
    : fuse(services.setting("WEFT_CUDA_FUSE").number != 0),
      staging_size(services.setting("WEFT_CUDA_STAGING_SIZE").number),
      mapping_idle(static_cast<Duration::rep>(services.setting("WEFT_CUDA_MAPPING_IDLE").number)),
      p2p_level(static_cast<Distance>(services.setting("WEFT_P2P_LEVEL").number)) {
    if (const SettingValue& threads = services.setting("WEFT_CUDA_HELPER_THREADS");
        !threads.is_word) {
        helper_threads = static_cast<unsigned>(threads.number);
    }
}

Status Platform::start_driver() {
    const CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE) {
        return Status::error(WEFT_ERR_UNSUPPORTED,
                             "cuda: this process sees no GPU (check CUDA_VISIBLE_DEVICES)");
    }
    if (result == CUDA_ERROR_NOT_INITIALIZED) {
        return check(result, "start the driver, which is unusable in a child of fork once the "
                             "parent has started it");
    }
    return check(result, "start the driver");
}

std::span<const std::unique_ptr<Gpu>> Platform::gpus() {
    // Pairs with the release below; the list never changes afterwards.
    if (listed_.load(std::memory_order_acquire)) {
        return gpus_;
    }
    int count = 0;
    if (driver.cuDeviceGetCount(&count) != CUDA_SUCCESS) {
        return {};
    }
    const std::lock_guard lock(listing_);
    for (auto ordinal = static_cast<int>(gpus_.size()); ordinal < count; ++ordinal) {
        gpus_.push_back(std::make_unique<Gpu>(services_, ordinal));
    }
    listed_.store(true, std::memory_order_release);
    return gpus_;
}

Gpu* Platform::find(int ordinal) {
    const auto all = gpus();
    const auto index = static_cast<std::size_t>(ordinal);
    return index < all.size() ? all[index].get() : nullptr;
}

Gpu* Platform::find(const GpuUuid& uuid) {
    for (const auto& gpu : gpus()) {
        if (gpu->uuid() == uuid) {
            return gpu.get();
        }
    }
    return nullptr;
}

Gpu* Platform::first_in_use() {
    for (const auto& gpu : gpus()) {
        if (gpu->in_use()) {
            return gpu.get();
        }
    }
    return nullptr;
}

Result<Gpu*> Platform::get(int ordinal) {
    if (Gpu* gpu = find(ordinal)) {
        return gpu;
    }
    return Status::error(WEFT_ERR_INVALID_ARGUMENT, "cuda: there is no GPU ", ordinal, ": ",
                         gpus().empty() ? std::string("the program has not started CUDA")
                                        : concat("this process sees ", gpus().size()));
}

Result<Gpu*> Platform::open(int ordinal) {
    auto gpu = get(ordinal);
    WEFT_TRY(gpu.status());
    WEFT_TRY((*gpu)->open());
    return gpu;
}

} // namespace weft::cuda
