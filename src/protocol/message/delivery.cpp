#include "protocol/message/delivery.hpp"

namespace weft::message {

Deliveries::Deliveries(Toolkit& its_tools, Store& its_store)
    : tools(its_tools), store(its_store), chunks_(its_tools.engine) {}

Deliveries::~Deliveries() = default;

Delivery& Deliveries::open(Arrival& arrival, Recipient& recipient) {
    Delivery& delivery = pool_.take(*this);
    delivery.arrival_ = &arrival;
    delivery.recipient_ = &recipient;
    return delivery;
}

void Deliveries::discard(Arrival& arrival, Status why) {
    if (arrival.is_settled()) {
        store.release(arrival);
        return;
    }
    Delivery& delivery = open(arrival, *this);
    delivery.target.assign(nullptr, 0);
    delivery.start(std::move(why));
}

void Deliveries::delivered(Arrival& arrival, std::byte* /*buffer*/, std::uint64_t /*length*/,
                           Status /*status*/) {
    store.release(arrival);
}

void Delivery::start(Status failure) {
    Arrival& arrival = *arrival_;
    Source& source = *arrival.from;
    arrival.delivery = this;
    connection_ = source.connection;
    wanted_ = std::min(arrival.length, target.length);
    answering_ = false;
    landing_.avoid_switch = arrival.label.is_lone_on_gpu();
    begin();
    note(std::move(failure));
    note(arrival.failure);
    if (connection_ != nullptr) {
        connection_->hold();
    }
    if (arrival.arrived < arrival.pushed) {
        add_part(); // A lost sender's message has been ended, with a failure.
    }
    if (status().ok()) {
        copy_stored(std::min(arrival.arrived, wanted_));
    }
    if (status().ok() && wanted_ > arrival.pushed) {
        fetch(arrival.pushed, wanted_ - arrival.pushed);
    }
    if (target.memory.on_gpu()) {
        source.receiving_on(target.memory.device);
    }
    complete({});
}

void Delivery::copy_stored(std::uint64_t length) {
    std::byte* stored = arrival_->payload.bytes.get();
    if (!target.memory.on_gpu()) {
        target.write(0, {stored, length});
    } else if (length > 0) {
        target.slice(0, length, stored_pieces_);
        add_part(
            owner_.tools.engine.copier->copy({Direction::get, stored_pieces_, target.memory, stored,
                                              MemoryInfo(), nullptr, false, landing_.avoid_switch},
                                             *this));
    }
}

void Delivery::fetch(std::uint64_t position, std::uint64_t length) {
    note(connection_ == nullptr ? arrival_->from->loss : connection_->loss());
    if (connection_ == nullptr || !status().ok()) {
        return;
    }
    const Label& label = arrival_->label;
    Question question{.sending = false,
                      .own = target.memory,
                      .peer = static_cast<weft_memory_kind>(label.memory),
                      .contiguous = target.is_contiguous(),
                      .registered = target.is_open_to(WEFT_REGION_WRITE),
                      .shares_gpu = (label.flags & shares_gpu) != 0,
                      .in_stream = (label.flags & in_stream) != 0};
    if (LoanTerms terms{}; LoanTerms::read(*connection_, arrival_->loan(), terms)) {
        LoanTerms::for_each(arrival_->loan(), [&](const LoanTerms& part, Bytes /*own*/) {
            question.loans |= Question::slot_bit(part.slot);
        });
        if ((label.flags & bounced) != 0) {
            read(position, length, Tally::read_bounced);
            return;
        }
    }
    fetch_as_ranked(question, position, length);
}

void Delivery::fetch_as_ranked(Question question, std::uint64_t position, std::uint64_t length) {
    const Result<Route*> route =
        arrival_->from->routes.get(*connection_, owner_.tools.preferences, question);
    if (!route.ok()) {
        note(route.status());
        return;
    }
    Path& path = (*route)->pick(length);
    note(connection_->engine.routes.admit(**route, path));
    if (!status().ok()) {
        return;
    }
    const auto protocol = static_cast<Protocol>(path.protocol_id);
    if (protocol == Protocol::read || (protocol == Protocol::halves && length < 2)) {
        read(position, length, Tally::read);
        return;
    }
    if (protocol != Protocol::stream) {
        const Status lending = lend_as_ranked(*connection_, question, path, target, lent_);
        if (!lending.ok() && !std::exchange(question.refused, true)) {
            fetch_as_ranked(question, position, length);
            return;
        }
        note(lending.ok() ? Status() : fall_back(*connection_, target.memory.on_gpu(), lending));
    }
    if (protocol == Protocol::halves && lent_.is_out()) {
        // The request first, so that the sender works while this side does.
        const std::uint64_t half = length / 2;
        ask(position + half, length - half, lent_.view(), true);
        read(position, half, Tally::read_half);
    } else if (status().ok()) {
        ask(position, length, lent_.view(), false);
    }
}

void Delivery::read(std::uint64_t position, std::uint64_t length, Tally tally) {
    LoanTerms terms{};
    std::memcpy(&terms, arrival_->loan().data(), sizeof terms);
    read_.position = position;
    read_.length = length;
    read_.tally = tally;
    read_.on_gpu = target.memory.on_gpu() || terms.memory().on_gpu();
    target.slice(position, length, read_pieces_);
    add_part();
    read_.begin();
    owner_.tools.borrowed.start({connection_, Direction::get, arrival_->loan(), read_pieces_,
                                 target.memory, landing_.avoid_switch, nullptr,
                                 target.registrations()},
                                read_);
    read_.complete({});
}

/// Reading again does no harm, so after any failure the same bytes are asked for.
void Delivery::read_ended(const Status& status) {
    if (status.ok()) [[likely]] {
        owner_.tools.count_moved(read_.tally, arrival_->loan(), read_.position, read_.length);
    } else {
        note(fall_back(*connection_, read_.on_gpu, status));
        if (this->status().ok()) {
            ask(read_.position, read_.length, {}, false);
        }
    }
    complete({});
}

void Delivery::ask(std::uint64_t position, std::uint64_t length, Bytes loan, bool half) {
    // After the last word the sender ends once it has supplied the bytes, and takes no more
    // requests. So it is not said while an earlier one, which this could overtake, is open.
    const bool last_word = !half && asked_ == 0 && (arrival_->label.flags & wants_outcome) == 0;
    if (asked_ == 0) {
        id_ = arrival_->from->asking.add(*this);
        add_part();
    }
    asked_ += length;
    const std::uint64_t send = last_word ? std::exchange(arrival_->send, 0) : arrival_->send;
    owner_.tools.notes.send(*connection_, MessageType::message_request,
                            Request{send, id_, position, length, last_word, half}, loan, *this);
}

bool Delivery::take(std::uint64_t position, Payload& payload, bool pushed) {
    std::uint64_t taken = 0;
    bool has_room = true;
    for (std::size_t got = 1; got > 0 && payload.left() > 0; taken += got) {
        const std::uint64_t at = position + taken;
        std::span<std::byte> room;
        if (at < wanted_ && status().ok()) {
            const std::uint64_t end = pushed ? std::min(wanted_, arrival_->pushed) : wanted_;
            room = landing_.room(at, std::min<std::uint64_t>(payload.left(), end - at), end - at);
            has_room = !room.empty() || !status().ok();
        }
        if (!room.empty()) {
            got = payload.read(room.data(), room.size());
            landing_.filled(got);
        } else {
            got = has_room ? payload.read(nullptr, payload.left()) : 0;
        }
    }
    if (pushed) {
        pushed_bytes_ended(taken, {});
    } else {
        asked_bytes_ended(taken, {});
    }
    return has_room;
}

void Delivery::pushed_bytes_ended(std::uint64_t length, Status status) {
    note(std::move(status));
    arrival_->arrived += length;
    if (arrival_->arrived == arrival_->pushed) {
        arrival_->from->being_pushed = nullptr;
        landing_.flush();
        complete({});
    }
}

void Delivery::asked_bytes_ended(std::uint64_t length, Status status) {
    note(std::move(status));
    asked_ -= length;
    if (asked_ == 0) {
        arrival_->from->asking.remove(id_);
        landing_.flush();
        if (lent_.is_out()) {
            connection_->part<Lender>().recall(lent_, *this);
        }
        complete({});
    }
}

void Delivery::finished(Status status) {
    Arrival& arrival = *arrival_;
    if (!std::exchange(answering_, true) && arrival.send != 0 && connection_ != nullptr) {
        begin();
        owner_.tools.notes.send(*connection_, MessageType::message_outcome,
                                Outcome{std::exchange(arrival.send, 0), status.code(), 0},
                                text_for_peer(status), *this);
        complete(std::move(status));
        return;
    }
    Connection* connection = connection_;
    arrival.delivery = nullptr;
    owner_.pool_.give_back(*this);
    recipient_->delivered(arrival, target.start, wanted_, std::move(status));
    if (connection != nullptr) {
        connection->release();
    }
}

} // namespace weft::message
