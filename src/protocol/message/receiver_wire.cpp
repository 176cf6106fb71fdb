// What the receiver does with each kind of message from a peer, and when the peer is lost.
#include "protocol/message/receiver.hpp"

namespace weft::message {
namespace {

/// Lets a fragment that has come whole be read like one that is still arriving.
class WholePayload final : public Payload {
public:
    explicit WholePayload(Bytes bytes) : bytes_(bytes.data()) { length = bytes.size(); }

    std::size_t read(std::byte* to, std::size_t most) override {
        most = std::min(most, left());
        if (to != nullptr) {
            std::memcpy(to, bytes_ + position, most);
        }
        position += most;
        return most;
    }

private:
    const std::byte* bytes_;
};

} // namespace

Receiver::Receiver(Toolkit& tools)
    : tools_(tools), store_(tools, *this), deliveries_(tools, store_),
      active_(deliveries_, claims_) {
    Engine& engine = tools.engine;
    engine.on_message<&Receiver::short_arrived>(MessageType::message_short, *this);
    engine.on_message<&Receiver::envelope_arrived>(MessageType::message_envelope, *this);
    engine.on_message<&Receiver::fragment_arrived>(MessageType::message_fragment, *this);
    engine.on_bulk<&Receiver::bulk_arrived>(MessageType::message_fragment, *this);
    engine.on_message<&Receiver::supplied_arrived>(MessageType::message_supplied, *this);
}

bool Receiver::short_arrived(Connection& connection, Bytes header, Bytes payload) {
    Short label;
    if (!read_exactly(header, label) || !label.makes_sense() ||
        payload.size() < label.header_room()) [[unlikely]] {
        return connection.reject("short message");
    }
    Source& source = store_.source(connection);
    const Bytes body = payload.subspan(label.header_room());
    bool taken = false;
    if (label.space == active_space) {
        source.slot = connection.message_slot;
        taken = active_.handle_at_once(source, label, payload);
    } else if (Receive* receive = spaces_[label.space].posted.find(source.id, label.tag);
               receive != nullptr && receive->is_plain_for(body.size())) [[likely]] {
        spaces_[label.space].posted.remove(*receive);
        receive->take_at_once(source.id, label, body);
        tools_.counter(Tally::received_eager, connection.message_slot).add(1, body.size());
        just_matched_ = &spaces_[label.space];
        taken = true;
    } else if (std::exchange(just_matched_, nullptr) == &spaces_[label.space] &&
               connection.info.neighbour && !connection.bulk &&
               spaces_[label.space].posted.all().empty()) {
        // A stream has used up the receives, and the user is likely to post more before it polls
        // again. Until then the message may as well stay in the lane, and not be copied.
        return false;
    }
    if (!taken) {
        admit(source, {label, body.size(), body.size(), 0}, payload.first(label.header_room()),
              &body);
    }
    source.paid(price(body.size()));
    return true;
}

bool Receiver::envelope_arrived(Connection& connection, Bytes header, Bytes payload) {
    Envelope envelope{};
    Source& source = store_.source(connection);
    if (!read_exactly(header, envelope) || !envelope.label.makes_sense() ||
        !is_memory_kind(envelope.label.memory) || envelope.length > INT64_MAX ||
        envelope.pushed > std::min(envelope.length, most_pushed) ||
        (envelope.send == 0 && envelope.pushed < envelope.length) ||
        payload.size() < envelope.label.header_room() || source.being_pushed != nullptr) {
        return connection.reject("envelope");
    }
    // It is checked again when it is used, since the sender could change it before it is stored.
    const Bytes loan = payload.subspan(envelope.label.header_room());
    if (LoanTerms terms{}; !loan.empty() && !LoanTerms::read(connection, loan, terms)) {
        return connection.reject("loan");
    }
    admit(source, envelope, payload, nullptr);
    source.paid(price(envelope.pushed));
    return true;
}

/// The receive that takes this message, if any. Multi-receives that it does not fit are closed.
Receive* Receiver::find_receive(Space& space, const Source& source, const Envelope& envelope) {
    Receive* receive = nullptr;
    while ((receive = space.posted.find(source.id, envelope.label.tag)) != nullptr &&
           !receive->fits(envelope.length)) {
        space.posted.remove(*receive);
        receive->close();
    }
    return receive;
}

/// Matches or queues a message. `whole` is its payload, if that has come with it.
void Receiver::admit(Source& source, const Envelope& envelope, Bytes extras, const Bytes* whole) {
    source.slot = source.connection->message_slot;
    Space* space = envelope.label.space == active_space ? nullptr : &spaces_[envelope.label.space];
    Receive* receive = space == nullptr ? nullptr : find_receive(*space, source, envelope);
    Arrival* arrival =
        store_.add(source, envelope, extras,
                   whole != nullptr || receive == nullptr || receive->is_following());
    if (arrival == nullptr) [[unlikely]] {
        return;
    }
    if (whole != nullptr) {
        copy_bytes(arrival->payload.bytes.get(), *whole);
        arrival->arrived = whole->size();
    } else if (envelope.pushed > 0) {
        source.being_pushed = arrival;
    }

    if (space == nullptr) {
        source.active.push_back(*arrival);
        active_.dispatch(source);
    } else if (receive == nullptr) {
        space->unexpected.add(*arrival);
    } else if (receive->ends_with(envelope.length)) {
        space->posted.remove(*receive);
        hand_over(*receive, *arrival);
    } else {
        receive->take(*arrival);
    }
}

bool Receiver::fragment_arrived(Connection& connection, Bytes header, Bytes payload) {
    // A longer one might be taken in part, and then come again.
    if (payload.empty() || payload.size() > StagingPool::small_size) {
        return connection.reject("fragment");
    }
    WholePayload whole(payload);
    return bulk_arrived(connection, header, whole);
}

bool Receiver::bulk_arrived(Connection& connection, Bytes header, Payload& payload) {
    Fragment fragment{};
    if (!read_exactly(header, fragment)) {
        return connection.reject("fragment");
    }
    Source& source = store_.source(connection);
    const std::uint64_t position = fragment.position + payload.position;
    if (fragment.delivery != being_pushed) {
        Delivery* delivery = source.asking.find(fragment.delivery);
        return delivery != nullptr && delivery->expects(position, payload.left())
                   ? delivery->take(position, payload, false)
                   : connection.reject("fragment");
    }
    Arrival* arrival = source.being_pushed;
    if (arrival == nullptr || position != arrival->arrived ||
        payload.left() > arrival->pushed - position) {
        return connection.reject("fragment");
    }
    if (arrival->delivery != nullptr) {
        return arrival->delivery->take(position, payload, true);
    }
    pushed_bytes_ended(source, payload.read(&arrival->payload.bytes[position], payload.left()), {});
    if (source.being_pushed == nullptr && !source.active.empty()) {
        active_.dispatch(source);
    }
    return true;
}

bool Receiver::supplied_arrived(Connection& connection, Bytes header, Bytes payload) {
    Supplied supplied{};
    Source& source = store_.source(connection);
    if (!read_exactly(header, supplied) || supplied.length == 0) {
        return connection.reject("end of a message");
    }
    Status status = status_from_peer(supplied.status, payload);
    if (Delivery* delivery = source.asking.find(supplied.delivery);
        delivery != nullptr && supplied.length <= delivery->asked()) {
        delivery->asked_bytes_ended(supplied.length, std::move(status));
        return true;
    }
    const Arrival* arrival = supplied.delivery == being_pushed ? source.being_pushed : nullptr;
    if (arrival == nullptr || status.ok() ||
        supplied.length != arrival->pushed - arrival->arrived) {
        return connection.reject("end of a message");
    }
    pushed_bytes_ended(source, supplied.length, std::move(status));
    active_.wake(source);
    return true;
}

void Receiver::pushed_bytes_ended(Source& source, std::uint64_t length, Status status) {
    Arrival& arrival = *source.being_pushed;
    if (arrival.delivery != nullptr) {
        arrival.delivery->pushed_bytes_ended(length, std::move(status));
        return;
    }
    arrival.arrived += length;
    if (arrival.arrived == arrival.pushed) {
        arrival.failure = std::move(status);
        source.being_pushed = nullptr;
    }
}

/// What has come whole stays receivable. The rest stays too, in its place in the order, and fails
/// the receive that takes it.
void Receiver::source_lost(Source& source) {
    if (const Arrival* arrival = source.being_pushed) {
        pushed_bytes_ended(source, arrival->pushed - arrival->arrived, source.loss);
    }
    source.asking.for_each(
        [&](Delivery& delivery) { delivery.asked_bytes_ended(delivery.asked(), source.loss); });
    active_.wake(source);
    fail_receives_from(source.id, source.loss);
}

void Receiver::source_has_no_lane(Source& source) {
    fail_receives_from(source.id, explain_lack_of_lane(*source.connection));
}

void Receiver::fail_receives_from(weft_peer_id id, const Status& why) {
    for (Space& space : spaces_) {
        const auto& posted = space.posted.all();
        for (Receive* next = posted.front(); next != nullptr;) {
            Receive& receive = *std::exchange(next, posted.next(*next));
            if (receive.source == id) {
                space.posted.remove(receive);
                receive.close(why);
            }
        }
    }
}

} // namespace weft::message
