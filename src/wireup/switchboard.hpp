// Keeps a link to each context that this one has met, and finds out when one dies.
//
// A link carries frames reliably and in order for as long as both contexts live. The channels under
// it come and go: they are capped, close when idle, and reopen on need.
//
//   open ──► closing ──► closed ──► (end of stream)
//        bye sent    bye heard too
//
// A link sends on one channel at a time, and takes another only after that one's end of stream,
// which the peer causes only when it has read everything. That keeps the order.
//
// A link to another host needs a connection on which to notice the peer's end, and may work one way
// only. So its last channel closes only while it has a stream, and once each side has dialled the
// other.
//
// One side may give a link up, after a silence or a reset, while the other has no channel on which
// to hear of it. A later channel would then join a new link to an old one, whose pairings and
// leases mean nothing any more. So each channel begins with the links' epochs, and a mismatch ends
// both.
//
// A link that is lost is only marked. The next `tick` takes it down, in steps that it repeats if
// memory runs out.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "wireup/call.hpp"
#include "wireup/survive.hpp"
#include "wireup/tcp_port.hpp"
#include "wireup/unix_port.hpp"

#include <weft/transport/iface.hpp>

#include <list>
#include <map>

namespace weft {

class Switchboard;

class Link {
public:
    [[nodiscard]] const Identity& identity() const { return info.context; }

    /// Of the peer's context.
    PackedAddress address{};
    /// Complete once the link is established.
    PeerInfo info;
    bool established = false;
    /// The listener through which this side met the peer.
    std::optional<Place> listener;
    /// Where this side has reached it on the network.
    std::optional<Place> place;
    /// Those of its pairs of workers.
    std::vector<std::shared_ptr<const Socket>> streams;

private:
    friend class Switchboard;

    [[nodiscard]] bool may_close_lines() const {
        return info.neighbour || (place && has_called_ && !through_listener_ && !streams.empty());
    }

    std::uint64_t epoch_ = 0;
    std::uint64_t peer_epoch_ = 0;

    bool is_lost_ = false;
    /// No failure if it was lost to an exception, when there may have been no memory for one.
    Status loss_;
    /// Until then its loss waits for the peer's copies.
    Instant copies_end_by_ = never;

    std::list<wire::Frame> outbox_;
    /// The `wire::answer_weight` of those.
    std::size_t outbox_answers_ = 0;
    /// The lines that are attached, among them the one that sends.
    unsigned lines_ = 0;
    struct Line* sender_ = nullptr;

    std::unique_ptr<Call> call_;
    Instant dial_at_;
    unsigned failed_dials_ = 0;
    bool has_warned_of_shortage_ = false;
    /// A call is wanted only to see whether it gets through.
    bool wants_trial_ = false;
    bool has_called_ = false;
    bool called_back_ = false;
    /// A listener may close while its clients stay, so it is no place to count on.
    bool through_listener_ = false;

    Instant heard_at_ = Clock::now();
    Instant listen_at_;
    bool doubted_ = false;
};

/// A channel that has been proved, and how far it has come.
struct Line {
    enum class State { open, closing, closed };

    Line(Switchboard& switchboard, Channel proved, Link& its_link);

    Channel channel;
    Watch watch;
    Link& link;
    State state = State::open;
    Instant last_used = Clock::now();
    Instant flush_at = never;
};

class Switchboard : Immovable {
public:
    class Observer {
    public:
        virtual void link_established(Link& link) = 0;
        /// An error ends the link.
        virtual Status frame_arrived(Link& link, wire::Frame& frame) = 0;
        /// Ends a lost peer's access to this side's memory. False while one is under way.
        virtual bool shut_out(Link& link) = 0;
        /// The link is destroyed afterwards. If it throws, it is called again.
        virtual void link_lost(Link& link, const Status& why) = 0;

    protected:
        ~Observer() = default;
    };

    Switchboard(const PackedAddress& own, UnixPort port, const Interfaces& interfaces,
                const EventLoop& loop, const Settings& settings, const Log& log,
                Observer& observer);

    /// A new link is dialled by the next `tick`.
    Link& link_to(const PackedAddress& address);

    /// Takes a channel that either side has dialled.
    void add_line(Greeted greeted);

    /// Does a piece of work for a link, unless that is lost. If it throws, the link is lost.
    template <typename Step>
    void attempt(Link& link, const Step& step) {
        if (!link.is_lost_ && !survive(log_, step)) {
            link.is_lost_ = has_lost_ = true;
        }
    }

    /// These never throw or call the observer. What can be written at once is.
    void send(Link& link, wire::Frame frame);
    void send(Link& link, wire::Type type, std::uint32_t lease);

    /// The plan of a call to all the places at which the peer may be, the likeliest first.
    [[nodiscard]] Call::Plan plan_call(const Link& link) const;

    [[nodiscard]] Duration handshake_timeout() const { return handshake_timeout_; }

    /// Begins to close a channel, if there is one that may.
    bool close_least_used();

    /// Does what is due, and returns when next to call.
    Instant tick();

private:
    friend struct Line;

    Link& link_to(const Identity& identity, const PackedAddress& address);
    static void begin_link(Link& link, const Identity& identity, const PackedAddress& address);
    void dial(Link& link);
    void call_ended(Link& link, Result<Greeted> outcome);
    void attach_line(Link& link, Greeted& greeted);
    void remove_line(Line& line);

    void serve(Line& line);
    Status take_frame(Line& line, wire::Frame& frame);
    static Status compare_epochs(Link& link, Parcel& parcel);
    static Status check_answers_are_read(const Link& link);
    void line_ended(Line& line, Status why);
    void say_bye(Line& line);
    static void call_back(Link& link);
    void flush(Line& line);
    void pump(Link& link);
    void lose(Link& link, Status why);

    // These are in switchboard_upkeep.cpp.
    Instant tend_lines(Instant now);
    Instant tend_links(Instant now);
    Instant look_for_life(Link& link, bool probing);
    Instant tend_call(Link& link, Instant now);
    void listen_for_host(Link& link, Instant now);
    void remove_lost_links();
    /// Returns false if it has to be called again.
    bool take_down(Link& link);

    PackedAddress own_;
    UnixPort port_;
    const Interfaces& interfaces_;
    const EventLoop& loop_;
    const Log& log_;
    Observer& observer_;
    std::size_t max_channels_;
    Duration idle_time_;
    Duration handshake_timeout_;
    Duration peer_timeout_;

    Instant probe_at_;
    /// Whether any of the links is lost.
    bool has_lost_ = false;
    /// Calls that count against the cap. One that has gone on for long does not hold up others.
    std::size_t young_calls_ = 0;
    std::map<Identity, Link> links_;
    std::list<Line> lines_;
};

} // namespace weft
