// A worker's state for one peer in use: its lanes, and the work that waits for them.
//
//   connecting ──► ready ──► draining ──► lost ──► closed
//        └──────────────────────┘
//   draining: it has gone, and what it sent before is still being delivered
//   lost:     pending work has been told, and is ending
//   closed:   nothing is left but the reason, kept for the endpoints that still lead here
#pragma once

#include "protocol/engine.hpp"
#include "protocol/operation_order.hpp"
#include "resource/request.hpp"

#include <array>
#include <memory>

namespace weft {

/// What one protocol keeps for one peer. It is made on first use.
class ProtocolState : Immovable {
public:
    enum Slot : std::size_t {
        remote_keys,
        emulated_initiator,
        emulated_target,
        atomic_initiator,
        atomic_target,
        notifications,
        lender,
        message_sender,
        message_receiver,
        slot_count
    };

    virtual ~ProtocolState() = default;
    virtual void connected() {}
    /// Ends the requests that wait for the peer.
    virtual void lost(const Status& /*why*/) {}
};

class Connection final : public PeerAttachment,
                         public MessageSink,
                         public ListNode<NeedsAttention>,
                         public ListNode<Connection> {
public:
    enum class State { connecting, ready, draining, lost, closed };

    Connection(Engine& worker_engine, Peer& its_peer) : engine(worker_engine), peer(its_peer) {}

    /// Null for a peer that has never been used.
    static Connection* of(const Peer& peer) {
        return static_cast<Connection*>(peer.attachment.get());
    }

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] bool is_ready() const { return state_ == State::ready; }
    /// Success until the peer has gone.
    [[nodiscard]] const Status& loss() const { return loss_; }

    /// `Protocol` has a static `slot`, and is made from the connection.
    template <typename Protocol>
    Protocol& part() {
        std::unique_ptr<ProtocolState>& made = parts_[Protocol::slot];
        if (made == nullptr) [[unlikely]] {
            made = std::make_unique<Protocol>(*this);
        }
        return static_cast<Protocol&>(*made);
    }

    /// Whatever points to the connection holds it, so that it does not close.
    void hold() { ++holds_; }
    void release() {
        if (--holds_ == 0 && state_ == State::lost) [[unlikely]] {
            ask_attention();
        }
    }
    [[nodiscard]] std::size_t holds() const { return holds_; }

    /// Gives the task its first turn now, if nothing is ahead of it, and later ones as the worker
    /// polls.
    void submit(TaskQueue& queue, Task& task);
    /// The same, but its first turn comes at the end of this poll.
    void defer(TaskQueue& queue, Task& task);

    /// False if there is no room. A failure breaks the connection, which then ends the sender.
    template <typename Header>
    bool send(MessageType type, const Header& header, Bytes payload = {},
              Urgency urgency = Urgency::soon) {
        static_assert(sizeof header <= max_message_header);
        Status sent =
            messages_->send({static_cast<std::uint8_t>(type), urgency, bytes_of(header), payload});
        if (sent.failed()) [[unlikely]] {
            broken(std::move(sent));
            return false;
        }
        return sent.ok();
    }

    /// `Endpoint::send_bulk`, for a connection with `bulk`. The payload is host memory.
    template <typename Header>
    Status send_bulk(MessageType type, const Header& header, Bytes payload, Gate* gate,
                     Completion& completion, Urgency urgency = Urgency::soon) {
        static_assert(sizeof header <= max_message_header);
        return messages_->send_bulk(
            {static_cast<std::uint8_t>(type), urgency, bytes_of(header), payload}, gate,
            completion);
    }

    [[nodiscard]] bool can_send() const { return messages_ != nullptr; }

    /// For a handler: breaks the connection, and says that the message has been taken.
    bool reject(const char* what);

    bool receive(std::uint8_t type, Bytes header, Bytes payload) override;
    bool receive_bulk(std::uint8_t type, Bytes header, Payload& payload) override;
    void notified(std::uint32_t immediate, std::uint64_t length) override;
    void broken(Status why) override;

    void connect(const PeerInfo& peer_info, std::vector<Lane> peer_lanes);
    void lose(Status why);
    /// The same, without waiting for what the peer has sent.
    void cut(Status why);

    /// Has the worker call `attend` in its next poll.
    void ask_attention();
    /// Gives the waiting tasks a turn, and moves a lost connection on. Returns how much was done.
    unsigned attend();

    Engine& engine;
    Peer& peer;
    PeerInfo info;
    /// See `mail::Connected`.
    std::uint64_t serial = 0;
    /// By transport slot, once connected.
    std::vector<Lane> lanes;
    /// All messages to the peer take one lane, which keeps them in order.
    std::uint32_t message_slot = 0;
    std::size_t max_payload = 0;
    bool bulk = false;

    /// Several queues, since a request may wait for a reply, and either for a transfer. Tagged and
    /// active messages may wait for the receiver's user, so nothing else stands behind them.
    TaskQueue transfers;
    TaskQueue requests;
    TaskQueue replies;
    TaskQueue sends;
    /// Notifications wait for the receiver's user too, and their credits for this one's.
    TaskQueue notifications;
    TaskQueue notification_credits;
    OperationOrder order;

private:
    std::array<TaskQueue*, 6> queues() {
        return {&transfers, &replies, &requests, &sends, &notifications, &notification_credits};
    }
    void end_pending_work();

    State state_ = State::connecting;
    bool deaf_ = false;
    Endpoint* messages_ = nullptr;
    std::size_t holds_ = 0;
    Status loss_;
    /// How many lanes and parts have been told of the loss.
    std::size_t lanes_told_ = 0;
    std::size_t parts_told_ = 0;
    std::array<std::unique_ptr<ProtocolState>, ProtocolState::slot_count> parts_;
};

/// A failure travels as its code, with its text as the payload.
Bytes text_for_peer(const Status& status);
Status status_from_peer(std::int32_t code, Bytes text);

} // namespace weft
