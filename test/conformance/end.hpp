// One end of a path through a transport, set up by hand as wire-up would do it.
//
// A rule of the contract is a function that both ends run alike. It is tested on every transport
// that the loader finds, as "TRANSPORT_rule", between two processes, between two workers of one
// process, and from a worker to itself: wherever the transport serves such a peer.
#pragma once

#include "base/topology/topology.hpp"
#include "support/buffer.hpp"
#include "support/processes.hpp"
#include "transport/transports.hpp"

#include <deque>
#include <thread>

namespace weft::test {

enum class Relation { other_process, other_worker, same_worker };

/// What a context would hold.
struct Host {
    Host();
    [[nodiscard]] const TransportSlot& slot(const std::string& transport) const;

    Settings settings;
    Log log;
    Topology topology;
    Transports transports;
};

struct Received {
    std::uint8_t type;
    std::vector<std::byte> header;
    std::vector<std::byte> payload;
};

/// Keeps the messages that come.
class Inbox final : public MessageSink {
public:
    bool receive(std::uint8_t type, Bytes header, Bytes payload) override;
    bool receive_bulk(std::uint8_t type, Bytes header, Payload& payload) override;
    void notified(std::uint32_t immediate, std::uint64_t length) override {
        hear(immediate, length);
    }
    void broken(Status why) override { breakage = std::move(why); }

    /// Asked at each offer of a message; false refuses it for now.
    std::function<bool(std::uint8_t type)> admit;
    std::function<void(std::uint32_t immediate, std::uint64_t length)> hear;
    /// The most that one call reads of a bulk payload.
    std::size_t gulp = SIZE_MAX;
    std::deque<Received> messages;
    Status breakage;

private:
    std::vector<std::byte> partial_;
};

/// The end of one call, whether that comes at once or later.
class Outcome final : public Completion {
public:
    void complete(Status status) override;
    /// Takes what the call returned. False for again.
    bool started(Status returned);

    bool ended = false;
    Status status;

private:
    bool pending_ = false;
};

/// Memory with what a domain needs to know of it.
struct Memory : Buffer {
    MemoryRange range;
};

/// The sockets of one end.
struct Wires {
    int line = -1;
    int stream = -1;
};

class End : Immovable {
public:
    End(const std::string& transport, Relation relation, int index, Wires wires);
    ~End();

    /// False if the transport is not for such a peer.
    bool connect();

    /// Gives the other end this, and returns what it gave. A quiet one does not poll meanwhile.
    Parcel exchange(Parcel parcel, bool quiet = false, Where where = {});
    void barrier(Where where = {}) { exchange({}, false, where); }
    void quiet_barrier(Where where = {}) { exchange({}, true, where); }
    /// Whether both ends say yes.
    bool agree(bool yes);

    void poll();
    void poll_until(const std::function<bool()>& done, const std::string& what, Where where = {});
    /// Sleeps for as long as the iface allows, and then polls.
    void sleep_and_poll();

    [[nodiscard]] bool can(Operations wanted) const;
    /// Filled with the pattern `seed`.
    [[nodiscard]] Memory memory(weft_memory_kind kind, std::size_t size, std::uint64_t seed) const;

    const Relation relation;
    /// They are equal where a worker is its own peer.
    const std::uint64_t self;
    const std::uint64_t other;

    Host host;
    Domain& domain;
    const Capabilities& capabilities;
    PeerInfo peer;
    std::unique_ptr<Copier> copier;
    std::unique_ptr<Iface> iface;
    Inbox inbox;
    std::unique_ptr<Endpoint> endpoint;

private:
    Wires wires_;
    /// Writes what a stream has left behind.
    std::thread farewell_;
};

/// A rule returns false where it has found nothing to test.
using Rule = bool (*)(End&);

bool add_rule(const char* name, Operations needs, Rule rule);

void check_ok(const Status& status, Where where = {});

} // namespace weft::test

/// For the transports that have all of `needs`.
#define WEFT_RULE(name, needs)                                                          \
    static bool rule_##name(::weft::test::End& end);                                    \
    static const bool added_##name = ::weft::test::add_rule(#name, needs, rule_##name); \
    static bool rule_##name(::weft::test::End& end)
