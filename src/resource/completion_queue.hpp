// A completion queue. Room for an entry is reserved when its operation is accepted, so adding one
// can never fail.
#pragma once

#include "base/handle.hpp"

#include <weft/transport/status.hpp>
#include <weft/weft.h>

#include <atomic>
#include <deque>
#include <map>
#include <thread>
#include <vector>

namespace weft {

/// An assignment would read in wider pieces than were just written. The processor then waits until
/// all earlier stores have left, and one to a peer's ring takes a cache line's journey.
[[gnu::always_inline]] inline void copy_by_field(const volatile weft_completion& from,
                                                 weft_completion& to) {
    to.context = from.context;
    to.op = from.op;
    to.status = from.status;
    to.length = from.length;
    to.peer = from.peer;
    to.error = from.error;
    to.tag = from.tag;
    to.immediate = from.immediate;
    to.sent_length = from.sent_length;
    to.buffer = from.buffer;
    to.flags = from.flags;
    to.reserved = 0;
}
static_assert(sizeof(weft_completion) == 80);

class CompletionQueue : public weft_cq {
public:
    static constexpr std::size_t default_capacity = 4096;

    /// `worker` is only for telling whose queue this is.
    CompletionQueue(weft_worker& worker, std::size_t capacity);

    [[nodiscard]] weft_worker& worker() const { return worker_; }
    [[nodiscard]] std::size_t unread() const { return tail_ - head_; }
    [[nodiscard]] bool is_full() const { return unread() >= capacity_; }
    [[nodiscard]] bool is_in_use() const { return reserved_ > 0 || endpoints > 0; }

    /// The entries that are unread or still to come.
    [[nodiscard]] std::size_t promised() const { return unread() + reserved_; }

    void reserve() {
        if (promised() > mask_) [[unlikely]] {
            grow();
        }
        ++reserved_;
    }

    /// The same, unless the entries and reservations fill the queue, or the ring would have to
    /// grow.
    [[nodiscard]] bool try_reserve() {
        if (promised() >= room_without_growing_) [[unlikely]] {
            return false;
        }
        ++reserved_;
        return true;
    }

    void cancel_reservation() { --reserved_; }

    /// Turns a reservation into an entry, for the caller to fill.
    weft_completion& add() {
        --reserved_;
        return ring_[tail_++ & mask_];
    }

    void add_failure(weft_completion entry, Status why);

    /// Copies up to `capacity` entries out, each cut or padded to `entry_size`.
    std::size_t read(void* entries, std::size_t capacity, std::size_t entry_size) {
        const std::size_t count = std::min(capacity, unread());
        if (entry_size != sizeof(weft_completion) || !failures_.empty()) [[unlikely]] {
            return read_slowly(static_cast<std::byte*>(entries), count, entry_size);
        }
        for (std::size_t index = 0; index < count; ++index) {
            copy_by_field(ring_[head_++ & mask_], static_cast<weft_completion*>(entries)[index]);
        }
        return count;
    }

    /// How many endpoints have this as their queue.
    std::size_t endpoints = 0;

private:
    void grow();
    std::size_t read_slowly(std::byte* entries, std::size_t count, std::size_t entry_size);

    weft_worker& worker_;
    std::size_t capacity_;
    std::vector<weft_completion> ring_;
    std::size_t mask_;
    std::size_t room_without_growing_;
    std::size_t head_ = 0;
    std::size_t tail_ = 0;
    std::size_t reserved_ = 0;
    /// These own the messages of the unread entries, and of those that each thread read last.
    std::deque<Status> failures_;
    std::map<std::thread::id, std::vector<Status>> read_failures_;
};

/// How the end of one operation is to be reported.
struct Report {
    CompletionQueue* cq = nullptr;
    void* context = nullptr;
    std::uint64_t* counter = nullptr;
    weft_op op = WEFT_OP_PUT;
    bool silent = false;
    weft_peer_id peer = 0;
    std::uint64_t length = 0;

    /// The entry of a success.
    [[nodiscard]] weft_completion entry() const {
        weft_completion entry{};
        entry.context = context;
        entry.op = op;
        entry.length = length;
        entry.peer = peer;
        return entry;
    }

    /// These use up the operation's reservation.
    void succeed() const { succeed(entry()); }

    [[gnu::always_inline]] void succeed(const weft_completion& its_entry) const {
        count();
        if (silent) {
            cq->cancel_reservation();
        } else {
            cq->add() = its_entry;
        }
    }

    void deliver(Status status) const {
        if (status.ok()) [[likely]] {
            succeed();
        } else {
            weft_completion failed = entry();
            failed.length = 0;
            cq->add_failure(failed, std::move(status));
        }
    }

    void count() const {
        if (counter != nullptr) {
            // Atomic, so that another thread may watch it; only the worker writes it.
            const std::atomic_ref<std::uint64_t> value(*counter);
            value.store(value.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        }
    }
};

} // namespace weft
