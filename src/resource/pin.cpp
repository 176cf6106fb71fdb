#include "resource/pin.hpp"

#include "base/process.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

namespace weft {
namespace {

using Range = std::pair<const std::byte*, std::size_t>;

/// Pinning is the process's business, not a context's. Guarded by `process_mutex`.
std::vector<Range>& pinned_ranges() {
    static auto* const ranges = new std::vector<Range>;
    return *ranges;
}

} // namespace

bool Pin::acquire(MemoryProvider& gpu, std::byte* address, std::size_t length, int device) {
    if (std::exchange(tried_, true)) {
        return hold_ != nullptr;
    }
    {
        const std::lock_guard lock(process_mutex());
        pinned_ranges().emplace_back(address, length);
    }
    address_ = address;
    length_ = length;
    if (Result<std::unique_ptr<MemoryHold>> hold = gpu.pin(address, length, device); hold.ok()) {
        hold_ = std::move(*hold);
        return true;
    }
    release();
    return false;
}

void Pin::release() {
    hold_.reset();
    if (address_ != nullptr) {
        const std::lock_guard lock(process_mutex());
        std::vector<Range>& ranges = pinned_ranges();
        ranges.erase(std::find(ranges.begin(), ranges.end(), Range(address_, length_)));
        address_ = nullptr;
    }
}

bool Pin::try_release() {
    if (hold_ != nullptr && !hold_->let_go()) {
        return false;
    }
    release();
    return true;
}

bool Pin::overlaps_any(const std::byte* address, std::size_t length) {
    const std::lock_guard lock(process_mutex());
    return std::any_of(pinned_ranges().begin(), pinned_ranges().end(), [&](const Range& range) {
        return address < range.first + range.second && range.first < address + length;
    });
}

} // namespace weft
