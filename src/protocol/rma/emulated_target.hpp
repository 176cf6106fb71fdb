// The target's side of emulated puts and gets. See emulated_wire.hpp. Nothing that a peer sends is
// believed: every key, offset and length is checked against the region here.
#pragma once

#include "protocol/loan.hpp"
#include "protocol/rma/bulk_send.hpp"
#include "protocol/rma/emulated_wire.hpp"
#include "protocol/rma/own_regions.hpp"
#include "protocol/staging.hpp"

namespace weft {

class EmulatedTarget : Immovable {
public:
    EmulatedTarget(Engine& engine, Inbound& inbound, OwnRegions& regions);

private:
    /// The answers that are owed to one peer. They go out at the end of a poll, so that many merge.
    class PerPeer final : public ProtocolState, public Task {
    public:
        static constexpr Slot slot = emulated_target;
        explicit PerPeer(Connection& connection) : connection_(connection) {}

        void answer(std::uint64_t transfer, Status status);
        /// Sends what it can now. Returns whether that was all.
        bool advance() override;

        /// Requests whose answers have not gone out.
        std::uint32_t unanswered = 0;
        /// How the bulk put that is arriving has fared so far.
        Status bulk_put;

    private:
        struct Owed {
            emulated::Answer answer;
            Status status;
        };

        void abandon(const Status& /*why*/) override {}

        Connection& connection_;
        std::vector<Owed> owed_;
    };

    /// A request that outlasts its message: a get, a read, or a put into GPU memory.
    class Request final : public Joint, public Task {
    public:
        explicit Request(EmulatedTarget& owner) : owner_(owner), source_(owner.engine_) {}
        void start(Connection& connection, OwnAccess& access, std::uint64_t transfer);
        void reply_to(const emulated::Get& get);
        void read(const emulated::Put& put, const LoanTerms& terms, Bytes loan);
        /// Instead of finishing.
        void recycle();

    private:
        bool advance() override;
        bool send_data();
        void abandon(const Status& why) override { complete(why); }
        void finished(Status status) override;

        EmulatedTarget& owner_;
        Connection* connection_ = nullptr;
        OwnAccess* access_ = nullptr;
        emulated::Data next_{};
        Segment segment_;
        Outbound source_;
        bool reads_ = false;
        bool in_bulk_ = false;
        BulkSend bulk_;
    };

    bool put_arrived(Connection& connection, Bytes header, Bytes payload);
    bool bulk_put_arrived(Connection& connection, Bytes header, Payload& payload);
    bool read_arrived(Connection& connection, Bytes header, Bytes payload);
    bool get_arrived(Connection& connection, Bytes header, Bytes payload);
    Status write(Connection& connection, const emulated::Put& put, Bytes payload);
    Status write_bulk(const emulated::Put& put, Payload& payload);

    Engine& engine_;
    Inbound& inbound_;
    OwnRegions& regions_;
    BorrowedTransfers borrowed_;
    Pool<Request> requests_;
};

} // namespace weft
