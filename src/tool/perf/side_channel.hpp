// How the two processes of a test talk outside Weft. Any connected stream socket will do, so this
// does not care how the peer came to be.
#pragma once

#include "common/peer.hpp"

#include <string>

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
    explicit SideChannel(const tool::Channel& channel) : channel_(channel) {}

    void send(const std::string& message) const;
    [[nodiscard]] std::string receive() const;

    /// Tells the peer why this process gives up.
    void send_failure(const std::string& reason) const;

    /// Throws if the peer has closed its end, or does so within the time.
    void check_peer(int timeout_ms = 0) const;

    [[nodiscard]] bool readable() const { return channel_.readable(); }
    [[nodiscard]] int fd() const { return channel_.fd(); }

private:
    [[noreturn]] void read_last_words() const;

    const tool::Channel& channel_;
};

} // namespace weft::perf
