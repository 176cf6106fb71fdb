// The data of --verify: what a source holds, and the check of a destination.
//
// Each byte of a source depends on its position and on a seed, and is odd. Poison is even. So any
// single byte tells whether a transfer wrote it, and one that was misplaced or is left from an
// earlier round shows too.
#pragma once

#include "perf/buffer.hpp"
#include "perf/layout.hpp"

#include <optional>
#include <string>

namespace weft::perf {

inline constexpr std::byte poison{0xee};

/// Differs with each of its arguments.
std::uint64_t pattern_seed(std::uint64_t size, std::uint64_t round, Side source);

/// These write the first `length` bytes of the buffer.
void write_pattern(const Context& context, const Buffer& source, std::uint64_t length,
                   std::uint64_t seed);
void write_poison(const Context& context, const Buffer& destination, std::uint64_t length);

/// Describes the first byte that is wrong, if every slot should have arrived and all else should
/// still be poison.
std::optional<std::string> first_mismatch(const Context& context, const Buffer& destination,
                                          const Layout& layout, std::uint64_t seed);

} // namespace weft::perf
