#include "wireup/streams.hpp"

#include "wireup/ip.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace weft {

using namespace std::chrono_literals;

class Streams::Lent final : public Stream {
public:
    Lent(Streams& owner, std::shared_ptr<const Socket> socket) : owner_(owner), record_(1) {
        record_.front().socket = std::move(socket);
    }

    ~Lent() override {
        record_.front().moved_at = Clock::now();
        {
            const std::lock_guard lock(owner_.mutex_);
            owner_.given_back_.splice(owner_.given_back_.end(), record_);
        }
        owner_.wakeup_.signal();
    }

    [[nodiscard]] int descriptor() const override { return record_.front().socket->get(); }

    void leave_behind(Bytes unsent) override {
        std::vector<std::byte>& kept = record_.front().unsent;
        kept.insert(kept.end(), unsent.begin(), unsent.end());
    }

private:
    Streams& owner_;
    /// A list of one, so that giving it back cannot fail.
    std::list<Closing> record_;
};

Result<Socket> Streams::loop() {
    // TCP lets two sockets dial each other at once, and one socket may be both of them.
    Socket socket = Socket::open(AF_INET, SOCK_STREAM);
    int error = socket.valid() ? Place::loopback(0).bind(socket) : errno;
    if (error == 0) {
        error = Place::of(socket).connect(socket);
    }
    if (error != 0 && error != EINPROGRESS) {
        return system_error("open a stream on loopback", error);
    }
    const int yes = 1;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    return socket;
}

std::unique_ptr<Stream> Streams::adopt(std::shared_ptr<const Socket> socket) {
    stop_pacing_within_host(*socket);
    return std::make_unique<Lent>(*this, std::move(socket));
}

Instant Streams::tick(Instant now) {
    {
        const std::lock_guard lock(mutex_);
        closing_.splice(closing_.end(), given_back_);
    }
    Instant next = never;
    closing_.remove_if([&](Closing& closing) {
        if (now >= closing.look_at) {
            if (advance(closing, now) || now - closing.moved_at > patience_) {
                return true;
            }
            // No event says that all has been acknowledged, so it is looked at, ever more rarely.
            closing.look_at =
                now + std::clamp<Duration>((now - closing.moved_at) / 4, 200us, 100ms);
        }
        next = std::min(next, closing.look_at);
        return false;
    });
    return next;
}

bool Streams::advance(Closing& closing, Instant now) {
    const int fd = closing.socket->get();
    constexpr std::size_t most_discarded = std::size_t{1} << 26;
    ssize_t discarded = 1;
    for (int turn = 0; turn < 4 && discarded > 0; ++turn) {
        discarded = recv(fd, nullptr, most_discarded, MSG_TRUNC);
    }
    if (discarded < 0 && !may_pass(errno)) {
        return true;
    }
    if (std::vector<std::byte>& unsent = closing.unsent; !unsent.empty()) {
        const ssize_t sent = send(fd, unsent.data(), unsent.size(), MSG_NOSIGNAL);
        if (sent < 0 && !may_pass(errno)) {
            return true;
        }
        unsent.erase(unsent.begin(), unsent.begin() + std::max<ssize_t>(sent, 0));
    }
    int unacknowledged = 0;
    ioctl(fd, SIOCOUTQ, &unacknowledged);
    if (std::exchange(closing.unacknowledged, unacknowledged) != unacknowledged) {
        closing.moved_at = now;
    }
    return closing.unsent.empty() && (discarded == 0 || unacknowledged == 0);
}

} // namespace weft
