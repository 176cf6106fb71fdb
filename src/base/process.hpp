// Being a good guest in somebody's process: what happens at fork, and how Weft's threads start.
#pragma once

#include <weft/transport/status.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace weft {

/// How many forks separate this process from the one that loaded Weft. Only a new child changes it.
extern std::uint32_t fork_depth;

/// Makes sure that a child notices the fork. Called before anything that a child must not use
/// exists.
void watch_forks();

/// Guards the little that contexts share. It is held across fork, so a child never finds it locked.
std::mutex& process_mutex();

using ProcessToken = std::array<std::uint8_t, 16>;

/// Random, the same for all contexts of this process, and new in a child.
ProcessToken process_token();

/// Owns a socket that a forked child closes at once. Otherwise a child would keep its parent's
/// names and connections alive, and peers would never see the parent die.
class Socket {
public:
    /// Non-blocking. If the result is not valid, errno says why.
    static Socket open(int family, int type);
    [[nodiscard]] Socket accept() const;

    Socket() = default;
    Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
    Socket& operator=(Socket&& other) noexcept {
        std::swap(fd_, other.fd_);
        return *this;
    }
    ~Socket();

    [[nodiscard]] int get() const { return fd_; }
    [[nodiscard]] bool valid() const { return fd_ >= 0; }

private:
    static Socket make(const std::function<int()>& create);
    int fd_ = -1;
};

/// Starts a thread that takes none of the program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

} // namespace weft
