// One outgoing connection. It tries the callee's Unix socket and, if nothing is there, its places
// on the network side by side, and keeps the first on which the callee proves itself.
//
// Each attempt:  waiting ──► connecting ──► greeting ──► (the outcome)
//                   ▲            │ unreachable  │ hung up
//                   └────────────┴──────────────┴──► failed, if it is refused or meets a stranger
#pragma once

#include "wireup/event_loop.hpp"
#include "wireup/handshake.hpp"

#include <exception>
#include <list>

namespace weft {

class Call : Immovable {
public:
    struct Plan {
        PackedAddress own{};
        Secret callee{};
        wire::Purpose purpose{};
        bool on_this_host = false;
        /// Best first.
        std::vector<Place> places;
        /// They have worked before, so a missing route is an outage and no answer.
        bool places_proven = false;
        Duration peer_timeout{};
        /// Whether to give up once no host has been heard from for that long.
        bool times_out = true;
    };

    /// The first `tick` begins it.
    Call(const EventLoop& loop, Plan plan);

    /// Does what is due, and returns when next to call. The owner then looks at the outcome.
    /// It also throws what an event has thrown; the call is of no use then.
    Instant tick(Instant now);

    /// Empty until the call has ended. A callee that is only busy or stopped is waited for.
    std::optional<Result<Greeted>> outcome;

    [[nodiscard]] Instant began_at() const { return began_at_; }
    /// When a host last showed that it is there; long ago if none has.
    Instant heard_at();
    /// What has become of each attempt so far.
    [[nodiscard]] std::string report() const;

private:
    struct Attempt {
        enum class State { waiting, connecting, greeting, failed };

        /// Empty for the Unix socket.
        std::optional<Place> place;
        State state = State::waiting;
        Instant start_at = never;
        unsigned hang_ups = 0;
        Status trouble;
        std::optional<Channel> channel;
        std::optional<Watch> watch;
        std::optional<Handshake> handshake;
    };

    void start(Attempt& attempt);
    void serve(Attempt& attempt);
    void advance(Attempt& attempt);
    Status greet(Attempt& attempt);
    void connection_failed(Attempt& attempt, int error);
    void greeting_failed(Attempt& attempt, const Status& why);
    static void retry(Attempt& attempt, Duration delay);
    void fail(Attempt& attempt, Status why);
    void hurry_next();
    void hang_up();
    void end(Result<Greeted> result);

    const EventLoop& loop_;
    Plan plan_;
    std::list<Attempt> attempts_;
    /// The one that has sent its proof. No other may, since the callee takes the end of a proven
    /// channel for the caller's death.
    Attempt* chosen_ = nullptr;
    Instant began_at_ = Clock::now();
    Instant heard_at_;
    std::exception_ptr thrown_;
};

} // namespace weft
