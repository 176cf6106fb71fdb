#include "protocol/rma/emulated_target.hpp"

namespace weft {

EmulatedTarget::EmulatedTarget(Engine& engine, Inbound& inbound)
    : engine_(engine), inbound_(inbound) {
    engine.on_message<&EmulatedTarget::put_arrived>(MessageType::emulated_put, *this);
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
    const Result<OwnAccess*> checked = check(put.key, Direction::put, put.offset, payload.size());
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

bool EmulatedTarget::get_arrived(Connection& connection, Bytes header, Bytes /*payload*/) {
    PerPeer& peer = connection.part<PerPeer>();
    emulated::Get get{};
    if (!read_exactly(header, get) || get.length == 0 || peer.unanswered == emulated::window) {
        return connection.reject("get");
    }
    ++peer.unanswered;
    const Result<OwnAccess*> access = check(get.key, Direction::get, get.offset, get.length);
    if (!access.ok()) {
        peer.answer(get.transfer, access.status());
        return true;
    }
    Request& request = requests_.take(*this);
    request.start(connection, **access, get.transfer);
    request.reply_to(get);
    return true;
}

Result<OwnAccess*> EmulatedTarget::check(weft_key key, Direction direction, std::uint64_t offset,
                                         std::uint64_t length) {
    const auto known = accesses_.find(key);
    Result<OwnAccess*> access = known != accesses_.end() ? known->second.get() : open_access(key);
    if (access.ok()) {
        const RegionBounds& bounds = (*access)->bounds;
        if (!bounds.allows(direction, bounds.base + offset, length)) {
            return bounds.refusal(key, direction, bounds.base + offset, length);
        }
    }
    return access;
}

Result<OwnAccess*> EmulatedTarget::open_access(weft_key key) {
    Result<std::shared_ptr<OwnAccess>> access = engine_.regions.open_access(key);
    WEFT_TRY(access.status());
    if (accesses_.size() >= purge_at_) {
        std::erase_if(accesses_, [](const auto& entry) {
            return entry.second->users == 0 && !entry.second->gate.is_open();
        });
        purge_at_ = 2 * accesses_.size();
    }
    return accesses_.emplace(key, std::move(*access)).first->second.get();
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
                                                   text_for_peer(owed->status))) {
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
    begin();
}

void EmulatedTarget::Request::reply_to(const emulated::Get& get) {
    next_.segment = get.segment;
    next_.position = 0;
    segment_ = {access_->range.address + get.offset, 0, get.length};
    source_.open({&segment_, 1}, access_->range.memory, &access_->gate, *this);
    connection_->submit(connection_->replies, *this);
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
    const Inside inside(access_->gate);
    if (!inside) {
        note(access_->gate.refusal());
    }
    while (next_.position < segment_.length && status().ok()) {
        const Bytes bytes = source_.peek(connection_->max_payload);
        if (bytes.empty() || !connection_->send(MessageType::emulated_data, next_, bytes)) {
            return false;
        }
        source_.skip(bytes.size());
        next_.position += bytes.size();
    }
    return true;
}

void EmulatedTarget::Request::recycle() {
    source_.close();
    --access_->users;
    connection_->release();
    owner_.requests_.give_back(*this);
}

void EmulatedTarget::Request::finished(Status status) {
    connection_->part<PerPeer>().answer(next_.transfer, std::move(status));
    recycle();
}

} // namespace weft
