#include "protocol/rma/emulated_target.hpp"

#include "protocol/rma/selection.hpp"

namespace weft {

EmulatedTarget::EmulatedTarget(Engine& engine, Inbound& inbound, OwnRegions& regions)
    : engine_(engine), inbound_(inbound), regions_(regions) {
    engine.on_bulk<&EmulatedTarget::bulk_put_arrived>(MessageType::emulated_put, *this);
    engine.on_message<&EmulatedTarget::put_arrived>(MessageType::emulated_put, *this);
    engine.on_message<&EmulatedTarget::read_arrived>(MessageType::emulated_read, *this);
    engine.on_message<&EmulatedTarget::get_arrived>(MessageType::emulated_get, *this);
}

bool EmulatedTarget::put_arrived(Connection& connection, Bytes header, Bytes payload) {
    PerPeer& peer = connection.part<PerPeer>();
    emulated::Put put{};
    if (!read_exactly(header, put) || payload.size() > StagingPool::small_size ||
        peer.unanswered == emulated::window) {
        return connection.reject("put");
    }
    Status written = write(connection, put, payload);
    if (written.is_again()) {
        return false;
    }
    ++peer.unanswered;
    if (!written.is_pending()) {
        peer.answer(put.transfer, std::move(written));
    }
    return true;
}

Status EmulatedTarget::write(Connection& connection, const emulated::Put& put, Bytes payload) {
    const Result<OwnAccess*> checked =
        regions_.check(put.key, Direction::put, put.offset, payload.size());
    WEFT_TRY(checked.status());
    OwnAccess& access = **checked;
    const Inside inside(access.gate);
    if (!inside) {
        return access.gate.refusal();
    }
    Request& request = requests_.take(*this);
    request.start(connection, access, put.transfer);
    Status written = inbound_.write(access.range.address + put.offset, access.range.memory, payload,
                                    &access.gate, request);
    if (!written.is_pending()) {
        request.recycle();
    }
    return written;
}

bool EmulatedTarget::bulk_put_arrived(Connection& connection, Bytes header, Payload& payload) {
    PerPeer& peer = connection.part<PerPeer>();
    emulated::Put put{};
    if (!read_exactly(header, put) || peer.unanswered == emulated::window) {
        return connection.reject("put");
    }
    if (peer.bulk_put.ok()) {
        peer.bulk_put = write_bulk(put, payload);
    }
    if (!peer.bulk_put.ok()) {
        payload.read(nullptr, payload.left());
    }
    if (payload.left() == 0) {
        ++peer.unanswered;
        peer.answer(put.transfer, std::exchange(peer.bulk_put, {}));
    }
    return true;
}

/// The gate is passed anew for each stretch, so deregistration never waits for the network.
Status EmulatedTarget::write_bulk(const emulated::Put& put, Payload& payload) {
    const Result<OwnAccess*> checked =
        regions_.check(put.key, Direction::put, put.offset, payload.length);
    WEFT_TRY(checked.status());
    OwnAccess& access = **checked;
    if (access.range.memory.on_gpu()) {
        return Status::error(WEFT_ERR_PROTOCOL, "a bulk put cannot reach GPU memory");
    }
    const Inside inside(access.gate);
    if (!inside) {
        return access.gate.refusal();
    }
    payload.read(access.range.address + put.offset + payload.position, payload.left());
    return {};
}

bool EmulatedTarget::read_arrived(Connection& connection, Bytes header, Bytes payload) {
    PerPeer& peer = connection.part<PerPeer>();
    // A copy, since the peer could change the lane's bytes after they have been checked.
    std::array<std::byte, Lent::most_bytes> copy;
    const Bytes loan(copy.data(), std::min(payload.size(), copy.size()));
    std::copy_n(payload.begin(), loan.size(), copy.begin());
    emulated::Put put{};
    LoanTerms terms{};
    if (!read_exactly(header, put) || loan.size() != payload.size() ||
        !LoanTerms::read(connection, loan, terms) || terms.key != 0 || terms.length == 0 ||
        peer.unanswered == emulated::window) {
        return connection.reject("put to be read");
    }
    ++peer.unanswered;
    const Result<OwnAccess*> access =
        regions_.check(put.key, Direction::put, put.offset, terms.length);
    if (!access.ok()) {
        peer.answer(put.transfer, access.status());
        return true;
    }
    Request& request = requests_.take(*this);
    request.start(connection, **access, put.transfer);
    request.read(put, terms, loan);
    return true;
}

bool EmulatedTarget::get_arrived(Connection& connection, Bytes header, Bytes /*payload*/) {
    PerPeer& peer = connection.part<PerPeer>();
    emulated::Get get{};
    if (!read_exactly(header, get) || get.length == 0 || peer.unanswered == emulated::window) {
        return connection.reject("get");
    }
    ++peer.unanswered;
    const Result<OwnAccess*> access =
        regions_.check(get.key, Direction::get, get.offset, get.length);
    if (!access.ok()) {
        peer.answer(get.transfer, access.status());
        return true;
    }
    Request& request = requests_.take(*this);
    request.start(connection, **access, get.transfer);
    request.reply_to(get);
    return true;
}

void EmulatedTarget::PerPeer::answer(std::uint64_t transfer, Status status) {
    if (!owed_.empty() && owed_.back().answer.transfer == transfer && status.ok()) {
        ++owed_.back().answer.requests;
    } else {
        owed_.push_back({{transfer, 1, status.code()}, std::move(status)});
    }
    if (!linked()) {
        connection_.defer(connection_.replies, *this);
    }
}

bool EmulatedTarget::PerPeer::advance() {
    auto owed = owed_.begin();
    while (owed != owed_.end() && connection_.send(MessageType::emulated_answer, owed->answer,
                                                   text_for_peer(owed->status), Urgency::later)) {
        unanswered -= owed++->answer.requests;
    }
    owed_.erase(owed_.begin(), owed);
    return owed_.empty();
}

void EmulatedTarget::Request::start(Connection& connection, OwnAccess& access,
                                    std::uint64_t transfer) {
    connection_ = &connection;
    connection.hold();
    access_ = &access;
    ++access.users;
    next_.transfer = transfer;
    reads_ = in_bulk_ = false;
    begin();
}

void EmulatedTarget::Request::reply_to(const emulated::Get& get) {
    next_.segment = get.segment;
    next_.position = 0;
    in_bulk_ = get.takes_bulk != 0 && connection_->bulk && !access_->range.memory.on_gpu();
    segment_ = {access_->range.address + get.offset, 0, get.length};
    source_.open({&segment_, 1}, access_->range.memory, &access_->gate, *this);
    connection_->submit(connection_->replies, *this);
}

void EmulatedTarget::Request::read(const emulated::Put& put, const LoanTerms& terms, Bytes loan) {
    reads_ = true;
    const MemoryRange& range = access_->range;
    segment_ = {range.address + put.offset, 0, terms.length};
    if (can_read_into(range.memory, terms.memory())) {
        owner_.borrowed_.start({.connection = connection_,
                                .loan = loan,
                                .segments = {&segment_, 1},
                                .local = range.memory,
                                .local_gate = &access_->gate},
                               *this);
    } else {
        note(Status::error(WEFT_ERR_UNSUPPORTED, "the two kinds of memory do not suit it"));
    }
    complete({});
}

bool EmulatedTarget::Request::advance() {
    if (!send_data() && status().ok()) {
        return false;
    }
    complete({});
    return true;
}

/// Returns whether it has sent all.
bool EmulatedTarget::Request::send_data() {
    if (next_.position == segment_.length) {
        return !bulk_.is_busy();
    }
    const Inside inside(access_->gate);
    if (!inside) {
        note(access_->gate.refusal());
    }
    while (next_.position < segment_.length && status().ok()) {
        const Bytes bytes = source_.peek(in_bulk_ ? SIZE_MAX : connection_->max_payload);
        if (bytes.empty() || !(in_bulk_ ? bulk_.start(*connection_, MessageType::emulated_data,
                                                      next_, bytes, &access_->gate, *this)
                                        : connection_->send(MessageType::emulated_data, next_,
                                                            bytes, Urgency::later))) {
            return false;
        }
        source_.skip(bytes.size());
        next_.position += bytes.size();
    }
    return !bulk_.is_busy();
}

void EmulatedTarget::Request::recycle() {
    source_.close();
    --access_->users;
    connection_->release();
    owner_.requests_.give_back(*this);
}

void EmulatedTarget::Request::finished(Status status) {
    if (reads_ && !status.ok()) {
        status = access_->gate.is_open() ? Status::error(emulated::declined, status.message())
                                         : access_->gate.refusal();
    }
    PerPeer& peer = connection_->part<PerPeer>();
    peer.answer(next_.transfer, std::move(status));
    if (in_bulk_ && connection_->is_ready()) {
        peer.advance(); // Or the answer would stand behind all the data that has been asked for.
    }
    recycle();
}

} // namespace weft
