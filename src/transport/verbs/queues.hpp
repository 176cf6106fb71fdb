// What all the links of one iface share: the completion queue, the receive queue, and buffers.
#pragma once

#include "transport/verbs/port.hpp"

#include <atomic>
#include <mutex>

namespace weft::verbs {

/// Holds one frame, or a short transfer on its way to or from unregistered memory.
struct Buffer {
    Buffer* next;
    std::uint32_t lkey;
    /// Of what has been received.
    std::uint32_t length;
    bool holds_notice;
    alignas(64) std::array<std::byte, max_frame> bytes;

    [[nodiscard]] ibv_sge piece(std::size_t size) const {
        return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(size),
                lkey};
    }
};

/// For the worker alone, except where it says otherwise.
class Queues : Immovable {
public:
    /// Completions taken in one call, and so receive buffers that wait to be posted again.
    static constexpr std::uint32_t batch = 16;
    /// Work requests in flight, over all links. Any may fail and so complete, signalled or not.
    static constexpr std::int32_t send_budget = 2048;

    static Result<std::unique_ptr<Queues>> create(const Port& port, ibv_comp_channel* channel);

    [[nodiscard]] ibv_cq* cq() const { return cq_.get(); }
    [[nodiscard]] ibv_srq* srq() const { return srq_.get(); }

    /// For any thread. Each peer's credits get buffers of their own, up to the setting; further
    /// peers share them. The peer counts until it is removed, even if this fails.
    Status add_peer();
    void remove_peer();

    /// Gives a receive buffer back; it is posted by `replenish`.
    void recycle(Buffer& buffer) {
        buffer.next = recycled_;
        recycled_ = &buffer;
    }
    void replenish();
    /// A receive buffer is kept until its sink takes it. Others then stand in for it.
    void hold();
    void unhold() { --held_; }

    /// Null if there is none just now.
    Buffer* take_send_buffer() {
        if (free_ == nullptr && !add_send_buffers().ok()) [[unlikely]] {
            return nullptr;
        }
        return std::exchange(free_, free_->next);
    }
    void give_back(Buffer& buffer) {
        buffer.next = free_;
        free_ = &buffer;
    }

    /// What is left of `send_budget`.
    std::int32_t room = send_budget;

private:
    explicit Queues(const Port& port) : port_(port) {}

    Result<Buffer*> allocate(std::uint32_t count);
    Status add_send_buffers();
    Status add_receive_buffers(std::uint32_t limit);
    void post(Buffer* list) const;

    const Port& port_;
    Buffer* free_ = nullptr;
    Buffer* recycled_ = nullptr;
    std::uint32_t held_ = 0;
    Instant next_try_{};

    std::mutex mutex_;
    std::vector<Pages> pages_;
    std::uint32_t peers_ = 0;
    std::uint32_t srq_capacity_ = 0;
    std::atomic<std::uint32_t> receive_buffers_{0};

    Cq cq_;
    Srq srq_;
};

} // namespace weft::verbs
