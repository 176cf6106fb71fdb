// Moves buffers of any kind into and out of messages, which carry only host memory.
#pragma once

#include "base/pool.hpp"
#include "protocol/engine.hpp"
#include "resource/request.hpp"

#include <array>
#include <span>

namespace weft {

/// A position in the bytes of a list of segments, none of which is empty.
class SegmentCursor {
public:
    SegmentCursor() = default;
    explicit SegmentCursor(std::span<const Segment> segments) : segments_(segments) {}

    [[nodiscard]] bool at_end() const { return index_ == segments_.size(); }
    [[nodiscard]] std::size_t index() const { return index_; }

    /// Up to `most` of the bytes that come next, within one segment.
    [[nodiscard]] Segment peek(std::size_t most) const {
        const Segment& segment = segments_[index_];
        return {segment.local + done_, segment.offset + done_,
                std::min(most, segment.length - done_)};
    }

    /// No further than `peek` gave.
    void skip(std::size_t length) {
        done_ += length;
        if (done_ == segments_[index_].length) {
            done_ = 0;
            ++index_;
        }
    }

    /// How many bytes are left, counted no further than just past `enough`.
    [[nodiscard]] std::uint64_t left(std::uint64_t enough) const {
        std::uint64_t count = 0;
        for (std::size_t index = index_; index < segments_.size() && count <= enough; ++index) {
            count += segments_[index].length - (index == index_ ? done_ : 0);
        }
        return count;
    }

private:
    std::span<const Segment> segments_;
    std::size_t index_ = 0;
    std::size_t done_ = 0;
};

/// Gives the bytes of a list of segments, in order, as host memory. GPU memory is copied out a few
/// chunks ahead of the reader.
class Outbound : public ListNode<Outbound> {
public:
    explicit Outbound(Engine& engine) : engine_(engine) {}

    /// Each copy is a part of `owner`, which so learns of a failure and outlasts them all. With a
    /// gate there is one segment; host memory is then read only by a caller that is inside.
    void open(std::span<const Segment> segments, MemoryInfo memory, Gate* gate, Joint& owner) {
        source_ = SegmentCursor(segments);
        memory_ = memory;
        if (memory.on_gpu()) [[unlikely]] {
            gate_ = gate;
            owner_ = &owner;
            copy_ahead(false);
        }
    }

    /// Up to `most` of the next bytes; none while they are on their way. Not at the end.
    Bytes peek(std::size_t most) {
        if (memory_.on_gpu()) [[unlikely]] {
            return peek_staged(most);
        }
        const Segment next = source_.peek(most);
        return {next.local, next.length};
    }

    void skip(std::size_t length) {
        if (memory_.on_gpu()) [[unlikely]] {
            skip_staged(length);
        } else {
            source_.skip(length);
        }
    }

    /// See `Copy::avoid_switch`. Set before `open`.
    bool avoid_switch = false;

    /// When the owner has finished.
    void close() {
        if (memory_.on_gpu()) [[unlikely]] {
            close_staged();
        }
    }

private:
    struct Chunk final : Completion {
        void complete(Status status) override {
            arrived = status.ok();
            owner->complete(std::move(status));
        }

        Joint* owner = nullptr;
        StagingPool::Buffer buffer;
        std::vector<Segment> pieces;
        std::size_t length = 0;
        std::size_t read = 0;
        bool arrived = false;
    };

    void copy_ahead(bool needed_now, bool more = false);
    void fill(Chunk& chunk, bool more);
    void feed_starved();
    void close_staged();
    Bytes peek_staged(std::size_t most);
    void skip_staged(std::size_t length);

    Engine& engine_;
    SegmentCursor source_;
    MemoryInfo memory_;
    Gate* gate_ = nullptr;
    Joint* owner_ = nullptr;
    std::size_t oldest_ = 0;
    std::size_t next_ = 0;
    std::array<Chunk, 4> chunks_;
};

/// Writes the payloads of messages into memory of any kind.
class Inbound : Immovable {
public:
    explicit Inbound(Engine& engine) : engine_(engine) {}

    /// The payload, of at most `StagingPool::small_size` bytes, is free on return. Returns success,
    /// pending, again or an error. With a gate, the caller is inside.
    Status write(std::byte* to, MemoryInfo memory, Bytes payload, Gate* gate,
                 Completion& completion) {
        if (payload.empty()) {
            return {};
        }
        if (memory.on_gpu()) [[unlikely]] {
            return write_staged(to, memory, payload, gate, completion);
        }
        std::memcpy(to, payload.data(), payload.size());
        return {};
    }

private:
    struct Deposit final : Completion {
        explicit Deposit(Inbound& its_owner) : owner(its_owner) {}
        void complete(Status status) override;
        void recycle();

        Inbound& owner;
        StagingPool::Buffer buffer;
        Segment segment;
        Completion* next = nullptr;
    };

    Status write_staged(std::byte* to, MemoryInfo memory, Bytes payload, Gate* gate,
                        Completion& completion);

    Engine& engine_;
    Pool<Deposit> deposits_;
};

} // namespace weft
