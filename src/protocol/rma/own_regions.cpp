#include "protocol/rma/own_regions.hpp"

namespace weft {

Result<OwnAccess*> OwnRegions::check(weft_key key, Direction direction, std::uint64_t offset,
                                     std::uint64_t length) {
    Result<OwnAccess*> access = find(key);
    if (access.ok()) {
        const RegionBounds& bounds = (*access)->bounds;
        if (!bounds.allows(direction, bounds.base + offset, length)) {
            return bounds.refusal(key, direction, bounds.base + offset, length);
        }
    }
    return access;
}

Result<OwnAccess*> OwnRegions::open(weft_key key) {
    Result<std::shared_ptr<OwnAccess>> access = table_.open_access(key);
    WEFT_TRY(access.status());
    if (accesses_.size() >= purge_at_) {
        std::erase_if(accesses_, [](const auto& entry) {
            return entry.second->users == 0 && !entry.second->gate.is_open();
        });
        purge_at_ = 2 * accesses_.size();
    }
    return accesses_.emplace(key, std::move(*access)).first->second.get();
}

} // namespace weft
