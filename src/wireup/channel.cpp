#include "wireup/channel.hpp"

#include "base/system.hpp"
#include "wireup/ip.hpp"

#include <sys/socket.h>

#include <array>
#include <system_error>

namespace weft {
namespace {

/// Under the kernel's limit of 253 a message.
constexpr std::size_t descriptors_per_frame = 200;
constexpr std::size_t longest_untrusted = 512;

struct Control {
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(descriptors_per_frame * sizeof(int))> bytes{};
};

void take_descriptors(msghdr& message, std::vector<Descriptor>& descriptors) {
    // Each gets an owner before anything can throw.
    std::array<Descriptor, sizeof(Control) / sizeof(int)> arrived;
    auto* end = arrived.begin();
    for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
         part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) {
            continue;
        }
        for (std::size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            *end++ = Descriptor(fd);
        }
    }
    std::move(arrived.begin(), end, std::back_inserter(descriptors));
}

} // namespace

void Channel::queue(wire::Frame frame) {
    std::span<Descriptor> descriptors = frame.parcel.descriptors;
    while (descriptors.size() > descriptors_per_frame) {
        queue_part(wire::Type::descriptors, {}, descriptors.first(descriptors_per_frame));
        descriptors = descriptors.subspan(descriptors_per_frame);
    }
    queue_part(frame.type, frame.parcel.bytes, descriptors);
}

void Channel::queue_part(wire::Type type, Bytes payload, std::span<Descriptor> descriptors) {
    Parcel header;
    header.put(wire::Header{type, static_cast<std::uint16_t>(descriptors.size()),
                            static_cast<std::uint32_t>(payload.size())});
    Outgoing& outgoing = outgoing_.emplace_back();
    outgoing.bytes = std::move(header.bytes);
    outgoing.bytes.insert(outgoing.bytes.end(), payload.begin(), payload.end());
    std::move(descriptors.begin(), descriptors.end(), std::back_inserter(outgoing.descriptors));
    outgoing.weight = wire::answer_weight(type, payload.size());
    unsent_answers_ += outgoing.weight;
}

ssize_t Channel::send(Outgoing& outgoing) const {
    iovec rest{&outgoing.bytes[outgoing.sent], outgoing.bytes.size() - outgoing.sent};
    msghdr message{};
    message.msg_iov = &rest;
    message.msg_iovlen = 1;
    Control control;
    if (const std::size_t count = outgoing.descriptors.size(); count > 0) {
        message.msg_control = control.bytes.data();
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        auto* part = reinterpret_cast<cmsghdr*>(control.bytes.data());
        part->cmsg_len = CMSG_LEN(count * sizeof(int));
        part->cmsg_level = SOL_SOCKET;
        part->cmsg_type = SCM_RIGHTS;
        for (std::size_t index = 0; index < count; ++index) {
            const int fd = outgoing.descriptors[index].get();
            std::memcpy(CMSG_DATA(part) + index * sizeof fd, &fd, sizeof fd);
        }
    }
    return sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
}

Channel::Flushed Channel::flush() {
    while (!outgoing_.empty()) {
        Outgoing& outgoing = outgoing_.front();
        const ssize_t sent = send(outgoing);
        if (sent >= 0) {
            outgoing.descriptors.clear();
            outgoing.sent += static_cast<std::size_t>(sent);
            if (outgoing.sent == outgoing.bytes.size()) {
                unsent_answers_ -= outgoing.weight;
                outgoing_.pop_front();
            }
        } else if (errno == EAGAIN) {
            return Flushed::socket_full;
        } else if (errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM) {
            return Flushed::congested;
        } else if (errno != EINTR) {
            outgoing_.clear();
            unsent_answers_ = 0;
            shutdown(socket_.get(), SHUT_WR);
        }
    }
    return Flushed::all;
}

Status Channel::read_up_to(std::size_t length) {
    while (incoming_.size() < length) {
        const std::size_t have = incoming_.size();
        incoming_.resize(length);
        iovec rest{&incoming_[have], length - have};
        Control control;
        msghdr message{};
        message.msg_iov = &rest;
        message.msg_iovlen = 1;
        if (trusted_) {
            message.msg_control = control.bytes.data();
            message.msg_controllen = control.bytes.size();
        }
        const ssize_t count = recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
        const int error = errno;
        incoming_.resize(have + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
        if (count < 0 && may_pass(error)) {
            return Status::again();
        }
        if (count == 0 || (count < 0 && error == ECONNRESET)) {
            return Status::error(WEFT_ERR_PEER_LOST, "its process has ended or closed its context");
        }
        if (count < 0) {
            return Status::error(WEFT_ERR_PEER_LOST, std::generic_category().message(error));
        }
        take_descriptors(message, descriptors_);
        if (descriptors_.size() > Parcel::max_descriptors + descriptors_per_frame) {
            return wire::malformed("frame");
        }
    }
    return {};
}

Result<wire::Frame> Channel::receive_part() {
    wire::Header header{};
    WEFT_TRY(read_up_to(sizeof header));
    std::memcpy(&header, incoming_.data(), sizeof header);
    const std::size_t announced = descriptors_announced_ + header.descriptors;
    if (header.length > (trusted_ ? Parcel::max_bytes : longest_untrusted) ||
        announced > (trusted_ ? Parcel::max_descriptors : 0)) {
        return wire::malformed("frame");
    }
    WEFT_TRY(read_up_to(sizeof header + header.length));

    // Those that the kernel dropped, because this process has too many, stay as invalid ones.
    descriptors_.resize(announced);
    descriptors_announced_ = announced;
    wire::Frame frame{header.type, {}};
    frame.parcel.bytes.assign(incoming_.begin() + sizeof header, incoming_.end());
    incoming_.clear();
    if (header.type == wire::Type::descriptors && header.descriptors == 0) {
        return wire::malformed("frame");
    }
    return frame;
}

Result<wire::Frame> Channel::receive() {
    while (true) {
        Result<wire::Frame> frame = receive_part();
        if (!frame.ok()) {
            return frame;
        }
        if (frame->type != wire::Type::descriptors) {
            frame->parcel.descriptors = std::exchange(descriptors_, {});
            descriptors_announced_ = 0;
            return frame;
        }
    }
}

} // namespace weft
