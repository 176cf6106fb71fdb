// One worker's cache of one peer's keys, each with the routes that have been chosen for it.
#pragma once

#include "protocol/connection.hpp"

#include <unordered_map>
#include <vector>

namespace weft {

/// It lives while it is in the cache or an operation uses it.
class RemoteKey : public ListNode<RemoteKey> {
public:
    RemoteKey(Connection& connection, weft_key its_key) : key(its_key), connection_(connection) {
        connection.engine.remote_keys.push_back(*this);
    }

    void use() { ++users_; }
    void release() {
        if (--users_ == 0) [[unlikely]] {
            destroy();
        }
    }

    /// Null if there is none yet.
    [[nodiscard]] Route* route(Direction direction, MemoryInfo local) const {
        for (const Chosen& chosen : routes_) {
            if (chosen.local == local && chosen.direction == direction) {
                return chosen.route;
            }
        }
        return nullptr;
    }

    void add_route(Direction direction, MemoryInfo local, Route& route) {
        routes_.push_back({local, direction, &route});
    }

    /// The next put or get chooses anew.
    void forget_routes() { routes_.clear(); }

    /// Why the owner turned out unable to read such a buffer into this region; empty if it has not.
    [[nodiscard]] std::string read_refusal(MemoryInfo local) const;
    /// Keeps that, and has the next put from such a buffer choose its route anew.
    void refuse_reads(MemoryInfo local, std::string why);

    const weft_key key;
    /// Null until the look-up has succeeded.
    std::shared_ptr<RemoteRegion> region;
    /// Null until an atomic has needed it.
    Route* atomic_route = nullptr;

private:
    friend class Engine;
    friend class RemoteKeys;

    struct Chosen {
        MemoryInfo local;
        Direction direction;
        Route* route;
    };

    ~RemoteKey() = default;
    void destroy();

    Connection& connection_;
    std::vector<Chosen> routes_;
    std::vector<std::pair<MemoryInfo, std::string>> read_refusals_;
    std::size_t users_ = 1;
    std::vector<Completion*> waiters_;
    /// Of a look-up that nobody was waiting for, until somebody asks.
    Status failure_;
};

/// Hears that a peer has withdrawn a key, or has been lost.
class KeyWatcher : public ListNode<KeyWatcher> {
public:
    virtual void withdrawn(weft_key key) = 0;
    virtual void lost(const Status& why) = 0;

protected:
    ~KeyWatcher() = default;
};

class RemoteKeys final : public ProtocolState {
public:
    static constexpr Slot slot = remote_keys;

    explicit RemoteKeys(Connection& connection) : connection_(connection) {}
    ~RemoteKeys() override { forget_all(); }

    /// Null unless it has been looked up.
    RemoteKey* find(weft_key key) {
        return last_ != nullptr && last_->key == key ? last_ : find_in_cache(key);
    }

    /// Begins a look-up, if need be. While the result has no region, it is still going on.
    Result<RemoteKey*> look_up(weft_key key);

    /// For a key without a region: tells `waiter` of the end of its look-up.
    static void wait_for(RemoteKey& key, Completion& waiter) { key.waiters_.push_back(&waiter); }

    /// While connecting: tells `waiter` how that ends.
    void wait_for_connection(Completion& waiter) { waiters_.push_back(&waiter); }

    /// Until the watcher unlinks itself, or has been told of the loss.
    void watch(KeyWatcher& watcher) { watchers_.push_back(watcher); }

    void deliver(mail::LookedUp& mail);
    void deliver(const mail::Withdrawn& mail);

    /// Gives up the keys that have been looked up, each as soon as no operation uses it.
    void forget_all();

    void connected() override;
    void lost(const Status& why) override;

private:
    using Cache = std::unordered_map<weft_key, RemoteKey*>;

    RemoteKey* find_in_cache(weft_key key);
    void ask(weft_key key) const;
    Cache::iterator forget(Cache::iterator entry);

    Connection& connection_;
    RemoteKey* last_ = nullptr;
    Cache cache_;
    List<KeyWatcher, KeyWatcher> watchers_;
    std::vector<Completion*> waiters_;
};

} // namespace weft
