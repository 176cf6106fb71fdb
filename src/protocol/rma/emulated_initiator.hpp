// The initiator's side of emulated puts and gets. See emulated_wire.hpp.
#pragma once

#include "base/slot_table.hpp"
#include "protocol/rma/direct.hpp"
#include "protocol/staging.hpp"

namespace weft {

class EmulatedInitiator : Immovable {
public:
    EmulatedInitiator(Engine& engine, Inbound& inbound);

    /// Adds the run to `whole` as a part.
    void start(const Run& run, Joint& whole);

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

        /// These return false if the peer's message makes no sense.
        bool answered(std::uint32_t count, Status status);
        [[nodiscard]] bool expects(std::uint64_t segment, std::uint64_t position,
                                   std::size_t length) const;

        Status take_data(std::uint64_t segment, std::uint64_t position, Bytes bytes);
        void give_up(const Status& why) { answered(unanswered_, why); }

    private:
        bool advance() override;
        bool send_next();
        void abandon(const Status& why) override { complete(why); }
        void finished(Status status) override;

        EmulatedInitiator& owner_;
        Run run_;
        PerPeer* peer_ = nullptr;
        std::uint64_t id_ = 0;
        SegmentCursor cursor_;
        Outbound source_;
        /// Together they are one part of the request.
        std::uint32_t unanswered_ = 0;
        Completion* completion_ = nullptr;
    };

    bool data_arrived(Connection& connection, Bytes header, Bytes payload);
    bool answer_arrived(Connection& connection, Bytes header, Bytes payload);

    Engine& engine_;
    Inbound& inbound_;
    Pool<Request> requests_;
};

} // namespace weft
