// One context's mappings, shared by its workers, regions and loans. A mapping is found by its owner
// and buffer id, never by an address, and is closed as soon as nobody holds it.
#pragma once

#include "transport/cuda_common/reaper.hpp"
#include "transport/cuda_ipc/mapping.hpp"

#include <map>
#include <memory>
#include <mutex>

namespace weft::cuda {

using ContextId = decltype(PeerInfo::context);

/// Thread-safe. It outlives the mappings that it hands out.
class MappingCache : Immovable {
public:
    std::shared_ptr<Mapping> get(const ContextId& owner, Exported exported);

private:
    /// With the chunks' sizes in the key, a mapping is always as large as its holder was told.
    using Key = std::pair<ContextId, std::vector<WireChunk>>;

    void drop(const Key& key, std::unique_ptr<Mapping> mapping);

    std::mutex mutex_;
    std::map<Key, std::weak_ptr<Mapping>> mappings_;
    /// The last mapping whose closing outlasted our patience. Until it has gone, nobody waits.
    Reaper::Ticket stalled_ = 0;
    Reaper closer_;
};

} // namespace weft::cuda
