#include "protocol/rma/operation.hpp"

#include "protocol/rma/selection.hpp"

#include <algorithm>

namespace weft {
namespace {

/// Between local GPU memory and the peer's mapped host memory.
Status copy_mapped(const Run& run, Completion& completion) {
    RemoteRegion& region = *run.region;
    const Inside inside(region.gate);
    if (!inside) {
        return closed_gate(*run.connection, region);
    }
    return run.connection->engine.copier->copy(
        {run.direction, run.segments, run.local, region.imports[run.slot].memory->mapped,
         mapped_memory(*run.connection, region, run.slot, run.local.device), &region.gate,
         run.more},
        completion);
}

} // namespace

RmaProtocols::RmaProtocols(Engine& engine, Inbound& inbound)
    : emulated(engine, inbound), staged(engine, direct) {}

RmaProtocols::~RmaProtocols() = default;

void RmaProtocols::start(const Run& run, RemoteKey& key, Path& path, std::uint64_t bytes,
                         Joint& whole) {
    expects_more = run.more;
    if (!path.rails.empty()) [[unlikely]] {
        striped.start(run, bytes, path, whole);
        return;
    }
    if (path.protocol_id != static_cast<std::uint8_t>(RmaProtocol::read_by_target)) {
        path.counter->add(run.segments.size(), bytes);
    }
    switch (static_cast<RmaProtocol>(path.protocol_id)) {
    case RmaProtocol::zero_copy:
    case RmaProtocol::plain_copy:
        direct.start(run, whole);
        break;
    case RmaProtocol::staged:
        staged.start(run, whole);
        break;
    case RmaProtocol::emulated:
        emulated.start(run, whole);
        break;
    case RmaProtocol::read_by_target:
        emulated.start_lending(run, key, *path.counter, whole);
        break;
    case RmaProtocol::mapped:
        whole.add_part(copy_mapped(run, whole));
        break;
    }
}

Convoy* RmaProtocols::begin_convoy(const Run& run, RemoteKey& key, Path& path) {
    // One at a time: starting the open one at each change of way would make every convoy short.
    if (open_convoy != nullptr || lone_on_gpu + in_convoys < Convoy::least_backlog ||
        path.protocol_id != static_cast<std::uint8_t>(RmaProtocol::zero_copy) ||
        !run.region->memory.on_gpu() ||
        run.connection->engine.transports.slots()[run.slot].domain->capabilities().is_adapter) {
        return nullptr;
    }
    Convoy& convoy = convoys.take(*this);
    convoy.open(run, key, path);
    return &convoy;
}

void RmaOperation::open(Connection& connection, Direction direction, const weft_op_params& params) {
    connection_ = &connection;
    direction_ = direction;
    op_ = direction == Direction::put ? WEFT_OP_PUT : WEFT_OP_GET;
    more_ = (params.flags & WEFT_MORE) != 0;
    checked_ = false;
    registrations_ = params.region == nullptr || (params.flags & WEFT_INJECT) != 0
                         ? nullptr
                         : &static_cast<Region*>(params.region)->registrations;
    length_ = 0;
    last_buffer_ = {};
}

Status RmaOperation::gather(const weft_segment& segment, const weft_op_params& params) {
    const auto start = reinterpret_cast<std::uintptr_t>(segment.buffer);
    // Asking the driver takes longer than all the rest, so one answer serves a whole allocation.
    if (segment.length > 0 && (start == 0 || !within(start - last_buffer_.begin, segment.length,
                                                     last_buffer_.end - last_buffer_.begin))) {
        WEFT_TRY(connection_->engine.locate(params, segment.buffer, segment.length, last_buffer_));
    }
    if (__builtin_add_overflow(length_, segment.length, &length_)) [[unlikely]] {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "the lengths add up to more than 64 bits");
    }
    if (groups_.empty() || groups_.back().key->key != segment.key ||
        groups_.back().local != last_buffer_.memory) {
        const Result<RemoteKey*> key = connection_->part<RemoteKeys>().look_up(segment.key);
        WEFT_TRY(key.status());
        groups_.push_back({0, *key, last_buffer_.memory, nullptr});
        (*key)->use();
    }
    segments_.push_back({static_cast<std::byte*>(segment.buffer), segment.offset, segment.length});
    groups_.back().end = segments_.size();
    return {};
}

Status RmaOperation::gather(const AtomicCall& call, const weft_op_params& params) {
    op_ = WEFT_OP_ATOMIC;
    length_ = call.atomic.width();
    return epilogue_.open_atomic(*connection_, call, params);
}

Status RmaOperation::finish_gathering(const weft_op_params& params) {
    if ((params.flags & WEFT_INJECT) != 0) {
        WEFT_TRY(keep_copy());
    }
    WEFT_TRY(epilogue_.open(*connection_, params));
    const bool keys_known = std::all_of(groups_.begin(), groups_.end(), [](const Group& group) {
        return group.key->region != nullptr;
    });
    return keys_known && epilogue_.can_check() ? check() : Status();
}

