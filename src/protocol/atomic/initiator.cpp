#include "protocol/atomic/initiator.hpp"

#include "protocol/atomic/wire.hpp"
#include "protocol/atomic/word.hpp"

namespace weft {

void PeerAtomics::lost(const Status& why) {
    asking_.for_each([&](RemoteAtomic& atomic) {
        if (atomic.awaits_reply_) {
            atomic.stop_asking(why, 0);
        }
    });
}

/// One lane and one device keep the order by themselves, so such atomics need not wait for replies.
void PeerAtomics::move_line() {
    // An atomic may end within its launch, and so come back here.
    if (std::exchange(line_is_moving_, true)) {
        return;
    }
    for (RemoteAtomic* next = line_.front(); next != nullptr && next->whole_ != nullptr;
         next = line_.front()) {
        // A GPU by its ordinal; then the owner's processor, its adapter, and this side's adapter.
        const RemoteRegion& region = *next->key_->region;
        const AtomicDomain domain = atomic_domain(region.memory, region.bounds.flags);
        const int device = next->is_native()                   ? -3
                           : domain == AtomicDomain::adapter   ? -2
                           : domain == AtomicDomain::processor ? -1
                                                               : region.memory.device;
        if (ordered_at_owner_ > 0 && (!next->asks_owner() || device != owners_device_)) {
            break;
        }
        line_.pop_front();
        if (next->asks_owner() || next->is_native()) {
            next->holds_line_ = true;
            ++ordered_at_owner_;
            owners_device_ = device;
        }
        next->launch();
    }
    line_is_moving_ = false;
}

Status RemoteAtomic::open(Connection& connection, const AtomicCall& call, MemoryInfo result_memory,
                          bool more) {
    peer_ = &connection.part<PeerAtomics>();
    const Result<RemoteKey*> key = connection.part<RemoteKeys>().look_up(call.key);
    WEFT_TRY(key.status());
    key_ = *key;
    key_->use();
    connection_ = &connection;
    call_ = call;
    result_memory_ = result_memory;
    more_ = more;
    whole_ = nullptr;
    return {};
}

void RemoteAtomic::close() {
    std::exchange(key_, nullptr)->release();
    if (call_.ordered) {
        List<RemoteAtomic, InAtomicOrder>::remove(*this);
        if (std::exchange(holds_line_, false)) {
            --peer_->ordered_at_owner_;
        }
        peer_->move_line();
    }
}

Status RemoteAtomic::check() {
    const RemoteRegion& region = *key_->region;
    if (!region.gate.is_open()) {
        return closed_gate(*connection_, region);
    }
    const std::size_t width = call_.atomic.width();
    const bool fetches = call_.result != nullptr;
    if (!allows_atomic(region.bounds, call_.location, width, fetches)) [[unlikely]] {
        return atomic_refusal(region.bounds, region.key, call_.location, width, fetches);
    }
    if (key_->atomic_route == nullptr) [[unlikely]] {
        WEFT_TRY(choose_atomic_route(*connection_, *key_));
    }
    path_ = &key_->atomic_route->pick(width);
    return connection_->engine.routes.admit(*key_->atomic_route, *path_);
}

void RemoteAtomic::accept() {
    if (call_.ordered) {
        peer_->line_.push_back(*this);
    }
}

void RemoteAtomic::start(Joint& whole) {
    whole_ = &whole;
    whole.add_part();
    if (call_.ordered) {
        peer_->move_line();
    } else {
        launch();
    }
}

void RemoteAtomic::launch() {
    path_->counter->add(1, call_.atomic.width());
    if (asks_owner()) {
        id_ = peer_->asking_.add(*this);
        connection_->submit(connection_->requests, *this);
        return;
    }
    RemoteRegion& region = *key_->region;
    if (is_native()) {
        native_.start_native(*connection_, region, path_->slot, call_.location - region.bounds.base,
                             call_.atomic);
        return;
    }
    if (!region.gate.enter()) [[unlikely]] {
        finish(closed_gate(*connection_, region), 0);
        return;
    }
    const std::uint64_t old_value = apply_atomic(region.imports[path_->slot].memory->mapped +
                                                     (call_.location - region.bounds.base),
                                                 call_.atomic);
    region.gate.leave();
    finish({}, old_value);
}

bool RemoteAtomic::advance() {
    const atomic_wire::Request request{id_,
                                       call_.key,
                                       call_.location - key_->region->bounds.base,
                                       call_.atomic.operand,
                                       call_.atomic.compare,
                                       static_cast<std::uint16_t>(call_.atomic.op),
                                       static_cast<std::uint16_t>(call_.atomic.type),
                                       call_.result != nullptr ? 1U : 0U};
    if (peer_->unanswered_ == atomic_wire::window ||
        !connection_->send(MessageType::atomic_request, request, {},
                           more_ ? Urgency::later : Urgency::soon)) {
        return false;
    }
    ++peer_->unanswered_;
    awaits_reply_ = true;
    return true;
}

void RemoteAtomic::stop_asking(Status status, std::uint64_t old_value) {
    if (std::exchange(awaits_reply_, false)) {
        --peer_->unanswered_;
    }
    peer_->asking_.remove(id_);
    finish(std::move(status), old_value);
}

void RemoteAtomic::finish(Status status, std::uint64_t old_value) {
    if (status.ok() && call_.result != nullptr) {
        const std::size_t width = call_.atomic.width();
        if (!result_memory_.on_gpu()) [[likely]] {
            store_result(call_.result, old_value, width);
        } else {
            store_result(&old_value_, old_value, width);
            result_ = {static_cast<std::byte*>(call_.result), 0, width};
            whole_->add_part(
                connection_->engine.copier->copy({Direction::get,
                                                  {&result_, 1},
                                                  result_memory_,
                                                  reinterpret_cast<std::byte*>(&old_value_),
                                                  MemoryInfo()},
                                                 *whole_));
        }
    }
    whole_->complete(std::move(status));
}

AtomicReplies::AtomicReplies(Engine& engine) {
    engine.on_message<&AtomicReplies::reply_arrived>(MessageType::atomic_reply, *this);
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a handler is a member.
bool AtomicReplies::reply_arrived(Connection& connection, Bytes header, Bytes payload) {
    atomic_wire::Reply reply{};
    RemoteAtomic* atomic = read_exactly(header, reply)
                               ? connection.part<PeerAtomics>().asking_.find(reply.id)
                               : nullptr;
    if (atomic == nullptr || !atomic->awaits_reply_) {
        return connection.reject("reply to an atomic");
    }
    atomic->stop_asking(status_from_peer(reply.status, payload), reply.old_value);
    return true;
}

} // namespace weft
