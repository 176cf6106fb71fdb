// Where the fragments of a message are put as they arrive: straight into a host buffer, or into
// pinned buffers that go to the GPU as they fill.
#pragma once

#include "base/pool.hpp"
#include "protocol/message/buffer.hpp"
#include "resource/request.hpp"

namespace weft::message {

class Landing : Immovable {
public:
    struct Chunk;

    /// One worker's.
    struct Chunks {
        explicit Chunks(Engine& its_engine) : engine(its_engine) {}
        Engine& engine;
        Pool<Chunk> pool;
        std::size_t in_flight = 0;
    };

    struct Chunk final : Completion {
        explicit Chunk(Chunks& its_home) : home(its_home) {}
        void complete(Status status) override;

        Chunks& home;
        Joint* owner = nullptr;
        StagingPool::Buffer buffer;
        std::uint64_t position = 0;
        std::size_t filled = 0;
        std::vector<Segment> pieces;
    };

    /// Each copy is a part of `owner`.
    Landing(Chunks& chunks, const Buffer& target, Joint& owner)
        : chunks_(chunks), target_(target), owner_(owner) {}

    /// Room for some of the `length` bytes from `position`. For a GPU it holds them all, if they
    /// are no more than a small staging buffer's worth. None if there is no room now, or the owner
    /// has failed. `to_come` is how many may follow from there in all.
    std::span<std::byte> room(std::uint64_t position, std::size_t length, std::uint64_t to_come) {
        if (target_.memory.on_gpu()) [[unlikely]] {
            return staged_room(position, length, to_come);
        }
        const Segment piece = target_.at(position, length);
        return {piece.local, piece.length};
    }

    void filled(std::size_t length) {
        if (open_ != nullptr) [[unlikely]] {
            open_->filled += length;
            if (open_->filled == open_->buffer.size) {
                flush();
            }
        }
    }

    /// Sends on what has been gathered.
    void flush();

    /// See `Copy::avoid_switch`.
    bool avoid_switch = false;

private:
    std::span<std::byte> staged_room(std::uint64_t position, std::size_t length,
                                     std::uint64_t to_come);

    Chunks& chunks_;
    const Buffer& target_;
    Joint& owner_;
    Chunk* open_ = nullptr;
};

} // namespace weft::message
