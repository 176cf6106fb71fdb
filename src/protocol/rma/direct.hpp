// Puts and gets that a transport does itself: split to its limits, and retried while it has no
// room.
#pragma once

#include "base/pool.hpp"
#include "protocol/connection.hpp"

#include <optional>
#include <span>

namespace weft {

class EmulatedInitiator;
class Epilogue;

/// Segments that go the same way: one direction, region, kind of local memory and lane.
struct Run {
    Connection* connection = nullptr;
    Direction direction = Direction::put;
    /// None is empty, and they stay valid until completion.
    std::span<const Segment> segments;
    MemoryInfo local;
    std::uint32_t slot = 0;
    /// Where it goes: the region, which outlives the run.
    RemoteRegion* region = nullptr;
    bool more = false;
    /// If set, this is reached in place of the region, which only supplies the gate.
    RemoteMemory* borrowed = nullptr;
    /// If set, the local buffers lie in a region of this process's, behind this gate. It is then
    /// the one that guards what outlasts the call, so the caller must not trust what was read
    /// unless the other is still open at the end.
    Gate* local_gate = nullptr;
    /// Of a range around the local buffers, if there is one.
    Registrations* registrations = nullptr;
    /// See `Transfer::immediate`. The run has one segment, within the transport's limit.
    std::optional<std::uint32_t> immediate{};
    /// Whose notification that is.
    Epilogue* rider = nullptr;
};

class DirectTransfers : Immovable {
public:
    DirectTransfers() = default;
    /// What a transport refuses to start then goes in messages. See detour.hpp.
    explicit DirectTransfers(EmulatedInitiator* detour) : detour_(detour) {}

    /// Adds the run to `whole` as a part, unless it ends at once.
    void start(const Run& run, Joint& whole);

private:
    class Request final : public Joint, public Task {
    public:
        explicit Request(DirectTransfers& owner) : owner_(owner) {}
        void start(const Run& run, const Capabilities& limits, Completion& completion);

    private:
        bool advance() override;
        void abandon(const Status& why) override { complete(why); }
        void finished(Status status) override;

        DirectTransfers& owner_;
        Run run_;
        std::vector<Segment> pieces_;
        std::size_t next_ = 0;
        std::size_t per_call_ = 0;
        Completion* completion_ = nullptr;
    };

    [[nodiscard]] bool takes_detour(const Run& run, const Status& started) const;

    EmulatedInitiator* detour_ = nullptr;
    Pool<Request> requests_;
};

} // namespace weft
