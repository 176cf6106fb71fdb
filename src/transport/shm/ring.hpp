// A ring of messages in shared memory, from one writer to one reader.
//
//   | control | slots: one cache line a message | data: payloads too long for their slot |
//
// The reader polls the next slot itself, so a short message costs one cache line's journey. Both
// sides work out where a long payload lies, so a slot holds no offset that would need checking.
#pragma once

#include "base/copy.hpp"
#include "base/system.hpp"

#include <weft/transport.hpp>

#include <array>
#include <atomic>
#include <cstring>

namespace weft::shm {

inline constexpr std::size_t cache_line = 64;
inline constexpr std::uint32_t slot_count = 1024;
inline constexpr std::uint32_t data_bytes = 256 << 10;
/// Small enough that the reader copies one piece of a long message while the writer copies the
/// next.
inline constexpr std::uint32_t max_payload = 16 << 10;

/// How far ahead of itself the writer claims the slots' cache lines.
inline constexpr std::uint32_t slots_ahead = 16;

struct alignas(cache_line) Slot {
    /// From the low bits: the message's number (16), type (8), header (8) and payload (32) lengths.
    /// Stored last, with release, which pairs with the reader's acquire.
    std::atomic<std::uint64_t> summary;
    std::array<std::byte, max_message_header> bytes;
};
static_assert(sizeof(Slot) == cache_line);

struct Ring {
    /// How far the reader has come: messages in the low half, data bytes in the high half.
    alignas(2 * cache_line) std::atomic<std::uint64_t> consumed;
    /// The writer has found the ring full, and wants its bell rung when there is room.
    std::atomic<std::uint32_t> wants_room;
    /// The reader polls this ring, so the writer need not ring its bell. Rarely written.
    alignas(2 * cache_line) std::atomic<std::uint32_t> watched;
    alignas(2 * cache_line) std::array<Slot, slot_count> slots;
    std::array<std::byte, data_bytes> data;
};

/// A position in a ring. Both counts wrap.
struct Cursor {
    std::uint32_t messages = 0;
    std::uint32_t data = 0;

    [[nodiscard]] std::uint64_t packed() const { return std::uint64_t{data} << 32U | messages; }
    static Cursor unpack(std::uint64_t word) {
        return {static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32U)};
    }

    /// Never that of the same slot a lap earlier, nor of a fresh slot.
    [[nodiscard]] std::uint16_t number() const { return static_cast<std::uint16_t>(messages + 1); }

    /// Moves past a payload, which never straddles the end. Returns where it lies.
    std::uint32_t claim_data(std::size_t length) {
        const auto size = static_cast<std::uint32_t>(round_up(length, cache_line));
        if (const std::uint32_t left = data_bytes - data % data_bytes; size > left) {
            data += left;
        }
        return std::exchange(data, data + size) % data_bytes;
    }
};

class RingWriter {
public:
    RingWriter() = default;
    explicit RingWriter(Ring& ring) : ring_(&ring) {}

    /// False if there is no room; then the reader has been asked to say when there is.
    bool write(std::uint8_t type, Bytes header, Bytes payload) {
        const bool fits_slot = header.size() + payload.size() <= max_message_header;
        Cursor next{head_.messages + 1, head_.data};
        const std::uint32_t offset = fits_slot ? 0 : next.claim_data(payload.size());
        if (!has_room(next) && !find_room(next)) [[unlikely]] {
            return false;
        }
        Slot& slot = ring_->slots[head_.messages % slot_count];
        if (fits_slot) {
            copy_short(slot.bytes.data() + header.size(), payload.data(), payload.size());
        } else {
            std::memcpy(&ring_->data[offset], payload.data(), payload.size());
        }
        copy_short(slot.bytes.data(), header.data(), header.size());
        slot.summary.store(head_.number() | std::uint64_t{type} << 16U | header.size() << 24U |
                               payload.size() << 32U,
                           std::memory_order_release);
        head_ = next;
        return true;
    }

    /// For a stream. Stores leave a core in order, so each message would wait for the last one's
    /// cache line.
    void claim_ahead() const {
        prefetch_for_writing(&ring_->slots[(head_.messages + slots_ahead) % slot_count]);
    }

    /// For an answer that is about to be written.
    void claim_next() const { prefetch_for_writing(&ring_->slots[head_.messages % slot_count]); }

    [[nodiscard]] bool is_watched() const {
        // Keeps the compiler, though not the processor, from asking before the message is stored.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return ring_->watched.load(std::memory_order_relaxed) != 0;
    }

private:
    [[nodiscard]] bool has_room(Cursor next) const {
        return next.messages - tail_.messages <= slot_count && next.data - tail_.data <= data_bytes;
    }

    bool find_room(Cursor next) {
        tail_ = Cursor::unpack(ring_->consumed.load());
        if (!has_room(next) && ring_->wants_room.load() == 0) {
            // Sequentially consistent, like `RingReader::report`: it sees the wish, or we the room.
            ring_->wants_room.store(1);
            tail_ = Cursor::unpack(ring_->consumed.load());
        }
        return has_room(next);
    }

    Ring* ring_ = nullptr;
    Cursor head_;
    Cursor tail_;
};

class RingReader {
public:
    enum class Outcome { empty, taken, refused, garbled };

    explicit RingReader(Ring& ring) : ring_(ring) {}

    [[nodiscard]] bool has_message() const {
        return static_cast<std::uint16_t>(slot().summary.load(std::memory_order_acquire)) ==
               cursor_.number();
    }

    /// In a stream: has a later slot fetched, so that its journey overlaps with those before it.
    void fetch_ahead() const {
        __builtin_prefetch(&ring_.slots[(cursor_.messages + slots_ahead / 2) % slot_count]);
    }

    /// Hands the next message to the sink.
    Outcome read(MessageSink& sink) {
        const Slot& current = slot();
        const std::uint64_t summary = current.summary.load(std::memory_order_acquire);
        if (static_cast<std::uint16_t>(summary) != cursor_.number()) {
            return Outcome::empty;
        }
        const std::size_t header = summary >> 24U & 0xffU;
        const std::size_t payload = summary >> 32U;
        if (header > max_message_header || payload > max_payload) [[unlikely]] {
            return Outcome::garbled;
        }
        Cursor next{cursor_.messages + 1, cursor_.data};
        const std::byte* bytes = header + payload <= max_message_header
                                     ? current.bytes.data() + header
                                     : &ring_.data[next.claim_data(payload)];
        if (!sink.receive(static_cast<std::uint8_t>(summary >> 16U), {current.bytes.data(), header},
                          {bytes, payload})) [[unlikely]] {
            return Outcome::refused;
        }
        cursor_ = next;
        return Outcome::taken;
    }

    /// Tells the writer of the room that has been freed, an eighth of the ring at a time. Returns
    /// whether its bell is to be rung.
    bool report() {
        if (cursor_.messages - reported_.messages < slot_count / 8 &&
            cursor_.data - reported_.data < data_bytes / 8) [[likely]] {
            return false;
        }
        reported_ = cursor_;
        ring_.consumed.store(cursor_.packed());
        return ring_.wants_room.load() != 0 && ring_.wants_room.exchange(0) != 0;
    }

    void set_watched(bool watched) { ring_.watched.store(watched ? 1 : 0); }

private:
    [[nodiscard]] const Slot& slot() const { return ring_.slots[cursor_.messages % slot_count]; }

    Ring& ring_;
    Cursor cursor_;
    Cursor reported_;
};

} // namespace weft::shm
