// Fence and flush for one peer.
//
// Every put, get and atomic ends only when it is visible at its target, on any path. So a flush
// need only wait for the earlier ones to end, and a fence need only hold the later ones back.
#pragma once

#include "base/list.hpp"

#include <weft/transport/status.hpp>

#include <cstdint>

namespace weft {

class Ordered : public ListNode<Ordered> {
public:
    /// An operation: the fence before it has lifted. A flush: all that came before it has ended,
    /// with this as the first failure.
    virtual void take_turn(Status earlier) = 0;

protected:
    ~Ordered() = default;

private:
    friend class OperationOrder;

    std::uint64_t number_ = 0;
    bool fenced_ = false;
    Status earlier_;
};

class OperationOrder {
public:
    /// Whether an operation may start now.
    [[nodiscard]] bool is_clear() const { return !fence_standing_; }
    [[nodiscard]] bool is_empty() const { return running_.empty() && held_.empty(); }

    /// True if it may start at once. Otherwise it will be given its turn.
    bool add(Ordered& operation) {
        operation.number_ = next_number_++;
        operation.fenced_ = std::exchange(fence_next_, false);
        (fence_standing_ ? held_ : running_).push_back(operation);
        return !fence_standing_;
    }

    void remove(Ordered& operation, const Status& outcome) {
        operation.unlink();
        if (fence_standing_ || !flushes_.empty()) {
            after_removal(operation.number_, outcome);
        }
    }

    void fence() { fence_next_ = fence_standing_ = !is_empty(); }

    /// For a peer that is lost: gives every held operation its turn, in which it fails.
    void lift_all_fences();

    /// Not while the order is empty.
    void add_flush(Ordered& flush);

private:
    void after_removal(std::uint64_t number, const Status& outcome);
    bool finish_flush();
    bool lift_fence();

    List<Ordered, Ordered> running_;
    List<Ordered, Ordered> held_;
    List<Ordered, Ordered> flushes_;
    std::uint64_t next_number_ = 0;
    bool fence_next_ = false;
    bool fence_standing_ = false;
    bool advancing_ = false;
};

} // namespace weft
