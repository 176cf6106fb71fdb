#include "protocol/connections.hpp"

#include "wireup/address.hpp"

namespace weft {

using State = Connection::State;

Connection& Connections::attach(Peer& peer) {
    peer.attachment = std::make_unique<Connection>(engine_, peer);
    all_.push_back(*Connection::of(peer));
    return *Connection::of(peer);
}

Connection& Connections::begin(Peer& peer) {
    engine_.service.connect(engine_.worker_index, peer.address);
    return attach(peer);
}

Connection* Connections::find_ready(const PackedAddress& address) const {
    const Peer* peer = peers_.find(address);
    Connection* connection = peer == nullptr ? nullptr : Connection::of(*peer);
    return connection != nullptr && connection->is_ready() ? connection : nullptr;
}

void Connections::drop_handle(Peer& peer) {
    const Connection* connection = Connection::of(peer);
    if (--peer.handles == 0 && (connection == nullptr || connection->state() == State::closed)) {
        peers_.remove(peer);
    }
}

void Connections::deliver(mail::Connected& mail) {
    Peer* peer = &peers_.find_or_add(mail.peer);
    if (const Connection* old = Connection::of(*peer); old != nullptr && !old->loss().ok()) {
        peers_.forget_address(*peer);
        peer = &peers_.find_or_add(mail.peer);
    }
    Connection& connection = peer->attachment == nullptr ? attach(*peer) : *Connection::of(*peer);
    if (mail.loss.ok() || !mail.lanes.empty()) {
        ++arrivals_;
        connection.serial = mail.serial;
        connection.connect(mail.info, std::move(mail.lanes));
    }
    engine_.log.write(WEFT_LOG_DEBUG, "worker ", engine_.worker_index, " is connected to peer ",
                      describe_address(mail.peer));
    announce(WEFT_OP_PEER_CONNECTED, *peer, {});
    if (!mail.loss.ok()) {
        engine_.log.write(WEFT_LOG_INFO, mail.loss.message());
        connection.lose(std::move(mail.loss));
    }
}

void Connections::deliver(mail::Lost& mail) {
    Peer* peer = peers_.find(mail.peer);
    if (peer != nullptr && peer->attachment != nullptr) {
        engine_.log.write(WEFT_LOG_INFO, mail.why.message());
        Connection::of(*peer)->lose(std::move(mail.why));
    }
}

void Connections::deliver(mail::Visited& mail) const {
    if (!mail.server.ok()) {
        mail.report.deliver(mail.server.status());
    } else if (const Connection* connection = find_ready(*mail.server)) {
        mail.report.peer = connection->peer.id;
        mail.report.succeed();
    } else {
        mail.report.deliver(Status::error(WEFT_ERR_PEER_LOST, "lost peer ",
                                          describe_address(*mail.server),
                                          " as soon as it was connected"));
    }
}

unsigned Connections::attend() {
    unsigned work = 0;
    engine_.attention.serve_each([&](Connection& connection) {
        const State before = connection.state();
        work += connection.attend();
        Peer& peer = connection.peer;
        if (connection.state() >= State::lost && !peer.has_left_messages) {
            peers_.forget_address(peer);
        }
        if (before == State::closed || connection.state() != State::closed) {
            return;
        }
        // Last, so that it comes after the entries of all its operations.
        announce(WEFT_OP_PEER_LOST, peer, connection.loss());
        all_.remove(connection);
        if (peer.handles == 0) {
            peers_.remove(peer);
        }
    });
    return work;
}

void Connections::announce(weft_op event, const Peer& peer, Status status) {
    if (events_ == nullptr) {
        return;
    }
    try {
        events_->reserve();
    } catch (const std::bad_alloc&) {
        // The other peers' turns must not go with it.
        engine_.log.write(WEFT_LOG_ERROR, "there is no memory for an entry about peer ",
                          describe_address(peer.address));
        return;
    }
    Report{.cq = events_, .op = event, .peer = peer.id}.deliver(std::move(status));
}

} // namespace weft
