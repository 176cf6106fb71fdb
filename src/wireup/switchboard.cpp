#include "wireup/switchboard.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "wireup/address.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

namespace weft {
namespace {

using State = Line::State;

/// How many channels are closed, at most, to free a descriptor for one call.
constexpr unsigned most_failed_dials = 25;
/// From one channel at a time, so that it cannot keep the service thread to itself.
constexpr int frames_per_turn = 64;
/// A peer that is stopped has 256 look-ups unanswered at most, and an offer for each pair of
/// workers.
constexpr std::size_t most_unread_answers = std::size_t{64} << 20;

} // namespace

Line::Line(Switchboard& switchboard, Channel proved, Link& its_link)
    : channel(std::move(proved)),
      watch(switchboard.loop_, channel.socket().get(),
            [this, &switchboard] { switchboard.attempt(link, [&] { switchboard.serve(*this); }); }),
      link(its_link) {}

Switchboard::Switchboard(const PackedAddress& own, UnixPort port, const Interfaces& interfaces,
                         const EventLoop& loop, const Settings& settings, const Log& log,
                         Observer& observer)
    : own_(own), port_(std::move(port)), interfaces_(interfaces), loop_(loop), log_(log),
      observer_(observer), max_channels_(settings["WEFT_MAX_CHANNELS"].number),
      idle_time_(settings.duration("WEFT_CHANNEL_IDLE_TIME")),
      handshake_timeout_(settings.duration("WEFT_HANDSHAKE_TIMEOUT")),
      peer_timeout_(settings.duration("WEFT_PEER_TIMEOUT")) {}

Link& Switchboard::link_to(const PackedAddress& address) {
    return link_to(identity_of(address.secret), address);
}

Link& Switchboard::link_to(const Identity& identity, const PackedAddress& address) {
    const auto [entry, added] = links_.try_emplace(identity);
    if (added) {
        begin_link(entry->second, identity, address);
    }
    return entry->second;
}

void Switchboard::begin_link(Link& link, const Identity& identity, const PackedAddress& address) {
    link.address = address;
    link.info.context = identity;
    link.epoch_ = random_value<std::uint64_t>() | 1U;
}

void Switchboard::send(Link& link, wire::Frame frame) {
    attempt(link, [&] {
        link.outbox_answers_ += wire::answer_weight(frame.type, frame.parcel.bytes.size());
        link.outbox_.push_back(std::move(frame));
        pump(link);
    });
}

void Switchboard::send(Link& link, wire::Type type, std::uint32_t lease) {
    attempt(link, [&] { send(link, wire::frame(type, lease)); });
}

// ---- Making channels

Call::Plan Switchboard::plan_call(const Link& link) const {
    std::vector<Place> places = advertised_places(link.address);
    // An address that this host has too, like that of a container bridge, most likely leads here.
    std::stable_partition(places.begin(), places.end(), [this](const Place& place) {
        const std::vector<Place>& own = interfaces_.outward;
        return std::find(own.begin(), own.end(), place.at_port(0)) == own.end();
    });
    if (const std::optional<Place>& known = link.place ? link.place : link.listener) {
        std::erase(places, *known);
        places.insert(places.begin(), *known);
    }
    Call::Plan plan;
    plan.own = own_;
    plan.callee = link.address.secret;
    plan.places = std::move(places);
    plan.peer_timeout = peer_timeout_;
    return plan;
}

void Switchboard::dial(Link& link) {
    Call::Plan plan = plan_call(link);
    plan.on_this_host = !link.established || link.info.neighbour;
    if (link.info.neighbour) {
        plan.places.clear();
    } else if (link.place) {
        // That one alone, since a refusal there means death whatever the others do.
        plan.places = {*link.place};
        plan.places_proven = true;
    }
    link.wants_trial_ = false;
    link.call_ = std::make_unique<Call>(loop_, std::move(plan));
    ++young_calls_;
}

void Switchboard::call_ended(Link& link, Result<Greeted> outcome) {
    link.call_.reset();
    if (outcome.ok()) {
        add_line(std::move(*outcome));
        return;
    }
    link.dial_at_ = Clock::now() + shortage_delay;
    if (link.lines_ > 0) {
        return; // If the peer has died, they will show it.
    }
    const Status& why = outcome.status();
    if (wire::is_shortage(why) && close_least_used() && ++link.failed_dials_ < most_failed_dials) {
        return;
    }
    // A peer that is in use is not given up over a shortage that may pass.
    if (!wire::is_shortage(why) ||
        (link.info.neighbour ? !port_.is_alive(link.identity()) : link.streams.empty())) {
        lose(link, why);
    } else if (!std::exchange(link.has_warned_of_shortage_, true)) {
        log_.write(WEFT_LOG_WARN, "wire-up: new keys and workers of ",
                   describe_address(link.address), " have to wait: ", why.message());
    }
}

void Switchboard::add_line(Greeted greeted) {
    Link& link = link_to(greeted.handshake.peer_identity(), greeted.handshake.peer());
    attempt(link, [&] { attach_line(link, greeted); });
}

void Switchboard::attach_line(Link& link, Greeted& greeted) {
    Line& line = lines_.emplace_back(*this, std::move(greeted.channel), link);
    ++link.lines_;
    line.channel.trust();
    line.channel.queue(
        wire::frame(wire::Type::epochs, wire::Epochs{link.epoch_, link.peer_epoch_}));
    link.failed_dials_ = 0;
    if (greeted.place) {
        link.place = greeted.place;
        link.through_listener_ |= link.place == link.listener;
    } else {
        link.has_called_ = true;
        link.through_listener_ |= greeted.handshake.at_listener();
    }
    if (!std::exchange(link.established, true)) {
        link.info.neighbour = greeted.on_this_host;
        link.info.process = link.info.neighbour ? UnixPort::process_of(line.channel.socket()) : 0;
        // Both, since some sandboxes give every peer the caller's number, and a token can be
        // echoed.
        link.info.same_process =
            link.info.process == getpid() && greeted.handshake.peer_process() == process_token();
        if (link.place) {
            log_.write(WEFT_LOG_DEBUG, "wire-up: reached ", describe_address(link.address), " at ",
                       link.place->text());
        }
        observer_.link_established(link);
    }
    flush(line);
    pump(link);
}

void Switchboard::remove_line(Line& line) {
    Link& link = line.link;
    if (link.sender_ == &line) {
        link.sender_ = nullptr;
    }
    lines_.remove_if([&](const Line& other) { return &other == &line; });
    --link.lines_;
    link.heard_at_ = Clock::now();
    pump(link);
}

// ---- Using them

void Switchboard::serve(Line& line) {
    for (int turn = 0; turn < frames_per_turn && !line.link.is_lost_; ++turn) {
        Result<wire::Frame> frame = line.channel.receive();
        if (frame.status().is_again()) {
            break;
        }
        if (Status taken = frame.ok() ? take_frame(line, *frame) : frame.status(); !taken.ok()) {
            line_ended(line, std::move(taken));
            return;
        }
    }
    flush(line);
}

Status Switchboard::take_frame(Line& line, wire::Frame& frame) {
    if (line.state == State::closed) {
        return wire::malformed("frame after its goodbye");
    }
    if (frame.type == wire::Type::bye) {
        say_bye(line);
        line.state = State::closed;
        return {};
    }
    if (frame.type == wire::Type::epochs) {
        return compare_epochs(line.link, frame.parcel);
    }
    line.last_used = Clock::now();
    WEFT_TRY(observer_.frame_arrived(line.link, frame));
    return check_answers_are_read(line.link);
}

Status Switchboard::check_answers_are_read(const Link& link) {
    const std::size_t queued = link.sender_ == nullptr ? 0 : link.sender_->channel.unsent_answers();
    if (link.outbox_answers_ + queued <= most_unread_answers) {
        return {};
    }
    return Status::error(WEFT_ERR_LIMIT, "it has left more than the limit of ",
                         format_bytes(most_unread_answers), " of wire-up answers unread");
}

Status Switchboard::compare_epochs(Link& link, Parcel& parcel) {
    wire::Epochs theirs{};
    if (!parcel.take(theirs) || theirs.sender == 0) {
        return wire::malformed("epoch");
    }
    if (theirs.receiver != 0 && theirs.receiver != link.epoch_) {
        return Status::error(
            WEFT_ERR_PROTOCOL,
            "it has not heard that its earlier connection was given up (try again)");
    }
    if (link.peer_epoch_ != 0 && link.peer_epoch_ != theirs.sender) {
        return Status::error(WEFT_ERR_PROTOCOL, "it has given up this connection");
    }
    link.peer_epoch_ = theirs.sender;
    return {};
}

void Switchboard::line_ended(Line& line, Status why) {
    const bool hung_up = why.code() == WEFT_ERR_PEER_LOST;
    if (line.state == State::closed && hung_up) {
        remove_line(line);
        return;
    }
    if (!hung_up) {
        log_.write(WEFT_LOG_WARN, "wire-up: dropped ", describe_address(line.link.address), ": ",
                   why.message());
    }
    lose(line.link, std::move(why));
}

void Switchboard::say_bye(Line& line) {
    if (line.state == State::open) {
        attempt(line.link, [&] { line.channel.queue(wire::frame(wire::Type::bye)); });
        line.state = State::closing;
        flush(line);
    }
}

/// Finds out, once, whether a peer that has called can be called too, so that its lines may close.
void Switchboard::call_back(Link& link) {
    if (!link.place && !link.through_listener_ && !link.streams.empty() &&
        !std::exchange(link.called_back_, true)) {
        link.wants_trial_ = true;
    }
}

void Switchboard::flush(Line& line) {
    attempt(line.link, [&] {
        const Channel::Flushed flushed = line.channel.flush();
        if (flushed == Channel::Flushed::all && line.state == State::closed) {
            shutdown(line.channel.socket().get(), SHUT_WR);
        }
        const bool is_full = flushed == Channel::Flushed::socket_full;
        const bool watched = line.watch.want(is_full ? EPOLLIN | EPOLLOUT : EPOLLIN).ok();
        const bool is_short = flushed == Channel::Flushed::congested || !watched;
        line.flush_at = is_short ? Clock::now() + shortage_delay : never;
    });
}

void Switchboard::pump(Link& link) {
    if (link.outbox_.empty()) {
        return;
    }
    if (link.sender_ == nullptr) {
        const auto open = std::find_if(lines_.begin(), lines_.end(), [&](const Line& line) {
            return &line.link == &link && line.state == State::open;
        });
        link.sender_ = open == lines_.end() ? nullptr : &*open;
    }
    if (link.sender_ == nullptr || link.sender_->state != State::open) {
        return;
    }
    link.outbox_answers_ = 0;
    for (wire::Frame& frame : std::exchange(link.outbox_, {})) {
        link.sender_->channel.queue(std::move(frame));
    }
    link.sender_->last_used = Clock::now();
    flush(*link.sender_);
}

void Switchboard::lose(Link& link, Status why) {
    // What the peer said on its other channels, before it went, still counts.
    for (Line& line : lines_) {
        const bool heard = &line.link == &link && why.code() == WEFT_ERR_PEER_LOST;
        for (int turn = 0; heard && !link.is_lost_ && turn < 1024; ++turn) {
            Result<wire::Frame> frame = line.channel.receive();
            if (!frame.ok() || !take_frame(line, *frame).ok()) {
                break;
            }
        }
    }
    link.is_lost_ = has_lost_ = true;
    link.loss_ = std::move(why);
}

bool Switchboard::close_least_used() {
    Line* least = nullptr;
    for (Line& line : lines_) {
        if (!line.link.may_close_lines()) {
            call_back(line.link);
        } else if (line.state == State::open &&
                   (least == nullptr || line.last_used < least->last_used)) {
            least = &line;
        }
    }
    if (least != nullptr) {
        say_bye(*least);
    }
    return least != nullptr;
}

} // namespace weft
