// The sending half of a stream: short frames gather in a buffer, and one long payload at a time
// follows them from where it lies.
//
// Nothing is taken behind an unfinished payload, and the socket is never filled to the brim. So
// whatever has been accepted can still be written when the worker closes.
#pragma once

#include "transport/tcp/frame.hpp"

namespace weft::tcp {

class Writer {
public:
    explicit Writer(Pool<Buffer>& buffers) : buffer_(buffers) {}
    void open(int socket);

    /// As in `Endpoint`.
    Status send(const Message& message) { return gather(Frame::message, message); }
    Status send_bulk(const Message& message, Gate* gate, Completion& completion);

    /// Writes what has gathered, and makes the path idle.
    void push();
    /// The socket has room again. It may complete the payload.
    void resume();
    void abort(const Status& why);
    /// Returns what is still to be written, for which the socket now has all the room there is.
    Bytes close();

    /// Whether it waits for `resume`.
    [[nodiscard]] bool is_blocked() const { return blocked_; }
    /// Success, unless a write has failed for a reason that reading would not find.
    [[nodiscard]] const Status& fault() const { return fault_; }

private:
    Status gather(Frame::Kind kind, const Message& message);
    bool make_room(std::size_t length);
    /// False if there is no memory for it, which breaks the connection.
    bool append(const Frame& frame, Bytes header, Bytes payload);
    Status insist(std::size_t length);
    void overfill();
    void flush();
    void write_once();
    void limit_unsent(int bytes) const;

    int socket_ = -1;
    bool blocked_ = false;
    /// It has written since the last `push`.
    bool busy_ = false;
    /// The peer has gone. Messages are dropped, as the network would, until the worker hears of it.
    bool broken_ = false;
    bool cut_short_ = false;
    BufferLoan buffer_;

    /// What is left of the long payload.
    Bytes payload_;
    Gate* gate_ = nullptr;
    Completion* completion_ = nullptr;
    Status refusal_;
    Status fault_;
};

} // namespace weft::tcp
