#include "resource/region.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <optional>

namespace weft {
namespace {

// A key is a serial number, from a random start, times an odd constant. So keys never repeat, and
// neither a key that is a little off nor another context's is likely to name a region.
constexpr std::uint64_t key_multiplier = 0x9e3779b97f4a7c15;
constexpr std::uint64_t key_inverse = 0xf1de83e19937733d;
static_assert(key_multiplier * key_inverse == 1);

constexpr std::uint32_t both_rights = WEFT_REGION_READ | WEFT_REGION_WRITE;

/// Fixes who carries out a region's atomics. Adapters act on 8 aligned bytes of host memory.
std::uint32_t with_atomic_domain(std::uint32_t flags, const MemoryRange& range,
                                 const Transports& transports) {
    const bool wanted = (flags & WEFT_REGION_ADAPTER_ATOMICS) != 0;
    flags &= ~std::uint32_t{WEFT_REGION_ADAPTER_ATOMICS};
    if (range.memory.on_gpu() ||
        (reinterpret_cast<std::uintptr_t>(range.address) | range.length) % 8 != 0) {
        return flags;
    }
    std::optional<std::uint32_t> first;
    bool global = true;
    for (std::uint32_t slot = 0; slot < transports.slots().size(); ++slot) {
        const Domain* domain = transports.slots()[slot].domain.get();
        if (domain != nullptr && (domain->capabilities().operations & can_atomic) != 0) {
            first = first.value_or(slot);
            global = global && domain->capabilities().atomics_are_global;
        }
    }
    if (first && global) {
        return flags | RegionBounds::global_atomics;
    }
    return first && wanted
               ? flags | WEFT_REGION_ADAPTER_ATOMICS | *first << RegionBounds::atomic_slot_shift
               : flags;
}

} // namespace

Status RegionBounds::refusal(weft_key key, Direction direction, std::uint64_t location,
                             std::uint64_t size) const {
    if ((flags & right(direction)) == 0) {
        return Status::error(WEFT_ERR_ACCESS_DENIED, "region ", format_hex(key), " is ",
                             direction == Direction::put ? "read-only" : "write-only");
    }
    const bool by_address = (flags & WEFT_REGION_VIRTUAL_ADDRESSES) != 0;
    return Status::error(WEFT_ERR_OUT_OF_RANGE, size, " bytes at ",
                         by_address ? "address " + format_hex(location)
                                    : concat("offset ", location),
                         " are out of the range of region ", format_hex(key), ", which has ",
                         length, " bytes", by_address ? " at " + format_hex(base) : "");
}

Region::Region(RegionTable& owner, Memory::Described memory, std::uint32_t flags)
    : table(owner), range(memory.range), allocation_(std::move(memory.allocation)) {
    bounds.flags = (flags & both_rights) == 0 ? flags | both_rights : flags;
    bounds.length = range.length;
    const auto address = reinterpret_cast<std::uintptr_t>(range.address);
    bounds.flags |= static_cast<std::uint32_t>(address % RegionBounds::widest_word)
                    << RegionBounds::skew_shift;
    if ((flags & WEFT_REGION_VIRTUAL_ADDRESSES) != 0) {
        bounds.base = address;
    }
    range.writable = (bounds.flags & WEFT_REGION_WRITE) != 0;
}

bool Region::own_accesses_drained() const {
    return std::all_of(own_accesses_.begin(), own_accesses_.end(),
                       [](const auto& access) { return access->gate.drained(); });
}

void Region::release() {
    registrations.clear();
    const std::lock_guard lock(pin_mutex_);
    released_ = true;
    pin_.release();
    allocation_.reset();
}

bool Region::try_release() {
    std::unique_lock lock(pin_mutex_, std::try_to_lock); // A worker may be pinning it.
    if (!lock.owns_lock()) {
        return false;
    }
    released_ = true;
    if (!pin_.try_release()) {
        return false;
    }
    lock.unlock();
    release();
    return true;
}

bool Region::pin(MemoryProvider& gpu, int device) {
    const std::lock_guard lock(pin_mutex_);
    return !released_ && pin_.acquire(gpu, range.address, range.length, device);
}

RegionTable::RegionTable(weft_context& context, Memory& memory)
    : context_(context), memory_(memory), first_serial_(random_value<std::uint64_t>()),
      next_serial_(first_serial_) {}

Result<Region*> RegionTable::add(void* address, std::size_t length, std::uint32_t flags) {
    Result<Memory::Described> described = memory_.describe(address, length);
    WEFT_TRY(described.status());
    flags = with_atomic_domain(flags, described->range, memory_.transports());
    const auto region = std::make_shared<Region>(*this, std::move(*described), flags);
    const weft_memory_kind kind = region->range.memory.kind;

    const std::lock_guard lock(mutex_);
    do {
        region->key = next_serial_++ * key_multiplier;
    } while (region->key == GateWords::withdrawn || region->key == GateWords::owner_lost);
    regions_.emplace(region->key, region);
    if (memory_.gpu() != nullptr && length >= Pin::least_worthwhile &&
        (kind == WEFT_MEMORY_HOST || kind == WEFT_MEMORY_SHARED)) {
        try {
            pinnable_.emplace(region->range.address, region);
        } catch (...) {
            regions_.erase(region->key); // Or it would stay open, with no handle to end it.
            throw;
        }
        pinnable_count_ = pinnable_.size();
    }
    return region.get();
}

Result<std::shared_ptr<Region>> RegionTable::reach(weft_key key) {
    const auto found = regions_.find(key);
    if (found != regions_.end()) {
        found->second->was_reached_ = true;
        return found->second;
    }
    const bool was_issued = key * key_inverse - first_serial_ < next_serial_ - first_serial_;
    return Status::error(WEFT_ERR_INVALID_KEY, "key ", format_hex(key),
                         was_issued ? " is stale: its region has been deregistered"
                                    : " is not one that this peer has issued");
}

Result<std::shared_ptr<Region>> RegionTable::find(weft_key key) {
    const std::lock_guard lock(mutex_);
    return reach(key);
}

Result<std::shared_ptr<OwnAccess>> RegionTable::open_access(weft_key key) {
    const std::lock_guard lock(mutex_);
    const Result<std::shared_ptr<Region>> found = reach(key);
    WEFT_TRY(found.status());
    Region& region = **found;
    // Those of workers that have closed.
    std::erase_if(region.own_accesses_, [](const auto& access) { return access.use_count() == 1; });
    return region.own_accesses_.emplace_back(
        std::make_shared<OwnAccess>(key, region.range, region.bounds));
}

RegionTable::Withdrawn RegionTable::withdraw(Region& region) {
    const std::lock_guard lock(mutex_);
    region.stamp.erase();
    for (const auto& access : region.own_accesses_) {
        access->gate.close(GateWords::withdrawn);
    }
    for (auto [entry, end] = pinnable_.equal_range(region.range.address); entry != end; ++entry) {
        if (entry->second.get() == &region) {
            pinnable_.erase(entry);
            break;
        }
    }
    pinnable_count_ = pinnable_.size();
    return {std::move(regions_.extract(region.key).mapped()), region.was_reached_};
}

std::vector<Region*> RegionTable::all() {
    const std::lock_guard lock(mutex_);
    std::vector<Region*> regions;
    regions.reserve(regions_.size());
    for (const auto& [key, region] : regions_) {
        regions.push_back(region.get());
    }
    return regions;
}

bool RegionTable::pin_around(const std::byte* address, std::size_t length, int device) {
    if (pinnable_count_.load(std::memory_order_relaxed) == 0) {
        return false;
    }
    std::shared_ptr<Region> region;
    {
        const std::lock_guard lock(mutex_);
        const auto after = pinnable_.upper_bound(address);
        if (after == pinnable_.begin()) {
            return false;
        }
        const auto nearest = std::prev(after);
        if (!within(static_cast<std::uint64_t>(address - nearest->first), length,
                    nearest->second->range.length)) {
            return false;
        }
        region = std::move(pinnable_.extract(nearest).mapped());
        pinnable_count_ = pinnable_.size();
    }
    // Outside the table's lock, since it takes milliseconds.
    return region->pin(*memory_.gpu(), device);
}

} // namespace weft