Status RmaOperation::post(const weft_op_params& params, CompletionQueue& cq) {
    waits_.begin();
    if ((params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT)) != 0) {
        if (Status started = connection_->engine.follow(params, marker_); !started.is_pending()) {
            cq.cancel_reservation();
            recycle();
            return started;
        }
        ++connection_->engine.following;
        waits_.add_part();
    }

    accept(report_for(op_, params, cq, connection_->peer.id, length_));
    for (const Group& group : groups_) {
        if (group.key->region == nullptr) {
            waits_.add_part();
            RemoteKeys::wait_for(*group.key, waits_);
        }
    }
    epilogue_.accept(waits_);
    if (!connection_->order.add(*this)) {
        waits_.add_part();
    }
    waits_.complete({});
    return {};
}

Status RmaOperation::keep_copy() {
    if (direction_ != Direction::put || length_ > WEFT_INJECT_MAX ||
        std::any_of(groups_.begin(), groups_.end(),
                    [](const Group& group) { return group.local.on_gpu(); })) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "WEFT_INJECT is for puts of up to ",
                             WEFT_INJECT_MAX, " bytes of host memory");
    }
    injected_.resize(length_);
    std::byte* next = injected_.data();
    for (Segment& segment : segments_) {
        segment.local = std::exchange(next, std::copy_n(segment.local, segment.length, next));
    }
    for (Group& group : groups_) {
        group.local = {};
    }
    return {};
}

Status RmaOperation::check() {
    checked_ = true;
    std::size_t begin = 0;
    for (Group& group : groups_) {
        WEFT_TRY(check(group, std::span(segments_).subspan(begin, group.end - begin)));
        begin = group.end;
    }
    return epilogue_.check();
}

/// Turns locations into offsets, and finds the route.
Status RmaOperation::check(Group& group, std::span<Segment> segments) {
    RemoteRegion& region = *group.key->region;
    if (!region.gate.is_open()) {
        return closed_gate(*connection_, region);
    }
    if (segments.size() == 1) {
        pin_for_gpu(*connection_, region, segments.front(), group.local);
    }
    group.route = group.key->route(direction_, group.local);
    for (Segment& segment : segments) {
        if (!region.bounds.allows(direction_, segment.offset, segment.length)) [[unlikely]] {
            return region.bounds.refusal(region.key, direction_, segment.offset, segment.length);
        }
        segment.offset -= region.bounds.base;
        if (segment.length == 0) {
            continue;
        }
        if (group.route == nullptr) [[unlikely]] {
            const Result<Route*> route =
                choose_route(*connection_, *group.key, direction_, group.local);
            WEFT_TRY(route.status());
            group.route = *route;
        }
        WEFT_TRY(connection_->engine.routes.admit(*group.route, group.route->pick(segment.length)));
    }
    return {};
}

void RmaOperation::accept(const Report& report) {
    report_ = report;
    connection_->hold();
    begin();
}

void RmaOperation::Marker::complete(Status status) {
    --operation.connection_->engine.following;
    operation.waits_.complete(std::move(status));
}

void RmaOperation::stop_waiting(Status status) {
    note(std::move(status));
    note(connection_->loss());
    if (this->status().ok() && !checked_) {
        note(check());
    }
    if (this->status().ok()) {
        run();
    }
    complete({});
}

/// Starts each stretch of segments that take one path.
void RmaOperation::run() {
    std::size_t next = 0;
    for (const Group& group : groups_) {
        while (next < group.end) {
            const std::size_t first = next++;
            std::uint64_t bytes = segments_[first].length;
            if (bytes == 0) {
                continue;
            }
            Path& path = group.route->pick(bytes);
            for (; next < group.end && segments_[next].length > 0 &&
                   &group.route->pick(segments_[next].length) == &path;
                 ++next) {
                bytes += segments_[next].length;
            }
            Run run{.connection = connection_,
                    .direction = direction_,
                    .segments = std::span(segments_).subspan(first, next - first),
                    .local = group.local,
                    .slot = path.slot,
                    .region = group.key->region.get(),
                    .more = more_ || next < segments_.size(),
                    .registrations = registrations_};
            if (epilogue_.has_steps() && segments_.size() == 1 && path.rails.empty() &&
                path.protocol_id == static_cast<std::uint8_t>(RmaProtocol::zero_copy)) {
                run.immediate = epilogue_.ride_along(run);
                run.rider = &epilogue_;
            }
            protocols_.start(run, *group.key, path, bytes, *this);
        }
    }
}

void RmaOperation::finished(Status status) {
    if (epilogue_.has_steps() && status.ok()) {
        begin();
        epilogue_.take_step(*this, length_);
        complete({});
        return;
    }
    Connection& connection = *connection_;
    if (!status.ok()) [[unlikely]] {
        epilogue_.fail();
    }
    report_.deliver(status);
    connection.order.remove(*this, status);
    recycle();
    connection.release();
}

void RmaOperation::recycle() {
    // A pool of operations that each remember a huge batch would never give that memory back.
    constexpr std::size_t most_kept = 16384;
    for (const Group& group : groups_) {
        group.key->release();
    }
    groups_.clear();
    epilogue_.close();
    segments_.clear();
    if (segments_.capacity() > most_kept) [[unlikely]] {
        segments_.shrink_to_fit();
        groups_.shrink_to_fit();
    }
    protocols_.operations.give_back(*this);
}

} // namespace weft
