// Registered memory, and the context's table of it.
#pragma once

#include "base/handle.hpp"
#include "resource/memory.hpp"
#include "resource/pin.hpp"
#include "resource/registrations.hpp"

#include <weft/weft.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace weft {

/// What both the owner and its peers check an access against.
struct RegionBounds {
    /// The location of the first byte: 0, or its virtual address.
    std::uint64_t base = 0;
    std::uint64_t length = 0;
    /// WEFT_REGION_*, with the rights spelt out; and from bit `skew_shift` up, the first byte's
    /// address modulo `widest_word`, which is all that peers need to know of it.
    std::uint32_t flags = 0;

    static constexpr unsigned skew_shift = 24;
    static constexpr std::uint32_t widest_word = 8;

    /// Whether a word there is aligned in the owner's memory.
    [[nodiscard]] bool is_aligned(std::uint64_t location, std::size_t width) const {
        return ((location - base + (flags >> skew_shift)) & (width - 1)) == 0;
    }

    [[nodiscard]] bool allows(Direction direction, std::uint64_t location,
                              std::uint64_t size) const {
        return (flags & right(direction)) != 0 && within(location - base, size, length);
    }

    /// Beside the user's flags: any of the owner's adapters may do its atomics, as may processors.
    static constexpr std::uint32_t global_atomics = 1U << 15;
    /// With WEFT_REGION_ADAPTER_ATOMICS, the flags from this bit up are the owner's slot for it.
    static constexpr unsigned atomic_slot_shift = 16;

    /// Why `allows` said no.
    [[nodiscard]] Status refusal(weft_key key, Direction direction, std::uint64_t location,
                                 std::uint64_t size) const;

    static std::uint32_t right(Direction direction) {
        return direction == Direction::put ? WEFT_REGION_WRITE : WEFT_REGION_READ;
    }
};

/// Is inside a gate for a scope, if the gate was open.
class Inside : Immovable {
public:
    explicit Inside(Gate& gate) : gate_(gate), entered_(gate.enter()) {}
    ~Inside() {
        if (entered_) {
            gate_.leave();
        }
    }

    explicit operator bool() const { return entered_; }

private:
    Gate& gate_;
    bool entered_;
};

/// One of the owner's own workers reaches a region through this, to serve a peer.
struct OwnAccess {
    OwnAccess(weft_key key, const MemoryRange& memory_range, const RegionBounds& region_bounds)
        : gate(words, key), range(memory_range), bounds(region_bounds) {
        words.open_for = key;
    }

    GateWords words;
    Gate gate;
    MemoryRange range;
    RegionBounds bounds;
    /// The worker's requests that point here.
    std::uint32_t users = 0;
};

class RegionTable;

class Region : public weft_region {
public:
    Region(RegionTable& owner, Memory::Described memory, std::uint32_t flags);

    /// After `RegionTable::withdraw`: whether the context's own workers have left.
    [[nodiscard]] bool own_accesses_drained() const;

    /// Gives up all that is held of the memory, which nobody reaches any more.
    void release();
    /// The same without waiting for a GPU's running kernels: call it until it returns true.
    bool try_release();

    /// Tries to pin a host region, once. Returns whether it is pinned.
    bool pin(MemoryProvider& gpu, int device);

    RegionTable& table;
    weft_key key = 0;
    MemoryRange range;
    RegionBounds bounds;
    mutable Registrations registrations{range};
    /// The channels that have it as their own side.
    std::atomic<std::uint32_t> channels{0};

private:
    friend class RegionTable;

    std::shared_ptr<const Allocation> allocation_;
    /// The table's lock guards these two.
    std::vector<std::shared_ptr<OwnAccess>> own_accesses_;
    bool was_reached_ = false;
    std::mutex pin_mutex_;
    Pin pin_;
    bool released_ = false;
};

/// Thread-safe.
class RegionTable : Immovable {
public:
    /// `context` is only for telling whose regions these are.
    RegionTable(weft_context& context, Memory& memory);

    [[nodiscard]] weft_context& context() const { return context_; }

    Result<Region*> add(void* address, std::size_t length, std::uint32_t flags);

    /// For a peer's look-up. The error says whether the key was ever issued.
    Result<std::shared_ptr<Region>> find(weft_key key);

    /// For a worker that serves a peer's request.
    Result<std::shared_ptr<OwnAccess>> open_access(weft_key key);

    struct Withdrawn {
        std::shared_ptr<Region> region;
        /// If not, there are no accesses to wait for.
        bool was_reached;
    };
    /// Ends the handle, stops further look-ups and closes the own workers' gates.
    Withdrawn withdraw(Region& region);

    [[nodiscard]] std::vector<Region*> all();

    /// If the buffer lies in a host region, tries to pin that region. Returns whether it is pinned.
    bool pin_around(const std::byte* address, std::size_t length, int device);

private:
    Result<std::shared_ptr<Region>> reach(weft_key key);

    weft_context& context_;
    Memory& memory_;
    std::mutex mutex_;
    std::unordered_map<weft_key, std::shared_ptr<Region>> regions_;
    /// The host regions that are worth pinning and have not been tried, and how many they are.
    std::multimap<const std::byte*, std::shared_ptr<Region>> pinnable_;
    std::atomic<std::size_t> pinnable_count_{0};
    const std::uint64_t first_serial_;
    std::uint64_t next_serial_;
};

} // namespace weft
