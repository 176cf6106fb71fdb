#include "select/calibration.hpp"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

Curve curve_of(const std::vector<Timing>& timings, Pace pace) {
    std::vector<Curve::Point> points;
    points.reserve(timings.size());
    for (const Timing& timing : timings) {
        const double mean = std::sqrt(timing.lone_ns * timing.stream_ns);
        const double known = pace == Pace::lone ? timing.lone_ns : timing.stream_ns;
        points.push_back({timing.size, pace == Pace::either ? mean : known});
    }
    return Curve::through(points);
}

PathName name_of(const Candidate& candidate) {
    return PathName::of(candidate.protocol, candidate.transport, candidate.device);
}

} // namespace

PathName PathName::of(std::string_view protocol, std::string transport, std::string device) {
    constexpr std::string_view runt = "runt-";
    protocol.remove_prefix(protocol.starts_with(runt) ? runt.size() : 0);
    // Which rails a stripe has, and in which order, differs from peer to peer.
    if (protocol.starts_with("striped")) {
        device = concat(std::count(device.begin(), device.end(), '+') + 1, " rails");
    }
    return {std::string(protocol), std::move(transport), std::move(device)};
}

bool Timing::is_plausible() const {
    const auto is_a_time = [](double ns) { return ns >= shortest_ns && ns <= longest_ns; };
    return size > 0 && size <= largest_size && is_a_time(lone_ns) && is_a_time(stream_ns);
}

void Calibration::apply(const Situation& situation, Pace pace,
                        std::span<Candidate> candidates) const {
    const auto found = situations.find(situation);
    if (found == situations.end()) {
        return;
    }
    const Paths& paths = found->second;
    if (std::any_of(candidates.begin(), candidates.end(), [&](const Candidate& candidate) {
            return candidate.usable() && !paths.contains(name_of(candidate));
        })) {
        return;
    }
    for (Candidate& candidate : candidates) {
        if (candidate.usable()) {
            candidate.measured = curve_of(paths.at(name_of(candidate)), pace);
        }
    }
}

} // namespace weft
