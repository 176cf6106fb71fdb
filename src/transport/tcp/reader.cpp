#include "transport/tcp/reader.hpp"

#include "base/system.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <system_error>

namespace weft::tcp {
namespace {

/// In one poll, so that a flood starves neither other peers nor the caller.
constexpr int most_fills = 4;
/// After a long payload another is likely, and what is read ahead of it would be copied twice.
constexpr std::size_t peek_length = 256;

bool is_sound(const Frame& frame) {
    const std::uint64_t length = frame.payload_length();
    return frame.header_length <= max_message_header &&
           (frame.kind == Frame::message ? length <= max_payload
                                         : frame.kind == Frame::bulk && length > 0);
}

} // namespace

unsigned Reader::receive(MessageSink& sink) {
    if (state_ == State::ended) {
        return 0;
    }
    state_ = State::waiting;
    dry_ = false;
    work_ = 0;
    // The socket is read only when the buffer holds no whole frame, so its end comes last.
    for (int fills = 0; state_ == State::waiting;) {
        if (left() > 0 ? deliver_bulk(sink) : deliver_frame(sink)) {
            ++work_;
        } else if (state_ != State::waiting || left() > 0 || dry_ || fills++ == most_fills) {
            break;
        } else {
            fill();
        }
    }
    return work_;
}

void Reader::fail(Status why) {
    if (std::exchange(state_, State::ended) != State::ended) {
        end_ = std::move(why);
    }
}

void Reader::fill() {
    Buffer* buffer = buffer_.take();
    if (buffer == nullptr) [[unlikely]] {
        fail(Status::error(WEFT_ERR_NO_MEMORY, "tcp: there is no memory for a receive buffer"));
        return;
    }
    const std::span<std::byte> room = buffer->room(longest_frame);
    const std::size_t count = read_socket(room.data(), expects_bulk_ ? peek_length : room.size());
    buffer->extend(count);
    expects_bulk_ = expects_bulk_ && count < peek_length;
    buffer_.consume(0);
}

bool Reader::deliver_frame(MessageSink& sink) {
    const Bytes held = buffer_.held();
    Frame frame{};
    if (held.size() < sizeof frame) {
        return false;
    }
    std::memcpy(&frame, held.data(), sizeof frame);
    if (!is_sound(frame)) [[unlikely]] {
        fail(Status::error(WEFT_ERR_PROTOCOL, "it sent a malformed frame over tcp"));
        return false;
    }
    const std::size_t head = sizeof frame + frame.header_length;
    const std::size_t whole = head + (frame.kind == Frame::message ? frame.payload_length() : 0);
    if (held.size() < whole) {
        return false;
    }
    const Bytes header = held.subspan(sizeof frame, frame.header_length);
    if (frame.kind == Frame::bulk) {
        bulk_ = frame;
        std::copy(header.begin(), header.end(), bulk_header_.begin());
        length = frame.payload_length();
        position = 0;
        expects_bulk_ = length >= Buffer::capacity;
    } else if (!sink.receive(frame.type, header, held.subspan(head, whole - head))) {
        state_ = State::stalled;
        return false;
    }
    buffer_.consume(whole);
    return true;
}

bool Reader::deliver_bulk(MessageSink& sink) {
    const std::size_t before = position;
    const bool had_room =
        sink.receive_bulk(bulk_.type, {bulk_header_.data(), bulk_.header_length}, *this);
    if (left() == 0) {
        return true;
    }
    // No event would bring back a sink that has left bytes in the buffer.
    if (state_ == State::waiting &&
        (!had_room || buffer_.size() > 0 || (position == before && !dry_))) {
        state_ = State::stalled;
    }
    work_ += position != before ? 1 : 0;
    return false;
}

std::size_t Reader::read(std::byte* to, std::size_t most) {
    most = std::min(most, left());
    std::size_t count = std::min(most, buffer_.size());
    if (count > 0 && to != nullptr) {
        std::memcpy(to, buffer_.held().data(), count);
    }
    buffer_.consume(count);
    if (count < most && !dry_) {
        count += read_socket(to == nullptr ? nullptr : to + count, most - count);
    }
    position += count;
    return count;
}

std::size_t Reader::read_socket(std::byte* to, std::size_t most) {
    const ssize_t count = recv(socket_, to, most, to == nullptr ? MSG_TRUNC : 0);
    if (count > 0) {
        ++work_;
        dry_ = static_cast<std::size_t>(count) < most;
        return static_cast<std::size_t>(count);
    }
    dry_ = true;
    if (const int error = count == 0 ? ECONNRESET : errno; error == ECONNRESET || error == EPIPE) {
        fail(Status::error(WEFT_ERR_PEER_LOST, "its process has ended or closed the connection"));
    } else if (error == EFAULT) {
        fail(system_error("receive into a buffer over tcp", error));
    } else if (error != EAGAIN && error != EINTR) {
        fail(Status::error(WEFT_ERR_PEER_LOST, "tcp: ", std::generic_category().message(error)));
    }
    return 0;
}

} // namespace weft::tcp
