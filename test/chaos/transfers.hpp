// The initiator's side of remote access: puts, gets, atomics, fences and flushes. It takes a lane
// of each window for itself, and keeps a copy of what that must hold. After a write has failed the
// lane's bytes are undefined, so it takes another.
#pragma once

#include "chaos/actor.hpp"

namespace weft::test::chaos {

class Transfers {
public:
    explicit Transfers(Actor& actor) : actor_(actor) {}

    void put(const Contact& contact);
    void get(const Contact& contact);
    /// Silent puts without counters, and a flush.
    void burst(const Contact& contact);
    void change_word(const Contact& contact);
    void draw_ticket(const Contact& contact);
    void prepare(const Contact& contact);
    /// Whether it was accepted.
    bool flush_all();

private:
    struct Cell {
        std::vector<std::byte> bytes;
        std::uint64_t signal = 0;
        const Parcel* unseen = nullptr;
        bool busy = false;
    };

    struct Lane {
        const Window& window;
        std::size_t index;
        std::array<Cell, Window::cells> cells = {};
        std::uint64_t word = 0;
        bool word_busy = false;
        bool spoilt = false;
    };

    /// A range of a cell, which is busy for as long as this lives.
    struct Range {
        Range(std::shared_ptr<Lane> its_lane, std::size_t cell_in_lane, Dice& dice);
        Range(const Range&) = delete;
        Range& operator=(const Range&) = delete;
        ~Range() { cell.busy = false; }

        [[nodiscard]] std::size_t start() const { return lane->window.cell(index) + offset; }
        [[nodiscard]] std::span<std::byte> bytes() const {
            return std::span(cell.bytes).subspan(offset, length);
        }

        std::shared_ptr<Lane> lane;
        Cell& cell;
        std::size_t index; ///< Among the window's cells.
        std::size_t length;
        std::size_t offset;
    };
    using Ranges = std::vector<std::shared_ptr<Range>>;
    using Loans = std::vector<std::shared_ptr<Loan>>;

    Window* any_window(const Contact& contact);
    std::shared_ptr<Lane> any_lane(const Contact& contact);
    Ranges reserve(const Contact& contact, std::size_t most);
    Operation describe(weft_op kind, const Contact& contact, const Ranges& ranges, Loans& loans);
    Operation* post(const Contact& contact, Operation operation, const Ranges& ranges,
                    const Loans& loans);
    void announce(Operation& operation, const Range& range, std::uint64_t seed);
    bool read_back(const Contact& contact, const Ranges& ranges);
    void read_constant(const Contact& contact);
    void flush(const Contact& contact, const Ranges& ranges,
               const std::vector<Operation*>& silent = {});
    static void spoil(const Ranges& ranges);

    Actor& actor_;
    std::map<const Window*, std::shared_ptr<Lane>> lanes_;
};

} // namespace weft::test::chaos
