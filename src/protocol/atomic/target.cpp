#include "protocol/atomic/target.hpp"

#include "protocol/atomic/word.hpp"
#include "wireup/address.hpp"

namespace weft {

AtomicTarget::AtomicTarget(Engine& engine, Connections& connections, OwnRegions& regions)
    : engine_(engine), connections_(connections), regions_(regions) {
    engine.on_message<&AtomicTarget::request_arrived>(MessageType::atomic_request, *this);
}

bool AtomicTarget::request_arrived(Connection& connection, Bytes header, Bytes /*payload*/) {
    PerPeer& peer = connection.part<PerPeer>();
    atomic_wire::Request request{};
    const bool whole = read_exactly(header, request);
    const Atomic atomic{static_cast<weft_atomic_op>(request.op),
                        static_cast<weft_datatype>(request.type), request.operand, request.compare};
    if (!whole || !is_well_formed(atomic) || peer.unanswered == atomic_wire::window) {
        return connection.reject("atomic");
    }
    ++peer.unanswered;
    std::uint64_t old_value = 0;
    if (Status status = carry_out(connection, request, atomic, old_value); !status.is_pending()) {
        peer.reply(request.id, request.fetches != 0 ? old_value : 0, std::move(status));
    }
    return true;
}

Status AtomicTarget::carry_out(Connection& connection, const atomic_wire::Request& request,
                               const Atomic& atomic, std::uint64_t& old_value) {
    const Result<OwnAccess*> found = regions_.find(request.key);
    WEFT_TRY(found.status());
    OwnAccess& access = **found;
    const std::uint64_t location = access.bounds.base + request.offset;
    const bool fetches = request.fetches != 0;
    if (!allows_atomic(access.bounds, location, atomic.width(), fetches)) [[unlikely]] {
        return atomic_refusal(access.bounds, request.key, location, atomic.width(), fetches);
    }
    const Inside inside(access.gate);
    if (!inside) [[unlikely]] {
        return access.gate.refusal();
    }
    std::byte* word = access.range.address + request.offset;
    const AtomicDomain domain = atomic_domain(access.range.memory, access.bounds.flags);
    if (domain == AtomicDomain::adapter) [[unlikely]] {
        // In order, since the asker may count on that.
        return relays_.take(*this).start(connection, request,
                                         {atomic, request.key, location, nullptr, true});
    }
    if (domain == AtomicDomain::processor) {
        old_value = apply_atomic(word, atomic);
        return {};
    }

    Launch& launch = launches_.take(*this);
    launch.connection = &connection;
    launch.access = &access;
    launch.id = request.id;
    launch.old_value = 0;
    Status started =
        engine_.copier->atomic(word, access.range.memory, atomic,
                               fetches ? &launch.old_value : nullptr, &access.gate, launch);
    if (started.is_pending()) {
        connection.hold();
        ++access.users;
    } else {
        launches_.give_back(launch);
    }
    return started;
}

void AtomicTarget::Launch::complete(Status status) {
    connection->part<PerPeer>().reply(id, old_value, std::move(status));
    --access->users;
    connection->release();
    owner.launches_.give_back(*this);
}

Status AtomicTarget::Relay::start(Connection& asker, const atomic_wire::Request& request,
                                  const AtomicCall& call) {
    Engine& engine = owner_.engine_;
    loop_ = &owner_.connections_.use(owner_.connections_.peers().find_or_add(
        worker_address(engine.service.address(), engine.worker_index)));
    AtomicCall own = call;
    own.result = request.fetches != 0 ? &old_value_ : nullptr;
    old_value_ = 0;
    Status opened = loop_->loss().ok() ? atomic_.open(*loop_, own, {}, false) : loop_->loss();
    if (!opened.ok()) {
        owner_.relays_.give_back(*this);
        return opened;
    }
    asker_ = &asker;
    id_ = request.id;
    width_ = call.atomic.width();
    started_ = false;
    asker.hold();
    loop_->hold();
    atomic_.accept();
    begin();
    if (atomic_.key().region == nullptr) {
        add_part();
        RemoteKeys::wait_for(atomic_.key(), *this);
    }
    complete({});
    return Status::pending();
}

void AtomicTarget::Relay::finished(Status status) {
    if (status.ok() && !std::exchange(started_, true)) {
        begin();
        Status checked = loop_->loss().ok() ? atomic_.check() : loop_->loss();
        if (checked.ok()) {
            atomic_.start(*this);
        }
        complete(std::move(checked));
        return;
    }
    std::uint32_t half = 0;
    std::memcpy(&half, &old_value_, sizeof half);
    asker_->part<PerPeer>().reply(id_, width_ == sizeof half ? half : old_value_,
                                  std::move(status));
    atomic_.close();
    asker_->release();
    loop_->release();
    owner_.relays_.give_back(*this);
}

void AtomicTarget::PerPeer::reply(std::uint64_t id, std::uint64_t old_value, Status status) {
    Owed owed{{id, old_value, status.code(), 0}, std::move(status)};
    if (!connection_.is_ready() || (owed_.empty() && send(owed))) {
        return;
    }
    owed_.push_back(std::move(owed));
    if (!linked()) {
        connection_.defer(connection_.replies, *this);
    }
}

bool AtomicTarget::PerPeer::send(const Owed& owed) {
    // A reply is made within a poll, at whose end all that it has gathered is pushed.
    const bool sent = connection_.send(MessageType::atomic_reply, owed.reply,
                                       text_for_peer(owed.status), Urgency::later);
    unanswered -= sent ? 1 : 0;
    return sent;
}

bool AtomicTarget::PerPeer::advance() {
    auto owed = owed_.begin();
    while (owed != owed_.end() && send(*owed)) {
        ++owed;
    }
    owed_.erase(owed_.begin(), owed);
    return owed_.empty();
}

} // namespace weft
