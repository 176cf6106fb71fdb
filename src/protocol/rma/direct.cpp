#include "protocol/rma/direct.hpp"

#include "protocol/rma/detour.hpp"
#include "protocol/rma/selection.hpp"
#include "protocol/staging.hpp"

#include <algorithm>
#include <optional>

namespace weft {
namespace {

Status hand_over(const Run& run, std::span<const Segment> segments, bool more,
                 Completion& completion) {
    RemoteRegion& region = *run.region;
    const Inside inside(region.gate);
    if (!inside) [[unlikely]] {
        return closed_gate(*run.connection, region);
    }
    std::optional<Inside> inside_local;
    if (run.local_gate != nullptr && !inside_local.emplace(*run.local_gate)) [[unlikely]] {
        return run.local_gate->refusal();
    }
    Gate* gate = run.local_gate != nullptr ? run.local_gate : &region.gate;
    RemoteMemory* remote =
        run.borrowed != nullptr ? run.borrowed : region.imports[run.slot].memory.get();
    Registration* registration =
        run.registrations == nullptr
            ? nullptr
            : run.registrations->for_local(run.connection->engine.transports, run.slot,
                                           run.direction);
    return run.connection->lanes[run.slot].endpoint->transfer(
        run.direction, {segments, run.local, remote, gate, more, registration, run.immediate},
        completion);
}

bool fits(std::span<const Segment> segments, const Capabilities& limits) {
    return segments.size() <= limits.max_segments &&
           (limits.max_segment_length == SIZE_MAX ||
            std::all_of(segments.begin(), segments.end(), [&](const Segment& segment) {
                return segment.length <= limits.max_segment_length;
            }));
}

} // namespace

bool DirectTransfers::takes_detour(const Run& run, const Status& started) const {
    return started.failed() && detour_ != nullptr && has_detour(run, started);
}

void DirectTransfers::start(const Run& run, Joint& whole) {
    Connection& connection = *run.connection;
    const Capabilities& limits =
        connection.engine.transports.slots()[run.slot].domain->capabilities();
    if (connection.is_ready() && connection.transfers.is_idle() && fits(run.segments, limits))
        [[likely]] {
        Status started = hand_over(run, run.segments, run.more, whole);
        if (takes_detour(run, started)) [[unlikely]] {
            start_detour(*detour_, run, started, whole);
            return;
        }
        if (!started.is_again()) {
            whole.add_part(std::move(started));
            return;
        }
    }
    Request& request = requests_.take(*this);
    whole.add_part();
    request.start(run, limits, whole);
}

void DirectTransfers::Request::start(const Run& run, const Capabilities& limits,
                                     Completion& completion) {
    run_ = run;
    completion_ = &completion;
    per_call_ = limits.max_segments;
    next_ = 0;
    pieces_.clear();
    for (SegmentCursor cursor(run.segments); !cursor.at_end(); cursor.skip(pieces_.back().length)) {
        pieces_.push_back(cursor.peek(limits.max_segment_length));
    }
    begin();
    run.connection->submit(run.connection->transfers, *this);
}

bool DirectTransfers::Request::advance() {
    while (next_ < pieces_.size() && status().ok()) {
        const std::size_t count = std::min(per_call_, pieces_.size() - next_);
        Status started = hand_over(run_, std::span(pieces_).subspan(next_, count),
                                   next_ + count < pieces_.size(), *this);
        if (started.is_again()) {
            return false;
        }
        if (owner_.takes_detour(run_, started)) [[unlikely]] {
            run_.segments = std::span(pieces_).subspan(next_);
            start_detour(*owner_.detour_, run_, started, *this);
            break;
        }
        add_part(std::move(started));
        next_ += count;
    }
    complete({});
    return true;
}

void DirectTransfers::Request::finished(Status status) {
    owner_.requests_.give_back(*this);
    completion_->complete(std::move(status));
}

} // namespace weft
