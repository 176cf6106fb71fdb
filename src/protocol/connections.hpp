// A worker's peers over their whole lives: made, connected, lost and forgotten.
#pragma once

#include "protocol/connection.hpp"

namespace weft {

class Connections : Immovable {
public:
    /// Peers' comings and goings are reported to `events`, if they are wanted.
    Connections(Engine& engine, CompletionQueue& events, bool wanted)
        : engine_(engine), events_(wanted ? &events : nullptr) {}

    [[nodiscard]] PeerTable& peers() { return peers_; }

    /// Begins to connect, if this is the peer's first use.
    Connection& use(Peer& peer) {
        Connection* connection = Connection::of(peer);
        return connection != nullptr ? *connection : begin(peer);
    }

    /// Null unless that peer is connected.
    [[nodiscard]] Connection* find_ready(const PackedAddress& address) const;

    /// How many connections have been made so far.
    [[nodiscard]] std::uint64_t arrivals() const { return arrivals_; }

    /// An endpoint that led to the peer has gone.
    void drop_handle(Peer& peer);

    void deliver(mail::Connected& mail);
    void deliver(mail::Lost& mail);
    void deliver(mail::Visited& mail) const;

    /// Gives each connection that has asked for it a turn. Returns how much was done.
    unsigned attend();

    template <typename Visit>
    void for_each(const Visit& visit) {
        for (Connection* connection = all_.front(); connection != nullptr;
             connection = all_.next(*connection)) {
            visit(*connection);
        }
    }

private:
    Connection& begin(Peer& peer);
    Connection& attach(Peer& peer);
    void announce(weft_op event, const Peer& peer, Status status);

    Engine& engine_;
    CompletionQueue* events_;
    /// Those that have not closed.
    List<Connection, Connection> all_;
    PeerTable peers_;
    std::uint64_t arrivals_ = 0;
};

} // namespace weft
