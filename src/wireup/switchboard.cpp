#include "wireup/switchboard.hpp"

#include "base/system.hpp"
#include "base/text.hpp"
#include "wireup/address.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;
using State = Line::State;

/// How often neighbours without a channel are probed: well within the 2 s in which a death is
/// reported.
constexpr Duration probe_interval = 500ms;
constexpr Duration retry_delay = 20ms;
/// How many channels are closed, at most, to free a descriptor for one call.
constexpr unsigned most_failed_dials = 25;
/// From one channel at a time, so that it cannot keep the service thread to itself.
constexpr int frames_per_turn = 64;

} // namespace

Switchboard::Switchboard(const PackedAddress& own, UnixPort port, const Interfaces& interfaces,
                         const EventLoop& loop, const Settings& settings, const Log& log,
                         Observer& observer)
    : own_(own), port_(std::move(port)), interfaces_(interfaces), loop_(loop), log_(log),
      observer_(observer), max_channels_(settings["WEFT_MAX_CHANNELS"].number),
      idle_time_(settings.duration("WEFT_CHANNEL_IDLE_TIME")),
      handshake_timeout_(settings.duration("WEFT_HANDSHAKE_TIMEOUT")),
      peer_timeout_(settings.duration("WEFT_PEER_TIMEOUT")) {}

Link& Switchboard::link_to(const PackedAddress& address) {
    const Identity identity = identity_of(address.secret);
    const auto [entry, added] = links_.try_emplace(identity);
    if (added) {
        entry->second.address = address;
        entry->second.info.context = identity;
        entry->second.epoch_ = random_value<std::uint64_t>() | 1U;
    }
    return entry->second;
}

