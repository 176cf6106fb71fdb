#include "transport/cuda_ipc/mapping_cache.hpp"

#include "transport/cuda_common/thread.hpp"

namespace weft::cuda {
namespace {

/// Closing takes well under a millisecond on an idle GPU.
constexpr Duration patience = std::chrono::milliseconds(200);

} // namespace

MappingCache::~MappingCache() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    if (closer_.joinable()) {
        closer_.join();
    }
}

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
    if (!closer_.joinable()) {
        closer_ = start_thread("weft-cuda-close", [this] { close_dropped(); });
        if (!closer_.joinable()) {
            return; // Then it is closed here, after the lock has gone.
        }
    }
    dropped_.push_back(std::move(mapping));
    changed_.notify_all();
    if (!stalled_) {
        stalled_ = !changed_.wait_for(lock, patience, [this] { return dropped_.empty(); });
    }
}

void MappingCache::close_dropped() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [this] { return stopping_ || !dropped_.empty(); });
        if (dropped_.empty()) {
            return;
        }
        std::unique_ptr<Mapping> mapping = std::move(dropped_.front());
        lock.unlock();
        mapping.reset();
        lock.lock();
        dropped_.pop_front();
        if (dropped_.empty()) {
            stalled_ = false;
            changed_.notify_all();
        }
    }
}

} // namespace weft::cuda
