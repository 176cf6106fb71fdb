// The messages that have arrived and not yet been delivered, and the credit that bounds them.
//
// A sender pays for each message, and for the bytes that it pushes. Credit normally returns at
// once. Past the worker's budget, as much is held back from each sender as it has lying here. So
// the store exceeds the budget by about one window for each sender at most, and a sender whose
// messages are being received is not held up by another's flood.
#pragma once

#include "base/slot_table.hpp"
#include "protocol/message/matching.hpp"
#include "protocol/message/toolkit.hpp"
#include "protocol/message/wire.hpp"

namespace weft::message {

class Delivery;
class Source;
class Store;

/// A message, from its envelope until its delivery has ended.
struct Arrival : Unexpected<Arrival> {
    [[nodiscard]] Bytes header() const { return {extras.bytes.get(), label.header_length}; }
    [[nodiscard]] Bytes loan() const {
        return loan_length == 0 ? Bytes()
                                : Bytes(extras.bytes.get() + label.header_room(), loan_length);
    }
    /// All of it is here, and its sender waits for nothing.
    [[nodiscard]] bool is_settled() const { return arrived == length && send == 0 && failure.ok(); }

    Source* from = nullptr;
    Label label{};
    std::uint64_t length = 0;
    /// The bytes that come unasked, and how many of them have.
    std::uint64_t pushed = 0;
    std::uint64_t arrived = 0;
    /// The sender's number for it, until the sender has had the last word; else 0.
    std::uint64_t send = 0;
    /// Once this has begun, bytes go there and no longer to `payload`.
    Delivery* delivery = nullptr;
    BlockPool::Block payload;
    /// The header and the loan.
    BlockPool::Block extras;
    std::uint32_t loan_length = 0;
    /// What it counts against the budget.
    std::uint32_t charged = 0;
    /// The sender could not send it all.
    Status failure;
};

/// Tags the lists of sources from which credit is held back, and whose active messages wait.
struct Pressed;
struct ActiveWaiting;

/// What the receiver keeps for one peer. It outlives the connection while messages lie here.
class Source final : public ListNode<Source>,
                     public ListNode<Pressed>,
                     public ListNode<ActiveWaiting>,
                     Task {
public:
    Source(Store& store, Connection& its_connection)
        : id(its_connection.peer.id), connection(&its_connection), store_(store),
          peer_(its_connection.peer) {}
    virtual ~Source() = default;

    /// Notes what the sender has paid for a message that has just been taken or stored.
    void paid(std::int64_t bytes) {
        owed_bytes_ += bytes;
        if (++owed_messages_ >= message_window / window_shares ||
            owed_bytes_ >= byte_window / window_shares) [[unlikely]] {
            check_and_settle(bytes);
        }
    }

    /// Lets the sender know which GPU its messages go to.
    void receiving_on(int device);

    const weft_peer_id id;
    /// Null once the peer is lost; then `loss` says why.
    Connection* connection;
    Status loss;
    /// Of the lane on which its messages have come.
    std::uint32_t slot = 0;
    /// The message whose unasked bytes are still coming.
    Arrival* being_pushed = nullptr;
    /// The deliveries that have asked for bytes.
    SlotTable<Delivery> asking;
    RouteCache routes;

    /// Active messages, in order. The first may be being put together in `assembly`.
    List<Arrival, InMatchingQueue> active;
    BlockPool::Block assembly;

private:
    friend class Store;

    void check_and_settle(std::int64_t last_payment);
    void settle();
    bool advance() override;
    void abandon(const Status& /*why*/) override {}

    Store& store_;
    Peer& peer_;
    std::int64_t owed_bytes_ = 0;
    std::int64_t owed_messages_ = 0;
    std::int64_t stored_bytes_ = 0;
    std::int64_t stored_messages_ = 0;
    std::size_t holds_ = 0;
    int device_ = -1;
    std::uint64_t gpu_ = 0;
    Credit told_{};
};

class Store : Immovable {
public:
    class Listener {
    public:
        /// After all that it sent has arrived.
        virtual void source_lost(Source& source) = 0;
        /// It has been connected, but no transport carries messages.
        virtual void source_has_no_lane(Source& source) = 0;

    protected:
        ~Listener() = default;
    };

    Store(Toolkit& tools, Listener& listener);
    ~Store();

    /// The connection is not yet lost.
    Source& source(Connection& connection) {
        Inlet& inlet = connection.part<Inlet>();
        return inlet.source != nullptr ? *inlet.source : open(connection, inlet);
    }

    /// `extras` is the header and the loan. With `keep`, there is room for the pushed bytes. Null
    /// if there is no memory; then the connection has been broken.
    Arrival* add(Source& source, const Envelope& envelope, Bytes extras, bool keep);
    void release(Arrival& arrival);

    /// Keeps a source from going with its last message.
    static void hold(Source& source) { ++source.holds_; }
    void let_go(Source& source);

private:
    friend class Source;

    struct Inlet final : ProtocolState {
        static constexpr Slot slot = message_receiver;
        explicit Inlet(Connection& /*connection*/) {}
        void connected() override;
        void lost(const Status& why) override;
        Source* source = nullptr;
    };

    Source& open(Connection& connection, Inlet& inlet);
    [[nodiscard]] bool is_over_budget() const { return bytes_ > budget_; }
    [[nodiscard]] bool is_over_limit() const { return arrivals_.in_use() > limit_; }

    Toolkit& tools_;
    Listener& listener_;
    const std::uint64_t budget_;
    const std::uint64_t limit_;
    std::uint64_t bytes_ = 0;
    Pool<Arrival> arrivals_;
    List<Source, Source> sources_; ///< It owns them.
    List<Source, Pressed> pressed_;
};

} // namespace weft::message
