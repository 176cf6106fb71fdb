#include "transport/cuda_ipc/mapping_cache.hpp"

namespace weft::cuda {
namespace {

/// Closing takes well under a millisecond on an idle GPU.
constexpr Duration patience = std::chrono::milliseconds(200);

} // namespace

std::shared_ptr<Mapping> MappingCache::get(const ContextId& owner, Exported exported) {
    Key key(owner, exported.chunks);
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Mapping>& entry = mappings_[key];
    std::shared_ptr<Mapping> mapping = entry.lock();
    if (!mapping) {
        mapping.reset(new Mapping(std::move(exported)),
                      [this, key = std::move(key)](Mapping* last) {
                          drop(key, std::unique_ptr<Mapping>(last));
                      });
        entry = mapping;
    }
    return mapping;
}

void MappingCache::drop(const Key& key, std::unique_ptr<Mapping> mapping) {
    std::unique_lock lock(mutex_);
    // The key may have been given to a new mapping since this one's last holder let go.
    if (const auto entry = mappings_.find(key);
        entry != mappings_.end() && entry->second.expired()) {
        mappings_.erase(entry);
    }
    if (!mapping->ever_opened()) {
        return;
    }
    const bool stalled = !closer_.has_gone(stalled_);
    lock.unlock();
    const Reaper::Ticket ticket = closer_.destroy(std::move(mapping));
    if (!stalled && !closer_.has_gone(ticket, patience)) {
        lock.lock();
        stalled_ = ticket;
    }
}

} // namespace weft::cuda
