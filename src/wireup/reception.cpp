#include "wireup/reception.hpp"

#include "base/system.hpp"
#include "wireup/survive.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;

/// In a crowd, a caller that has had this long makes way. If it was a real one, it calls again.
constexpr Duration fair_chance = 250ms;

bool is_unix(const Socket& socket) {
    int family = 0;
    socklen_t length = sizeof family;
    return getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &length) == 0 &&
           family == AF_UNIX;
}

/// Such as " from 192.0.2.7:41000"; empty for a Unix socket.
std::string origin_of(const Socket& socket) {
    sockaddr_storage storage{};
    socklen_t length = sizeof storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    return getpeername(socket.get(), address, &length) != 0 || storage.ss_family == AF_UNIX
               ? ""
               : " from " + Place::of(*address).text();
}

} // namespace

Reception::Door::Door(Reception& reception, Socket listening, const Invitation* its_invitation)
    : socket(std::move(listening)),
      watch(reception.loop_, socket.get(), [&reception, this] { reception.accept(*this); }),
      on_this_host(is_unix(socket)), invitation(its_invitation) {}

Reception::Caller::Caller(Reception& reception, Socket socket, const Door& door)
    : channel(std::move(socket)), watch(reception.loop_, channel.socket().get(),
                                        [&reception, this] { reception.serve(*this); }),
      handshake(reception.own_, door.invitation), on_this_host(door.on_this_host) {}

Reception::Reception(const PackedAddress& own, const EventLoop& loop, const Settings& settings,
                     const Log& log, Host& host)
    : own_(own), loop_(loop), log_(log), host_(host),
      most_callers_(std::max<std::size_t>(settings["WEFT_MAX_CHANNELS"].number, 64)),
      handshake_timeout_(settings.duration("WEFT_HANDSHAKE_TIMEOUT")),
      peer_timeout_(settings.duration("WEFT_PEER_TIMEOUT")),
      spare_(Socket::open(AF_UNIX, SOCK_DGRAM)) {}

Status Reception::open(std::vector<Socket> sockets, const Invitation* invitation) {
    std::list<Door> opened;
    for (Socket& socket : sockets) {
        WEFT_TRY(opened.emplace_back(*this, std::move(socket), invitation).watch.want(EPOLLIN));
    }
    doors_.splice(doors_.end(), opened);
    return {};
}

void Reception::close(const Invitation& invitation) {
    doors_.remove_if([&](const Door& door) { return door.invitation == &invitation; });
}

void Reception::accept(const Door& door) {
    if (callers_.size() >= most_callers_ && !drop_a_dawdler()) {
        pause();
        return;
    }
    Socket socket = door.socket.accept();
    if (!socket.valid()) {
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            refuse_for_want_of_descriptors(door, system_error("accept a connection"));
        }
        return;
    }
    has_warned_ = false;
    if (!door.on_this_host) {
        tune_connection(socket, peer_timeout_);
    }
    if (!callers_.emplace_back(*this, std::move(socket), door).watch.want(EPOLLIN).ok()) {
        callers_.pop_back();
    }
}

void Reception::refuse_for_want_of_descriptors(const Door& door, const Status& why) {
    if (drop_a_dawdler()) {
        return;
    }
    // The caller stays in the queue while an idle channel closes, while other callers have their
    // chance, or until there is a spare again.
    if (!host_.free_a_descriptor() && callers_.empty() && spare_.valid()) {
        if (!std::exchange(has_warned_, true)) {
            log_.write(WEFT_LOG_WARN, "wire-up: ", why.message());
        }
        spare_ = {};
        if (Channel caller(door.socket.accept()); caller.socket().valid()) {
            Handshake::reject(caller, why);
        }
    }
    if (!spare_.valid()) {
        spare_ = Socket::open(AF_UNIX, SOCK_DGRAM);
    }
    pause();
}

bool Reception::drop_a_dawdler() {
    if (callers_.empty() || Clock::now() - callers_.front().since < fair_chance) {
        return false;
    }
    drop_oldest();
    return true;
}

void Reception::drop_oldest() {
    log_.write(WEFT_LOG_INFO, "wire-up: a handshake took too long",
               origin_of(callers_.front().channel.socket()));
    callers_.pop_front();
}

void Reception::pause() {
    for (Door& door : doors_) {
        if (door.watch.want(0).ok()) {
            resume_at_ = Clock::now() + shortage_delay;
        }
    }
}

void Reception::serve(Caller& caller) {
    std::string origin;
    Status greeted;
    const bool survived = survive(log_, [&] {
        // Before the answer, since a caller that is turned away may be gone by then.
        origin = origin_of(caller.channel.socket());
        greeted = caller.handshake.advance(caller.channel);
    });
    if (greeted.is_again()) {
        return;
    }
    Greeted result{std::move(caller.channel), caller.handshake, caller.on_this_host, std::nullopt};
    callers_.remove_if([&](const Caller& other) { return &other == &caller; });
    if (!survived) {
        return; // It has not been welcomed, so it calls again.
    }
    if (greeted.ok()) {
        host_.caller_proved(std::move(result));
    } else {
        log_.write(greeted.code() == WEFT_ERR_PEER_LOST ? WEFT_LOG_DEBUG : WEFT_LOG_WARN,
                   "wire-up: dropped a caller", origin, ": ", greeted.message());
    }
}

Instant Reception::tick(Instant now) {
    if (now >= resume_at_) {
        resume_at_ = never;
        for (Door& door : doors_) {
            if (!door.watch.want(EPOLLIN).ok()) {
                resume_at_ = now + shortage_delay;
            }
        }
    }
    while (!callers_.empty() && now >= callers_.front().since + handshake_timeout_) {
        drop_oldest();
    }
    return std::min(resume_at_,
                    callers_.empty() ? never : callers_.front().since + handshake_timeout_);
}

} // namespace weft
