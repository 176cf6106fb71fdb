#include "protocol/message/landing.hpp"

namespace weft::message {

std::span<std::byte> Landing::staged_room(std::uint64_t position, std::size_t length,
                                          std::uint64_t to_come) {
    if (open_ != nullptr &&
        (open_->position + open_->filled != position ||
         open_->buffer.size - open_->filled < std::min(length, StagingPool::small_size))) {
        flush();
    }
    if (open_ == nullptr) {
        // Buffers that stalled senders have half filled would never come back.
        StagingPool::Buffer buffer;
        const Status taken = chunks_.engine.inbound_buffers.take(target_.memory.device, to_come,
                                                                 chunks_.in_flight == 0, buffer);
        if (!taken.ok()) {
            owner_.note(taken.is_again() ? Status() : taken);
            return {};
        }
        open_ = &chunks_.pool.take(chunks_);
        open_->owner = &owner_;
        open_->buffer = buffer;
        open_->position = position;
        open_->filled = 0;
    }
    return {open_->buffer.data + open_->filled,
            std::min(length, open_->buffer.size - open_->filled)};
}

void Landing::flush() {
    if (open_ == nullptr) {
        return;
    }
    Chunk& chunk = *std::exchange(open_, nullptr);
    ++chunks_.in_flight;
    owner_.add_part();
    Status started;
    if (chunk.filled > 0 && owner_.status().ok()) {
        target_.slice(chunk.position, chunk.filled, chunk.pieces);
        for (Segment& piece : chunk.pieces) {
            piece.offset -= chunk.position;
        }
        started = chunks_.engine.copier->copy({Direction::get, chunk.pieces, target_.memory,
                                               chunk.buffer.data, StagingPool::memory, nullptr,
                                               false, avoid_switch},
                                              chunk);
    }
    if (!started.is_pending()) {
        chunk.complete(std::move(started));
    }
}

void Landing::Chunk::complete(Status status) {
    --home.in_flight;
    home.engine.inbound_buffers.give_back(buffer);
    home.pool.give_back(*this);
    owner->complete(std::move(status));
}

} // namespace weft::message
