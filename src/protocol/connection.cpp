#include "protocol/connection.hpp"

#include "base/peer_status.hpp"
#include "protocol/rma/notification.hpp"
#include "select/curve.hpp"
#include "wireup/address.hpp"

#include <algorithm>
#include <limits>

namespace weft {

Bytes text_for_peer(const Status& status) {
    constexpr std::size_t longest = 1024; // What every transport can carry.
    return std::as_bytes(std::span(std::string_view(status.message()).substr(0, longest)));
}

Status status_from_peer(std::int32_t code, Bytes text) {
    if (code == WEFT_OK) [[likely]] {
        return {};
    }
    return Status::error(failure_from_peer(code), "at the peer, ",
                         text_from_peer({reinterpret_cast<const char*>(text.data()), text.size()}));
}

void Connection::submit(TaskQueue& queue, Task& task) {
    if (state_ == State::lost) [[unlikely]] {
        task.abandon(loss_);
        return;
    }
    const bool first = queue.is_idle();
    queue.push(task);
    if (first && state_ == State::ready) {
        queue.advance();
    }
    if (!queue.is_idle()) {
        ask_attention();
    }
}

void Connection::defer(TaskQueue& queue, Task& task) {
    queue.push(task);
    ask_attention();
}

bool Connection::reject(const char* what) {
    broken(Status::error(WEFT_ERR_PROTOCOL, "it sent a malformed ", what));
    return true;
}

bool Connection::receive(std::uint8_t type, Bytes header, Bytes payload) {
    if (deaf_) [[unlikely]] {
        return true;
    }
    const Engine::Handler& handler = engine.handlers[type];
    if (handler.receive == nullptr || !can_send()) [[unlikely]] {
        return reject("message");
    }
    return handler.receive(handler.self, *this, header, payload);
}

bool Connection::receive_bulk(std::uint8_t type, Bytes header, Payload& payload) {
    const Engine::Handler& handler = engine.handlers[type];
    if (!deaf_ && (handler.receive_bulk == nullptr || !can_send())) [[unlikely]] {
        reject("bulk message");
    }
    if (deaf_) [[unlikely]] {
        payload.read(nullptr, payload.left());
        return true;
    }
    return handler.receive_bulk(handler.self, *this, header, payload);
}

void Connection::notified(std::uint32_t immediate, std::uint64_t length) {
    receive(static_cast<std::uint8_t>(MessageType::notification),
            bytes_of(notification_wire::Notification{immediate, length}), {});
}

void Connection::broken(Status why) {
    if (state_ != State::ready) {
        deaf_ = true;
        return;
    }
    engine.service.disconnect(engine.worker_index, peer.address, serial, why);
    Status loss = Status::error(WEFT_ERR_PEER_LOST, "lost peer ", describe_address(peer.address),
                                ": ", why.message());
    engine.log.write(why.code() == WEFT_ERR_PEER_LOST ? WEFT_LOG_INFO : WEFT_LOG_WARN,
                     loss.message());
    cut(std::move(loss));
}

void Connection::connect(const PeerInfo& peer_info, std::vector<Lane> peer_lanes) {
    constexpr std::uint64_t typical_message = 1024;
    info = peer_info;
    lanes = std::move(peer_lanes);
    double best = std::numeric_limits<double>::infinity();
    for (std::uint32_t slot = 0; slot < lanes.size(); ++slot) {
        Lane& lane = lanes[slot];
        if (lane.endpoint == nullptr) {
            continue;
        }
        lane.endpoint->activate(*this);
        const Capabilities& capabilities = engine.transports.slots()[slot].domain->capabilities();
        const double time = Curve::of(capabilities.message_cost).at(typical_message);
        if ((lane.operations & can_message) != 0 && time < best) {
            best = time;
            messages_ = lane.endpoint.get();
            message_slot = slot;
            bulk = (lane.operations & can_bulk) != 0;
            max_payload = std::min(capabilities.max_payload, StagingPool::small_size);
        }
    }
    state_ = State::ready;
    for (const auto& part : parts_) {
        if (part != nullptr) {
            part->connected();
        }
    }
    ask_attention();
}

void Connection::lose(Status why) {
    if (state_ == State::connecting || state_ == State::ready) {
        state_ = State::draining;
        loss_ = std::move(why);
        ask_attention();
    }
}

void Connection::cut(Status why) {
    deaf_ = true;
    lose(std::move(why));
}

void Connection::ask_attention() {
    if (!List<Connection, NeedsAttention>::is_linked(*this)) {
        engine.attention.push_back(*this);
    }
}

unsigned Connection::attend() {
    if (state_ == State::connecting || state_ == State::closed) {
        return 0;
    }
    if (state_ == State::ready) {
        unsigned finished = 0;
        for (TaskQueue* queue : queues()) {
            finished += queue->advance();
        }
        const auto all = queues();
        if (!std::all_of(all.begin(), all.end(),
                         [](TaskQueue* queue) { return queue->is_idle(); })) {
            ask_attention();
        }
        return finished;
    }
    if (state_ == State::draining) {
        // All of them each time, so that their timeouts run side by side.
        bool drained = true;
        for (Lane& lane : lanes) {
            drained &= deaf_ || lane.endpoint == nullptr || lane.endpoint->drain();
        }
        if (!drained && !deaf_) {
            ask_attention();
            return 0;
        }
    }
    end_pending_work();
    if (holds_ == 0) {
        state_ = State::closed;
        parts_ = {};
        messages_ = nullptr;
        lanes.clear();
    }
    return 1;
}

/// Each lane and part is told once. After an exception the next call goes on with the rest, since
/// one that has not been told may still lend a buffer, or point here.
void Connection::end_pending_work() {
    state_ = State::lost;
    deaf_ = true;
    while (lanes_told_ < lanes.size()) {
        if (const auto& endpoint = lanes[lanes_told_++].endpoint) {
            endpoint->abort(loss_);
        }
    }
    while (parts_told_ < parts_.size()) {
        if (const auto& part = parts_[parts_told_++]) {
            part->lost(loss_);
        }
    }
    order.lift_all_fences();
    for (TaskQueue* queue : queues()) {
        queue->abandon(loss_);
    }
}

} // namespace weft
