// A link's messages and notifications, and the credits that they need.
//
// Each takes one of the peer's receive buffers, so no more than the peer's window may be untaken.
// Every frame says how many its sender has taken; a side with nothing to send says so in a frame of
// its own after half a window.
#pragma once

#include "transport/verbs/send_ring.hpp"

namespace weft::verbs {

class Link;

class Messages : Immovable {
public:
    static constexpr std::uint32_t depth = 128;

    Messages(Link& link, Queues& queues) : link_(link), queues_(queues), ring_(queues) {}

    void open(ibv_qp* qp) { ring_.open(qp); }

    Status send(const Message& message);
    /// Posts what has been gathered.
    void push();
    /// Makes the adapter find out whether the path still works.
    void test_path();

    /// For notifications, which travel with the transfers.
    [[nodiscard]] bool has_credit() const { return sent_ - peer_taken_ < peer_window; }
    void spend_credit() { ++sent_; }
    void refund_credit() { --sent_; }

    void sent(const ibv_wc& done);
    void received(Buffer& buffer);
    /// Offers what the sink has not taken yet, and reports credit. Returns how many it took.
    unsigned tend();
    [[nodiscard]] bool holds_some() const { return first_held_ != nullptr; }
    [[nodiscard]] bool owes_credit() const { return taken_ - reported_ >= window / 2; }

    /// Sends the last frame.
    void say_farewell();
    /// The queue pair has been stopped.
    void drop_sends();
    [[nodiscard]] bool is_sending() const { return ring_.size() > 0; }
    /// Whether a message may not have reached the peer's memory yet.
    [[nodiscard]] bool owes_messages() const { return through_last_message_ > 0; }

    std::uint32_t window = 0;
    std::uint32_t peer_window = 0;
    std::uint32_t inline_size = 0;
    /// How many messages have come.
    std::uint64_t heard = 0;
    bool peer_has_left = false;

private:
    struct Slot {
        ibv_send_wr request;
        ibv_sge piece;
        Buffer* buffer;
    };

    bool add_frame(Frame::Kind kind, const Message& message);
    bool read_frame(const Buffer& buffer);
    bool deliver(Buffer& buffer);
    void retire(std::uint32_t count);

    Link& link_;
    Queues& queues_;
    SendRing<Slot, depth> ring_;
    std::uint32_t unsignalled_ = 0;
    std::uint32_t through_last_message_ = 0;

    /// Running totals, which wrap.
    std::uint32_t sent_ = 0;
    std::uint32_t peer_taken_ = 0;
    std::uint32_t taken_ = 0;
    std::uint32_t reported_ = 0;

    Buffer* first_held_ = nullptr;
    Buffer* last_held_ = nullptr;
    std::uint32_t held_ = 0;
};

} // namespace weft::verbs
