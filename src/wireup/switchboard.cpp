#include "wireup/switchboard.hpp"

#include "base/system.hpp"
#include "wireup/address.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;
using State = Line::State;

/// How often links without a channel are probed: well within the 2 s in which a death is reported.
constexpr Duration probe_interval = 500ms;
constexpr Duration retry_delay = 20ms;
/// A peer that hangs up on this many greetings in a row is not going to answer.
constexpr unsigned most_failed_dials = 25;
/// From one channel at a time, so that it cannot keep the service thread to itself.
constexpr int frames_per_turn = 64;

} // namespace

Switchboard::Switchboard(const PackedAddress& own, UnixPort port, const EventLoop& loop,
                         const Settings& settings, const Log& log, Listener& listener)
    : own_(own), port_(std::move(port)), loop_(loop), log_(log), listener_(listener),
      max_channels_(settings["WEFT_MAX_CHANNELS"].number),
      idle_time_(settings.duration("WEFT_CHANNEL_IDLE_TIME")),
      handshake_timeout_(settings.duration("WEFT_HANDSHAKE_TIMEOUT")),
      accepting_(loop, port_.listener().get(), [this] { accept(); }),
      spare_(Socket::open(AF_UNIX, SOCK_DGRAM)) {}

Status Switchboard::start() {
    return accepting_.want(EPOLLIN);
}

Link& Switchboard::link_to(const PackedAddress& address) {
    const Identity identity = identity_of(address.secret);
    const auto [entry, added] = links_.try_emplace(identity);
    if (added) {
        entry->second.address = address;
        entry->second.info.context = identity;
    }
    return entry->second;
}

void Switchboard::send(Link& link, wire::Frame frame) {
    link.outbox_.push_back(std::move(frame));
    pump(link);
}

// ---- Making channels

void Switchboard::accept() {
    Socket socket = port_.listener().accept();
    if (socket.valid()) {
        Line& line = add_line(std::move(socket));
        line.handshake.emplace(own_);
        flush(line);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        refuse_for_want_of_descriptors(system_error("accept a connection"));
    }
}

void Switchboard::refuse_for_want_of_descriptors(const Status& why) {
    // The caller stays in the queue while an idle channel closes, or until there is a spare again.
    if (!close_least_used() && spare_.valid()) {
        log_.write(WEFT_LOG_WARN, "wire-up: ", why.message());
        spare_ = {};
        if (Channel caller(port_.listener().accept()); caller.socket().valid()) {
            Handshake::reject(caller, why);
        }
    }
    if (!spare_.valid()) {
        spare_ = Socket::open(AF_UNIX, SOCK_DGRAM);
    }
    if (accepting_.want(0).ok()) {
        accept_at_ = Clock::now() + retry_delay;
    }
}

void Switchboard::dial(Link& link) {
    Result<Socket> socket = UnixPort::dial(link.identity());
    if (!socket.ok()) {
        dial_failed(link, socket.status());
        return;
    }
    Line& line = add_line(std::move(*socket));
    attach(line, link);
    line.handshake.emplace(own_, link.address, line.channel);
    flush(line);
}

/// `why` is again where the peer is alive but has not answered.
void Switchboard::dial_failed(Link& link, const Status& why) {
    link.dial_at_ = Clock::now() + retry_delay;
    if (why.is_again()) {
        return;
    }
    if (why.code() == WEFT_ERR_LIMIT || why.code() == WEFT_ERR_NO_MEMORY) {
        // A peer that is in use is not given up over a shortage that may pass.
        const bool freeing = close_least_used() && ++link.failed_dials_ < most_failed_dials;
        if (freeing || (link.established && port_.is_alive(link.identity()))) {
            return;
        }
    }
    lose(link, why);
}

Line& Switchboard::add_line(Socket socket) {
    return lines_.emplace_back(loop_, std::move(socket), [this](Line& line) { serve(line); });
}

void Switchboard::attach(Line& line, Link& link) {
    line.link = &link;
    ++link.lines_;
}

void Switchboard::remove_line(Line& line) {
    Link* link = line.link;
    lines_.remove_if([&](const Line& other) { return &other == &line; });
    if (link != nullptr) {
        --link->lines_;
        if (link->sender_ == &line) {
            link->sender_ = nullptr;
        }
        pump(*link);
    }
}

