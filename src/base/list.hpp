// An intrusive doubly linked list, for queues that must not allocate.
#pragma once

#include <weft/transport/status.hpp>

#include <cstddef>

namespace weft {

/// Derive from this to be in one list at a time; use different tags to be in several.
template <typename Tag = void>
class ListNode : Immovable {
public:
    ListNode() = default;
    ~ListNode() { unlink(); }

    [[nodiscard]] bool linked() const { return next_ != this; }

    /// Does nothing to a node that is in no list.
    void unlink() {
        previous_->next_ = next_;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the links of a ring are never null
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <typename, typename>
    friend class List;

    ListNode* previous_ = this;
    ListNode* next_ = this;
};

/// It does not own its items.
template <typename Item, typename Tag = void>
class List : Immovable {
    using Node = ListNode<Tag>;

public:
    List() = default;
    ~List() = default;

    [[nodiscard]] bool empty() const { return !ends_.linked(); }

    /// These return null at the end.
    [[nodiscard]] Item* front() const { return item_at(ends_.next_); }
    [[nodiscard]] Item* back() const { return item_at(ends_.previous_); }
    [[nodiscard]] Item* next(const Item& item) const {
        return item_at(static_cast<const Node&>(item).next_);
    }

    [[nodiscard]] Item* previous(const Item& item) const {
        return item_at(static_cast<const Node&>(item).previous_);
    }

    void push_back(Item& item) { insert_before(ends_, item); }
    void push_front(Item& item) { insert_before(*ends_.next_, item); }

    Item* pop_front() {
        Item* item = front();
        if (item != nullptr) {
            remove(*item);
        }
        return item;
    }

    static void remove(Item& item) { static_cast<Node&>(item).unlink(); }
    static bool is_linked(const Item& item) { return static_cast<const Node&>(item).linked(); }

    /// Moves all of the other list's items to the end of this one.
    void take_all(List& other) {
        while (Item* item = other.pop_front()) {
            push_back(*item);
        }
    }

    /// Takes out each item that is here now, and calls `serve` with it, which may add it again or
    /// destroy it. After an exception, that item and those that had no turn are here again; so
    /// nothing may be thrown once the item has been destroyed.
    template <typename Serve>
    void serve_each(Serve serve) {
        List due;
        due.take_all(*this);
        while (Item* item = due.pop_front()) {
            try {
                serve(*item);
            } catch (...) {
                take_all(due);
                remove(*item);
                push_back(*item);
                throw;
            }
        }
    }

private:
    Item* item_at(Node* node) const { return node == &ends_ ? nullptr : static_cast<Item*>(node); }

    static void insert_before(Node& place, Node& node) {
        node.previous_ = place.previous_;
        node.next_ = &place;
        place.previous_->next_ = &node;
        place.previous_ = &node;
    }

    Node ends_;
};

} // namespace weft
