// The two queues of tag matching: receives that wait for messages, and messages that wait for
// receives. Both give the oldest match.
//
// Most programs match in order, so the oldest item is tried first and nothing is hashed. Items are
// indexed only when a search has to pass more than a few. Those that are not yet are the newest.
#pragma once

#include "base/list.hpp"
#include "protocol/message/tag_index.hpp"

#include <algorithm>
#include <array>

namespace weft::message {

struct InMatchingQueue;

/// What a receive asks for.
struct Pattern {
    weft_peer_id source = WEFT_ANY_PEER;
    std::uint64_t tag = 0;
    std::uint64_t mask = 0;

    [[nodiscard]] Filter filter() const { return {mask, source != WEFT_ANY_PEER}; }
    [[nodiscard]] bool accepts(weft_peer_id its_source, std::uint64_t its_tag) const {
        return ((tag ^ its_tag) & mask) == 0 && (source == WEFT_ANY_PEER || source == its_source);
    }
};

/// Comparing with this many items takes about as long as hashing one.
inline constexpr std::size_t few_items = 8;

/// Returns the oldest of the items that are not indexed; or, if they are many, indexes them.
template <typename Item, typename IsIndexed, typename Index>
Item* oldest_unindexed(const List<Item, InMatchingQueue>& all, const IsIndexed& is_indexed,
                       const Index& index) {
    Item* oldest = nullptr;
    std::size_t count = 0;
    for (Item* item = all.back(); item != nullptr && !is_indexed(*item); ++count) {
        oldest = std::exchange(item, all.previous(*item));
    }
    for (; count > few_items && oldest != nullptr; oldest = all.next(*oldest)) {
        index(*oldest);
    }
    return oldest;
}

template <typename Item>
struct Posted : Pattern, ListNode<InMatchingQueue> {
    std::uint64_t number = 0;
    std::array<IndexLink<Item>, 1> links{};
};

/// Items derive from `Posted`. A search costs one probe for each distinct filter among them.
template <typename Item>
class PostedQueue {
public:
    void add(Item& item) {
        item.number = next_number_++;
        all_.push_back(item);
    }

    void remove(Item& item) {
        all_.remove(item);
        if (is_indexed(item)) [[unlikely]] {
            const auto index = index_for(item.filter());
            index->remove(item);
            if (index->empty()) {
                std::iter_swap(index, indexes_.begin() + static_cast<std::ptrdiff_t>(--in_use_));
            }
        }
    }

    Item* find(weft_peer_id source, std::uint64_t tag) {
        Item* oldest = all_.front();
        return oldest == nullptr || oldest->accepts(source, tag) ? oldest : search(source, tag);
    }

    [[nodiscard]] const List<Item, InMatchingQueue>& all() const { return all_; }

private:
    static bool is_indexed(const Item& item) { return item.links[0].next != nullptr; }

    [[gnu::noinline]] Item* search(weft_peer_id source, std::uint64_t tag) {
        Item* loose = oldest_unindexed(all_, is_indexed,
                                       [this](Item& item) { index_for(item.filter())->add(item); });
        Item* best = nullptr;
        for (std::size_t index = 0; index < in_use_; ++index) {
            Item* found = indexes_[index].find(source, tag);
            if (found != nullptr && (best == nullptr || found->number < best->number)) {
                best = found;
            }
        }
        for (; best == nullptr && loose != nullptr; loose = all_.next(*loose)) {
            best = loose->accepts(source, tag) ? loose : nullptr;
        }
        return best;
    }

    auto index_for(Filter filter) {
        std::size_t at = 0;
        while (at < in_use_ && indexes_[at].filter() != filter) {
            ++at;
        }
        if (at == indexes_.size()) {
            indexes_.emplace_back(filter, 0);
        } else if (at == in_use_ && indexes_[at].filter() != filter) {
            indexes_[at].reset(filter);
        }
        in_use_ = std::max(in_use_, at + 1);
        return indexes_.begin() + static_cast<std::ptrdiff_t>(at);
    }

    List<Item, InMatchingQueue> all_;
    /// The empty ones come last, and keep their room.
    std::vector<TagIndex<Item>> indexes_;
    std::size_t in_use_ = 0;
    std::uint64_t next_number_ = 0;
};

template <typename Item>
struct Unexpected : ListNode<InMatchingQueue> {
    /// MPI needs four: source or any, tag or any.
    static constexpr std::size_t filters = 4;

    weft_peer_id source = 0;
    std::uint64_t tag = 0;
    std::array<IndexLink<Item>, filters> links{};
};

/// Items derive from `Unexpected`. They are indexed for the filters that were used last; a search
/// with yet another passes them all once.
template <typename Item>
class UnexpectedQueue {
public:
    void add(Item& item) { all_.push_back(item); }

    void remove(Item& item) {
        all_.remove(item);
        for (Index& index : indexes_) {
            if (index.has(item)) {
                index.remove(item);
            }
        }
    }

    Item* find(const Pattern& pattern) {
        Item* oldest = all_.front();
        return oldest == nullptr || pattern.accepts(oldest->source, oldest->tag) ? oldest
                                                                                 : search(pattern);
    }

private:
    struct Index : TagIndex<Item> {
        using TagIndex<Item>::TagIndex;
        std::uint64_t last_use = 0;
    };

    [[gnu::noinline]] Item* search(const Pattern& pattern) {
        Index& index = index_for(pattern.filter());
        index.last_use = ++searches_;
        Item* loose = oldest_unindexed(
            all_, [&](const Item& item) { return index.has(item); },
            [&](Item& item) { index.add(item); });
        Item* best = index.find(pattern.source, pattern.tag);
        for (; best == nullptr && loose != nullptr; loose = all_.next(*loose)) {
            best = pattern.accepts(loose->source, loose->tag) ? loose : nullptr;
        }
        return best;
    }

    Index& index_for(Filter filter) {
        for (Index& index : indexes_) {
            if (index.filter() == filter) {
                return index;
            }
        }
        if (indexes_.size() < Item::filters) {
            return indexes_.emplace_back(filter, indexes_.size());
        }
        const auto stalest = std::min_element(
            indexes_.begin(), indexes_.end(),
            [](const Index& one, const Index& other) { return one.last_use < other.last_use; });
        stalest->reset(filter);
        return *stalest;
    }

    List<Item, InMatchingQueue> all_;
    std::vector<Index> indexes_;
    std::uint64_t searches_ = 0;
};

} // namespace weft::message
