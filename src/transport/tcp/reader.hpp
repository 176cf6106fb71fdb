// The receiving half of a stream: it cuts what arrives into frames, and lets the sink read a bulk
// payload from the socket straight into place.
#pragma once

#include "transport/tcp/frame.hpp"

namespace weft::tcp {

class Reader final : Payload {
public:
    enum class State {
        /// It has delivered all that it can, until the socket is readable again.
        waiting,
        /// The sink has refused something, which must be offered again.
        stalled,
        /// Nothing more comes; `end` says why.
        ended,
    };

    explicit Reader(Pool<Buffer>& buffers) : buffer_(buffers) {}
    void open(int socket) { socket_ = socket; }

    /// Reads a bounded amount, and delivers it. Returns how much was done.
    unsigned receive(MessageSink& sink);

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] const Status& end() const { return end_; }
    void fail(Status why);

private:
    std::size_t read(std::byte* to, std::size_t most) override;
    std::size_t read_socket(std::byte* to, std::size_t most);
    void fill();
    /// These return whether they got to the end of a frame.
    bool deliver_frame(MessageSink& sink);
    bool deliver_bulk(MessageSink& sink);

    int socket_ = -1;
    State state_ = State::waiting;
    /// In this call of `receive`: whether the socket has run dry, and how much has been done.
    bool dry_ = false;
    unsigned work_ = 0;
    bool expects_bulk_ = false;
    BufferLoan buffer_;
    /// Of the bulk message whose payload this is.
    Frame bulk_{};
    std::array<std::byte, max_message_header> bulk_header_{};
    Status end_;
};

} // namespace weft::tcp