// ---- Using them

void Switchboard::serve(Line& line) {
    for (int turn = 0; turn < frames_per_turn; ++turn) {
        Result<wire::Frame> frame = line.channel.receive();
        if (frame.status().is_again()) {
            break;
        }
        if (const Status taken = frame.ok() ? take_frame(line, *frame) : frame.status();
            !taken.ok()) {
            line_ended(line, taken);
            return;
        }
    }
    flush(line);
}

Status Switchboard::take_frame(Line& line, wire::Frame& frame) {
    if (line.state == State::greeting) {
        WEFT_TRY(line.handshake->receive(frame, line.channel));
        if (line.handshake->state() == Handshake::State::done) {
            open_line(line);
        }
        return {};
    }
    if (line.state == State::closed) {
        return wire::malformed("frame after its goodbye");
    }
    if (frame.type == wire::Type::bye) {
        say_bye(line);
        line.state = State::closed;
        return {};
    }
    line.last_used = Clock::now();
    return listener_.frame_arrived(*line.link, frame);
}

void Switchboard::open_line(Line& line) {
    if (line.link == nullptr) {
        attach(line, link_to(line.handshake->peer()));
    }
    Link& link = *line.link;
    line.state = State::open;
    line.last_used = Clock::now();
    line.channel.trust();
    link.failed_dials_ = 0;
    if (!std::exchange(link.established, true)) {
        link.info.neighbour = true;
        link.info.process = UnixPort::process_of(line.channel.socket());
        // Both, since some sandboxes give every peer the caller's number, and a token can be
        // echoed.
        link.info.same_process =
            link.info.process == getpid() && line.handshake->peer_process() == process_token();
        listener_.link_established(link);
    }
    line.handshake.reset();
    pump(link);
}

void Switchboard::line_ended(Line& line, const Status& why) {
    Link* link = line.link;
    const State state = line.state;
    const bool hung_up = why.code() == WEFT_ERR_PEER_LOST;
    if (link != nullptr && state != State::greeting && !(state == State::closed && hung_up)) {
        if (!hung_up) {
            log_.write(WEFT_LOG_WARN, "wire-up: dropped ", describe_address(link->address), ": ",
                       why.message());
        }
        lose(*link, why);
        return;
    }
    remove_line(line);
    if (link == nullptr) {
        log_.write(hung_up ? WEFT_LOG_DEBUG : WEFT_LOG_WARN,
                   "wire-up: dropped a caller: ", why.message());
    } else if (state == State::greeting) {
        // A peer hangs up on a caller that was too slow. If it has died, the next dial is refused.
        const bool retry = hung_up && ++link->failed_dials_ < most_failed_dials;
        dial_failed(*link, retry ? Status::again() : why);
    }
}

void Switchboard::say_bye(Line& line) {
    if (line.state == State::open) {
        line.channel.queue(wire::frame(wire::Type::bye));
        line.state = State::closing;
        flush(line);
    }
}

void Switchboard::flush(Line& line) {
    const Channel::Flushed flushed = line.channel.flush();
    if (flushed == Channel::Flushed::all && line.state == State::closed) {
        shutdown(line.channel.socket().get(), SHUT_WR);
    }
    const bool watched =
        line.watch.want(flushed == Channel::Flushed::socket_full ? EPOLLIN | EPOLLOUT : EPOLLIN)
            .ok();
    line.flush_at =
        flushed == Channel::Flushed::congested || !watched ? Clock::now() + retry_delay : never;
}

void Switchboard::pump(Link& link) {
    if (link.outbox_.empty()) {
        return;
    }
    if (link.sender_ == nullptr) {
        const auto open = std::find_if(lines_.begin(), lines_.end(), [&](const Line& line) {
            return line.link == &link && line.state == State::open;
        });
        link.sender_ = open == lines_.end() ? nullptr : &*open;
    }
    if (link.sender_ == nullptr || link.sender_->state != State::open) {
        return;
    }
    for (wire::Frame& frame : std::exchange(link.outbox_, {})) {
        link.sender_->channel.queue(std::move(frame));
    }
    link.sender_->last_used = Clock::now();
    flush(*link.sender_);
}

