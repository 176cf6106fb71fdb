#include "protocol/message/sender.hpp"

namespace weft::message {

Sender::Sender(Toolkit& tools) : tools_(tools), sending_(tools) {
    tools.engine.on_message<&Sender::request_arrived>(MessageType::message_request, *this);
    tools.engine.on_message<&Sender::outcome_arrived>(MessageType::message_outcome, *this);
    tools.engine.on_message<&Sender::credit_arrived>(MessageType::message_credit, *this);
}

Status Sender::send(Peer& peer, const Label& label, Bytes header, const weft_piece& piece,
                    const weft_op_params& params, CompletionQueue& cq) {
    Destination* destination = clear_way(peer, piece, params, cq);
    const std::size_t length = label.header_room() + piece.length;
    if (destination != nullptr && length <= destination->connection.max_payload) [[likely]] {
        Bytes payload(static_cast<const std::byte*>(piece.buffer), piece.length);
        if (!header.empty()) {
            std::vector<std::byte>& scratch = sending_.scratch;
            scratch.resize(std::max(scratch.size(), length));
            std::byte* rest = scratch.data() + label.header_room();
            std::fill(std::copy(header.begin(), header.end(), scratch.data()), rest, std::byte{});
            std::copy(payload.begin(), payload.end(), rest);
            payload = {scratch.data(), length};
        }
        if (send_now(*destination, label, payload, piece.length, params, cq)) {
            tools_.counter(Tally::active_eager, destination->connection.message_slot)
                .add(1, piece.length);
            return {};
        }
    }
    return send_in_general(peer, label, header, PieceArray::of(piece), params, cq);
}

Status Sender::send_in_general(Peer& peer, const Label& label, Bytes header, PieceArray pieces,
                               const weft_op_params& params, CompletionQueue& cq) {
    Connection& connection = tools_.connections.use(peer);
    WEFT_TRY(connection.loss());
    // Announced sends do not count: they may be waiting for the receiver, and it for this one.
    // Each peer may have one queued, so that those for a stalled peer do not shut the others out.
    // Collectives limit their own.
    if (cq.is_full() || (label.is_users() && sending_.queued >= tools_.engine.max_operations &&
                         !connection.sends.is_idle())) {
        return Status::again();
    }
    auto& destination = connection.part<Destination>();
    return sending_.sends.take(sending_).post(destination, label, header, pieces, params, cq);
}

Result<std::unique_ptr<Explanation>> Sender::explain(Peer& peer, MemoryInfo local,
                                                     const weft_explain_params& params) {
    Connection& connection = tools_.connections.use(peer);
    WEFT_TRY(connection.loss());
    if (!connection.is_ready()) {
        return Status::again();
    }
    Buffer buffer;
    buffer.assign(nullptr, params.length, local);
    Question question = connection.part<Destination>().question(buffer);
    question.in_stream = (params.flags & WEFT_EXPLAIN_BUSY) != 0;
    question.peer =
        params.remote_memory == WEFT_MEMORY_DEFAULT ? WEFT_MEMORY_HOST : params.remote_memory;
    // A group asks this while it meets, in a poll.
    return unless_out_of_memory([&]() -> Result<std::unique_ptr<Explanation>> {
        return std::make_unique<Explanation>(question.subject(),
                                             rank_message(connection, tools_.preferences, question),
                                             params.length);
    });
}

bool Sender::request_arrived(Connection& connection, Bytes header, Bytes payload) {
    Request request{};
    LoanTerms terms{};
    // A copy, since the peer could change the lane's bytes after they have been checked.
    sending_.scratch.resize(std::max(sending_.scratch.size(), payload.size()));
    std::copy(payload.begin(), payload.end(), sending_.scratch.begin());
    payload = {sending_.scratch.data(), payload.size()};
    Send* send = read_exactly(header, request)
                     ? connection.part<Destination>().announced.find(request.send)
                     : nullptr;
    if (send == nullptr || request.delivery == being_pushed ||
        !send->takes_request(request.position, request.length) ||
        (!payload.empty() && !LoanTerms::read(connection, payload, terms))) {
        return connection.reject("request for a message");
    }
    supplies_.take(tools_, supplies_).start(connection, *send, request, payload);
    if (request.last_word != 0) {
        send->conclude({});
    }
    return true;
}

bool Sender::outcome_arrived(Connection& connection, Bytes header, Bytes payload) {
    Outcome outcome{};
    Send* send = read_exactly(header, outcome)
                     ? connection.part<Destination>().announced.find(outcome.send)
                     : nullptr;
    if (send == nullptr) {
        return connection.reject("outcome of a message");
    }
    send->conclude(status_from_peer(outcome.status, payload));
    return true;
}

bool Sender::credit_arrived(Connection& connection, Bytes header, Bytes /*payload*/) {
    Credit credit{};
    auto& destination = connection.part<Destination>();
    if (!read_exactly(header, credit) ||
        credit.bytes > static_cast<std::uint64_t>(byte_window - destination.byte_credit) ||
        credit.messages > message_window - destination.message_credit) {
        return connection.reject("credit");
    }
    destination.byte_credit += static_cast<std::int64_t>(credit.bytes);
    destination.message_credit += credit.messages;
    destination.receiver_is_full = credit.full != 0;
    destination.receiver_gpu = credit.gpu;
    return true;
}

} // namespace weft::message
