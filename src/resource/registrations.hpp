// What the transports have registered of one range, each on first need.
#pragma once

#include "transport/transports.hpp"

#include <atomic>
#include <mutex>

namespace weft {

/// Thread-safe, but for `clear`. Finding one takes no lock.
class Registrations : Immovable {
public:
    /// The range outlives this object.
    explicit Registrations(const MemoryRange& range) : range_(range) {}
    ~Registrations() { clear(); }

    /// For a peer's sake. After a failure, the next call tries again.
    Result<Registration*> get(const Transports& transports, std::uint32_t slot);

    /// For the local buffer of a transfer. Null if that is not worth it, or has ever failed.
    Registration* for_local(const Transports& transports, std::uint32_t slot, Direction direction) {
        if (direction == Direction::get && !range_.writable) {
            return nullptr;
        }
        const Entry* entry = find(slot);
        return entry != nullptr ? entry->registration.get() : register_local(transports, slot);
    }

    /// Nobody uses them any more.
    void clear();

private:
    struct Entry {
        std::uint32_t slot;
        std::unique_ptr<Registration> registration;
        Entry* older;
    };

    [[nodiscard]] const Entry* find(std::uint32_t slot) const {
        // Pairs with the release in `add`.
        const Entry* entry = newest_.load(std::memory_order_acquire);
        while (entry != nullptr && entry->slot != slot) {
            entry = entry->older;
        }
        return entry;
    }

    Registration* register_local(const Transports& transports, std::uint32_t slot);
    Registration* add(std::uint32_t slot, std::unique_ptr<Registration> registration);

    const MemoryRange& range_;
    std::mutex mutex_;
    std::atomic<Entry*> newest_{nullptr};
};

} // namespace weft
