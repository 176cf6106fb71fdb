// Raw loops over one TCP connection on loopback, with a thread on the peer's CPU at its far end.
// "stream" writes one way, until the reader has it all; "ping-pong" gives half a round trip.
#include "loop.hpp"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <system_error>
#include <vector>

namespace {

template <typename Result>
Result checked(Result result, const char* call) {
    if (result < 0) {
        throw std::system_error(errno, std::generic_category(), call);
    }
    return result;
}

class Socket {
public:
    explicit Socket(int descriptor = socket(AF_INET, SOCK_STREAM, 0))
        : descriptor_(checked(descriptor, "socket")) {
        const int on = 1;
        setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        // As Weft does within a host.
        setsockopt(descriptor_, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
    }
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() { close(descriptor_); }

    [[nodiscard]] int get() const { return descriptor_; }

private:
    int descriptor_;
};

/// One end of the connection, with its buffer. It spins, as the libraries do, unless both ends
/// share a CPU.
class End {
public:
    End(int descriptor, const raw::Request& request)
        : socket_(descriptor), buffer_(request.size, 'x'),
          flags_(MSG_NOSIGNAL | (request.cpu == request.peer_cpu ? 0 : MSG_DONTWAIT)) {}

    /// These move the whole buffer, or return false once the other end has gone.
    bool write() { return move_all(send); }
    bool read() { return move_all(recv); }

private:
    template <typename Call>
    bool move_all(Call call) {
        for (std::size_t done = 0; done < buffer_.size();) {
            const ssize_t moved =
                call(socket_.get(), buffer_.data() + done, buffer_.size() - done, flags_);
            if (moved > 0) {
                done += static_cast<std::size_t>(moved);
            } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
                return false;
            }
        }
        return true;
    }

    Socket socket_;
    std::vector<char> buffer_;
    int flags_;
};

/// The descriptors of a new connection's two ends.
std::pair<int, int> connect_to_self() {
    sockaddr_in place{};
    place.sin_family = AF_INET;
    place.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* address = reinterpret_cast<sockaddr*>(&place);
    socklen_t length = sizeof(place);
    const Socket listener;
    const Socket caller;
    checked(bind(listener.get(), address, length), "bind");
    checked(listen(listener.get(), 1), "listen");
    checked(getsockname(listener.get(), address, &length), "getsockname");
    checked(connect(caller.get(), address, length), "connect");
    const int accepted = checked(accept(listener.get(), nullptr, nullptr), "accept");
    return {checked(dup(caller.get()), "dup"), accepted};
}

double measure(const raw::Request& request) {
    const bool echoes = request.name == "ping-pong";
    if (!echoes && request.name != "stream") {
        throw std::runtime_error("no case is named " + request.name);
    }
    if (request.size == 0) {
        throw std::runtime_error("TCP has no empty messages");
    }
    const std::pair<int, int> descriptors = connect_to_self();
    std::atomic<std::size_t> received = 0;
    // It ends when `near` closes, which is before its future waits for it.
    std::future<void> peer = std::async(std::launch::async, [&] {
        End far(descriptors.second, request);
        raw::pin_this_thread(request.peer_cpu);
        while (far.read() && (!echoes || far.write())) {
            received.fetch_add(1, std::memory_order_relaxed);
        }
    });
    const auto throw_if_peer_ended = [&](std::chrono::seconds patience) {
        if (peer.wait_for(patience) == std::future_status::ready) {
            peer.get();
            throw std::runtime_error("the connection broke");
        }
    };

    End near(descriptors.first, request);
    std::size_t sent = 0;
    const auto exchange = [&] {
        if (!near.write() || (echoes && !near.read())) {
            throw_if_peer_ended(std::chrono::seconds(10));
            throw std::runtime_error("the connection broke");
        }
        ++sent;
    };
    const auto drain = [&] {
        while (received.load(std::memory_order_relaxed) != sent) {
            throw_if_peer_ended({});
            sched_yield();
        }
    };
    return raw::seconds_per_call(request, exchange, drain) / (echoes ? 2 : 1);
}

} // namespace

int main(int argc, char** argv) {
    return raw::serve(
        argc, argv, [] {}, measure);
}