void Switchboard::send(Link& link, wire::Frame frame) {
    link.outbox_.push_back(std::move(frame));
    pump(link);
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

bool Switchboard::call_ended(Link& link, Result<Greeted> outcome) {
    link.call_.reset();
    if (outcome.ok()) {
        add_line(std::move(*outcome));
        return true;
    }
    link.dial_at_ = Clock::now() + retry_delay;
    if (link.lines_ > 0) {
        return true; // If the peer has died, they will show it.
    }
    if (wire::is_shortage(outcome.status())) {
        // A peer that is in use is not given up over a shortage that may pass.
        const bool freeing = close_least_used() && ++link.failed_dials_ < most_failed_dials;
        const bool in_use =
            link.info.neighbour ? port_.is_alive(link.identity()) : !link.streams.empty();
        if (freeing || in_use) {
            return true;
        }
    }
    lose(link, outcome.status());
    return false;
}

void Switchboard::add_line(Greeted greeted) {
    Link& link = link_to(greeted.handshake.peer());
    Line& line = lines_.emplace_back(loop_, std::move(greeted.channel), link,
                                     [this](Line& ready) { serve(ready); });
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
    return observer_.frame_arrived(line.link, frame);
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

void Switchboard::line_ended(Line& line, const Status& why) {
    const bool hung_up = why.code() == WEFT_ERR_PEER_LOST;
    if (line.state == State::closed && hung_up) {
        remove_line(line);
        return;
    }
    if (!hung_up) {
        log_.write(WEFT_LOG_WARN, "wire-up: dropped ", describe_address(line.link.address), ": ",
                   why.message());
    }
    lose(line.link, why);
}

void Switchboard::say_bye(Line& line) {
    if (line.state == State::open) {
        line.channel.queue(wire::frame(wire::Type::bye));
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
            return &line.link == &link && line.state == State::open;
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
        const bool heard = &line.link == &link;
        for (int turn = 0; heard && why.code() == WEFT_ERR_PEER_LOST && turn < 1024; ++turn) {
            Result<wire::Frame> frame = line.channel.receive();
            if (!frame.ok() || !take_frame(line, *frame).ok()) {
                break;
            }
        }
    }
    lines_.remove_if([&](const Line& line) { return &line.link == &link; });
    link.sender_ = nullptr;
    observer_.link_lost(link, why);
    links_.erase(Identity(link.identity()));
}

// ---- What happens with time

Instant Switchboard::tick() {
    const Instant now = Clock::now();
    // Lines twice: one may ask for a call, and a call may end in a line that has a deadline.
    tend_lines(now);
    const Instant links_due = tend_links(now);
    return std::min(links_due, tend_lines(now));
}

Instant Switchboard::tend_lines(Instant now) {
    auto open = static_cast<std::size_t>(std::count_if(
        lines_.begin(), lines_.end(), [](const Line& line) { return line.state == State::open; }));
    while (open > max_channels_ && close_least_used()) {
        --open;
    }
    Instant next = never;
    for (Line& line : lines_) {
        if (now >= line.flush_at) {
            flush(line);
        }
        const Instant idle_at = line.last_used + idle_time_;
        if (line.state == State::open && now < idle_at) {
            next = std::min(next, idle_at);
        } else if (line.link.may_close_lines()) {
            say_bye(line);
        } else {
            call_back(line.link);
        }
        next = std::min(next, line.flush_at);
    }
    return next;
}

Instant Switchboard::tend_links(Instant now) {
    const bool probing = now >= probe_at_;
    if (probing) {
        probe_at_ = now + probe_interval;
    }
    young_calls_ = static_cast<std::size_t>(
        std::count_if(links_.begin(), links_.end(), [&](const auto& entry) {
            const Call* call = entry.second.call_.get();
            return call != nullptr && now < call->began_at() + handshake_timeout_;
        }));
    Instant next = never;
    for (auto entry = links_.begin(); entry != links_.end();) {
        Link& link = entry++->second;
        const bool remote = link.established && !link.info.neighbour;
        if ((remote && !listen_for_host(link, now)) || !tend_call(link, now, next)) {
            continue;
        }
        if (link.established && !link.info.neighbour) {
            next = std::min(next, link.listen_at_);
        } else if (link.established && link.lines_ == 0 && link.call_ == nullptr) {
            next = std::min(next, probe_at_);
            if (probing && !port_.is_alive(link.identity())) {
                lose(link, Status::error(WEFT_ERR_PEER_LOST,
                                         "its process has ended or closed its context"));
            }
        }
    }
    return next;
}

bool Switchboard::tend_call(Link& link, Instant now, Instant& next) {
    const auto wants_call = [&link] {
        const bool unwatched = !link.info.neighbour && link.streams.empty();
        return link.call_ == nullptr &&
               (link.wants_trial_ || (link.lines_ == 0 && (unwatched || !link.outbox_.empty())));
    };
    if (wants_call() && now >= link.dial_at_ && (link.doubted_ || young_calls_ < max_channels_)) {
        dial(link);
    }
    if (link.call_ != nullptr) {
        const Instant due = link.call_->tick(now);
        if (!link.call_->outcome) {
            next = std::min(next, due);
        } else if (!call_ended(link, std::move(*link.call_->outcome))) {
            return false;
        }
    }
    if (wants_call()) {
        next = std::min(next, std::max(link.dial_at_, now + retry_delay));
    }
    return true;
}

bool Switchboard::listen_for_host(Link& link, Instant now) {
    if (now < link.listen_at_) {
        return true;
    }
    Instant& heard = link.heard_at_;
    for (const Line& line : lines_) {
        heard = &line.link == &link ? std::max(heard, last_heard(line.channel.socket())) : heard;
    }
    for (const std::shared_ptr<const Socket>& stream : link.streams) {
        heard = std::max(heard, last_heard(*stream));
    }
    if (link.call_ != nullptr) {
        heard = std::max(heard, link.call_->heard_at());
    }
    if (link.doubted_ && now >= heard + peer_timeout_) {
        lose(link, Status::error(WEFT_ERR_TIMED_OUT, "its host has been silent for ",
                                 format_time(static_cast<double>((now - heard).count())),
                                 " (WEFT_PEER_TIMEOUT)"));
        return false;
    }
    // The kernel probes ever more rarely on a connection whose reader has stopped. So before the
    // time is up, a new one gives the host a chance to answer.
    const Duration last_chance = peer_timeout_ / 4;
    const Instant doubt_at = heard + peer_timeout_ - last_chance;
    link.doubted_ = now >= doubt_at;
    link.wants_trial_ |= link.doubted_ && link.place && link.call_ == nullptr;
    link.listen_at_ = link.doubted_ ? now + last_chance : doubt_at;
    return true;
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
