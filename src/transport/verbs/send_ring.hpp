// The work requests of one queue pair, from when they are written until they have completed.
//
//     tail ........ posted ........ head
//       in flight          gathered
//
// The requests are linked in a circle for good, so any stretch is a chain for one doorbell. They
// complete in order, so one completion stands for all before it.
#pragma once

#include "transport/verbs/queues.hpp"

namespace weft::verbs {

/// Set in the id of a send. That of a receive is the address of its buffer.
inline constexpr std::uint64_t send_mark = std::uint64_t{1} << 63;

/// `Slot` has the members `request` and `piece`.
template <typename Slot, std::uint32_t Depth>
class SendRing : Immovable {
    static_assert((Depth & (Depth - 1)) == 0);

public:
    explicit SendRing(Queues& queues) : queues_(queues) {}
    ~SendRing() { queues_.room += static_cast<std::int32_t>(size()); }

    /// Until then it has no room.
    void open(ibv_qp* qp) {
        qp_ = qp;
        for (std::uint32_t index = 0; index < Depth; ++index) {
            ibv_send_wr& request = slots_[index].request;
            request.next = &at(index + 1).request;
            request.sg_list = &slots_[index].piece;
            request.num_sge = 1;
        }
        begin_epoch(0);
        resume();
    }

    [[nodiscard]] bool has_room(std::uint32_t count) const {
        return size() + count <= limit_ && queues_.room >= static_cast<std::int32_t>(count);
    }
    [[nodiscard]] std::uint32_t size() const { return head_ - tail_; }
    [[nodiscard]] std::uint32_t gathered() const { return head_ - posted_; }

    Slot& add() {
        Slot& slot = at(head_++);
        --queues_.room;
        return slot;
    }
    /// Counted from the oldest.
    Slot& operator[](std::uint32_t index) { return at(tail_ + index); }
    Slot& newest() { return at(head_ - 1); }
    void drop_oldest() {
        posted_ += posted_ == tail_ ? 1 : 0;
        ++tail_;
        ++queues_.room;
    }

    /// Posts what has been gathered, which is not nothing. Returns 0 or an errno.
    int post() {
        ibv_send_wr& last = newest().request;
        ibv_send_wr* const next = std::exchange(last.next, nullptr);
        ibv_send_wr* refused;
        const int error = ibv_post_send(qp_, &at(std::exchange(posted_, head_)).request, &refused);
        last.next = next;
        return error;
    }

    /// Requests that belong together, by the owner's rule, make a run. Lone requests may be posted
    /// from a successful `allow_lone` until the next run begins.
    void begin_run() {
        run_ = head_;
        lone_limit_ = 0;
    }
    /// False if the ring still holds a request of an earlier run.
    bool allow_lone() {
        lone_limit_ = head_ - run_ >= size() ? limit_ : 0;
        return lone_limit_ > 0;
    }

    /// Whether a lone request is allowed, there is room, and nothing has been gathered; and then
    /// the posting of the one that `add` gave.
    [[nodiscard]] bool can_post_one() const {
        return head_ == posted_ && size() < lone_limit_ && queues_.room > 0;
    }
    int post_one(Slot& slot) {
        ++posted_;
        ibv_send_wr* const next = std::exchange(slot.request.next, nullptr);
        ibv_send_wr* refused;
        const int error = ibv_post_send(qp_, &slot.request, &refused);
        slot.request.next = next;
        return error;
    }

    /// How many requests a completion stands for; 0 if it is from before `suspend`.
    [[nodiscard]] std::uint32_t count_to(std::uint64_t id) const {
        return (id & ~index_bits) == id_base_ ? (static_cast<std::uint32_t>(id) - tail_) % Depth + 1
                                              : 0;
    }

    /// The queue pair has been stopped: all counts as gathered again, and there is no room.
    void suspend() {
        limit_ = lone_limit_ = 0;
        posted_ = tail_;
        begin_epoch(++epoch_);
    }
    void resume() { limit_ = Depth; }

private:
    static constexpr std::uint64_t index_bits = 0xffff;

    Slot& at(std::uint32_t position) { return slots_[position % Depth]; }

    void begin_epoch(std::uint64_t epoch) {
        id_base_ = send_mark | epoch << 16;
        for (std::uint32_t index = 0; index < Depth; ++index) {
            slots_[index].request.wr_id = id_base_ | index;
        }
    }

    Queues& queues_;
    ibv_qp* qp_ = nullptr;
    std::uint32_t head_ = 0;
    std::uint32_t posted_ = 0;
    std::uint32_t tail_ = 0;
    std::uint32_t limit_ = 0;
    std::uint32_t lone_limit_ = 0;
    std::uint32_t run_ = 0;
    std::uint32_t epoch_ = 0;
    std::uint64_t id_base_ = 0;
    /// Not made on first use: posting and closing have no way back from a failed allocation.
    std::array<Slot, Depth> slots_{};
};

} // namespace weft::verbs