void Switchboard::lose(Link& link, const Status& why) {
    // What the peer said on its other channels, before it went, still counts.
    for (Line& line : lines_) {
        const bool heard = line.link == &link && line.state != State::greeting;
        for (int turn = 0; heard && why.code() == WEFT_ERR_PEER_LOST && turn < 1024; ++turn) {
            Result<wire::Frame> frame = line.channel.receive();
            if (!frame.ok() || !take_frame(line, *frame).ok()) {
                break;
            }
        }
    }
    lines_.remove_if([&](const Line& line) { return line.link == &link; });
    link.sender_ = nullptr;
    listener_.link_lost(link, why);
    links_.erase(Identity(link.identity()));
}

// ---- What happens with time

Instant Switchboard::tick() {
    const Instant now = Clock::now();
    if (now >= accept_at_) {
        accept_at_ = accepting_.want(EPOLLIN).ok() ? never : now + retry_delay;
    }
    // Lines twice: ending one may call for a dial, and dialling makes one that has a deadline.
    tend_lines(now);
    const Instant links_due = tend_links(now);
    return std::min({accept_at_, links_due, tend_lines(now)});
}

Instant Switchboard::tend_lines(Instant now) {
    for (std::size_t open = count_lines(State::open); open > max_channels_; --open) {
        close_least_used();
    }
    // Past the cap, callers that have yet to prove themselves go, oldest first. Real ones call
    // again.
    auto strangers = static_cast<std::size_t>(std::count_if(
        lines_.begin(), lines_.end(), [](const Line& line) { return line.link == nullptr; }));
    Instant next = never;
    for (auto entry = lines_.begin(); entry != lines_.end();) {
        Line& line = *entry++;
        if (now >= line.flush_at) {
            flush(line);
        }
        // A caller that has sent its proof waits on: the callee may count the channel as open.
        const bool may_expire = line.state == State::greeting &&
                                line.handshake->state() != Handshake::State::await_welcome;
        const Instant due = line.last_used + (may_expire ? handshake_timeout_ : idle_time_);
        const bool crowded =
            line.link == nullptr && strangers-- > std::max<std::size_t>(max_channels_, 64);
        if (may_expire && (now >= due || crowded)) {
            log_.write(WEFT_LOG_INFO, "wire-up: a handshake took too long");
            remove_line(line);
            next = now;
            continue;
        }
        if (line.state == State::open && now >= due) {
            say_bye(line);
        }
        next =
            std::min({next, line.flush_at, may_expire || line.state == State::open ? due : never});
    }
    return next;
}

Instant Switchboard::tend_links(Instant now) {
    const bool probing = now >= probe_at_;
    if (probing) {
        probe_at_ = now + probe_interval;
    }
    std::size_t dialling = count_lines(State::greeting);
    Instant next = never;
    for (auto entry = links_.begin(); entry != links_.end();) {
        Link& link = entry++->second;
        if (link.lines_ > 0) {
            continue;
        }
        const bool wanted = !link.established || !link.outbox_.empty();
        next = std::min(next, wanted ? std::max(link.dial_at_, now + retry_delay) : probe_at_);
        if (wanted && now >= link.dial_at_ && dialling++ < max_channels_) {
            dial(link);
        } else if (probing && link.established && !port_.is_alive(link.identity())) {
            lose(link,
                 Status::error(WEFT_ERR_PEER_LOST, "its process has ended or closed its context"));
        }
    }
    return next;
}

bool Switchboard::close_least_used() {
    Line* least = nullptr;
    for (Line& line : lines_) {
        if (line.state == State::open && (least == nullptr || line.last_used < least->last_used)) {
            least = &line;
        }
    }
    if (least != nullptr) {
        say_bye(*least);
    }
    return least != nullptr;
}

std::size_t Switchboard::count_lines(Line::State state) const {
    return static_cast<std::size_t>(
        std::count_if(lines_.begin(), lines_.end(), [&](const Line& line) {
            return line.link != nullptr && line.state == state;
        }));
}

} // namespace weft
