#include "protocol/staging.hpp"

namespace weft {

void Outbound::copy_ahead(bool needed_now, bool more) {
    while (!source_.at_end() && next_ - oldest_ < chunks_.size() && owner_->status().ok()) {
        Chunk& chunk = chunks_[next_ % chunks_.size()];
        // Whoever is being read from gets one buffer, even if stalled peers hold all the others.
        const std::uint64_t wanted = source_.left(StagingPool::small_size);
        Status taken = engine_.outbound_buffers.take(memory_.device, wanted,
                                                     needed_now && next_ == oldest_, chunk.buffer);
        if (taken.is_again()) {
            if (!linked()) {
                engine_.starved_outbound[wanted > StagingPool::small_size ? 1 : 0].push_back(*this);
            }
            return;
        }
        if (!taken.ok()) {
            owner_->note(std::move(taken));
            break;
        }
        ++next_;
        fill(chunk, more);
    }
    unlink();
}

/// Hands free buffers to those that wait. If they copied only when their turn came, a long stream
/// of operations would go on with one copy at a time.
void Outbound::feed_starved() {
    for (List<Outbound, Outbound>& starved : engine_.starved_outbound) {
        while (Outbound* first = starved.front()) {
            first->copy_ahead(false, true);
            if (first->linked()) {
                break;
            }
        }
    }
}

void Outbound::close_staged() {
    unlink();
    for (; oldest_ != next_; ++oldest_) {
        engine_.outbound_buffers.give_back(chunks_[oldest_ % chunks_.size()].buffer);
    }
}

void Outbound::fill(Chunk& chunk, bool more) {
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
    copy.more = more;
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
        copy_ahead(false); // First, since it is being read from.
        feed_starved();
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
