#include "queues.hpp"

#include "endpoint.hpp"
#include "info.hpp"

#include <algorithm>
#include <cstring>

namespace weft::fi {
namespace {

/// Each format's entry is the beginning of the next one's. Zero for one that is unknown.
std::size_t size_of_entry(fi_cq_format format) {
    switch (format) {
    case FI_CQ_FORMAT_CONTEXT:
        return sizeof(fi_cq_entry);
    case FI_CQ_FORMAT_MSG:
        return sizeof(fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
        return sizeof(fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
        return sizeof(fi_cq_tagged_entry);
    default:
        return 0;
    }
}

} // namespace

constinit fi_ops CompletionQueue::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = in_turn<CompletionQueue, close_unused<CompletionQueue>>;
    table.control = in_turn<CompletionQueue, &CompletionQueue::control>;
    return table;
}();

constinit fi_ops_cq CompletionQueue::queue_ops = [] {
    auto table = refusing<fi_ops_cq>();
    table.read = in_turn<CompletionQueue, &CompletionQueue::read>;
    table.readfrom = in_turn<CompletionQueue, &CompletionQueue::read_from>;
    table.readerr = in_turn<CompletionQueue, &CompletionQueue::read_failure>;
    table.sread = in_turn<CompletionQueue, &CompletionQueue::wait>;
    table.sreadfrom = in_turn<CompletionQueue, &CompletionQueue::wait_from>;
    table.signal = at_any_time<CompletionQueue, &CompletionQueue::signal>;
    table.strerror = [](fid_cq*, int status, const void* text, char* buffer, std::size_t length) {
        return describe_error(status, text, buffer, length);
    };
    return table;
}();

CompletionQueue::CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context)
    : fid_cq{{FI_CLASS_CQ, context, &base_ops}, &queue_ops}, Waitable(domain, attributes.wait_obj),
      entry_size_(size_of_entry(attributes.format)), ring_(64) {}

int CompletionQueue::open(Domain& domain, fi_cq_attr* attributes, fid_cq** cq, void* context) {
    if (attributes == nullptr || cq == nullptr) {
        return -FI_EINVAL;
    }
    if (attributes->format == FI_CQ_FORMAT_UNSPEC) {
        attributes->format = FI_CQ_FORMAT_CONTEXT;
    }
    if (size_of_entry(attributes->format) == 0 || !is_supported(attributes->wait_obj)) {
        return -FI_ENOSYS;
    }
    if ((attributes->flags & ~FI_AFFINITY) != 0) {
        return -FI_EBADFLAGS;
    }
    *cq = new CompletionQueue(domain, *attributes, context);
    return 0;
}

void CompletionQueue::grow() {
    std::vector<Slot> larger(2 * ring_.size());
    for (std::size_t position = head_; position != tail_; ++position) {
        larger[position & (larger.size() - 1)] = ring_[position & mask_];
    }
    ring_ = std::move(larger);
    mask_ = ring_.size() - 1;
}

void CompletionQueue::add_failure(const fi_cq_tagged_entry& entry, int error, weft_status status,
                                  const char* why, std::size_t overflow) {
    failures_.push_back({tail_, entry, overflow, error, status,
                         std::string(std::string_view(why).substr(0, max_error_text - 1))});
}

[[gnu::always_inline]] inline ssize_t CompletionQueue::take(void* entries, std::size_t capacity,
                                                            fi_addr_t* sources) {
    const std::size_t ready = (failures_.empty() ? tail_ : failures_.front().position) - head_;
    if (ready == 0) {
        return !failures_.empty() ? -FI_EAVAIL : fault != 0 ? fault : -FI_EAGAIN;
    }
    const std::size_t count = std::min(ready, capacity);
    for (std::size_t index = 0; index < count; ++index) {
        const Slot& slot = ring_[head_++ & mask_];
        if (entry_size_ == sizeof slot.entry) [[likely]] {
            copy_by_field(slot.entry, static_cast<fi_cq_tagged_entry*>(entries)[index]);
        } else {
            std::memcpy(static_cast<std::byte*>(entries) + index * entry_size_, &slot.entry,
                        entry_size_);
        }
        if (sources != nullptr) {
            sources[index] = slot.source;
        }
    }
    return static_cast<ssize_t>(count);
}

[[gnu::always_inline]] inline ssize_t
CompletionQueue::read_from(void* entries, std::size_t capacity, fi_addr_t* sources) {
    // Open MPI reads until there is nothing, and only then returns from a receive. A poll in that
    // last read would delay every answer, and seldom find anything.
    const bool polls = !std::exchange(poll_gave_entries_, false);
    if (polls) {
        for (Endpoint* endpoint : endpoints()) {
            endpoint->progress();
        }
    }
    const ssize_t count = take(entries, capacity, sources);
    poll_gave_entries_ = polls && count > 0;
    return count;
}

[[gnu::always_inline]] inline ssize_t CompletionQueue::read(void* entries, std::size_t capacity) {
    return read_from(entries, capacity, nullptr);
}

ssize_t CompletionQueue::read_failure(fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
    if (entry == nullptr) {
        return -FI_EINVAL;
    }
    if (failures_.empty()) {
        return -FI_EAGAIN;
    }
    Failure& failure = failures_.front();
    static_assert(offsetof(fi_cq_err_entry, olen) == sizeof failure.entry);
    std::memcpy(entry, &failure.entry, sizeof failure.entry);
    entry->olen = failure.overflow;
    entry->err = failure.error;
    entry->prov_errno = failure.status;
    last_failure_ = std::move(failure.why);
    failures_.pop_front();
    if (entry->err_data_size > 0 && entry->err_data != nullptr) {
        describe_error(0, last_failure_.c_str(), static_cast<char*>(entry->err_data),
                       entry->err_data_size);
        entry->err_data_size = std::min(entry->err_data_size, last_failure_.size() + 1);
    } else {
        // The size stays zero, so that a program which reuses the entry does not offer this as
        // room.
        entry->err_data = last_failure_.data();
        entry->err_data_size = 0;
    }
    return 1;
}

/// The condition is only a hint. Some programs pass a threshold as the pointer's value, and some
/// its address, so it is left alone.
ssize_t CompletionQueue::wait_from(void* entries, std::size_t capacity, fi_addr_t* sources,
                                   const void* /*condition*/, int timeout_ms) {
    if (!can_wait()) {
        return -FI_ENOSYS;
    }
    const std::uint64_t heard = signals_heard_;
    turns().wait(endpoints(), deadline_after(timeout_ms), [&] {
        return tail_ != head_ || !failures_.empty() || signals_ != heard || fault != 0;
    });
    const ssize_t result = take(entries, capacity, sources);
    if (result == -FI_EAGAIN) {
        signals_heard_ = signals_;
    }
    return result;
}

ssize_t CompletionQueue::wait(void* entries, std::size_t capacity, const void* condition,
                              int timeout_ms) {
    return wait_from(entries, capacity, nullptr, condition, timeout_ms);
}

/// Ends the current waits, or else the next that finds nothing.
int CompletionQueue::signal() {
    if (!can_wait()) {
        return -FI_ENOSYS;
    }
    ++signals_;
    turns().wake_sleepers();
    return 0;
}

int CompletionQueue::try_wait() {
    return arm_unless([this] {
        const std::uint64_t signals = signals_;
        return std::exchange(signals_heard_, signals) != signals || tail_ != head_ ||
               !failures_.empty();
    });
}

template <std::uint64_t Counter::*Value>
std::uint64_t Counter::read() {
    for (Endpoint* endpoint : endpoints()) {
        endpoint->progress();
    }
    (Value == &Counter::successes ? seen_.first : seen_.second) = this->*Value;
    return this->*Value;
}

template <std::uint64_t Counter::*Value>
int Counter::add(std::uint64_t amount) {
    return set<Value>(this->*Value + amount);
}

template <std::uint64_t Counter::*Value>
int Counter::set(std::uint64_t value) {
    this->*Value = value;
    if (Value == &Counter::failures && value < seen_.second) {
        seen_.second = value;
    }
    turns().wake_sleepers();
    return 0;
}

constinit fi_ops Counter::base_ops = [] {
    auto table = refusing<fi_ops>();
    table.close = in_turn<Counter, close_unused<Counter>>;
    table.control = in_turn<Counter, &Counter::control>;
    return table;
}();

constinit fi_ops_cntr Counter::counter_ops = [] {
    auto table = refusing<fi_ops_cntr>();
    table.read = in_turn<Counter, &Counter::read<&Counter::successes>>;
    table.readerr = in_turn<Counter, &Counter::read<&Counter::failures>>;
    table.add = in_turn<Counter, &Counter::add<&Counter::successes>>;
    table.adderr = in_turn<Counter, &Counter::add<&Counter::failures>>;
    table.set = in_turn<Counter, &Counter::set<&Counter::successes>>;
    table.seterr = in_turn<Counter, &Counter::set<&Counter::failures>>;
    table.wait = in_turn<Counter, &Counter::wait>;
    return table;
}();

Counter::Counter(Domain& domain, fi_wait_obj wait, void* context)
    : fid_cntr{{FI_CLASS_CNTR, context, &base_ops}, &counter_ops}, Waitable(domain, wait) {}

int Counter::open(Domain& domain, fi_cntr_attr* attributes, fid_cntr** counter, void* context) {
    if (attributes == nullptr || counter == nullptr) {
        return -FI_EINVAL;
    }
    if (attributes->events != FI_CNTR_EVENTS_COMP || !is_supported(attributes->wait_obj)) {
        return -FI_ENOSYS;
    }
    if (attributes->flags != 0) {
        return -FI_EBADFLAGS;
    }
    *counter = new Counter(domain, attributes->wait_obj, context);
    return 0;
}

int Counter::wait(std::uint64_t threshold, int timeout_ms) {
    if (!can_wait()) {
        return -FI_ENOSYS;
    }
    // A failure that the program has not read counts too: its operation will never add a success.
    const std::uint64_t known_failures = seen_.second;
    if (!turns().wait(endpoints(), deadline_after(timeout_ms), [&] {
            return successes >= threshold || failures != known_failures || fault != 0;
        })) {
        return -FI_ETIMEDOUT;
    }
    if (successes >= threshold) {
        return 0;
    }
    seen_.second = failures;
    return failures != known_failures ? -FI_EAVAIL : fault;
}

int Counter::try_wait() {
    return arm_unless([this] {
        const std::pair now(successes, failures);
        return std::exchange(seen_, now) != now;
    });
}

} // namespace weft::fi
