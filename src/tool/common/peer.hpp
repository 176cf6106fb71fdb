// A second process, and a channel over which the two exchange plain structs.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace weft::tool {

/// The other end of a channel has closed it or died.
class PeerGone : public std::runtime_error {
public:
    using runtime_error::runtime_error;
};

/// Owns a connected stream socket. Its calls block, and throw PeerGone rather than hang or raise
/// SIGPIPE.
class Channel {
public:
    Channel() = default;
    explicit Channel(int socket) : socket_(socket) {}
    Channel(Channel&& other) noexcept;
    Channel& operator=(Channel&& other) noexcept;
    ~Channel();

    template <typename Plain>
    void send(const Plain& value) const {
        static_assert(std::is_trivially_copyable_v<Plain>);
        send_bytes(&value, sizeof(value));
    }
    template <typename Plain>
    [[nodiscard]] Plain receive() const {
        static_assert(std::is_trivially_copyable_v<Plain>);
        Plain value{};
        receive_bytes(&value, sizeof(value));
        return value;
    }

    void send_text(const std::string& text) const;
    [[nodiscard]] std::string receive_text() const;

    void send_bytes(const void* data, std::size_t length) const;
    void receive_bytes(void* data, std::size_t length) const;

    /// Whether something has arrived or the peer is gone, for a process that must go on polling.
    [[nodiscard]] bool readable(int timeout_ms = 0) const;
    /// Whether the peer has closed its end, or does so within the time.
    [[nodiscard]] bool closed(int timeout_ms = 0) const;
    [[nodiscard]] int fd() const { return socket_; }

private:
    int socket_ = -1;
};

/// A forked child. Make it on the main thread before any call to Weft or CUDA, neither of which
/// survives a fork. The child is killed when this object or its process ends.
class PeerProcess {
public:
    /// The child runs `body` and exits. If that throws, it prints "`name`: text" and fails.
    PeerProcess(const std::string& name, const std::function<void(Channel&)>& body);
    PeerProcess(const PeerProcess&) = delete;
    PeerProcess& operator=(const PeerProcess&) = delete;
    ~PeerProcess();

    [[nodiscard]] Channel& channel() { return channel_; }
    [[nodiscard]] pid_t pid() const { return pid_; }

    /// Closes the channel and waits for the child's end. Throws PeerGone, with its exit status or
    /// signal, unless it succeeded.
    void join(const std::string& who = "the peer process");

private:
    Channel channel_;
    pid_t pid_ = -1;
};

} // namespace weft::tool
