#include "protocol/message/receive.hpp"

#include "base/text.hpp"

namespace weft::message {

Status Receive::open(const Pattern& pattern, PieceArray pieces, const weft_op_params& params) {
    static_cast<Pattern&>(*this) = pattern;
    multi_ = (params.flags & WEFT_MULTI_RECV) != 0;
    following_ = has_taken_ = false;
    used_ = 0;
    min_free_ = params.min_free;
    return buffer_.assign(deliveries_.tools.engine, pieces, params);
}

Status Receive::accept(const weft_op_params& params, CompletionQueue& cq) {
    cq.reserve();
    begin();
    if ((params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT)) != 0) {
        if (Status started = deliveries_.tools.engine.follow(params, marker_);
            !started.is_pending()) {
            cq.cancel_reservation();
            return started;
        }
        following_ = true;
        add_part();
    }
    report_ = report_for(WEFT_OP_RECV, params, cq, source, 0);
    const bool plain =
        !multi_ && !following_ && buffer_.is_contiguous() && !buffer_.memory.on_gpu();
    plain_room_ = plain ? buffer_.length + 1 : 0;
    return {};
}

/// Grows the queue now, if it has to, so that `take` cannot fail.
bool Receive::can_report_part() const {
    try {
        report_.cq->reserve();
    } catch (const std::bad_alloc&) {
        return false;
    }
    report_.cq->cancel_reservation();
    return true;
}

void Receive::take(Arrival& arrival) {
    if (multi_) {
        report_.cq->reserve();
    }
    Delivery& delivery = deliveries_.open(arrival, *this);
    if (multi_) {
        const std::uint64_t length = std::min(arrival.length, buffer_.length - used_);
        delivery.target.assign(buffer_.start + used_, length, buffer_.memory);
        delivery.target.region = buffer_.region;
        used_ += length;
        has_taken_ = true;
    } else {
        delivery.target = buffer_;
    }
    add_part();
    if (following_) {
        deferred_.push_back(delivery);
    } else {
        delivery.start(status());
    }
}

void Receive::Marker::complete(Status status) {
    receive.following_ = false;
    while (Delivery* delivery = receive.deferred_.pop_front()) {
        delivery->start(status);
    }
    receive.complete(std::move(status));
}

void Receive::delivered(Arrival& arrival, std::byte* buffer, std::uint64_t length, Status status) {
    weft_completion entry = entry_for(report_, arrival.source, arrival.label, arrival.length,
                                      buffer, status.ok() ? length : 0);
    if (status.ok() && length < arrival.length) [[unlikely]] {
        status = Status::error(WEFT_ERR_TRUNCATED, "the message with tag ", format_hex(arrival.tag),
                               " has ", arrival.length, " bytes, and the buffer room for ", length);
    }
    deliveries_.tools
        .counter(arrival.pushed == arrival.length ? Tally::received_eager
                                                  : Tally::received_rendezvous,
                 arrival.from->slot)
        .add(1, entry.length);
    deliveries_.store.release(arrival);
    if (!multi_) {
        entry_ = entry;
        complete(std::move(status));
        return;
    }
    entry.op = WEFT_OP_RECV_PART;
    if (status.ok()) {
        report_.cq->add() = entry;
    } else {
        report_.cq->add_failure(entry, std::move(status));
    }
    complete({});
}

void Receive::finished(Status status) {
    Label label{};
    label.tag = tag;
    const weft_completion entry = entry_.value_or(
        entry_for(report_, source, label, 0, buffer_.start, multi_ && status.ok() ? used_ : 0));
    entry_.reset();
    if (status.ok()) {
        report_.succeed(entry);
    } else {
        report_.cq->add_failure(entry, std::move(status));
    }
    pool_.give_back(*this);
}

} // namespace weft::message
