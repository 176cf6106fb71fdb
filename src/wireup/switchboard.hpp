// Keeps a link to each context that this one has met, and finds out when one dies.
//
// A link carries frames reliably and in order for as long as both contexts live. The channels under
// it come and go: they are capped, close when idle, and reopen on need.
//
//   greeting ──► open ──► closing ──► closed ──► (end of stream)
//                     bye sent    bye heard too
//
// A link sends on one channel at a time, and takes another only after that one's end of stream,
// which the peer causes only when it has read everything. That keeps the order.
#pragma once

#include "base/log.hpp"
#include "base/settings.hpp"
#include "wireup/event_loop.hpp"
#include "wireup/handshake.hpp"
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

private:
    friend class Switchboard;

    std::deque<wire::Frame> outbox_;
    /// The lines that are attached, among them the one that sends.
    unsigned lines_ = 0;
    struct Line* sender_ = nullptr;
    Instant dial_at_;
    unsigned failed_dials_ = 0;
};

/// A channel, and how far it has come.
struct Line {
    enum class State { greeting, open, closing, closed };

    Line(const EventLoop& loop, Socket socket, std::function<void(Line&)> on_ready)
        : channel(std::move(socket)),
          watch(loop, channel.socket().get(), [this, on_ready] { on_ready(*this); }) {}

    Channel channel;
    Watch watch;
    std::optional<Handshake> handshake;
    State state = State::greeting;
    /// Null for a caller that has not proved itself yet.
    Link* link = nullptr;
    Instant last_used = Clock::now();
    Instant flush_at = never;
};

class Switchboard : Immovable {
public:
    class Listener {
    public:
        virtual void link_established(Link& link) = 0;
        /// An error ends the link.
        virtual Status frame_arrived(Link& link, wire::Frame& frame) = 0;
        /// The link is destroyed afterwards.
        virtual void link_lost(Link& link, const Status& why) = 0;

    protected:
        ~Listener() = default;
    };

    Switchboard(const PackedAddress& own, UnixPort port, const EventLoop& loop,
                const Settings& settings, const Log& log, Listener& listener);

    Status start();

    /// A new link is dialled by the next `tick`.
    Link& link_to(const PackedAddress& address);

    /// Never calls the listener. What can be written at once is.
    void send(Link& link, wire::Frame frame);

    /// Does what is due, and returns when next to call.
    Instant tick();

private:
    void accept();
    void refuse_for_want_of_descriptors(const Status& why);
    void dial(Link& link);
    void dial_failed(Link& link, const Status& why);
    Line& add_line(Socket socket);
    void attach(Line& line, Link& link);
    void remove_line(Line& line);

    void serve(Line& line);
    Status take_frame(Line& line, wire::Frame& frame);
    void open_line(Line& line);
    void line_ended(Line& line, const Status& why);
    void say_bye(Line& line);
    void flush(Line& line);
    void pump(Link& link);
    void lose(Link& link, const Status& why);

    Instant tend_lines(Instant now);
    Instant tend_links(Instant now);
    bool close_least_used();
    [[nodiscard]] std::size_t count_lines(Line::State state) const;

    PackedAddress own_;
    UnixPort port_;
    const EventLoop& loop_;
    const Log& log_;
    Listener& listener_;
    std::size_t max_channels_;
    Duration idle_time_;
    Duration handshake_timeout_;

    Watch accepting_;
    Instant accept_at_ = never;
    /// Given up when descriptors run out, to tell a caller so.
    Socket spare_;
    Instant probe_at_;
    std::map<Identity, Link> links_;
    std::list<Line> lines_;
};

} // namespace weft
