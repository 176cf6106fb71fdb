#include "transport/cuda_ipc/mapping_cache.hpp"

namespace weft::cuda {
namespace {

/// Closing takes well under a millisecond on an idle GPU.
constexpr Duration patience = std::chrono::milliseconds(200);

} // namespace

std::shared_ptr<Mapping> MappingCache::get(const ContextId& owner, Exported exported) {
    Key key(owner, exported.chunks);
    auto release = [this, key](Mapping* last) { drop(key, std::unique_ptr<Mapping>(last)); };
    // Made outside the lock, which `release` takes: it also runs if this finds no memory.
    std::shared_ptr<Mapping> fresh(new Mapping(std::move(exported)), std::move(release));
    const std::lock_guard lock(mutex_);
    std::weak_ptr<Mapping>& entry = mappings_[std::move(key)];
    if (std::shared_ptr<Mapping> known = entry.lock()) {
        return known;
    }
    entry = fresh;
    return fresh;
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
