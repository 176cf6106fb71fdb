#include "protocol/staging.hpp"

namespace weft {

void Outbound::copy_ahead(bool needed_now) {
    while (!source_.at_end() && next_ - oldest_ < chunks_.size() && owner_->status().ok()) {
        Chunk& chunk = chunks_[next_ % chunks_.size()];
        // Whoever is being read from gets one buffer, even if stalled peers hold all the others.
        const Status taken =
            engine_.outbound_buffers.take(memory_.device, source_.left(StagingPool::small_size),
                                          needed_now && next_ == oldest_, chunk.buffer);
        if (!taken.ok()) {
            owner_->note(taken.is_again() ? Status() : taken);
            return;
        }
        ++next_;
        fill(chunk);
    }
}

void Outbound::fill(Chunk& chunk) {
    chunk.owner = owner_;
    chunk.pieces.clear();
    chunk.length = 0;
    chunk.read = 0;
    chunk.arrived = false;
    while (!source_.at_end() && chunk.length < chunk.buffer.size) {
        const Segment piece = source_.peek(chunk.buffer.size - chunk.length);
        source_.skip(piece.length);
        chunk.pieces.push_back({piece.local, chunk.length, piece.length});
        chunk.length += piece.length;
    }
    Copy copy{Direction::put, chunk.pieces, memory_, chunk.buffer.data, StagingPool::memory};
    if (gate_ != nullptr) {
        // The same copy, seen from the buffer, since a gate guards the far side.
        std::byte* source = std::exchange(chunk.pieces.front().local, chunk.buffer.data);
        copy = {Direction::get, chunk.pieces, StagingPool::memory, source, memory_, gate_};
    }
    copy.avoid_switch = avoid_switch;
    owner_->add_part(engine_.copier->copy(copy, chunk));
}

Bytes Outbound::peek_staged(std::size_t most) {
    copy_ahead(true);
    const Chunk& chunk = chunks_[oldest_ % chunks_.size()];
    if (oldest_ == next_ || !chunk.arrived) {
        return {};
    }
    return {chunk.buffer.data + chunk.read, std::min(most, chunk.length - chunk.read)};
}

void Outbound::skip_staged(std::size_t length) {
    Chunk& chunk = chunks_[oldest_ % chunks_.size()];
    chunk.read += length;
    if (chunk.read == chunk.length) {
        engine_.outbound_buffers.give_back(chunk.buffer);
        ++oldest_;
    }
}

Status Inbound::write_staged(std::byte* to, MemoryInfo memory, Bytes payload, Gate* gate,
                             Completion& completion) {
    StagingPool::Buffer buffer;
    WEFT_TRY(engine_.inbound_buffers.take(memory.device, payload.size(), false, buffer));
    std::memcpy(buffer.data, payload.data(), payload.size());
    Deposit& deposit = deposits_.take(*this);
    deposit.buffer = buffer;
    deposit.segment = {buffer.data, 0, payload.size()};
    deposit.next = &completion;
    // Flagged, so that all the payloads of one poll share a launch.
    Status started = engine_.copier->copy(
        {Direction::put, {&deposit.segment, 1}, StagingPool::memory, to, memory, gate, true},
        deposit);
    if (!started.is_pending()) {
        deposit.recycle();
    }
    return started;
}

void Inbound::Deposit::recycle() {
    owner.engine_.inbound_buffers.give_back(buffer);
    owner.deposits_.give_back(*this);
}

void Inbound::Deposit::complete(Status status) {
    Completion* waiting = next;
    recycle();
    waiting->complete(std::move(status));
}

} // namespace weft
