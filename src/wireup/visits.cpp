#include "wireup/visits.hpp"

#include "wireup/survive.hpp"

#include <system_error>

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr Duration resolution_look = 2ms;
constexpr Duration redial_delay = 50ms;

} // namespace

void Visits::begin(const Request& request) {
    if (!pairings_.is_attached(request.worker)) {
        return;
    }
    std::list<Visit> made(1);
    Visit& visit = made.front();
    visit.request = request;
    visit.resolution = std::make_shared<Resolution>();
    const auto resolve = [resolution = visit.resolution, place = request.place] {
        try {
            resolution->places = place.resolve();
        } catch (const std::bad_alloc&) {
            // `advance` tells by the places.
        }
        resolution->done = true;
    };
    try {
        if (Place::parse_ip(request.place.host)) {
            resolve();
        } else {
            start_thread("weft-resolver", resolve).detach();
        }
    } catch (const std::system_error& error) {
        visit.outcome = system_error("start a thread", error.code().value());
    }
    visits_.splice(visits_.end(), made);
}

void Visits::cancel(std::uint32_t worker) {
    visits_.remove_if([&](const Visit& visit) { return visit.request.worker == worker; });
}

Instant Visits::tick(Instant now) {
    Instant next = never;
    visits_.remove_if([&](Visit& visit) {
        tend(visit, now, next);
        const Request& request = visit.request;
        const Status& status = visit.outcome;
        if (status.is_again()) {
            next = std::min(next, request.deadline);
            return false;
        }
        request.mailbox->post(mail::Visited{
            request.report, status.ok()
                                ? Result<PackedAddress>(visit.server)
                                : Status::error(status.code(), "cannot connect to ",
                                                request.place.text(), ": ", status.message())});
        return true;
    });
    return next;
}

void Visits::tend(Visit& visit, Instant now, Instant& next) {
    if (visit.outcome.is_again() && !visit.has_thrown) {
        visit.has_thrown = !survive(log_, [&] {
            Status status = advance(visit, now, next);
            const bool is_late = status.is_again() && now >= visit.request.deadline;
            visit.outcome = is_late ? timed_out(visit) : std::move(status);
        });
    }
    if (visit.has_thrown) {
        visit.call.reset();
        visit.outcome = out_of_memory();
    }
}

Status Visits::advance(Visit& visit, Instant now, Instant& next) {
    if (!visit.resolution->done) {
        next = std::min(next, now + resolution_look);
        return Status::again();
    }
    if (const Status& resolved = visit.resolution->places.status(); !resolved.ok()) {
        return resolved.is_again() ? out_of_memory() : resolved;
    }
    if (visit.meeting == nullptr) {
        WEFT_TRY(call(visit, now, next));
    }
    return visit.meeting->value_or(Status::again());
}

Status Visits::call(Visit& visit, Instant now, Instant& next) {
    if (!visit.call && now >= visit.call_at) {
        Call::Plan plan;
        plan.own = own_;
        plan.callee = visit.request.secret;
        plan.purpose.kind = wire::Purpose::visit;
        plan.places = *visit.resolution->places;
        plan.peer_timeout = peer_timeout_;
        plan.times_out = false;
        visit.call.emplace(loop_, std::move(plan));
    }
    const Instant due = visit.call ? visit.call->tick(now) : visit.call_at;
    if (!visit.call || !visit.call->outcome) {
        next = std::min(next, due);
        return Status::again();
    }
    const Result<Greeted> greeted = std::move(*visit.call->outcome);
    visit.call.reset();
    if (greeted.status().code() == WEFT_ERR_PEER_LOST && visit.request.waits) {
        visit.last_refusal = greeted.status().message();
        visit.call_at = now + redial_delay;
        next = std::min(next, visit.call_at);
        return Status::again();
    }
    WEFT_TRY(greeted.status());
    visit.server = greeted->handshake.peer();
    switchboard_.link_to(visit.server).listener = greeted->place;
    visit.meeting = pairings_.connect_and_watch(visit.request.worker, visit.server);
    return {};
}

Status Visits::timed_out(const Visit& visit) {
    std::string stage = visit.last_refusal;
    if (!visit.resolution->done) {
        stage = "the name service has not answered";
    } else if (visit.meeting != nullptr) {
        stage = "the listener answered, and then its worker could not be reached";
    } else if (visit.call && stage.empty()) {
        stage = visit.call->report();
    }
    return Status::error(WEFT_ERR_TIMED_OUT, "the time is up (", stage, ")");
}

} // namespace weft
