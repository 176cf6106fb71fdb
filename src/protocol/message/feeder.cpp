#include "protocol/message/feeder.hpp"

#include "protocol/message/wire.hpp"

namespace weft::message {
namespace {

/// Below this, copying into the lane's buffer costs less than a write of its own.
constexpr std::size_t least_bulk = std::size_t{8} << 10;
/// So that other messages get their turn.
constexpr std::size_t most_bulk = std::size_t{4} << 20;

} // namespace

void Feeder::open(const Buffer& buffer, std::uint64_t position, std::uint64_t length,
                  bool avoid_switch, Joint& owner) {
    position_ = position;
    end_ = position + length;
    on_gpu_ = buffer.memory.on_gpu();
    owner_ = &owner;
    buffer.slice(position, length, segments_);
    source_.avoid_switch = avoid_switch;
    source_.open(segments_, buffer.memory, nullptr, owner);
}

bool Feeder::feed(Connection& connection, std::uint64_t delivery) {
    while (left() > 0 && owner_->status().ok()) {
        const std::size_t sent = send_next(connection, delivery);
        if (sent == 0 && owner_->status().ok()) {
            return false;
        }
        if (sent > 0) {
            source_.skip(sent);
            position_ += sent;
        }
    }
    if (left() > 0) [[unlikely]] {
        const Status& why = owner_->status();
        if (!connection.send(MessageType::message_supplied,
                             Supplied{delivery, left(), why.code(), 0}, text_for_peer(why))) {
            return false;
        }
        stop();
    }
    return true;
}

std::size_t Feeder::send_next(Connection& connection, std::uint64_t delivery) {
    const Fragment header{delivery, position_};
    if (connection.bulk && !on_gpu_) {
        if (const Bytes bytes = source_.peek(most_bulk); bytes.size() >= least_bulk) {
            Status sent = connection.send_bulk(MessageType::message_fragment, header, bytes,
                                               nullptr, *owner_);
            if (sent.failed()) [[unlikely]] {
                connection.broken(std::move(sent));
                return 0;
            }
            if (sent.is_again()) {
                return 0;
            }
            owner_->add_part(std::move(sent));
            return bytes.size();
        }
    }
    const Bytes bytes = source_.peek(connection.max_payload);
    const bool sent =
        !bytes.empty() && connection.send(MessageType::message_fragment, header, bytes,
                                          bytes.size() < left() ? Urgency::later : Urgency::now);
    return sent ? bytes.size() : 0;
}

} // namespace weft::message
