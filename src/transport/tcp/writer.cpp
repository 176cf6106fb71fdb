#include "transport/tcp/writer.hpp"

#include "base/system.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

namespace weft::tcp {
namespace {

/// How much may wait in the kernel beyond what is in flight. With a packet and a buffer on top, it
/// stays under `closing_room`.
constexpr int most_unsent = 192 << 10;
/// The send buffer that any process may ask for on a kernel with default limits.
constexpr int closing_room = 416 << 10;

/// Never written. It is not const only so that it takes no room in the library's file.
std::array<std::byte, std::size_t{64} << 10> zeroes;

iovec piece_of(Bytes bytes) {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

} // namespace

void Writer::open(int socket) {
    socket_ = socket;
    limit_unsent(most_unsent);
}

void Writer::limit_unsent(int bytes) const {
    setsockopt(socket_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

Status Writer::gather(Frame::Kind kind, const Message& message) {
    const std::size_t length = sizeof(Frame) + message.header.size() + message.payload.size();
    if (message.header.size() > max_message_header || message.payload.size() > max_payload)
        [[unlikely]] {
        return Status::error(WEFT_ERR_INTERNAL, "a message is too long for tcp");
    }
    if (broken_) [[unlikely]] {
        return {}; // Not again, or a receiver that must answer could never be drained.
    }
    if (!make_room(length) || blocked_) [[unlikely]] {
        return Status::again();
    }
    if (!append(Frame::of(kind, message), message.header, message.payload)) [[unlikely]] {
        return fault_;
    }
    const bool at_once =
        message.urgency == Urgency::now || (message.urgency == Urgency::soon && !busy_);
    return at_once ? insist(length) : Status();
}

bool Writer::make_room(std::size_t length) {
    if (completion_ != nullptr || cut_short_) {
        return false;
    }
    if (buffer_.size() + length > Buffer::capacity) {
        flush();
    }
    return buffer_.size() + length <= Buffer::capacity;
}

bool Writer::append(const Frame& frame, Bytes header, Bytes payload) {
    Buffer* buffer = buffer_.take();
    if (buffer == nullptr) [[unlikely]] {
        fault_ = Status::error(WEFT_ERR_NO_MEMORY, "tcp: there is no memory for a send buffer");
        broken_ = true;
        return false;
    }
    const std::size_t length = sizeof frame + header.size() + payload.size();
    std::byte* next = buffer->room(length).data();
    for (const Bytes part : {bytes_of(frame), header, payload}) {
        next = std::copy(part.begin(), part.end(), next);
    }
    buffer->extend(length);
    return true;
}

/// Gets the last `length` bytes of the buffer into the kernel, or else takes them back.
Status Writer::insist(std::size_t length) {
    flush();
    if (buffer_.size() >= length) {
        buffer_.take_back(length);
        return Status::again();
    }
    overfill();
    return {};
}

/// What has been accepted must not wait for a poll that may never come. Nothing more is accepted
/// until the socket has room again.
void Writer::overfill() {
    if (buffer_.size() > 0 && payload_.empty() && !broken_) {
        limit_unsent(INT_MAX);
        write_once();
        limit_unsent(most_unsent);
        blocked_ = !broken_;
    }
}

Status Writer::send_bulk(const Message& message, Gate* gate, Completion& completion) {
    // A copy of so little costs less than a write of its own.
    if (message.payload.size() <= max_payload / 2 || message.header.size() > max_message_header) {
        return gather(Frame::bulk, message);
    }
    if (!make_room(sizeof(Frame) + message.header.size())) {
        return Status::again();
    }
    if (!append(Frame::of(Frame::bulk, message), message.header, {})) [[unlikely]] {
        return fault_;
    }
    payload_ = message.payload;
    gate_ = nullptr; // The caller is inside.
    flush();
    if (payload_.empty()) {
        return {};
    }
    gate_ = gate;
    completion_ = &completion;
    return Status::pending();
}

void Writer::push() {
    flush();
    overfill();
    busy_ = false;
}

void Writer::resume() {
    blocked_ = false;
    flush();
    if (completion_ != nullptr && payload_.empty()) {
        gate_ = nullptr;
        std::exchange(completion_, nullptr)->complete(std::exchange(refusal_, {}));
    }
}

void Writer::abort(const Status& why) {
    if (completion_ != nullptr) {
        // The stream ends within this frame, so the peer takes none of it for a message.
        payload_ = {};
        gate_ = nullptr;
        cut_short_ = true;
        std::exchange(completion_, nullptr)->complete(why);
    }
}

Bytes Writer::close() {
    if (broken_ || buffer_.size() == 0) {
        return {};
    }
    limit_unsent(INT_MAX);
    int room = 0;
    socklen_t length = sizeof room;
    if (getsockopt(socket_, SOL_SOCKET, SO_SNDBUF, &room, &length) == 0 && room < closing_room) {
        room = closing_room; // The kernel doubles it, up to its limit.
        setsockopt(socket_, SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    }
    payload_ = {};
    write_once();
    return buffer_.held();
}

void Writer::flush() {
    if (broken_) [[unlikely]] {
        buffer_.consume(buffer_.size());
    }
    while (!blocked_ && !broken_ && buffer_.size() + payload_.size() > 0) {
        write_once();
    }
}

void Writer::write_once() {
    const bool inside = gate_ != nullptr && refusal_.ok() && gate_->enter();
    if (gate_ != nullptr && !inside && refusal_.ok()) [[unlikely]] {
        refusal_ = gate_->refusal();
    }
    const Bytes held = buffer_.held();
    // The kernel takes less than 2 GiB a call, and a short write must mean that it is full.
    const Bytes payload = refusal_.ok()
                              ? payload_.first(std::min<std::size_t>(payload_.size(), 1U << 30U))
                              : Bytes(zeroes).first(std::min(zeroes.size(), payload_.size()));
    ssize_t sent = 0;
    if (payload.empty()) {
        sent = ::send(socket_, held.data(), held.size(), MSG_NOSIGNAL);
    } else {
        std::array<iovec, 2> pieces{piece_of(held), piece_of(payload)};
        msghdr both{};
        both.msg_iov = pieces.data();
        both.msg_iovlen = pieces.size();
        sent = sendmsg(socket_, &both, MSG_NOSIGNAL);
    }
    const int error = sent < 0 ? errno : 0;
    if (inside) {
        gate_->leave();
    }
    busy_ = true;
    if (error != 0 && error != EAGAIN && error != EINTR) [[unlikely]] {
        // What a peer sent before it went is still to be read, and the end comes after that.
        if (error == EFAULT || error == ENOMEM || error == ENOBUFS) {
            fault_ = system_error("send a buffer over tcp", error);
        }
        broken_ = true;
        blocked_ = false;
        buffer_.consume(buffer_.size());
        return;
    }
    const auto count = static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
    blocked_ = count < held.size() + payload.size();
    buffer_.consume(std::min(count, held.size()));
    payload_ = payload_.subspan(count - std::min(count, held.size()));
}

} // namespace weft::tcp
