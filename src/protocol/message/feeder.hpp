// Sends a range of a message's bytes over the lane, as fragments.
#pragma once

#include "protocol/connection.hpp"
#include "protocol/message/buffer.hpp"
#include "protocol/staging.hpp"

namespace weft::message {

class Feeder : Immovable {
public:
    explicit Feeder(Engine& engine) : source_(engine) {}

    /// Begins to fetch the bytes from a GPU. All that is started is a part of `owner`.
    void open(const Buffer& buffer, std::uint64_t position, std::uint64_t length, bool avoid_switch,
              Joint& owner);

    /// The whole range, if it is in one piece or on a GPU and fits one message; none while it is on
    /// its way.
    Bytes whole() { return source_.peek(left()); }

    /// Sends what there is room for. True at the end; if the owner has failed by then, the receiver
    /// has been told.
    bool feed(Connection& connection, std::uint64_t delivery);

    /// Sends nothing more.
    void stop() { position_ = end_; }

    [[nodiscard]] std::uint64_t left() const { return end_ - position_; }

    /// When the owner has finished.
    void close() { source_.close(); }

private:
    std::size_t send_next(Connection& connection, std::uint64_t delivery);

    Outbound source_;
    std::vector<Segment> segments_;
    std::uint64_t position_ = 0;
    std::uint64_t end_ = 0;
    bool on_gpu_ = false;
    Joint* owner_ = nullptr;
};

} // namespace weft::message
