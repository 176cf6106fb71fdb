// The context's regions, as one worker reaches them to serve its peers' requests.
#pragma once

#include "resource/region.hpp"

#include <unordered_map>

namespace weft {

/// A result stays valid until the next call, or while its `users` are not zero.
class OwnRegions : Immovable {
public:
    explicit OwnRegions(RegionTable& table) : table_(table) {}

    Result<OwnAccess*> find(weft_key key) {
        const auto known = accesses_.find(key);
        return known != accesses_.end() ? known->second.get() : open(key);
    }

    /// The same, if the region allows this access. `offset` counts from its first byte.
    Result<OwnAccess*> check(weft_key key, Direction direction, std::uint64_t offset,
                             std::uint64_t length);

private:
    Result<OwnAccess*> open(weft_key key);

    RegionTable& table_;
    std::unordered_map<weft_key, std::shared_ptr<OwnAccess>> accesses_;
    std::size_t purge_at_ = 0;
};

} // namespace weft
