// Frames over a non-blocking stream socket, with descriptors where the socket can carry them.
#pragma once

#include "base/process.hpp"
#include "wireup/wire.hpp"

#include <list>
#include <vector>

namespace weft {

class Channel {
public:
    explicit Channel(Socket socket) : socket_(std::move(socket)) {}

    [[nodiscard]] const Socket& socket() const { return socket_; }
    /// The channel is of no use afterwards.
    [[nodiscard]] Socket take_socket() { return std::move(socket_); }

    /// Until this, frames are short and carry no descriptors, so that a stranger costs little.
    void trust() { trusted_ = true; }

    /// If it throws, the channel is of no use.
    void queue(wire::Frame frame);
    /// The `wire::answer_weight` of what has been queued and not sent.
    [[nodiscard]] std::size_t unsent_answers() const { return unsent_answers_; }

    enum class Flushed {
        all,
        /// Call again when the socket is writable.
        socket_full,
        /// The kernel holds too many descriptors in flight; call again a little later.
        congested,
    };
    /// If the socket has broken the frames are dropped, and `receive` will find its end.
    Flushed flush();

    /// Gives the next frame; again if none has arrived whole; WEFT_ERR_PEER_LOST at the end of the
    /// stream; or another error if the stream makes no sense.
    Result<wire::Frame> receive();

private:
    struct Outgoing {
        std::vector<std::byte> bytes;
        std::vector<Descriptor> descriptors;
        std::size_t weight = 0;
        std::size_t sent = 0;
    };

    void queue_part(wire::Type type, Bytes payload, std::span<Descriptor> descriptors);
    ssize_t send(Outgoing& outgoing) const;
    Status read_up_to(std::size_t length);
    Result<wire::Frame> receive_part();

    Socket socket_;
    bool trusted_ = false;
    /// A list, since moving a deque allocates.
    std::list<Outgoing> outgoing_;
    std::size_t unsent_answers_ = 0;
    /// The frame that is arriving. Nothing is read past its end, so descriptors that come are its
    /// own.
    std::vector<std::byte> incoming_;
    std::vector<Descriptor> descriptors_;
    std::size_t descriptors_announced_ = 0;
};

} // namespace weft
