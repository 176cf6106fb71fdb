#include "protocol/rma/staged.hpp"

namespace weft {

void StagedTransfers::start(const Run& run, Joint& whole) {
    Request& request = requests_.take(*this);
    whole.add_part();
    request.start(run, whole);
}

void StagedTransfers::Request::start(const Run& run, Completion& completion) {
    run_ = run;
    cursor_ = SegmentCursor(run.segments);
    completion_ = &completion;
    begin();
    run.connection->submit(run.connection->requests, *this);
}

bool StagedTransfers::Request::advance() {
    while (!cursor_.at_end() && status().ok()) {
        StagingPool::Buffer buffer;
        Status taken = owner_.engine_.transit_buffers.take(
            run_.local.device, cursor_.left(StagingPool::small_size), false, buffer);
        if (taken.is_again()) {
            return false;
        }
        if (taken.ok()) {
            Chunk& chunk = owner_.chunks_.take(owner_);
            add_part();
            chunk.start(run_, cursor_, buffer, *this);
        } else {
            note(std::move(taken));
        }
    }
    complete({});
    return true;
}

void StagedTransfers::Request::finished(Status status) {
    owner_.requests_.give_back(*this);
    completion_->complete(std::move(status));
}

void StagedTransfers::Chunk::start(const Run& run, SegmentCursor& cursor,
                                   StagingPool::Buffer buffer, Completion& completion) {
    run_ = run;
    buffer_ = buffer;
    completion_ = &completion;
    second_step_ = false;
    near_pieces_.clear();
    far_pieces_.clear();
    for (std::size_t used = 0; !cursor.at_end() && used < buffer.size;) {
        const Segment piece = cursor.peek(buffer.size - used);
        cursor.skip(piece.length);
        near_pieces_.push_back({piece.local, used, piece.length});
        far_pieces_.push_back({buffer.data + used, piece.offset, piece.length});
        used += piece.length;
    }
    take_step();
}

void StagedTransfers::Chunk::take_step() {
    begin();
    if ((run_.direction == Direction::get) == second_step_) {
        add_part(owner_.engine_.copier->copy(
            {run_.direction, near_pieces_, run_.local, buffer_.data, StagingPool::memory}, *this));
    } else {
        Run far = run_;
        far.segments = far_pieces_;
        far.local = StagingPool::memory;
        far.more = false;
        far.registrations = buffer_.registrations;
        owner_.direct_.start(far, *this);
    }
    complete({});
}

void StagedTransfers::Chunk::finished(Status status) {
    if (status.ok() && !std::exchange(second_step_, true)) {
        take_step();
        return;
    }
    owner_.engine_.transit_buffers.give_back(buffer_);
    owner_.chunks_.give_back(*this);
    completion_->complete(std::move(status));
}

} // namespace weft
