// Where the ends of operations are reported: completion queues and counters.
#pragma once

#include "waitable.hpp"

#include <deque>
#include <string>

namespace weft::fi {

/// An assignment would read in wider pieces than were just written, which stalls the processor.
inline void copy_by_field(const fi_cq_tagged_entry& from, fi_cq_tagged_entry& to) {
    to.op_context = from.op_context;
    to.flags = from.flags;
    to.len = from.len;
    to.buf = from.buf;
    to.data = from.data;
    to.tag = from.tag;
}

/// It grows as needed, so it never overruns. Failures keep their place among the other entries.
class CompletionQueue : public fid_cq, public Waitable {
public:
    using Handle = fid_cq;
    static fi_ops base_ops;

    static int open(Domain& domain, fi_cq_attr* attributes, fid_cq** cq, void* context);

    [[gnu::always_inline]] void add(const fi_cq_tagged_entry& entry, fi_addr_t source) {
        if (tail_ - head_ > mask_) [[unlikely]] {
            grow();
        }
        Slot& slot = ring_[tail_++ & mask_];
        copy_by_field(entry, slot.entry);
        slot.source = source;
    }

    /// `error` is libfabric's. `overflow` is what a truncated message had beyond its buffer.
    void add_failure(const fi_cq_tagged_entry& entry, int error, weft_status status,
                     const char* why, std::size_t overflow = 0);

    int try_wait();

private:
    struct Slot {
        fi_cq_tagged_entry entry;
        fi_addr_t source;
    };

    struct Failure {
        std::size_t position; ///< It comes before the ring's entry at this one.
        fi_cq_tagged_entry entry;
        std::size_t overflow;
        int error;
        weft_status status;
        std::string why;
    };

    static fi_ops_cq queue_ops;

    CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context);
    void grow();
    ssize_t take(void* entries, std::size_t capacity, fi_addr_t* sources);
    ssize_t read_from(void* entries, std::size_t capacity, fi_addr_t* sources);
    ssize_t read(void* entries, std::size_t capacity);
    ssize_t read_failure(fi_cq_err_entry* entry, std::uint64_t flags);
    ssize_t wait_from(void* entries, std::size_t capacity, fi_addr_t* sources,
                      const void* condition, int timeout_ms);
    ssize_t wait(void* entries, std::size_t capacity, const void* condition, int timeout_ms);
    int signal();

    std::size_t entry_size_;
    bool poll_gave_entries_ = false;
    std::vector<Slot> ring_; ///< Its size is a power of two.
    std::size_t mask_ = ring_.size() - 1;
    std::size_t head_ = 0;
    std::size_t tail_ = 0;
    std::deque<Failure> failures_;
    std::string last_failure_;
    std::atomic<std::uint64_t> signals_{0};
    std::uint64_t signals_heard_ = 0;
};

class Counter : public fid_cntr, public Waitable {
public:
    using Handle = fid_cntr;
    static fi_ops base_ops;

    static int open(Domain& domain, fi_cntr_attr* attributes, fid_cntr** counter, void* context);

    int try_wait();

    std::uint64_t successes = 0;
    std::uint64_t failures = 0;

private:
    static fi_ops_cntr counter_ops;

    Counter(Domain& domain, fi_wait_obj wait, void* context);
    template <std::uint64_t Counter::*Value>
    std::uint64_t read();
    template <std::uint64_t Counter::*Value>
    int add(std::uint64_t amount);
    template <std::uint64_t Counter::*Value>
    int set(std::uint64_t value);
    int wait(std::uint64_t threshold, int timeout_ms);

    /// The two values, as the program has last had the chance to see them.
    std::pair<std::uint64_t, std::uint64_t> seen_;
};

} // namespace weft::fi
