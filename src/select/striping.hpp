// Joins the candidates of several adapters into one that uses them all at once.
#pragma once

#include "select/ranking.hpp"

namespace weft {

/// Below this, a second adapter saves less than splitting costs.
inline constexpr std::uint64_t least_striped = std::uint64_t{256} << 10;

/// For each transport that has several usable candidates of this protocol on adapters, adds one
/// named `name` over the nearest of them, up to `most_rails`, with shares by their bandwidth. Where
/// more are equal, `rotation` says with which to begin, so that different peers use different ones.
void add_striped(std::vector<Candidate>& candidates, std::uint8_t protocol_id, const char* name,
                 std::size_t most_rails, std::size_t rotation = 0);

/// Where rail number `index` ends, of `length` bytes. The last ends at `length`.
std::uint64_t stripe_end(const std::vector<Rail>& rails, std::size_t index, std::uint64_t length);

} // namespace weft
