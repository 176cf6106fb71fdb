// A worker of this process that does not follow the protocol: it sends the packets that a test
// gives it, and only keeps those that it gets.
#pragma once

#include "core/worker.hpp"
#include "protocol/loan.hpp"
#include "protocol/message/wire.hpp"
#include "support/side.hpp"

namespace weft::test {

class FaultyPeer : Completion {
public:
    /// It connects to `tested`, and both poll each other from then on.
    FaultyPeer(Side& tested, const Setup& setup) : side(setup), tested_(tested) {
        Engine& engine = static_cast<Worker*>(side.worker)->engine();
        engine.on_message<&FaultyPeer::keep_envelope>(MessageType::message_envelope, *this);
        engine.on_message<&FaultyPeer::keep_request>(MessageType::message_request, *this);
        for (const MessageType type : {MessageType::message_short, MessageType::message_fragment,
                                       MessageType::message_supplied, MessageType::message_outcome,
                                       MessageType::message_credit}) {
            engine.on_message<&FaultyPeer::drop>(type, *this);
        }
        engine.on_bulk<&FaultyPeer::drop_bulk>(MessageType::message_fragment, *this);
        tested.neighbours.push_back(side.worker);
        side.neighbours = {tested.worker};
        ep_ = side.connect(tested.address());
        side.prepare(ep_);
        from_tested = tested.connect(side.address());
        tested.prepare(from_tested);
    }

    virtual ~FaultyPeer() { std::erase(tested_.neighbours, side.worker); }

    [[nodiscard]] Connection& connection() const {
        return *Connection::of(static_cast<PeerHandle*>(ep_)->peer);
    }

    /// These do nothing once the connection has gone.
    template <typename Header>
    void send(MessageType type, const Header& header, Bytes payload = {}) {
        side.poll_until(
            [&] {
                return !connection().is_ready() ||
                       connection().send(type, header, payload, Urgency::now);
            },
            "room for a packet");
    }

    /// As a bulk message, where the lane has those. The payload must outlast this peer.
    template <typename Header>
    void send_bulk(MessageType type, const Header& header, Bytes payload) {
        if (!connection().bulk || payload.empty()) {
            send(type, header, payload);
            return;
        }
        side.poll_until(
            [&] {
                return !connection().is_ready() ||
                       !connection().send_bulk(type, header, payload, nullptr, *this).is_again();
            },
            "room for a bulk packet");
    }

    /// The number that the tested side gives the lane of messages.
    [[nodiscard]] std::uint32_t tested_slot() const {
        return Connection::of(static_cast<PeerHandle*>(from_tested)->peer)->message_slot;
    }

    std::vector<message::Envelope> envelopes;
    std::vector<message::Request> requests;
    Side side;
    /// The tested side's endpoint to this peer.
    weft_ep* from_tested = nullptr;

private:
    bool keep_envelope(Connection& /*connection*/, Bytes header, Bytes /*payload*/) {
        return read_exactly(header, envelopes.emplace_back());
    }
    bool keep_request(Connection& /*connection*/, Bytes header, Bytes /*payload*/) {
        return read_exactly(header, requests.emplace_back());
    }
    // NOLINTBEGIN(readability-convert-member-functions-to-static): handlers are members.
    bool drop(Connection& /*connection*/, Bytes /*header*/, Bytes /*payload*/) { return true; }
    bool drop_bulk(Connection& /*connection*/, Bytes /*header*/, Payload& payload) {
        payload.read(nullptr, payload.left());
        return true;
    }
    // NOLINTEND(readability-convert-member-functions-to-static)
    void complete(Status /*status*/) override {}

    Side& tested_;
    weft_ep* ep_ = nullptr;
};

/// Limits a side to one lane, so that no address in a packet is ever followed.
inline Setup over(const std::string& transport) {
    return {.settings = {{"TRANSPORTS", transport},
                         {"PROGRESS", "caller"},
                         {"RNDV_THRESHOLD", "1000"},
                         {"RUNT_SIZE", "0"}}};
}

/// A healthy peer, whose connection must outlast those of the faulty ones.
class Bystander {
public:
    Bystander(Side& tested, const Setup& setup)
        : tested_(tested), side_(setup), ep_(side_.connect(tested.address())),
          id_(weft_ep_peer(tested.connect(side_.address()))) {
        tested.neighbours.push_back(side_.worker);
        source_.fill(1);
        check();
    }

    void check(Where where = {}) {
        const auto silent = sized(weft_op_params{.flags = WEFT_SILENT});
        target_.fill(2);
        check_ok(weft_send(ep_, source_.data(), source_.size(), 1, &silent), "weft_send", where);
        check_ok(weft_recv(tested_.worker, target_.data(), target_.size(), id_, 0, 0, nullptr),
                 "weft_recv", where);
        CHECK_EQUAL(tested_.expect(WEFT_OP_RECV, nullptr, where).peer, id_);
        target_.check_all(1, {}, where);
    }

private:
    const Buffer source_{WEFT_MEMORY_HOST, 5'000};
    const Buffer target_{WEFT_MEMORY_HOST, 5'000};
    Side& tested_;
    Side side_;
    weft_ep* ep_;
    weft_peer_id id_;
};

} // namespace weft::test
