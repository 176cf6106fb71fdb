#include "common/peer.hpp"

#include "common/errors.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace weft::tool {
namespace {

constexpr std::uint32_t longest_text = 1U << 20;

/// The bytes that a send or receive moved.
std::size_t moved(ssize_t result) {
    if (result > 0) {
        return static_cast<std::size_t>(result);
    }
    if (result == 0 || errno == EPIPE || errno == ECONNRESET) {
        throw PeerGone("the peer process has ended");
    }
    if (errno != EINTR) {
        throw_system_error("cannot reach the peer process");
    }
    return 0;
}

int reap(pid_t pid) {
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

[[noreturn]] void run_child(const std::string& name, pid_t parent, Channel& channel,
                            const std::function<void(Channel&)>& body) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) { // It died before the line above.
        _exit(exit_error);
    }
    _exit(run_tool(name, [&] {
        try {
            body(channel);
            return 0;
        } catch (const PeerGone&) {
            return exit_error; // The parent gave up, and says why itself.
        }
    }));
}

} // namespace

Channel::Channel(Channel&& other) noexcept : socket_(std::exchange(other.socket_, -1)) {}

Channel& Channel::operator=(Channel&& other) noexcept {
    Channel taken(std::move(other));
    std::swap(socket_, taken.socket_);
    return *this;
}

Channel::~Channel() {
    if (socket_ >= 0) {
        close(socket_);
    }
}

void Channel::send_bytes(const void* data, std::size_t length) const {
    for (std::size_t done = 0; done < length;) {
        const char* rest = static_cast<const char*>(data) + done;
        done += moved(::send(socket_, rest, length - done, MSG_NOSIGNAL));
    }
}

void Channel::receive_bytes(void* data, std::size_t length) const {
    for (std::size_t done = 0; done < length;) {
        done += moved(recv(socket_, static_cast<char*>(data) + done, length - done, 0));
    }
}

void Channel::send_text(const std::string& text) const {
    send(static_cast<std::uint32_t>(text.size()));
    send_bytes(text.data(), text.size());
}

std::string Channel::receive_text() const {
    const auto length = receive<std::uint32_t>();
    if (length > longest_text) {
        throw std::runtime_error("the peer process sent something that makes no sense");
    }
    std::string text(length, '\0');
    receive_bytes(text.data(), length);
    return text;
}

bool Channel::readable(int timeout_ms) const {
    pollfd watched{socket_, POLLIN, 0};
    return poll(&watched, 1, timeout_ms) > 0;
}

bool Channel::closed(int timeout_ms) const {
    pollfd watched{socket_, POLLRDHUP, 0};
    return poll(&watched, 1, timeout_ms) > 0;
}

PeerProcess::PeerProcess(const std::string& name, const std::function<void(Channel&)>& body) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw_system_error("cannot make a socket for the peer process");
    }
    channel_ = Channel(ends[0]);
    Channel far_end(ends[1]);

    // The two share a host, so neither has reason to open a port to the network.
    setenv("WEFT_TCP_INTERFACES", "lo", 0);
    std::fflush(nullptr); // Or both processes would print what is buffered.
    const pid_t parent = getpid();
    pid_ = fork();
    if (pid_ < 0) {
        throw_system_error("cannot start the peer process");
    }
    if (pid_ == 0) {
        channel_ = std::move(far_end);
        run_child(name, parent, channel_, body);
    }
}

PeerProcess::~PeerProcess() {
    if (pid_ > 0) {
        kill(pid_, SIGKILL);
        reap(pid_);
    }
}

void PeerProcess::join(const std::string& who) {
    if (pid_ <= 0) {
        return;
    }
    // Closing alone would go unseen while a child that was forked later holds a copy.
    shutdown(channel_.fd(), SHUT_RDWR);
    const int status = reap(std::exchange(pid_, -1));
    if (WIFSIGNALED(status)) {
        throw PeerGone(who + " was killed: " + strsignal(WTERMSIG(status)));
    }
    if (WEXITSTATUS(status) != 0) {
        throw PeerGone(who + " failed with status " + std::to_string(WEXITSTATUS(status)));
    }
}

} // namespace weft::tool
