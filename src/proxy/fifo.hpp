// The proxy's end of a channel's FIFO. <weft/device/fifo.cuh> has the other.
#pragma once

#include <weft/device/wire.hpp>

#include <atomic>
#include <cstddef>

namespace weft::proxy {

namespace wire = device::wire;

/// It owns none of its memory.
class Fifo {
public:
    /// Each slot has a place in which the data of its trigger waits to be sent.
    static constexpr std::size_t bytes_for(std::uint64_t slots) {
        return slots * (sizeof(wire::Slot) + wire::most_inline);
    }

    /// `memory` is zeroes, and `slots` a power of two.
    Fifo(std::byte* memory, std::uint64_t slots, std::uint64_t& done)
        : ring_(reinterpret_cast<wire::Slot*>(memory)), slots_(slots), done_(done) {}

    /// False until all of that ticket's trigger has arrived. It stays until `release` passes it.
    bool read(std::uint64_t ticket, wire::Trigger& trigger) const {
        wire::Slot& shared = ring_[ticket & (slots_ - 1)];
        wire::Slot slot;
        for (std::size_t index = 0; index < std::size(slot.words); ++index) {
            // Pairs with the caller's fence before it claimed the ticket.
            slot.words[index] =
                std::atomic_ref(shared.words[index]).load(std::memory_order_acquire);
        }
        return wire::unpack(slot, wire::lap_bit(ticket, slots_), trigger);
    }

    /// The places of the tickets of one lap follow each other.
    [[nodiscard]] std::byte* place_of(std::uint64_t ticket) const {
        return reinterpret_cast<std::byte*>(ring_ + slots_) +
               (ticket & (slots_ - 1)) * wire::most_inline;
    }

    [[nodiscard]] std::uint64_t end_of_lap(std::uint64_t ticket) const {
        return (ticket | (slots_ - 1)) + 1;
    }

    /// The operations of all lower tickets have succeeded. Pairs with the callers' reading of it.
    void release(std::uint64_t ticket) const {
        std::atomic_ref(done_).store(ticket, std::memory_order_release);
    }

private:
    wire::Slot* ring_;
    std::uint64_t slots_;
    std::uint64_t& done_;
};

} // namespace weft::proxy
