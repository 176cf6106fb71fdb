// The callers' end of a channel's shared state: its failure, its gate, and the proxy's FIFO. Each
// call here is one thread's. Include <weft/device.cuh>.
//
// A caller claims a ticket, waits until that ticket's slot is free, and writes its trigger there.
// The proxy takes the triggers in the order of their tickets, and raises `done` as they succeed.
#pragma once

#include <weft/device/machine.cuh>

namespace weft {
namespace device {
inline namespace WEFT_PROCESSOR {
namespace detail {

class State {
public:
    WEFT_CALLER explicit State(const weft_device_channel& handle)
        : handle_(handle), near_(static_cast<wire::Near*>(handle.near)),
          shared_(static_cast<wire::Shared*>(handle.shared)) {}

    /// The failure, as far as any caller has met it. It does not cross the PCI bus.
    WEFT_CALLER weft_status known_failure() const {
        return wire::failure_in(machine::load(&near_->gate));
    }

    WEFT_CALLER weft_status failure() const {
        read_host();
        return known_failure();
    }

    WEFT_CALLER weft_status fail(weft_status why) const {
        read_host();
        const weft_status first = close_gate(why);
        machine::store(&shared_->failure, wire::as_high_half(first));
        return first;
    }

    WEFT_CALLER bool stop_requested() const {
        refresh();
        // The copy may be older than a resumption.
        return (machine::load(&near_->alerts) & wire::stop_alert) != 0 &&
               (machine::load(&shared_->alerts) & wire::stop_alert) != 0;
    }

    /// Why a wait for the peer should end, or WEFT_OK.
    WEFT_CALLER weft_status interruption() const {
        const bool stops = stop_requested();
        const weft_status failed = known_failure();
        return failed == WEFT_OK && stops ? WEFT_ERR_CANCELED : failed;
    }

    /// After a success the peer's memory may be touched, until `leave`.
    WEFT_CALLER weft_status enter() const {
        const weft_status status = wire::failure_in(machine::near_add(&near_->gate, 1));
        if (status != WEFT_OK) {
            leave();
        }
        return status;
    }

    /// A fence comes first, which pairs with the host's reading of the gate.
    WEFT_CALLER void leave() const { machine::near_add(&near_->gate, ~std::uint64_t{0}); }

    /// Each ticket must be written, or the channel fail: the proxy skips none.
    WEFT_CALLER std::uint64_t claim(std::uint64_t count) const {
        return machine::near_add(&near_->tickets, count);
    }

    WEFT_CALLER weft_status write(std::uint64_t ticket, const wire::Trigger& trigger) const {
        const std::uint64_t slots = handle_.fifo_slots;
        if (ticket >= slots) {
            if (const weft_status room = await_done(ticket - slots + 1, handle_.timeout_ns);
                room != WEFT_OK) {
                return fail(room);
            }
        }
        const wire::Slot slot = wire::pack(trigger, wire::lap_bit(ticket, slots));
        std::uint64_t* words = static_cast<wire::Slot*>(handle_.fifo)[ticket & (slots - 1)].words;
        machine::store_pair(words, slot.words[0], slot.words[1]);
        machine::store_pair(words + 2, slot.words[2], slot.words[3]);
        return WEFT_OK;
    }

    WEFT_CALLER weft_status push(const wire::Trigger& trigger) const {
        const weft_status status = known_failure();
        return status != WEFT_OK ? status : write(claim(1), trigger);
    }

    /// Waits for the operations of all the tickets that have been claimed.
    WEFT_CALLER weft_status drain(std::uint64_t timeout_ns) const {
        return await_done(machine::load(&near_->tickets), timeout_ns);
    }

private:
    WEFT_CALLER void read_host() const {
        std::uint64_t done = 0;
        std::uint64_t alerts = 0;
        machine::load_pair(&shared_->done, done, alerts);
        machine::store(&near_->alerts, alerts);
        const weft_status failed = wire::failure_in(alerts);
        if (failed != WEFT_OK) {
            machine::fence(); // All that had succeeded before the failure counts.
            done = machine::load(&shared_->done);
        }
        if (done > machine::load(&near_->done)) {
            machine::fence(); // Pairs with the proxy's release, and passes it on.
            machine::near_raise(&near_->done, done);
        }
        if (failed != WEFT_OK) {
            machine::near_fence();
            close_gate(failed);
        }
    }

    /// The same, unless another thread is at it.
    WEFT_CALLER void refresh() const {
        if (machine::load(&near_->reading) == 0 &&
            machine::near_swap_if(&near_->reading, 0, 1) == 0) {
            read_host();
            machine::store(&near_->reading, 0);
        }
    }

    /// Returns the failure that came first.
    WEFT_CALLER weft_status close_gate(weft_status why) const {
        std::uint64_t gate = machine::load(&near_->gate);
        while (wire::failure_in(gate) == WEFT_OK) {
            const std::uint64_t closed = gate | wire::as_high_half(why);
            const std::uint64_t found = machine::near_swap_if(&near_->gate, gate, closed);
            gate = found == gate ? closed : found;
        }
        return wire::failure_in(gate);
    }

    WEFT_CALLER weft_status await_done(std::uint64_t wanted, std::uint64_t timeout_ns) const {
        // These pair with the fence before the copy is raised.
        if (machine::load_acquire(&near_->done) >= wanted) {
            return WEFT_OK;
        }
        const std::uint64_t start = machine::now_ns();
        for (;;) {
            refresh();
            const weft_status status = wire::failure_in(machine::load_acquire(&near_->gate));
            const std::uint64_t done = machine::load_acquire(&near_->done);
            if (done >= wanted) {
                return WEFT_OK;
            }
            if (status != WEFT_OK || machine::now_ns() - start >= timeout_ns) {
                return status != WEFT_OK ? status : WEFT_ERR_TIMED_OUT;
            }
            // The farther back in line, the longer, so that a whole grid leaves the cache in peace.
            const std::uint64_t ahead = wanted - done - 1;
            machine::pause(static_cast<std::uint32_t>(ahead < 16384 ? 4 * ahead : 65536));
        }
    }

    const weft_device_channel& handle_;
    wire::Near* near_;
    wire::Shared* shared_;
};

} // namespace detail
} // namespace WEFT_PROCESSOR
} // namespace device
} // namespace weft
