// What the user asks of the receiver. receiver_wire.cpp has what the peers do.
#include "protocol/message/receiver.hpp"

#include "base/text.hpp"
#include "select/explanation.hpp"

namespace weft::message {
namespace {

Status canceled() {
    return Status::error(WEFT_ERR_CANCELED, "the receive has been canceled");
}

} // namespace

Status Receiver::receive_in_general(const Pattern& pattern, PieceArray pieces,
                                    const weft_op_params& params, CompletionQueue& cq) {
    if (cq.is_full()) {
        return Status::again();
    }
    Space& space = spaces_[params.tag_space];
    Receive& receive = receives_.take(deliveries_, receives_);
    Status status = receive.open(pattern, pieces, params);
    Arrival* arrival = space.unexpected.find(pattern);
    if (status.ok() && arrival == nullptr && pattern.source != WEFT_ANY_PEER) {
        status = watch(pattern.source);
    }
    if (status.ok()) {
        status = receive.accept(params, cq);
    }
    if (!status.ok()) {
        receives_.give_back(receive);
        return status;
    }

    for (; arrival != nullptr; arrival = space.unexpected.find(pattern)) {
        if (!receive.fits(arrival->length)) {
            receive.close();
            return {};
        }
        space.unexpected.remove(*arrival);
        if (receive.ends_with(arrival->length)) {
            hand_over(receive, *arrival);
            return {};
        }
        receive.take(*arrival);
    }
    // A multi-receive may have taken the last that a lost peer had left.
    if (Status watched = pattern.source == WEFT_ANY_PEER ? Status() : watch(pattern.source);
        watched.ok()) {
        space.posted.add(receive);
    } else {
        receive.close(std::move(watched));
    }
    return {};
}

/// Gives a receive, which is in no queue, its last message.
void Receiver::hand_over(Receive& receive, Arrival& arrival) {
    if (arrival.is_settled() && receive.is_plain_for(arrival.length)) {
        tools_.counter(Tally::received_eager, arrival.from->slot).add(1, arrival.length);
        receive.take_at_once(arrival.source, arrival.label,
                             {arrival.payload.bytes.get(), arrival.length});
        store_.release(arrival);
        return;
    }
    receive.take(arrival);
    receive.close();
}

Status Receiver::begin_to_watch(weft_peer_id id) {
    Peer* peer = tools_.connections.peers().find(id);
    if (peer == nullptr) {
        return Status::error(WEFT_ERR_PEER_LOST, "this worker knows no peer ", format_hex(id),
                             ": it has been lost and has no endpoint, or the id is another's");
    }
    Connection& connection = tools_.connections.use(*peer);
    // While it drains, the message may yet come.
    if (connection.state() == Connection::State::lost ||
        connection.state() == Connection::State::closed) {
        return connection.loss();
    }
    if (connection.is_ready() && !connection.can_send()) {
        return explain_lack_of_lane(connection);
    }
    store_.source(connection);
    return {};
}

Status Receiver::explain_lack_of_lane(Connection& connection) const {
    return unless_out_of_memory([&] {
        const Question question;
        return Status::error(
            WEFT_ERR_NO_PATH, "no message can come from this peer: ",
            explain_no_path(question.subject(),
                            rank_message(connection, tools_.preferences, question)));
    });
}

Status Receiver::cancel(void* context) {
    for (Space& space : spaces_) {
        const auto& posted = space.posted.all();
        for (Receive* receive = posted.front(); receive != nullptr;
             receive = posted.next(*receive)) {
            if (receive->context() == context) {
                space.posted.remove(*receive);
                receive->close(canceled());
                return {};
            }
        }
    }
    return Status::error(WEFT_ERR_NOT_FOUND, "no receive with this context waits for a message");
}

void Receiver::cancel_all(std::uint32_t space, const Pattern& pattern) {
    PostedQueue<Receive>& posted = spaces_[space].posted;
    for (Receive* next = posted.all().front(); next != nullptr;) {
        Receive& receive = *std::exchange(next, posted.all().next(*next));
        if (pattern.accepts(receive.source, receive.tag)) {
            posted.remove(receive);
            receive.close(canceled());
        }
    }
}

bool Receiver::peek(std::uint32_t space, const Pattern& pattern, bool claim,
                    weft_message_info& info) {
    just_matched_ = nullptr;
    Arrival* arrival = spaces_[space].unexpected.find(pattern);
    if (arrival == nullptr) {
        return false;
    }
    const bool immediate = (arrival->label.flags & has_immediate) != 0;
    info = {arrival->source,
            arrival->tag,
            arrival->length,
            arrival->label.immediate,
            claim ? claims_.add(*arrival) : 0,
            immediate ? std::uint32_t{WEFT_ENTRY_IMMEDIATE} : 0,
            0};
    if (claim) {
        spaces_[space].unexpected.remove(*arrival);
    }
    return true;
}

Result<Arrival*> Receiver::find_claim(weft_claim claim) {
    if (Arrival* arrival = claims_.find(claim)) {
        return arrival;
    }
    return Status::error(WEFT_ERR_NOT_FOUND, "claim ", format_hex(claim),
                         " is not this worker's, or its message has been received or discarded");
}

Status Receiver::receive_claimed(weft_claim claim, PieceArray pieces, const weft_op_params& params,
                                 CompletionQueue& cq) {
    const Result<Arrival*> arrival = find_claim(claim);
    WEFT_TRY(arrival.status());
    // A handler cannot poll, so it is not told to.
    if (cq.is_full() && !tools_.engine.in_handler) {
        return Status::again();
    }
    Receive& receive = receives_.take(deliveries_, receives_);
    Status status =
        receive.open({(*arrival)->source, (*arrival)->tag, WEFT_EXACT_TAG}, pieces, params);
    if (status.ok()) {
        status = receive.accept(params, cq);
    }
    if (!status.ok()) {
        receives_.give_back(receive);
        return status;
    }
    claims_.remove(claim);
    hand_over(receive, **arrival);
    return {};
}

Status Receiver::discard(weft_claim claim) {
    const Result<Arrival*> arrival = find_claim(claim);
    WEFT_TRY(arrival.status());
    claims_.remove(claim);
    deliveries_.discard(**arrival);
    return {};
}

} // namespace weft::message
