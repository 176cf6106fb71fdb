#include "wireup/call.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "wireup/unix_port.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <system_error>

namespace weft {
namespace {

using namespace std::chrono_literals;

/// Each place has this long to itself before the next is tried too, so that a better one wins.
constexpr Duration head_start = 50ms;
constexpr Duration busy_delay = 20ms;
constexpr Duration unreachable_delay = 200ms;
/// A callee that hangs up on this many greetings is not going to answer.
constexpr unsigned most_hang_ups = 25;

/// Of several failures, the one that says most gives the call its code.
int weight_of(const Status& failure) {
    if (wire::is_shortage(failure)) {
        return 2;
    }
    return failure.code() == WEFT_ERR_PEER_LOST ? 0 : 1;
}

} // namespace

Call::Call(const EventLoop& loop, Plan plan) : loop_(loop), plan_(std::move(plan)) {
    if (plan_.on_this_host) {
        attempts_.emplace_back();
    }
    for (const Place& place : plan_.places) {
        attempts_.emplace_back().place = place;
    }
    hurry_next();
}

Instant Call::tick(Instant now) {
    if (thrown_ != nullptr) {
        std::rethrow_exception(thrown_);
    }
    const auto may_start = [this](const Attempt& attempt) {
        return attempt.state == Attempt::State::waiting && chosen_ == nullptr && !outcome;
    };
    Instant next = never;
    for (Attempt& attempt : attempts_) {
        if (may_start(attempt) && attempt.start_at <= Clock::now()) {
            start(attempt);
        }
        next = std::min(next, may_start(attempt) ? attempt.start_at : never);
    }
    if (outcome || !plan_.times_out) {
        return next;
    }
    const auto give_up_at = [this](Instant heard) {
        return std::max(began_at_, heard) + plan_.peer_timeout;
    };
    if (now >= give_up_at(heard_at_) && now >= give_up_at(heard_at())) {
        end(Status::error(WEFT_ERR_TIMED_OUT,
                          "its host has not answered within WEFT_PEER_TIMEOUT (", report(), ")"));
    }
    return std::min(next, give_up_at(heard_at_));
}

Instant Call::heard_at() {
    for (const Attempt& attempt : attempts_) {
        if (!attempt.place && attempt.state != Attempt::State::failed) {
            heard_at_ = Clock::now();
        } else if (attempt.state == Attempt::State::greeting) {
            heard_at_ = std::max(heard_at_, last_heard(attempt.channel->socket()));
        }
    }
    return heard_at_;
}

std::string Call::report() const {
    std::vector<std::string> parts;
    for (const Attempt& attempt : attempts_) {
        parts.push_back(concat(attempt.place ? attempt.place->text() + ": " : "",
                               attempt.trouble.ok() ? "no answer" : attempt.trouble.message()));
    }
    return join(parts, "; ");
}

void Call::start(Attempt& attempt) {
    Socket socket;
    if (attempt.place) {
        for (Attempt& other : attempts_) {
            if (other.start_at == never) {
                other.start_at = Clock::now() + head_start;
                break;
            }
        }
        socket = Socket::open(attempt.place->family, SOCK_STREAM);
        const int error = socket.valid() ? attempt.place->connect(socket) : errno;
        if (error != 0 && error != EINPROGRESS) {
            connection_failed(attempt, error);
            return;
        }
        tune_connection(socket, plan_.peer_timeout);
    } else if (Result<Socket> dialled = UnixPort::dial(identity_of(plan_.callee)); dialled.ok()) {
        socket = std::move(*dialled);
    } else {
        dialled.status().is_again() ? retry(attempt, busy_delay) : fail(attempt, dialled.status());
        return;
    }
    attempt.state = Attempt::State::connecting;
    attempt.channel.emplace(std::move(socket));
    attempt.watch.emplace(loop_, attempt.channel->socket().get(),
                          [this, &attempt] { serve(attempt); });
    if (Status watched = attempt.watch->want(EPOLLOUT); !watched.ok()) {
        fail(attempt, std::move(watched));
    }
}

void Call::serve(Attempt& attempt) {
    try {
        advance(attempt);
    } catch (const std::exception&) {
        thrown_ = std::current_exception(); // Only the owner knows who waits for the call.
        hang_up();
    }
}

void Call::advance(Attempt& attempt) {
    if (attempt.state == Attempt::State::connecting) {
        int error = 0;
        socklen_t length = sizeof error;
        getsockopt(attempt.channel->socket().get(), SOL_SOCKET, SO_ERROR, &error, &length);
        // After a reset there may be a rejection to read.
        if (error != 0 && error != ECONNRESET && error != EPIPE) {
            connection_failed(attempt, error);
            return;
        }
        attempt.state = Attempt::State::greeting;
        attempt.handshake.emplace(plan_.own, plan_.callee, plan_.purpose, *attempt.channel);
    }
    if (const Status greeted = greet(attempt); greeted.ok()) {
        attempt.watch.reset();
        end(Greeted{std::move(*attempt.channel), *attempt.handshake, !attempt.place,
                    attempt.place});
    } else if (greeted.failed()) {
        greeting_failed(attempt, greeted);
    } else if (attempt.handshake->state() == Handshake::State::await_welcome) {
        chosen_ = &attempt;
        for (Attempt& other : attempts_) {
            if (&other != chosen_ && other.channel) {
                retry(other, head_start);
            }
        }
    }
}

Status Call::greet(Attempt& attempt) {
    WEFT_TRY(attempt.watch->want(EPOLLIN));
    return attempt.handshake->advance(*attempt.channel);
}

void Call::connection_failed(Attempt& attempt, int error) {
    if (Status why = system_error("open a connection", error); wire::is_shortage(why)) {
        fail(attempt, std::move(why));
        return;
    }
    attempt.trouble = Status::error(WEFT_ERR_PEER_LOST, std::generic_category().message(error));
    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == EHOSTDOWN ||
        (plan_.places_proven && error != ECONNREFUSED)) {
        retry(attempt, unreachable_delay);
    } else {
        fail(attempt, attempt.trouble);
    }
}

