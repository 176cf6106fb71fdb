#include "proxy/pump.hpp"

#include <cstring>

namespace weft::proxy {
namespace {

using wire::Kind;

/// Enough to share a launch or a write well, and few enough that the FIFO's slots come back in
/// good time.
constexpr std::uint64_t most_per_batch = 1024;

bool is_signal(const wire::Trigger& trigger) {
    return trigger.kind == Kind::signal_add || trigger.kind == Kind::signal_set;
}

Status garbled() {
    return Status::error(WEFT_ERR_PROTOCOL, "the channel's FIFO holds something that device.cuh "
                                            "never writes (has a kernel overwritten it?)");
}

} // namespace

Pump::Pump(const Plumbing& plumbing, Fifo fifo) : to_(plumbing), fifo_(fifo) {
    for (Batch& batch : batches_) {
        batch.pump = this;
    }
    round_.pump = this;
    if (to_.signals != nullptr) {
        change_of_.resize(to_.signals->bounds.length / sizeof(std::uint64_t));
    }
}

bool Pump::is_busy() const {
    wire::Trigger next{};
    return in_flight_ != 0 || (!halted_ && (released_ != taken_ || fifo_.read(taken_, next)));
}

unsigned Pump::advance() {
    const std::uint64_t before = taken_ + released_;
    if (!halted_) {
        gather();
        post_data();
    }
    retire_batches();
    while (advance_signals()) {
    }
    return static_cast<unsigned>(taken_ + released_ - before);
}

void Pump::gather() {
    if (!puts_.empty() || !gets_.empty() || !inline_puts_.empty() ||
        next_batch_ - oldest_batch_ == batches_.size()) {
        return;
    }
    const std::uint64_t first = taken_;
    const std::uint64_t limit = std::min(first + most_per_batch, fifo_.end_of_lap(first));
    unsigned signals = 0;
    for (wire::Trigger trigger{}; taken_ < limit && fifo_.read(taken_, trigger); ++taken_) {
        const bool carries = trigger.kind == Kind::put_inline || trigger.kind == Kind::packet;
        if (carries && trigger.inline_length <= wire::most_inline) {
            add_inline(trigger);
        } else if (is_signal(trigger) && to_.signals != nullptr) {
            ++signals;
        } else if ((trigger.kind == Kind::put || trigger.kind == Kind::get) &&
                   to_.local != nullptr &&
                   within(trigger.first, trigger.second, to_.local->range.length)) {
            add(trigger, trigger.kind == Kind::put ? puts_ : gets_);
        } else {
            fail(garbled());
            break;
        }
    }
    if (taken_ != first) {
        Batch& batch = batches_[next_batch_++ % batches_.size()];
        batch.end = taken_;
        batch.signals = signals;
    }
}

/// Neighbours become one segment.
void Pump::add(const wire::Trigger& trigger, std::vector<weft_segment>& segments) {
    std::byte* buffer = to_.local->range.address + trigger.first;
    if (!segments.empty()) {
        weft_segment& last = segments.back();
        if (static_cast<std::byte*>(last.buffer) + last.length == buffer &&
            last.offset + last.length == trigger.remote) {
            last.length += trigger.second;
            return;
        }
    }
    segments.push_back({buffer, to_.key, trigger.remote, trigger.second});
}

/// A segment that grows stays within the places of its own tickets, and of others that need none.
/// Packets join only packets, so that no copy is ever cut in the middle of one's words.
void Pump::add_inline(const wire::Trigger& trigger) {
    const bool same_kind = std::exchange(last_inline_kind_, trigger.kind) == trigger.kind;
    if (inline_puts_.empty() || !same_kind ||
        inline_puts_.back().offset + inline_puts_.back().length != trigger.remote ||
        inline_puts_.back().length + trigger.inline_length > to_.longest_packet) {
        inline_puts_.push_back({fifo_.place_of(taken_), to_.key, trigger.remote, 0});
    }
    weft_segment& segment = inline_puts_.back();
    const std::uint64_t data[] = {trigger.first, trigger.second};
    std::memcpy(static_cast<std::byte*>(segment.buffer) + segment.length, data, sizeof data);
    segment.length += trigger.inline_length;
}

void Pump::post_data() {
    Batch& batch = batches_[(next_batch_ - 1) % batches_.size()];
    if (post(Direction::put, inline_puts_, nullptr, batch, batch.operations) &&
        post(Direction::put, puts_, to_.local, batch, batch.operations)) {
        post(Direction::get, gets_, to_.local, batch, batch.operations);
    }
}

/// Empties `segments`, unless they have to wait or have been refused.
bool Pump::post(Direction direction, std::vector<weft_segment>& segments, Region* region,
                Completion& completion, unsigned& operations) {
    if (segments.empty()) {
        return true;
    }
    const SegmentArray array{reinterpret_cast<const std::byte*>(segments.data()), segments.size(),
                             sizeof(weft_segment)};
    if (halted_ || !count(to_.rma.transfer_batch(to_.peer, direction, array,
                                                 options(region, completion), to_.cq),
                          operations)) {
        return false;
    }
    segments.clear();
    return true;
}

/// Whether the operation was accepted.
bool Pump::count(Status posted, unsigned& operations) {
    const bool accepted = posted.ok();
    if (accepted) {
        ++operations;
        ++in_flight_;
    } else if (posted.failed()) {
        fail(std::move(posted));
    }
    return accepted;
}

weft_op_params Pump::options(Region* region, Completion& completion) const {
    weft_op_params params{};
    params.context = &completion;
    params.region = region;
    params.memory = region == nullptr ? to_.own_kind : WEFT_MEMORY_DEFAULT;
    return params;
}

void Pump::retire_batches() {
    const bool posting = !puts_.empty() || !gets_.empty() || !inline_puts_.empty();
    for (; oldest_batch_ + (posting ? 1 : 0) < next_batch_; ++oldest_batch_) {
        const Batch& batch = batches_[oldest_batch_ % batches_.size()];
        if (batch.operations != 0 || batch.failed) {
            return;
        }
        moved_ = batch.end;
        ready_signals_ += batch.signals;
    }
}

void Pump::Batch::complete(Status status) {
    --operations;
    failed = failed || !status.ok();
    pump->end_operation(std::move(status));
}

void Pump::Round::complete(Status status) {
    --operations;
    if (!status.ok()) {
        end = pump->released_;
    }
    pump->end_operation(std::move(status));
}

void Pump::end_operation(Status status) {
    --in_flight_;
    if (!status.ok()) {
        fail(std::move(status));
    }
}

void Pump::fail(Status why) {
    halt();
    if (failure_.ok()) {
        failure_ = std::move(why);
    }
}

/// Takes one step, if it can.
bool Pump::advance_signals() {
    using Step = Round::Step;
    if (round_.operations != 0 || (round_.step == Step::none && released_ == moved_)) {
        return false;
    }
    switch (round_.step) {
    case Step::none:
        begin_round();
        return true;
    case Step::read:
        if (!transfer_words(Direction::get)) {
            return false;
        }
        round_.step = Step::write;
        return true;
    case Step::write:
    case Step::apply:
        if (!(round_.step == Step::write ? transfer_words(Direction::put) : apply_atomics())) {
            return false;
        }
        round_.step = Step::end;
        return true;
    case Step::end:
        break;
    }
    if (round_.end == released_) {
        return false; // It has failed.
    }
    released_ = round_.end;
    fifo_.release(released_);
    round_.step = Step::none;
    return true;
}

/// Folds the ready signals into one change for each word. They are still in their slots.
void Pump::begin_round() {
    std::vector<Change>& changes = round_.changes;
    changes.clear();
    round_.applied = 0;
    std::uint64_t ticket = released_;
    for (; ready_signals_ != 0 && ticket < moved_ && changes.size() < most_round_words; ++ticket) {
        wire::Trigger trigger{};
        if (!fifo_.read(ticket, trigger) ||
            (is_signal(trigger) && trigger.remote >= change_of_.size())) {
            fail(garbled());
            break;
        }
        if (!is_signal(trigger)) {
            continue;
        }
        --ready_signals_;
        std::uint16_t& place = change_of_[trigger.remote];
        if (place == 0) {
            changes.push_back({static_cast<std::uint32_t>(trigger.remote), false, 0});
            place = static_cast<std::uint16_t>(changes.size());
        }
        Change& change = changes[place - 1];
        const bool sets = trigger.kind == Kind::signal_set;
        change = {change.word, change.sets || sets, (sets ? 0 : change.value) + trigger.first};
    }
    for (const Change& change : changes) {
        change_of_[change.word] = 0;
    }
    round_.end = ready_signals_ == 0 ? moved_ : ticket;
    round_.step = changes.empty()                ? Round::Step::end
                  : to_.signals->memory.on_gpu() ? Round::Step::read
                                                 : Round::Step::apply;
}

bool Pump::transfer_words(Direction direction) {
    words_.clear();
    for (std::size_t index = 0; index < round_.changes.size(); ++index) {
        Change& change = round_.changes[index];
        std::uint64_t& value = to_.round_values[index];
        if (direction == Direction::put) {
            // It becomes a store, so that a second try does not add twice.
            change = {change.word, true, (change.sets ? 0 : value) + change.value};
            value = change.value;
        } else if (change.sets) {
            continue;
        }
        words_.push_back({&value, to_.signals->key,
                          to_.signals->bounds.base + change.word * sizeof value, sizeof value});
    }
    return post(direction, words_, nullptr, round_, round_.operations);
}

bool Pump::apply_atomics() {
    for (; round_.applied < round_.changes.size(); ++round_.applied) {
        const Change& change = round_.changes[round_.applied];
        const AtomicCall call{
            {.op = change.sets ? WEFT_ATOMIC_SWAP : WEFT_ATOMIC_ADD, .operand = change.value},
            to_.signals->key,
            to_.signals->bounds.base + change.word * sizeof change.value};
        if (halted_ || !count(to_.rma.atomic(to_.peer, call, options(nullptr, round_), to_.cq),
                              round_.operations)) {
            return false;
        }
    }
    return true;
}

} // namespace weft::proxy
