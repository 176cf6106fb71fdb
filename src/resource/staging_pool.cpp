#include "resource/staging_pool.hpp"

namespace weft {

Status StagingBuffers::take(int device, bool insist, Buffer& buffer) {
    // Pinning has a cost of its own per call, and a driver maps pinned memory in pages of this
    // size.
    constexpr std::size_t slab_size = std::size_t{2} << 20;

    if (taken_ >= limit_ && !insist) {
        return Status::again();
    }
    const auto index = static_cast<std::size_t>(std::max(device, 0));
    free_by_device_.resize(std::max(free_by_device_.size(), index + 1));
    std::vector<Buffer>& free = free_by_device_[index];
    if (free.empty()) {
        Result<std::unique_ptr<MemoryHold>> slab = gpu_->allocate(
            {.kind = WEFT_MEMORY_PINNED, .device = static_cast<std::int16_t>(index)}, slab_size);
        WEFT_TRY(slab.status());
        Slab& made = slabs_.emplace_back();
        made.hold = std::move(*slab);
        made.range = {.address = made.hold->address(),
                      .length = slab_size,
                      .memory = StagingPool::memory,
                      .readable = false};
        free.reserve(slabs_.size() * (slab_size / size_));
        for (std::size_t offset = 0; offset + size_ <= slab_size; offset += size_) {
            free.push_back(
                {made.range.address + offset, size_, static_cast<int>(index), &made.registrations});
        }
    }
    buffer = free.back();
    free.pop_back();
    ++taken_;
    return {};
}

void StagingBuffers::give_back(const Buffer& buffer) {
    free_by_device_[static_cast<std::size_t>(buffer.device)].push_back(buffer);
    --taken_;
}

} // namespace weft
