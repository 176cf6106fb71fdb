#include "select/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace weft {
namespace {

using Verdict = Estimate::Verdict;

/// Adds the sizes around which one curve passes the other.
void add_crossings(const Curve& left, const Curve& right, std::set<std::uint64_t>& starts) {
    constexpr double beyond_any_memory = 1e18;
    for (const Curve::Line& one : left.lines()) {
        for (const Curve::Line& other : right.lines()) {
            const double slope = one.ns_per_byte - other.ns_per_byte;
            const double crossing = slope == 0 ? -1 : (other.fixed_ns - one.fixed_ns) / slope;
            if (crossing >= 0 && crossing < beyond_any_memory) {
                // They tie at the crossing itself, give or take rounding.
                const auto size = static_cast<std::uint64_t>(std::llround(crossing));
                starts.insert({size, size + 1});
            }
        }
    }
}

/// Every size at which the order of two candidates can change.
std::set<std::uint64_t> range_starts(const std::vector<Candidate>& candidates) {
    std::set<std::uint64_t> starts = {0};
    std::vector<Curve> curves;
    for (const Candidate& candidate : candidates) {
        if (candidate.verdict == Verdict::unsuitable) {
            continue;
        }
        starts.insert({candidate.least, candidate.most + 1});
        for (const Curve::Line& line : candidate.time.lines()) {
            starts.insert(line.from);
        }
        curves.push_back(candidate.time.times(candidate.usable() ? 1 : Ranking::much_faster));
        for (std::size_t earlier = 0; earlier + 1 < curves.size(); ++earlier) {
            add_crossings(curves[earlier], curves.back(), starts);
        }
    }
    return starts;
}

/// Lower is better.
std::pair<bool, double> score(const Ranking& ranking, std::size_t index, std::uint64_t size) {
    const Candidate& candidate = ranking.candidates[index];
    return {ranking.prefer_direct && !candidate.direct,
            candidate.time.at(size) * (candidate.usable() ? 1 : Ranking::much_faster)};
}

std::size_t best(const Ranking& ranking, Verdict verdict, std::uint64_t size) {
    std::size_t found = Threshold::none;
    for (std::size_t index = 0; index < ranking.candidates.size(); ++index) {
        const Candidate& candidate = ranking.candidates[index];
        if (candidate.verdict == verdict && candidate.takes(size) &&
            (found == Threshold::none ||
             score(ranking, index, size) < score(ranking, found, size))) {
            found = index;
        }
    }
    return found;
}

Threshold choose(const Ranking& ranking, std::uint64_t size) {
    Threshold choice{.winner = best(ranking, Verdict::usable, size)};
    const std::size_t obstructed = best(ranking, Verdict::obstructed, size);
    if (choice.winner != Threshold::none && obstructed != Threshold::none &&
        score(ranking, obstructed, size) < score(ranking, choice.winner, size)) {
        choice.missed = obstructed;
    }
    return choice;
}

} // namespace

const Threshold& Ranking::at(std::uint64_t size) const {
    return *std::find_if(thresholds.begin(), thresholds.end(),
                         [&](const Threshold& threshold) { return size <= threshold.up_to; });
}

Ranking rank(std::vector<Candidate> candidates, bool prefer_direct) {
    Ranking ranking{std::move(candidates), prefer_direct, {}};
    for (const std::uint64_t start : range_starts(ranking.candidates)) {
        const Threshold choice = choose(ranking, start);
        if (!ranking.thresholds.empty()) {
            Threshold& last = ranking.thresholds.back();
            if (last.winner == choice.winner && last.missed == choice.missed) {
                continue;
            }
            last.up_to = start - 1;
        }
        ranking.thresholds.push_back(choice);
    }
    return ranking;
}

} // namespace weft
