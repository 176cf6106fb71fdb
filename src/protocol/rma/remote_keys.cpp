#include "protocol/rma/remote_keys.hpp"

namespace weft {
namespace {

void tell(const std::vector<Completion*>& waiters, const Status& outcome) {
    for (Completion* waiter : waiters) {
        waiter->complete(outcome);
    }
}

} // namespace

void RemoteKey::destroy() {
    try {
        if (region != nullptr && region->gate.is_open()) {
            connection_.engine.service.give_up(connection_.info.context, std::move(region));
        }
    } catch (const std::bad_alloc&) {
        // The service thread lets go of it when the key is withdrawn or the two workers part.
    }
    delete this;
}

std::string RemoteKey::read_refusal(MemoryInfo local) const {
    for (const auto& [memory, why] : read_refusals_) {
        if (memory == local) {
            return why;
        }
    }
    return {};
}

void RemoteKey::refuse_reads(MemoryInfo local, std::string why) {
    if (read_refusal(local).empty()) {
        read_refusals_.emplace_back(local, std::move(why));
        std::erase_if(routes_, [&](const Chosen& chosen) {
            return chosen.local == local && chosen.direction == Direction::put;
        });
    }
}

RemoteKey* RemoteKeys::find_in_cache(weft_key key) {
    const auto entry = cache_.find(key);
    if (entry == cache_.end() || entry->second->region == nullptr) {
        return nullptr;
    }
    last_ = entry->second;
    return last_;
}

Result<RemoteKey*> RemoteKeys::look_up(weft_key key) {
    if (RemoteKey* known = find(key)) [[likely]] {
        return known;
    }
    if (key == GateWords::withdrawn || key == GateWords::owner_lost) {
        return Status::error(WEFT_ERR_INVALID_KEY, key, " is never a region's key");
    }
    if (const auto entry = cache_.find(key); entry != cache_.end()) {
        Status failure = std::move(entry->second->failure_);
        if (failure.ok()) {
            return entry->second;
        }
        forget(entry);
        return failure;
    }
    // First, since an answer that nobody waits for is harmless, and a wait for no answer is not.
    if (connection_.is_ready()) {
        ask(key);
    }
    auto* made = new RemoteKey(connection_, key);
    cache_.emplace(key, made);
    return made;
}

void RemoteKeys::ask(weft_key key) const {
    const Engine& engine = connection_.engine;
    engine.service.look_up(engine.worker_index, connection_.peer.address, connection_.serial, key);
}

void RemoteKeys::deliver(mail::LookedUp& mail) {
    const auto entry = cache_.find(mail.key);
    if (entry == cache_.end() || entry->second->region != nullptr) {
        return;
    }
    RemoteKey& key = *entry->second;
    std::vector<Completion*> waiters = std::exchange(key.waiters_, {});
    if (mail.region.ok()) {
        key.region = std::move(*mail.region);
    } else if (waiters.empty()) {
        key.failure_ = mail.region.status();
    } else {
        forget(entry);
    }
    tell(waiters, mail.region.status());
}

void RemoteKeys::deliver(const mail::Withdrawn& mail) {
    const auto entry = cache_.find(mail.key);
    if (entry != cache_.end() && entry->second->region != nullptr &&
        !entry->second->region->gate.is_open()) {
        forget(entry);
    }
    for (KeyWatcher* watcher = watchers_.front(); watcher != nullptr;
         watcher = watchers_.next(*watcher)) {
        watcher->withdrawn(mail.key);
    }
}

RemoteKeys::Cache::iterator RemoteKeys::forget(Cache::iterator entry) {
    last_ = nullptr;
    entry->second->release();
    return cache_.erase(entry);
}

void RemoteKeys::forget_all() {
    for (auto entry = cache_.begin(); entry != cache_.end();) {
        const bool asking = entry->second->region == nullptr && entry->second->failure_.ok();
        entry = asking && connection_.loss().ok() ? std::next(entry) : forget(entry);
    }
}

void RemoteKeys::connected() {
    for (const auto& entry : cache_) {
        ask(entry.first);
    }
    tell(std::exchange(waiters_, {}), {});
}

void RemoteKeys::lost(const Status& why) {
    std::vector<Completion*> waiters = std::exchange(waiters_, {});
    for (const auto& entry : cache_) {
        const std::vector<Completion*> more = std::exchange(entry.second->waiters_, {});
        waiters.insert(waiters.end(), more.begin(), more.end());
    }
    forget_all();
    tell(waiters, why);
    while (KeyWatcher* watcher = watchers_.pop_front()) {
        watcher->lost(why);
    }
}

} // namespace weft
