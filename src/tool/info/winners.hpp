// Which path is chosen at which sizes.
#pragma once

#include <weft/weft.hpp>

#include <functional>

namespace weft::tool {

/// All three are empty for no path.
struct Path {
    std::string protocol;
    std::string transport;
    std::string device;

    static Path of(const weft_candidate& candidate);
    bool operator==(const Path&) const = default;
};

/// A path, and one range of lengths in which it is chosen.
struct Winner {
    Path path;
    std::uint64_t from;
    std::uint64_t to; ///< Included.
};

using Explain = std::function<Explanation(std::uint64_t length)>;

/// From 0 to the greatest length, without a gap.
///
/// An explanation has only each candidate's first range. The end of a later one is searched for at
/// the powers of two, where costs bend; so another later one is missed if it lies between two.
std::vector<Winner> find_winners(const Explain& explain);

} // namespace weft::tool
