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
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "wireup/call.hpp"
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

    std::deque<wire::Frame> outbox_;
    /// The lines that are attached, among them the one that sends.
    unsigned lines_ = 0;
    struct Line* sender_ = nullptr;

    std::unique_ptr<Call> call_;
    Instant dial_at_;
    unsigned failed_dials_ = 0;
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

    Line(const EventLoop& loop, Channel proved, Link& its_link, std::function<void(Line&)> on_ready)
        : channel(std::move(proved)),
          watch(loop, channel.socket().get(), [this, tell = std::move(on_ready)] { tell(*this); }),
          link(its_link) {}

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
        /// The link is destroyed afterwards.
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

    /// Never calls the observer. What can be written at once is.
    void send(Link& link, wire::Frame frame);

    /// The plan of a call to all the places at which the peer may be, the likeliest first.
    [[nodiscard]] Call::Plan plan_call(const Link& link) const;

    [[nodiscard]] Duration handshake_timeout() const { return handshake_timeout_; }

    /// Begins to close a channel, if there is one that may.
    bool close_least_used();

    /// Does what is due, and returns when next to call.
    Instant tick();

private:
    void dial(Link& link);
    /// Those that return a bool say whether the link is still there.
    bool call_ended(Link& link, Result<Greeted> outcome);
    void remove_line(Line& line);

    void serve(Line& line);
    Status take_frame(Line& line, wire::Frame& frame);
    static Status compare_epochs(Link& link, Parcel& parcel);
    void line_ended(Line& line, const Status& why);
    void say_bye(Line& line);
    static void call_back(Link& link);
    void flush(Line& line);
    void pump(Link& link);
    void lose(Link& link, const Status& why);

    Instant tend_lines(Instant now);
    Instant tend_links(Instant now);
    bool tend_call(Link& link, Instant now, Instant& next);
    bool listen_for_host(Link& link, Instant now);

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
    /// Calls that count against the cap. One that has gone on for long does not hold up others.
    std::size_t young_calls_ = 0;
    std::map<Identity, Link> links_;
    std::list<Line> lines_;
};

} // namespace weft
