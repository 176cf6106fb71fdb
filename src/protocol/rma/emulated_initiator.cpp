#include "protocol/rma/emulated_initiator.hpp"

namespace weft {

EmulatedInitiator::EmulatedInitiator(Engine& engine, Inbound& inbound)
    : engine_(engine), inbound_(inbound) {
    engine.on_message<&EmulatedInitiator::data_arrived>(MessageType::emulated_data, *this);
    engine.on_bulk<&EmulatedInitiator::bulk_data_arrived>(MessageType::emulated_data, *this);
    engine.on_message<&EmulatedInitiator::answer_arrived>(MessageType::emulated_answer, *this);
}

void EmulatedInitiator::start(const Run& run, Joint& whole) {
    Request& request = requests_.take(*this);
    whole.add_part();
    request.start(run, whole);
}

void EmulatedInitiator::start_lending(const Run& run, RemoteKey& key, Counter& counter,
                                      Joint& whole) {
    Run one = run;
    for (const Segment& segment : run.segments) {
        one.segments = {&segment, 1};
        Request& request = requests_.take(*this);
        whole.add_part();
        request.start_lending(one, key, counter, whole);
    }
}

/// Null unless such data has been asked for.
EmulatedInitiator::Request* EmulatedInitiator::find_getter(Connection& connection, Bytes header,
                                                           std::size_t length,
                                                           emulated::Data& data) {
    Request* request = read_exactly(header, data)
                           ? connection.part<PerPeer>().requests.find(data.transfer)
                           : nullptr;
    return request != nullptr && request->expects(data.segment, data.position, length) ? request
                                                                                       : nullptr;
}

bool EmulatedInitiator::bulk_data_arrived(Connection& connection, Bytes header, Payload& payload) {
    emulated::Data data{};
    const Request* request = find_getter(connection, header, payload.length, data);
    return (request != nullptr && request->take_bulk(data.segment, data.position, payload)) ||
           connection.reject("reply to a get");
}

bool EmulatedInitiator::data_arrived(Connection& connection, Bytes header, Bytes payload) {
    emulated::Data data{};
    Request* request = find_getter(connection, header, payload.size(), data);
    if (request == nullptr || payload.size() > StagingPool::small_size) {
        return connection.reject("reply to a get");
    }
    Status taken = request->take_data(data.segment, data.position, payload);
    if (taken.is_again()) {
        return false;
    }
    request->add_part(std::move(taken));
    return true;
}

bool EmulatedInitiator::answer_arrived(Connection& connection, Bytes header, Bytes payload) {
    emulated::Answer answer{};
    Request* request = read_exactly(header, answer)
                           ? connection.part<PerPeer>().requests.find(answer.transfer)
                           : nullptr;
    if (request == nullptr || answer.requests == 0 ||
        !request->answered(answer.requests, status_from_peer(answer.status, payload))) {
        return connection.reject("answer");
    }
    return true;
}

void EmulatedInitiator::PerPeer::lost(const Status& why) {
    requests.for_each([&](Request& request) { request.give_up(why); });
}

void EmulatedInitiator::Request::open(const Run& run, Completion& completion) {
    run_ = run;
    completion_ = &completion;
    peer_ = &run.connection->part<PerPeer>();
    id_ = peer_->requests.add(*this);
    lending_for_ = nullptr;
    begin();
}

void EmulatedInitiator::Request::start(const Run& run, Completion& completion) {
    open(run, completion);
    send_bytes();
}

void EmulatedInitiator::Request::send_bytes() {
    cursor_ = SegmentCursor(run_.segments);
    if (run_.direction == Direction::put) {
        source_.open(run_.segments, run_.local, nullptr, *this);
    }
    run_.connection->submit(run_.connection->requests, *this);
}

void EmulatedInitiator::Request::start_lending(const Run& run, RemoteKey& key, Counter& counter,
                                               Completion& completion) {
    open(run, completion);
    lending_for_ = &key;
    read_counter_ = &counter;
    const Segment& segment = run.segments.front();
    Connection& connection = *run.connection;
    if (const Status lent = connection.part<Lender>().lend(
            run.slot, {segment.local, segment.length, run.local, false}, lent_);
        !lent.ok()) {
        stop_lending(lent);
        return;
    }
    cursor_ = SegmentCursor(run.segments);
    connection.submit(connection.requests, *this);
}

/// A put may be repeated, so it does not matter how much the target had read.
void EmulatedInitiator::Request::stop_lending(const Status& why) {
    std::exchange(lending_for_, nullptr)
        ->refuse_reads(run_.local, concat("it was tried: ", why.message()));
    owner_.engine_.counter("put", "emulated", run_.connection->message_slot)
        .add(1, run_.segments.front().length);
    send_bytes();
}

bool EmulatedInitiator::Request::advance() {
    while ((!cursor_.at_end() || bulk_.is_busy()) && status().ok()) {
        if (bulk_.is_busy() || peer_->unanswered == emulated::window || !send_next()) {
            if (status().ok()) {
                return false;
            }
            break;
        }
        ++peer_->unanswered;
        if (unanswered_++ == 0) {
            add_part();
        }
    }
    complete({});
    return true;
}

bool EmulatedInitiator::Request::send_next() {
    Connection& connection = *run_.connection;
    const weft_key key = run_.region->key;
    const Urgency urgency = run_.more ? Urgency::later : Urgency::soon;
    const Segment segment = cursor_.peek(SIZE_MAX);
    const bool bulk = BulkSend::suits(connection, segment.length) && is_all_host();
    if (run_.direction == Direction::get) {
        if (!connection.send(MessageType::emulated_get,
                             emulated::Get{id_, key, segment.offset, segment.length,
                                           cursor_.index(), bulk ? 1U : 0U},
                             {}, urgency)) {
            return false;
        }
        cursor_.skip(segment.length);
        return true;
    }
    const emulated::Put put{id_, key, segment.offset};
    if (lending_for_ != nullptr) {
        const bool sent = connection.send(MessageType::emulated_read, put, lent_.view(), urgency);
        cursor_.skip(sent ? segment.length : 0);
        return sent;
    }
    const Bytes bytes =
        source_.peek(bulk ? segment.length : std::min(segment.length, connection.max_payload));
    if (bytes.empty() ||
        !(bulk ? bulk_.start(connection, MessageType::emulated_put, put, bytes, nullptr, *this)
               : connection.send(MessageType::emulated_put, put, bytes, urgency))) {
        return false;
    }
    cursor_.skip(bytes.size());
    source_.skip(bytes.size());
    return true;
}

bool EmulatedInitiator::Request::answered(std::uint32_t count, Status status) {
    if (count > unanswered_) {
        return false;
    }
    peer_->unanswered -= count;
    unanswered_ -= count;
    if (lending_for_ != nullptr && count > 0 && status.code() == emulated::declined) {
        stop_lending(status); // The answered part becomes the one that sends.
        return true;
    }
    if (lending_for_ != nullptr && status.ok()) {
        read_counter_->add(1, run_.segments.front().length);
    }
    note(std::move(status));
    if (count > 0 && unanswered_ == 0) {
        complete({});
    }
    return true;
}

bool EmulatedInitiator::Request::expects(std::uint64_t segment, std::uint64_t position,
                                         std::size_t length) const {
    return run_.direction == Direction::get && unanswered_ > 0 && segment < cursor_.index() &&
           within(position, length, run_.segments[segment].length);
}

Status EmulatedInitiator::Request::take_data(std::uint64_t segment, std::uint64_t position,
                                             Bytes bytes) {
    return owner_.inbound_.write(run_.segments[segment].local + position, run_.local, bytes,
                                 nullptr, *this);
}

bool EmulatedInitiator::Request::take_bulk(std::uint64_t segment, std::uint64_t position,
                                           Payload& payload) const {
    if (!is_all_host()) {
        return false;
    }
    payload.read(run_.segments[segment].local + position + payload.position, payload.left());
    return true;
}

void EmulatedInitiator::Request::finished(Status status) {
    if (lent_.is_out()) [[unlikely]] {
        begin();
        run_.connection->part<Lender>().recall(lent_, *this);
        complete(std::move(status));
        return;
    }
    source_.close();
    peer_->requests.remove(id_);
    owner_.requests_.give_back(*this);
    completion_->complete(std::move(status));
}

} // namespace weft
