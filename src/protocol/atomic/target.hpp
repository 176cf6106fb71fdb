// The owner's side of atomics. See wire.hpp. Nothing that a peer sends is believed: the key, the
// rights, the range and the alignment are checked here again.
#pragma once

#include "base/pool.hpp"
#include "protocol/atomic/initiator.hpp"
#include "protocol/atomic/wire.hpp"
#include "protocol/connections.hpp"
#include "protocol/rma/own_regions.hpp"

namespace weft {

class AtomicTarget : Immovable {
public:
    AtomicTarget(Engine& engine, Connections& connections, OwnRegions& regions);

private:
    /// The replies that are owed to one peer.
    class PerPeer final : public ProtocolState, public Task {
    public:
        static constexpr Slot slot = atomic_target;
        explicit PerPeer(Connection& connection) : connection_(connection) {}

        void reply(std::uint64_t id, std::uint64_t old_value, Status status);

        /// Requests whose replies have not gone out.
        std::uint32_t unanswered = 0;

    private:
        struct Owed {
            atomic_wire::Reply reply;
            Status status;
        };

        bool send(const Owed& owed);
        bool advance() override;
        void abandon(const Status& /*why*/) override {}

        Connection& connection_;
        std::vector<Owed> owed_;
    };

    /// An atomic that a GPU is carrying out.
    struct Launch final : Completion {
        explicit Launch(AtomicTarget& its_owner) : owner(its_owner) {}
        void complete(Status status) override;

        AtomicTarget& owner;
        Connection* connection = nullptr;
        OwnAccess* access = nullptr;
        std::uint64_t id = 0;
        std::uint64_t old_value = 0;
    };

    /// An atomic that the owner hands to its own adapter, as any peer with that adapter would.
    class Relay final : Joint {
    public:
        explicit Relay(AtomicTarget& owner) : owner_(owner) {}
        /// Returns pending or an error.
        Status start(Connection& asker, const atomic_wire::Request& request,
                     const AtomicCall& call);

    private:
        void finished(Status status) override;

        AtomicTarget& owner_;
        Connection* asker_ = nullptr;
        Connection* loop_ = nullptr;
        std::uint64_t id_ = 0;
        std::uint64_t old_value_ = 0;
        std::size_t width_ = 0;
        bool started_ = false;
        RemoteAtomic atomic_;
    };

    bool request_arrived(Connection& connection, Bytes header, Bytes payload);
    /// Returns pending if a GPU or an adapter has it. Otherwise a success comes with `old_value`.
    Status carry_out(Connection& connection, const atomic_wire::Request& request,
                     const Atomic& atomic, std::uint64_t& old_value);

    Engine& engine_;
    Connections& connections_;
    OwnRegions& regions_;
    Pool<Relay> relays_;
    Pool<Launch> launches_;
};

} // namespace weft
