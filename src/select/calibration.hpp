// Times that were measured on this machine, and how they take the place of estimates.
#pragma once

#include "select/ranking.hpp"

#include <compare>
#include <map>
#include <span>

namespace weft {

/// What was timed, apart from the path. All of it is words, so that a file keeps what a later
/// release has measured.
struct Situation {
    std::string operation;
    std::string local_memory;
    std::string remote_memory;
    /// "this-gpu", "this-host" or "other-host".
    std::string peer;
    /// The transport that carried the messages of the protocols, or "none".
    std::string lane;

    auto operator<=>(const Situation&) const = default;
};

/// The protocol's name has no "runt-", which only the sender knows of.
struct PathName {
    std::string protocol;
    std::string transport;
    std::string device;

    static PathName of(std::string_view protocol, std::string transport, std::string device);
    auto operator<=>(const PathName&) const = default;
};

struct Timing {
    std::uint64_t size = 0;
    /// One operation from start to end, and the time between two of a stream.
    double lone_ns = 0;
    double stream_ns = 0;

    /// Beyond these, a curve's arithmetic would no longer be exact enough to rank by.
    static constexpr std::uint64_t largest_size = std::uint64_t{1} << 40;
    static constexpr double shortest_ns = 0.1;
    static constexpr double longest_ns = 1e12;

    [[nodiscard]] bool is_plausible() const;
    bool operator==(const Timing&) const = default;
};

/// Which of the two times counts. Where the library cannot tell, it is their geometric mean, which
/// is off by the same factor from either.
enum class Pace { lone, stream, either };

struct Calibration {
    static constexpr std::size_t most_timings = 64;

    /// Each has one or more timings, in rising order of size.
    using Paths = std::map<PathName, std::vector<Timing>>;
    std::map<Situation, Paths> situations;

    /// Gives each usable candidate its measured time; or none of them, if one was not measured,
    /// since an estimate and a measurement do not compare.
    void apply(const Situation& situation, Pace pace, std::span<Candidate> candidates) const;

    bool operator==(const Calibration&) const = default;
};

} // namespace weft
