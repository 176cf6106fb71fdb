// Puts and gets on local GPU memory, over a transport that reaches only host memory. The bytes pass
// in chunks through pinned buffers, several at a time, each in two steps:
//
//   put:  GPU ──copier──► buffer ──transport──► peer
//   get:  peer ──transport──► buffer ──copier──► GPU
#pragma once

#include "protocol/rma/direct.hpp"
#include "protocol/staging.hpp"

namespace weft {

class StagedTransfers : Immovable {
public:
    StagedTransfers(Engine& engine, DirectTransfers& direct) : engine_(engine), direct_(direct) {}

    /// Adds the run to `whole` as a part.
    void start(const Run& run, Joint& whole);

private:
    class Request final : public Joint, public Task {
    public:
        explicit Request(StagedTransfers& owner) : owner_(owner) {}
        void start(const Run& run, Completion& completion);

    private:
        bool advance() override;
        void abandon(const Status& why) override { complete(why); }
        void finished(Status status) override;

        StagedTransfers& owner_;
        Run run_;
        SegmentCursor cursor_;
        Completion* completion_ = nullptr;
    };

    class Chunk final : public Joint {
    public:
        explicit Chunk(StagedTransfers& owner) : owner_(owner) {}
        /// Takes as much from the cursor as the buffer holds.
        void start(const Run& run, SegmentCursor& cursor, StagingPool::Buffer buffer,
                   Completion& completion);

    private:
        void take_step();
        void finished(Status status) override;

        StagedTransfers& owner_;
        Run run_;
        StagingPool::Buffer buffer_;
        /// Between the user's memory and the buffer, and between the buffer and the peer.
        std::vector<Segment> near_pieces_;
        std::vector<Segment> far_pieces_;
        bool second_step_ = false;
        Completion* completion_ = nullptr;
    };

    Engine& engine_;
    DirectTransfers& direct_;
    Pool<Request> requests_;
    Pool<Chunk> chunks_;
};

} // namespace weft
