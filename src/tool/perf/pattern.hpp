// The data of --verify: what a source holds, and the check of a destination.
//
// Each byte of a source depends on its position and on a seed, and is odd. Poison is even. So any
// single byte tells whether a transfer wrote it, and one that was misplaced or is left from an
// earlier round shows too.
#pragma once

#include "perf/buffer.hpp"
#include "perf/layout.hpp"

#include <functional>
#include <optional>
#include <span>
#include <string>

namespace weft::perf {

inline constexpr std::byte poison{0xee};

/// Each bit of the result depends on all bits of the value.
constexpr std::uint64_t scramble(std::uint64_t value) {
    value *= 0x9e3779b97f4a7c15;
    value ^= value >> 29;
    value *= 0xd6e8feb86659fd93;
    return value ^ (value >> 32);
}

/// Differs with each of its arguments.
std::uint64_t pattern_seed(std::uint64_t size, std::uint64_t round, Side source);

/// Fills `bytes` with what a buffer holds from `position` on, which is a multiple of 8.
using Pattern = std::function<void(std::span<std::byte> bytes, std::uint64_t position)>;

/// The odd bytes of this seed.
Pattern odd_bytes(std::uint64_t seed);

/// These write the first `length` bytes of the buffer.
void write_pattern(const Context& context, const Buffer& source, std::uint64_t length,
                   const Pattern& pattern);
void write_poison(const Context& context, const Buffer& destination, std::uint64_t length);

/// Describes the first byte that is wrong, if every slot should have arrived and all else should
/// still be poison.
std::optional<std::string> first_mismatch(const Context& context, const Buffer& destination,
                                          const Layout& layout, const Pattern& pattern);

} // namespace weft::perf
