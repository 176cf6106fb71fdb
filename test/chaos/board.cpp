#include "chaos/board.hpp"

#include "support/harness.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace weft::test::chaos {

Board& Board::create() {
    void* memory =
        mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    auto& board = *static_cast<Board*>(memory);
    board.start_ = std::chrono::steady_clock::now();
    return board;
}

void Board::begin_round(std::uint64_t its_seed) {
    seed = its_seed;
    steps_left = 0;
    collectives_posted = 0;
    for (Seat& seat : seats) {
        seat.life = nullptr;
        seat.told_to_close = false;
        seat.hurt = false;
    }
    founders = {};
    lives.clear();
    windows.clear();
    parcels.clear();
}

bool Board::has_ended(const Life& life) const {
    return life.closing || seats.at(life.rank).generation != life.generation;
}

bool Board::has_seen_harm() {
    return std::any_of(seats.begin(), seats.end(),
                       [](const Seat& seat) { return seat.hurt.load(); }) ||
           std::any_of(founders.begin(), founders.end(),
                       [&](const Life* life) { return life != nullptr && has_ended(*life); });
}

void Board::hurt_all() {
    for (Seat& seat : seats) {
        seat.hurt = true;
    }
}

void Board::note(const char* format, ...) {
    auto& line = history_.at(lines_++ % history_.size());
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start_;
    const auto used =
        static_cast<std::size_t>(std::snprintf(line.data(), line.size(), "%.4f ", time.count()));
    std::va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(line.data() + used, line.size() - used, format, arguments);
    va_end(arguments);
}

void Board::print_history(std::size_t count) const {
    const std::size_t end = lines_;
    for (std::size_t at = end - std::min({count, end, history_.size()}); at < end; ++at) {
        std::printf("# %s\n", history_.at(at % history_.size()).data());
    }
}

} // namespace weft::test::chaos
