#include "protocol/message/bounce.hpp"

namespace weft::message {

BounceArea::~BounceArea() {
    if (region_ == nullptr) {
        return;
    }
    // Unpinning may wait for the GPU, so it is left to the service thread.
    void* address = region_->range.address;
    try {
        engine_.service.retire(engine_.regions.withdraw(*region_).region, GateWords::owner_lost,
                               [&memory = engine_.memory, address] { (void)memory.free(address); });
    } catch (const std::bad_alloc&) {
        // The memory goes with the context.
    }
}

Status BounceArea::open(int device) {
    const Result<void*> memory = engine_.memory.allocate({.kind = WEFT_MEMORY_SHARED}, size);
    WEFT_TRY(memory.status());
    // Writable, since the driver pins no other mapping.
    const Result<Region*> region = engine_.regions.add(*memory, size, 0);
    if (!region.ok()) {
        (void)engine_.memory.free(*memory);
        return region.status();
    }
    region_ = *region;
    usable_ = engine_.regions.pin_around(region_->range.address, size, device);
    return usable_ ? Status() : Status::error(WEFT_ERR_DEVICE, "the driver does not pin it");
}

std::byte* BounceArea::take(std::size_t length, int device) {
    if (!std::exchange(tried_, true)) [[unlikely]] {
        if (const Status opened = open(device); !opened.ok()) {
            engine_.log.write(WEFT_LOG_INFO,
                              "there is no bounce buffer for GPU messages: ", opened.message());
        }
    }
    const std::uint64_t wanted = blocks_for(length);
    for (std::size_t first = 0; usable_ && first * block + length <= size; ++first) {
        if ((taken_ & wanted << first) == 0) {
            taken_ |= wanted << first;
            return region_->range.address + first * block;
        }
    }
    return nullptr;
}

void BounceArea::give_back(const std::byte* bytes, std::size_t length) {
    const auto first = static_cast<std::size_t>(bytes - region_->range.address) / block;
    taken_ &= ~(blocks_for(length) << first);
}

} // namespace weft::message
