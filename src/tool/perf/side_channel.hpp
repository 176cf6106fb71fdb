// How the processes of a test keep in step, apart from the worker that is measured.
#pragma once

#include "common/peer.hpp"

#include <span>
#include <string>
#include <utility>

namespace weft::perf {

/// A failure that the peer has reported.
class PeerFailure : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

/// Its calls throw PeerFailure if the peer gave up and said why, and tool::PeerGone if it just
/// went.
class SideChannel {
public:
    /// `peer` names the other end in errors.
    explicit SideChannel(std::string peer = "the peer process") : peer_(std::move(peer)) {}
    virtual ~SideChannel() = default;

    void send(const std::string& message);
    [[nodiscard]] std::string receive();

    /// Tells the peer why this process gives up, unless it has gone.
    void send_failure(const std::string& reason);

    /// Throws if the peer has closed its end, or does so within the time.
    void check_peer(int timeout_ms = 0);

    /// Whether `receive` would not wait.
    [[nodiscard]] virtual bool readable() = 0;
    /// True: fd() will become readable when the channel needs a look. False: look now.
    [[nodiscard]] virtual bool arm() { return true; }
    [[nodiscard]] virtual int fd() const = 0;

private:
    // These two throw tool::PeerGone; the second only after all that the peer had sent.
    virtual void send_text(const std::string& text) = 0;
    virtual std::string receive_text() = 0;
    virtual bool closes_within(int timeout_ms) = 0;

    [[noreturn]] void read_last_words();

    std::string peer_;
};

/// Rank 0 has a channel to each other rank, in their order. Those have one, to rank 0.
using SideChannels = std::span<SideChannel* const>;

/// Between weft-perf and a peer that it started.
class SocketChannel final : public SideChannel {
public:
    explicit SocketChannel(const tool::Channel& socket) : socket_(socket) {}
    SocketChannel(const tool::Channel& socket, std::string peer)
        : SideChannel(std::move(peer)), socket_(socket) {}

    [[nodiscard]] bool readable() override { return socket_.readable(); }
    [[nodiscard]] int fd() const override { return socket_.fd(); }

private:
    void send_text(const std::string& text) override { socket_.send_text(text); }
    std::string receive_text() override { return socket_.receive_text(); }
    bool closes_within(int timeout_ms) override { return socket_.closed(timeout_ms); }

    const tool::Channel& socket_;
};

} // namespace weft::perf
