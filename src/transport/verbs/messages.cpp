#include "transport/verbs/link.hpp"

#include <algorithm>

namespace weft::verbs {
namespace {

/// An inline send needs a completion only to free its place in the queue.
constexpr std::uint32_t sends_per_signal = 16;
/// Places that messages leave free, for a report of credit and the farewell.
constexpr std::uint32_t reserved = 2;

Frame frame_in(const Buffer& buffer) {
    Frame frame;
    std::memcpy(&frame, buffer.bytes.data(), sizeof frame);
    return frame;
}

} // namespace

Status Messages::send(const Message& message) {
    if (!link_.is_up() || peer_has_left) [[unlikely]] {
        return {}; // Nobody would hear it, and the worker is about to learn that.
    }
    if (!has_credit() || !ring_.has_room(1 + reserved) || !add_frame(Frame::Kind::message, message))
        [[unlikely]] {
        push();
        return Status::again();
    }
    spend_credit();
    through_last_message_ = ring_.size();
    if (message.urgency == Urgency::later && ring_.gathered() < sends_per_signal) {
        link_.push_later();
    } else {
        push();
    }
    return {};
}

bool Messages::add_frame(Frame::Kind kind, const Message& message) {
    Buffer* buffer = queues_.take_send_buffer();
    if (buffer == nullptr) [[unlikely]] {
        return false;
    }
    const Frame frame{kind, message.type, static_cast<std::uint16_t>(message.header.size()),
                      taken_};
    reported_ = taken_;
    std::byte* end = buffer->bytes.data();
    for (const Bytes part : {bytes_of(frame), message.header, message.payload}) {
        end = std::copy(part.begin(), part.end(), end);
    }
    Slot& slot = ring_.add();
    slot.buffer = buffer;
    slot.piece = buffer->piece(static_cast<std::size_t>(end - buffer->bytes.data()));
    slot.request.opcode = IBV_WR_SEND;
    slot.request.num_sge = 1;
    slot.request.send_flags = slot.piece.length <= inline_size ? IBV_SEND_INLINE : 0;
    return true;
}

void Messages::push() {
    const std::uint32_t count = ring_.gathered();
    if (count == 0) {
        return;
    }
    // Quiet links keep their unsignalled places, so those may take only half of the budget.
    unsignalled_ += count;
    bool signal = unsignalled_ >= sends_per_signal || queues_.room < Queues::send_budget / 2;
    const std::uint32_t first = ring_.size() - count;
    for (std::uint32_t index = first; index < ring_.size(); ++index) {
        signal |= (ring_[index].request.send_flags & IBV_SEND_INLINE) == 0;
    }
    if (signal) {
        ring_.newest().request.send_flags |= IBV_SEND_SIGNALED;
        unsignalled_ = 0;
    }
    if (const int error = ring_.post(); error != 0) [[unlikely]] {
        link_.fail_to_post(error);
        return;
    }
    for (std::uint32_t index = first; index < ring_.size(); ++index) {
        if (Slot& slot = ring_[index]; (slot.request.send_flags & IBV_SEND_INLINE) != 0) {
            queues_.give_back(*std::exchange(slot.buffer, nullptr));
        }
    }
}

void Messages::test_path() {
    if (ring_.has_room(1 + reserved)) {
        // An empty write needs no key, and takes no receive buffer.
        ibv_send_wr& request = ring_.add().request;
        request.opcode = IBV_WR_RDMA_WRITE;
        request.num_sge = 0;
        request.send_flags = 0;
        push();
    }
}

void Messages::sent(const ibv_wc& done) {
    const std::uint32_t count = ring_.count_to(done.wr_id);
    if (done.status == IBV_WC_SUCCESS) [[likely]] {
        retire(count);
    } else if (count > 0) {
        link_.fail(link_.error_of(done));
    }
}

void Messages::retire(std::uint32_t count) {
    through_last_message_ -= std::min(count, through_last_message_);
    for (; count > 0; --count) {
        if (Buffer* buffer = std::exchange(ring_[0].buffer, nullptr)) {
            queues_.give_back(*buffer);
        }
        ring_.drop_oldest();
    }
}

void Messages::drop_sends() {
    ring_.suspend();
    retire(ring_.size());
}

/// Returns whether it is a message.
bool Messages::read_frame(const Buffer& buffer) {
    const Frame frame = frame_in(buffer);
    if (buffer.length < sizeof frame + frame.header_length ||
        frame.header_length > max_message_header || frame.kind > Frame::Kind::farewell ||
        buffer.length - sizeof frame - frame.header_length > max_payload ||
        frame.taken - peer_taken_ > sent_ - peer_taken_) [[unlikely]] {
        link_.reject("a malformed frame");
        return false;
    }
    peer_taken_ = frame.taken;
    peer_has_left |= frame.kind == Frame::Kind::farewell;
    heard += frame.kind == Frame::Kind::message ? 1 : 0;
    return frame.kind == Frame::Kind::message;
}

void Messages::received(Buffer& buffer) {
    if ((!buffer.holds_notice && !read_frame(buffer)) || !link_.is_listening()) {
        queues_.recycle(buffer);
        return;
    }
    if (link_.sink != nullptr && (buffer.holds_notice || !holds_some()) && deliver(buffer))
        [[likely]] {
        queues_.recycle(buffer);
        if (owes_credit()) {
            link_.tend_later();
        }
        return;
    }
    if (held_ == window) [[unlikely]] {
        queues_.recycle(buffer);
        link_.reject("more than it had credit for");
        return;
    }
    buffer.next = nullptr;
    (holds_some() ? last_held_->next : first_held_) = &buffer;
    last_held_ = &buffer;
    ++held_;
    queues_.hold();
    link_.tend_later();
}

bool Messages::deliver(Buffer& buffer) {
    const Bytes bytes(buffer.bytes.data(), buffer.length);
    if (buffer.holds_notice) {
        Notice notice;
        std::memcpy(&notice, bytes.data(), sizeof notice);
        link_.sink->notified(notice.immediate, notice.length);
    } else if (const Frame frame = frame_in(buffer);
               !link_.sink->receive(frame.type, bytes.subspan(sizeof frame, frame.header_length),
                                    bytes.subspan(sizeof frame + frame.header_length))) {
        return false;
    }
    ++taken_;
    return true;
}

unsigned Messages::tend() {
    unsigned count = 0;
    while (holds_some() &&
           (!link_.is_listening() || (link_.sink != nullptr && deliver(*first_held_)))) {
        queues_.recycle(*std::exchange(first_held_, first_held_->next));
        queues_.unhold();
        --held_;
        ++count;
    }
    queues_.replenish(); // Before the credit for them leaves.
    if (owes_credit() && link_.is_up() && ring_.has_room(reserved) &&
        add_frame(Frame::Kind::credit, {})) {
        push();
    }
    return count;
}

void Messages::say_farewell() {
    // It may go over the budget, for which the completion queue has room.
    if (ring_.size() < depth && queues_.room > -Queues::send_budget / 2) {
        add_frame(Frame::Kind::farewell, {});
    }
    unsignalled_ = sends_per_signal;
    push();
}

} // namespace weft::verbs
