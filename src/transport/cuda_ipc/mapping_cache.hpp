// One context's mappings, shared by its workers, regions and loans. A mapping is found by its owner
// and buffer id, never by an address, and is closed as soon as nobody holds it.
#pragma once

#include "transport/cuda_ipc/mapping.hpp"

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

namespace weft::cuda {

using ContextId = decltype(PeerInfo::context);

/// Thread-safe. It outlives the mappings that it hands out.
class MappingCache : Immovable {
public:
    MappingCache() = default;
    ~MappingCache();

    std::shared_ptr<Mapping> get(const ContextId& owner, Exported exported);

private:
    /// With the chunks' sizes in the key, a mapping is always as large as its holder was told.
    using Key = std::pair<ContextId, std::vector<WireChunk>>;

    void drop(const Key& key, std::unique_ptr<Mapping> mapping);
    void close_dropped();

    std::mutex mutex_;
    std::map<Key, std::weak_ptr<Mapping>> mappings_;

    // The driver closes a mapping only once the user's running kernels have ended, which may be
    // never. So a thread does the closing, and the service thread, which must go on answering
    // peers, waits only briefly.
    std::thread closer_;
    std::condition_variable changed_;
    /// The first is being closed, and is null meanwhile.
    std::deque<std::unique_ptr<Mapping>> dropped_;
    bool stalled_ = false;
    bool stopping_ = false;
};

} // namespace weft::cuda
