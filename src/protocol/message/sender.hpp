// The sending half of one worker's tagged and active messages.
#pragma once

#include "protocol/message/supply.hpp"
#include "select/explanation.hpp"

namespace weft::message {

/// Its calls return success (accepted), again or an error.
class Sender : Immovable {
public:
    explicit Sender(Toolkit& tools);

    /// For one piece, and no header.
    Status send(Peer& peer, const Label& label, const weft_piece& piece,
                const weft_op_params& params, CompletionQueue& cq);

    /// For an active message.
    Status send(Peer& peer, const Label& label, Bytes header, const weft_piece& piece,
                const weft_op_params& params, CompletionQueue& cq);

    Status send_in_general(Peer& peer, const Label& label, Bytes header, PieceArray pieces,
                           const weft_op_params& params, CompletionQueue& cq);

    Result<std::unique_ptr<Explanation>> explain(Peer& peer, MemoryInfo local,
                                                 const weft_explain_params& params);

private:
    Destination* clear_way(Peer& peer, const weft_piece& piece, const weft_op_params& params,
                           const CompletionQueue& cq);
    bool send_now(Destination& destination, const Label& label, Bytes payload, std::uint64_t length,
                  const weft_op_params& params, CompletionQueue& cq);

    bool request_arrived(Connection& connection, Bytes header, Bytes payload);
    bool outcome_arrived(Connection& connection, Bytes header, Bytes payload);
    bool credit_arrived(Connection& connection, Bytes header, Bytes payload);

    Toolkit& tools_;
    Sending sending_;
    Pool<Supply> supplies_;
};

inline Label label_for(std::uint8_t space, std::uint64_t tag, const weft_op_params& params) {
    const bool immediate = (params.flags & WEFT_IMMEDIATE) != 0;
    const bool confirmed = (params.flags & (WEFT_SYNCHRONOUS | WEFT_DELIVERED)) != 0;
    return {tag,
            immediate ? params.immediate : 0,
            0,
            space,
            static_cast<std::uint8_t>((immediate ? has_immediate : 0) |
                                      (confirmed ? wants_outcome : 0)),
            0,
            {}};
}

/// Null unless this is a short message from the host that nothing keeps from going at once.
[[gnu::always_inline]] inline Destination* Sender::clear_way(Peer& peer, const weft_piece& piece,
                                                             const weft_op_params& params,
                                                             const CompletionQueue& cq) {
    constexpr std::uint32_t waits =
        WEFT_SYNCHRONOUS | WEFT_DELIVERED | WEFT_AFTER_STREAM | WEFT_AFTER_EVENT;
    Connection* connection = Connection::of(peer);
    if (connection == nullptr || !connection->is_ready() || !connection->sends.is_idle() ||
        !connection->order.is_clear() || (params.flags & waits) != 0 || cq.is_full()) [[unlikely]] {
        return nullptr;
    }
    auto& destination = connection->part<Destination>();
    if (piece.length >= destination.eager_below || destination.message_credit == 0 ||
        price(piece.length) > std::max<std::int64_t>(destination.byte_credit, 0) ||
        (piece.length > WEFT_INJECT_MAX &&
         ((params.flags & WEFT_INJECT) != 0 || params.region != nullptr))) [[unlikely]] {
        return nullptr;
    }
    Identified local;
    if (!tools_.engine.locate(params, piece.buffer, piece.length, local).ok() ||
        local.memory.on_gpu()) [[unlikely]] {
        return nullptr;
    }
    return &destination;
}

[[gnu::always_inline]] inline bool Sender::send_now(Destination& destination, const Label& label,
                                                    Bytes payload, std::uint64_t length,
                                                    const weft_op_params& params,
                                                    CompletionQueue& cq) {
    Connection& connection = destination.connection;
    // Who waits for a counter polls, as one who waits for an entry does.
    const bool counts_later =
        destination.gathers && params.counter != nullptr &&
        (params.flags & (WEFT_SILENT | WEFT_INJECT | WEFT_MORE)) == WEFT_SILENT;
    cq.reserve();
    if (!connection.send(MessageType::message_short, label, payload,
                         counts_later ? Urgency::soon : urgency_for(params.flags))) [[unlikely]] {
        cq.cancel_reservation();
        return false;
    }
    destination.byte_credit -= price(length);
    --destination.message_credit;
    const weft_op op = label.space == active_space ? WEFT_OP_AM : WEFT_OP_SEND;
    if (counts_later) {
        sending_.gathered.add(tools_.engine,
                              report_for(op, params, cq, connection.peer.id, length));
    } else {
        report_for(op, params, cq, connection.peer.id, length).succeed();
    }
    return true;
}

[[gnu::always_inline]] inline Status Sender::send(Peer& peer, const Label& label,
                                                  const weft_piece& piece,
                                                  const weft_op_params& params,
                                                  CompletionQueue& cq) {
    if (Destination* destination = clear_way(peer, piece, params, cq);
        destination != nullptr &&
        send_now(*destination, label, {static_cast<const std::byte*>(piece.buffer), piece.length},
                 piece.length, params, cq)) [[likely]] {
        destination->eager_counter->add(1, piece.length);
        return {};
    }
    return send_in_general(peer, label, {}, PieceArray::of(piece), params, cq);
}

} // namespace weft::message
