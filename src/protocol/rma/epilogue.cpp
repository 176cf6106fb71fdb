#include "protocol/rma/epilogue.hpp"

namespace weft {
namespace {

Status about_signal(const Status& status) {
    return status.ok() ? Status() : Status::error(status.code(), "the signal: ", status.message());
}

} // namespace

Status Epilogue::open(Connection& connection, const weft_op_params& params) {
    connection_ = &connection;
    more_ = (params.flags & WEFT_MORE) != 0;
    notifies_ = (params.flags & WEFT_IMMEDIATE) != 0;
    immediate_ = params.immediate;
    const std::uint32_t signal = params.flags & signal_flags;
    signals_ = signal != 0;
    if (!signals_) {
        return {};
    }
    if (signal == signal_flags) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "WEFT_SIGNAL_SET and WEFT_SIGNAL_ADD cannot both be given");
    }
    const Atomic atomic{.op = signal == WEFT_SIGNAL_SET ? WEFT_ATOMIC_SWAP : WEFT_ATOMIC_ADD,
                        .operand = params.signal_value};
    return about_signal(
        open_atomic(connection, {atomic, params.signal_key, params.signal_offset}, params));
}

Status Epilogue::open_atomic(Connection& connection, const AtomicCall& call,
                             const weft_op_params& params) {
    Identified result;
    if (call.result != nullptr) {
        WEFT_TRY(connection.engine.locate(params, call.result, call.atomic.width(), result));
    }
    WEFT_TRY(atomic_.open(connection, call, result.memory, (params.flags & WEFT_MORE) != 0));
    atomic_is_next_ = true;
    return {};
}

bool Epilogue::can_check() const {
    return (!atomic_is_next_ || atomic_.key().region != nullptr) &&
           (!notifies_ || connection_->is_ready());
}

Status Epilogue::check() {
    if (atomic_is_next_) {
        WEFT_TRY(signals_ ? about_signal(atomic_.check()) : atomic_.check());
    }
    return notifies_ ? Notification::check(*connection_) : Status();
}

void Epilogue::accept(Joint& waits) {
    if (atomic_is_next_) {
        atomic_.accept();
        if (atomic_.key().region == nullptr) {
            waits.add_part();
            RemoteKeys::wait_for(atomic_.key(), waits);
        }
    }
    if (notifies_ && !connection_->is_ready()) {
        waits.add_part();
        connection_->part<RemoteKeys>().wait_for_connection(waits);
    }
}

std::optional<std::uint32_t> Epilogue::ride_along(const Run& run) {
    const Lane& lane = connection_->lanes[run.slot];
    const Capabilities& limits =
        connection_->engine.transports.slots()[run.slot].domain->capabilities();
    // Data for a GPU is visible only after a flush, which follows the write.
    if (atomic_is_next_ || immediate_ > UINT32_MAX || run.direction != Direction::put ||
        (lane.operations & lane.peer_operations & can_notify) == 0 || run.region->memory.on_gpu() ||
        run.segments.front().length > limits.max_segment_length ||
        !Notification::take_credit(*connection_, run.slot)) {
        return std::nullopt;
    }
    notifies_ = false;
    rides_along_ = true;
    return static_cast<std::uint32_t>(immediate_);
}

void Epilogue::dismount() {
    Notification::return_credit(*connection_);
    rides_along_ = false;
    notifies_ = true;
}

void Epilogue::fail() {
    if (rides_along_) {
        Notification::return_credit(*connection_);
    }
}

void Epilogue::take_step(Joint& whole, std::uint64_t length) {
    if (std::exchange(atomic_is_next_, false)) {
        atomic_.start(whole);
    } else {
        notifies_ = false;
        notification_.start(*connection_, {immediate_, length}, more_, whole);
    }
}

} // namespace weft
