// A client's way to a listener. The visit only learns the server's address; then the two meet as
// any peers do, over a Unix socket if they can, and else through the listener's port.
//
//   resolving the name ──► calling ──► meeting ──► the worker is told
//                           ▲    │ nothing listens, and the client waits
//                           └────┘
#pragma once

#include "wireup/pairings.hpp"

#include <list>

namespace weft {

class Visits : Immovable {
public:
    struct Request {
        std::uint32_t worker = 0;
        std::shared_ptr<Mailbox> mailbox;
        Report report;
        PlaceName place;
        Secret secret{};
        /// While nothing listens there, try again.
        bool waits = false;
        Instant deadline = never;
    };

    Visits(const PackedAddress& own, const EventLoop& loop, const Settings& settings,
           const Log& log, Switchboard& switchboard, Pairings& pairings)
        : own_(own), loop_(loop), log_(log), peer_timeout_(settings.duration("WEFT_PEER_TIMEOUT")),
          switchboard_(switchboard), pairings_(pairings) {}

    /// If it throws, nothing has begun.
    void begin(const Request& request);
    void cancel(std::uint32_t worker);

    /// Does what is due, and returns when next to call.
    Instant tick(Instant now);

private:
    /// Shared with a thread of its own, since the name service may take long and cannot be stopped.
    struct Resolution {
        std::atomic<bool> done{false};
        /// It stays at again if memory runs out.
        Result<std::vector<Place>> places = Status::again();
    };

    struct Visit {
        Request request;
        std::shared_ptr<Resolution> resolution;
        Instant call_at;
        std::optional<Call> call;
        std::string last_refusal;
        PackedAddress server{};
        Pairings::Outcome meeting;
        /// Kept until the worker can be told.
        Status outcome = Status::again();
        bool has_thrown = false;
    };

    void tend(Visit& visit, Instant now, Instant& next);
    /// These return again, and lower `next`, until the visit is over.
    Status advance(Visit& visit, Instant now, Instant& next);
    Status call(Visit& visit, Instant now, Instant& next);
    static Status timed_out(const Visit& visit);

    PackedAddress own_;
    const EventLoop& loop_;
    const Log& log_;
    Duration peer_timeout_;
    Switchboard& switchboard_;
    Pairings& pairings_;
    std::list<Visit> visits_;
};

} // namespace weft
