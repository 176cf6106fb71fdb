// What a rank's process does: it follows the board's stages, through one life after another.
#pragma once

#include "chaos/board.hpp"

namespace weft::test::chaos {

/// How long a rank waits for anything: a minute, times CK_TIMEOUT_MULTIPLIER.
std::chrono::milliseconds patience();

void play(Board& board, const Run& run, std::size_t rank, std::uint64_t generation);

} // namespace weft::test::chaos