void Call::greeting_failed(Attempt& attempt, const Status& why) {
    if (chosen_ == &attempt) {
        chosen_ = nullptr;
    }
    // A callee hangs up on a caller that was too slow. If it has died, the next dial is refused.
    if (why.code() == WEFT_ERR_PEER_LOST && ++attempt.hang_ups < most_hang_ups) {
        heard_at();
        retry(attempt, busy_delay);
    } else {
        fail(attempt, why);
    }
}

void Call::retry(Attempt& attempt, Duration delay) {
    attempt.watch.reset();
    attempt.channel.reset();
    attempt.state = Attempt::State::waiting;
    attempt.start_at = Clock::now() + delay;
}

void Call::fail(Attempt& attempt, Status why) {
    retry(attempt, {});
    attempt.state = Attempt::State::failed;
    attempt.trouble = std::move(why);
    // A neighbour must not be taken for a peer on another host.
    if (!attempt.place && wire::is_shortage(attempt.trouble)) {
        end(attempt.trouble);
    } else {
        hurry_next();
    }
}

/// Starts the next attempt without waiting for its turn, or ends the call if all have failed.
void Call::hurry_next() {
    const Status* weightiest = nullptr;
    bool all_failed = true;
    for (Attempt& attempt : attempts_) {
        if (attempt.state != Attempt::State::failed) {
            all_failed = false;
        } else if (weightiest == nullptr || weight_of(attempt.trouble) > weight_of(*weightiest)) {
            weightiest = &attempt.trouble;
        }
        if (attempt.state == Attempt::State::waiting && attempt.trouble.ok()) {
            attempt.start_at = Clock::now();
            return;
        }
    }
    if (all_failed) {
        end(weightiest == nullptr
                ? Status::error(WEFT_ERR_PEER_LOST, "its address names no place on the network")
                : Status::error(weightiest->code(), report()));
    }
}

void Call::hang_up() {
    for (Attempt& attempt : attempts_) {
        retry(attempt, {});
    }
}

void Call::end(Result<Greeted> result) {
    hang_up();
    outcome.emplace(std::move(result));
}

} // namespace weft
