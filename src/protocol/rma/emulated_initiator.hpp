// The initiator's side of emulated puts and gets. See emulated_wire.hpp.
#pragma once

#include "base/slot_table.hpp"
#include "protocol/loan.hpp"
#include "protocol/rma/bulk_send.hpp"
#include "protocol/rma/direct.hpp"
#include "protocol/rma/emulated_wire.hpp"
#include "protocol/staging.hpp"

namespace weft {

class EmulatedInitiator : Immovable {
public:
    EmulatedInitiator(Engine& engine, Inbound& inbound);

    /// Adds the run to `whole` as a part.
    void start(const Run& run, Joint& whole);

    /// The same for a put that the target is to read, over `run.slot`. A segment that cannot be
    /// lent, or that the target declines, goes in messages. Each is counted by the way that it
    /// took.
    void start_lending(const Run& run, RemoteKey& key, Counter& counter, Joint& whole);

private:
    class Request;

    struct PerPeer final : ProtocolState {
        static constexpr Slot slot = emulated_initiator;
        explicit PerPeer(Connection& /*connection*/) {}
        void lost(const Status& why) override;

        SlotTable<Request> requests;
        std::uint32_t unanswered = 0;
    };

    class Request final : public Joint, public Task {
    public:
        explicit Request(EmulatedInitiator& owner) : owner_(owner), source_(owner.engine_) {}
        void start(const Run& run, Completion& completion);
        /// For a run of one segment.
        void start_lending(const Run& run, RemoteKey& key, Counter& counter,
                           Completion& completion);

        /// These return false if the peer's message makes no sense.
        bool answered(std::uint32_t count, Status status);
        [[nodiscard]] bool expects(std::uint64_t segment, std::uint64_t position,
                                   std::size_t length) const;

        Status take_data(std::uint64_t segment, std::uint64_t position, Bytes bytes);
        /// False if the data cannot come so.
        bool take_bulk(std::uint64_t segment, std::uint64_t position, Payload& payload) const;
        void give_up(const Status& why) { answered(unanswered_, why); }

    private:
        void open(const Run& run, Completion& completion);
        void send_bytes();
        void stop_lending(const Status& why);
        bool advance() override;
        [[nodiscard]] bool is_all_host() const {
            return !run_.local.on_gpu() && !run_.region->memory.on_gpu();
        }
        bool send_next();
        void abandon(const Status& why) override { complete(why); }
        void finished(Status status) override;

        EmulatedInitiator& owner_;
        Run run_;
        PerPeer* peer_ = nullptr;
        std::uint64_t id_ = 0;
        SegmentCursor cursor_;
        Outbound source_;
        BulkSend bulk_;
        /// Set while the target is to read.
        RemoteKey* lending_for_ = nullptr;
        Counter* read_counter_ = nullptr;
        Lent lent_;
        /// Together they are one part of the request.
        std::uint32_t unanswered_ = 0;
        Completion* completion_ = nullptr;
    };

    static Request* find_getter(Connection& connection, Bytes header, std::size_t length,
                                emulated::Data& data);
    bool data_arrived(Connection& connection, Bytes header, Bytes payload);
    bool bulk_data_arrived(Connection& connection, Bytes header, Payload& payload);
    bool answer_arrived(Connection& connection, Bytes header, Bytes payload);

    Engine& engine_;
    Inbound& inbound_;
    Pool<Request> requests_;
};

} // namespace weft
