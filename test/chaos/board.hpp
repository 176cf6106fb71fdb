// The shared half of the model, in memory that all processes map. It owes nothing to Weft and has
// no lock, so a process may be killed or stopped at any point.
#pragma once

#include "chaos/plan.hpp"

#include <weft/weft.h>

#include <atomic>
#include <chrono>
#include <cstring>

namespace weft::test::chaos {

inline constexpr std::size_t ranks = 4;

/// A round goes through these. It takes the next when all ranks have done this one.
enum class Stage {
    open,  ///< Make a context.
    storm, ///< Post at random, under faults.
    cease, ///< The faults have ended: post no more.
    calm,  ///< See one's own operations end.
    audit, ///< See all that is owed arrive, and reach every peer again.
    tidy,  ///< Cancel the receives, and deregister.
    close, ///< Destroy the rest, and see descriptors, threads and memory back at their start.
    count, ///< See GPU memory back at its start.
    leave
};

/// Items that any process may add. They start as zeroes.
template <typename Item, std::size_t Capacity>
class Table {
public:
    /// Keeps some back, for what a process adds between two looks and after the storm.
    [[nodiscard]] bool is_nearly_full() const { return size_ > Capacity / 2; }
    [[nodiscard]] std::size_t size() const { return size_; }
    Item& add() { return items_.at(size_++); }
    Item& operator[](std::size_t index) { return items_.at(index); }
    std::size_t index_of(const Item& item) const {
        return static_cast<std::size_t>(&item - items_.data());
    }
    Item* begin() { return items_.data(); }
    Item* end() { return items_.data() + size_; }
    void clear() { std::memset(static_cast<void*>(begin()), 0, size_.exchange(0) * sizeof(Item)); }

private:
    std::atomic<std::size_t> size_;
    std::array<Item, Capacity> items_;
};

struct Life;

/// A registered region: a constant part, some words, and lanes of which each has one writer.
struct Window {
    static constexpr std::size_t lanes = 6;
    static constexpr std::size_t cells = 2; ///< In a lane.
    static constexpr std::size_t most_tickets = 4096;

    enum State { live, withdrawing, withdrawn };

    /// Offsets. A counter for all, a word for each lane, and a signal for each cell come first.
    static constexpr std::size_t counter = 0;
    static constexpr std::size_t word(std::size_t lane) { return 8 * (1 + lane); }
    static constexpr std::size_t signal(std::size_t cell) { return word(lanes + cell); }
    static constexpr std::size_t constant = 256;
    [[nodiscard]] std::size_t cell(std::size_t index) const {
        return constant + (1 + index) * cell_size;
    }
    [[nodiscard]] std::size_t size() const { return cell(lanes * cells); }

    weft_key key;
    std::uint64_t base; ///< What peers add to offsets.
    std::uint64_t seed;
    std::size_t cell_size;
    std::atomic<State> state;
    std::atomic<std::size_t> lanes_taken;
    /// Of adding one to the counter.
    std::atomic<std::uint64_t> adds_begun;
    std::atomic<std::uint64_t> adds_succeeded;
    std::array<std::atomic<bool>, most_tickets> tickets;
};

/// One context with its worker.
struct Life {
    std::size_t rank;
    /// How many of the rank's processes had been killed before this one's.
    std::uint64_t generation;
    std::array<std::uint8_t, WEFT_ADDRESS_SIZE> address;
    std::atomic<bool> closing;
    std::array<std::atomic<Window*>, 3> windows;
};

/// Something that the peer must see at most once: and once if it succeeds, and never if it is
/// refused.
struct Parcel {
    enum Kind { unused, tagged, active, signal, notification };
    enum Fate { open, refused, failed, succeeded };

    std::atomic<Kind> kind; ///< Set last.
    const Life* from;
    const Life* to;
    std::uint64_t seed;
    std::size_t length;
    /// For messages.
    std::uint64_t tag;
    std::uint32_t space;
    bool immediate;
    std::size_t header_length;
    /// For the others: where the put's bytes lie.
    const Window* window;
    std::size_t offset;

    weft_status status;
    std::atomic<Fate> fate;
    std::atomic<bool> seen;
};

/// A rank's place, which outlasts its processes.
struct Seat {
    std::atomic<std::uint64_t> generation;
    std::atomic<Life*> life;
    std::atomic<std::uint64_t> turn_done;
    std::atomic<bool> told_to_close;
    /// In this round it has met a fault that may fail operations between living peers.
    std::atomic<bool> hurt;
    /// One call in so many meets the fault; none if zero.
    std::array<std::atomic<std::uint32_t>, fault_count> odds;
};

struct Totals {
    /// Of accepted operations, by `weft_op`.
    std::array<std::atomic<std::uint64_t>, WEFT_OP_BARRIER + 1> operations;
    std::atomic<std::uint64_t> failed;
    std::atomic<std::uint64_t> breakdowns;
    std::atomic<std::uint64_t> bytes_checked;
    std::array<std::atomic<std::uint64_t>, fault_count> faults;
};

struct Board {
    /// Maps one, which processes forked from now on share.
    static Board& create();

    void begin_round(std::uint64_t its_seed);
    [[nodiscard]] bool has_ended(const Life& life) const;
    /// Whether anything in this round may have failed an operation.
    [[nodiscard]] bool has_seen_harm();
    void hurt_all();

    /// Adds a line to the history. It does not allocate.
    [[gnu::format(printf, 2, 3)]] void note(const char* format, ...);
    void print_history(std::size_t count) const;

    std::atomic<std::uint64_t> seed;
    /// The stage, and above its 8 bits the number of stages so far.
    std::atomic<std::uint64_t> turn;
    /// Ranks take random steps until they have used these up.
    std::atomic<std::int64_t> steps_left;
    std::atomic<std::size_t> collectives_posted;
    std::atomic<std::size_t> gpu_bytes_free;
    std::array<Seat, ranks> seats;
    std::array<const Life*, ranks> founders;
    Table<Life, 256> lives;
    Table<Window, 1024> windows;
    Table<Parcel, 65536> parcels;
    Totals totals;

private:
    std::chrono::steady_clock::time_point start_;
    std::atomic<std::size_t> lines_;
    std::array<std::array<char, 320>, 32768> history_;
};

inline Stage stage_of(std::uint64_t turn) {
    return static_cast<Stage>(turn & 0xffU);
}

} // namespace weft::test::chaos
