// A hash table of queues, which finds the oldest item with a given source and tag.
#pragma once

#include <weft/weft.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace weft::message {

/// The parts of a message that a receive looks at.
struct Filter {
    std::uint64_t mask;
    bool directed;

    bool operator==(const Filter&) const = default;
};

/// An item's place in the circular queue of its key.
template <typename Item>
struct IndexLink {
    Item* previous = nullptr;
    Item* next = nullptr;
};

/// Items have `source`, `tag` and an array `links`, of which this index uses one. It does not own
/// them, and allocates only to grow.
template <typename Item>
class TagIndex {
public:
    TagIndex(Filter filter, std::size_t link) : filter_(filter), link_(link) {}

    [[nodiscard]] Filter filter() const { return filter_; }
    [[nodiscard]] bool empty() const { return used_ == 0; }
    [[nodiscard]] bool has(const Item& item) const { return item.links[link_].next != nullptr; }

    [[nodiscard]] Item* find(weft_peer_id source, std::uint64_t tag) const {
        return empty() ? nullptr : slots_[place(key(source, tag))].oldest;
    }

    /// As the newest of its key.
    void add(Item& item) {
        if (2 * (used_ + 1) > slots_.size()) {
            grow();
        }
        const Key its_key = key(item.source, item.tag);
        Slot& slot = slots_[place(its_key)];
        if (slot.oldest == nullptr) {
            slot = {its_key, &item};
            link(item) = {&item, &item};
            ++used_;
            return;
        }
        Item* newest = std::exchange(link(*slot.oldest).previous, &item);
        link(item) = {newest, slot.oldest};
        link(*newest).next = &item;
    }

    void remove(Item& item) {
        const IndexLink<Item> around = std::exchange(link(item), {});
        const std::size_t at = place(key(item.source, item.tag));
        if (around.next == &item) {
            vacate(at);
            return;
        }
        link(*around.previous).next = around.next;
        link(*around.next).previous = around.previous;
        if (slots_[at].oldest == &item) {
            slots_[at].oldest = around.next;
        }
    }

    /// Empties it, to serve another filter.
    void reset(Filter filter) {
        for (Slot& slot : slots_) {
            for (Item* item = std::exchange(slot.oldest, nullptr); item != nullptr;) {
                item = std::exchange(link(*item), {}).next;
            }
        }
        used_ = 0;
        filter_ = filter;
    }

private:
    struct Key {
        weft_peer_id source;
        std::uint64_t tag;

        bool operator==(const Key&) const = default;
    };

    struct Slot {
        Key key{};
        Item* oldest = nullptr;
    };

    IndexLink<Item>& link(Item& item) const { return item.links[link_]; }

    [[nodiscard]] Key key(weft_peer_id source, std::uint64_t tag) const {
        return {filter_.directed ? source : 0, tag & filter_.mask};
    }

    /// Every bit of the key counts, since MPI keeps its rank and communicator in the high ones.
    [[nodiscard]] std::size_t home(Key wanted) const {
        constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
        std::uint64_t hash = (wanted.tag + wanted.source * odd) * odd;
        hash = (hash ^ hash >> 32U) * odd;
        return (hash >> 32U) & (slots_.size() - 1);
    }

    /// The key's slot, or the free one that it would take.
    [[nodiscard]] std::size_t place(Key wanted) const {
        std::size_t at = home(wanted);
        while (slots_[at].oldest != nullptr && slots_[at].key != wanted) {
            at = (at + 1) & (slots_.size() - 1);
        }
        return at;
    }

    /// Moves up the keys that had been pushed past the gap, so that no tombstones gather.
    void vacate(std::size_t gap) {
        const std::size_t mask = slots_.size() - 1;
        for (std::size_t at = (gap + 1) & mask; slots_[at].oldest != nullptr;
             at = (at + 1) & mask) {
            if (((at - home(slots_[at].key)) & mask) >= ((at - gap) & mask)) {
                slots_[std::exchange(gap, at)] = slots_[at];
            }
        }
        slots_[gap].oldest = nullptr;
        --used_;
    }

    void grow() {
        constexpr std::size_t least = 32;
        const std::vector<Slot> old =
            std::exchange(slots_, std::vector<Slot>(slots_.empty() ? least : 2 * slots_.size()));
        for (const Slot& slot : old) {
            if (slot.oldest != nullptr) {
                slots_[place(slot.key)] = slot;
            }
        }
    }

    Filter filter_;
    std::size_t link_;
    std::size_t used_ = 0;
    std::vector<Slot> slots_;
};

} // namespace weft::message
