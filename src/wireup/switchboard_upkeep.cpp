// The part of `Switchboard` that acts as time passes: it dials, closes idle channels, looks for
// signs of life, and takes lost links down.
#include "wireup/switchboard.hpp"

#include "base/text.hpp"

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;
using State = Line::State;

/// How often neighbours without a channel are probed: well within the 2 s in which a death is
/// reported.
constexpr Duration probe_interval = 500ms;
/// A dropped neighbour cannot say that its copies have ended, and may not know that it is dropped.
constexpr Duration patience_for_copies = 10s;

} // namespace

Instant Switchboard::tick() {
    const Instant now = Clock::now();
    // Lines twice: one may ask for a call, and a call may end in a line that has a deadline.
    tend_lines(now);
    const Instant links_due = tend_links(now);
    const Instant lines_due = tend_lines(now);
    if (has_lost_) {
        remove_lost_links();
    }
    return std::min({links_due, lines_due, has_lost_ ? now + shortage_delay : never});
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
    for (auto& entry : links_) {
        Link& link = entry.second;
        if (link.established && !link.info.neighbour) {
            attempt(link, [&] { listen_for_host(link, now); });
        }
        attempt(link, [&] { next = std::min(next, tend_call(link, now)); });
        attempt(link, [&] { next = std::min(next, look_for_life(link, probing)); });
    }
    return next;
}

Instant Switchboard::look_for_life(Link& link, bool probing) {
    if (link.established && !link.info.neighbour) {
        return link.listen_at_;
    }
    if (!link.established || link.lines_ > 0 || link.call_ != nullptr) {
        return never;
    }
    if (probing && !port_.is_alive(link.identity())) {
        lose(link,
             Status::error(WEFT_ERR_PEER_LOST, "its process has ended or closed its context"));
    }
    return probe_at_;
}

Instant Switchboard::tend_call(Link& link, Instant now) {
    const auto wants_call = [&link] {
        const bool unwatched = !link.established || (!link.info.neighbour && link.streams.empty());
        return link.call_ == nullptr &&
               (link.wants_trial_ || (link.lines_ == 0 && (unwatched || !link.outbox_.empty())));
    };
    if (wants_call() && now >= link.dial_at_ && (link.doubted_ || young_calls_ < max_channels_)) {
        dial(link);
    }
    if (link.call_ != nullptr) {
        if (const Instant due = link.call_->tick(now); !link.call_->outcome) {
            return due;
        }
        call_ended(link, std::move(*link.call_->outcome));
    }
    return wants_call() ? std::max(link.dial_at_, now + shortage_delay) : never;
}

void Switchboard::listen_for_host(Link& link, Instant now) {
    if (now < link.listen_at_) {
        return;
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
        return;
    }
    // The kernel probes ever more rarely on a connection whose reader has stopped. So before the
    // time is up, a new one gives the host a chance to answer.
    const Duration last_chance = peer_timeout_ / 4;
    const Instant doubt_at = heard + peer_timeout_ - last_chance;
    link.doubted_ = now >= doubt_at;
    link.wants_trial_ |= link.doubted_ && link.place && link.call_ == nullptr;
    link.listen_at_ = link.doubted_ ? now + last_chance : doubt_at;
}

void Switchboard::remove_lost_links() {
    has_lost_ = false;
    for (auto entry = links_.begin(); entry != links_.end();) {
        const auto current = entry++;
        Link& link = current->second;
        if (!link.is_lost_) {
            continue;
        }
        bool is_down = false;
        survive(log_, [&] { is_down = take_down(link); });
        if (!is_down) {
            has_lost_ = true;
        } else if (link.loss_.ok() && link.info.neighbour) {
            // It lives, and may have had no channel whose end would tell it. A new epoch does.
            const Link old = std::exchange(link, {});
            begin_link(link, old.identity(), old.address);
            link.info.neighbour = true;
            link.dial_at_ = Clock::now() + shortage_delay;
        } else {
            links_.erase(current);
        }
    }
}

bool Switchboard::take_down(Link& link) {
    link.call_.reset();
    link.sender_ = nullptr;
    lines_.remove_if([&](const Line& line) { return &line.link == &link; });
    // The news of the loss frees buffers and regions, which a living neighbour may be copying into.
    if (!observer_.shut_out(link) && port_.is_alive(link.identity())) {
        link.copies_end_by_ = std::min(link.copies_end_by_, Clock::now() + patience_for_copies);
        if (Clock::now() < link.copies_end_by_) {
            return false;
        }
        log_.write(WEFT_LOG_WARN, "wire-up: a neighbour that has been dropped is still in the "
                                  "middle of an access to a region, which may yet land");
    }
    observer_.link_lost(link, link.loss_.ok() ? out_of_memory() : link.loss_);
    return true;
}

} // namespace weft
