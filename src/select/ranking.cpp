#include "select/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace weft {
namespace {

using Verdict = Estimate::Verdict;

/// The first size beyond a line of a curve.
double end_of(const Curve& curve, const Curve::Line& line) {
    constexpr double beyond_any_memory = 1e18;
    return &line == &curve.lines().back() ? beyond_any_memory
                                          : static_cast<double>((&line + 1)->from);
}

/// Adds the sizes around which one curve passes the other.
void add_crossings(const Curve& left, const Curve& right, std::set<std::uint64_t>& starts) {
    for (const Curve::Line& one : left.lines()) {
        for (const Curve::Line& other : right.lines()) {
            const double slope = one.ns_per_byte - other.ns_per_byte;
            const double crossing = slope == 0 ? -1 : (other.fixed_ns - one.fixed_ns) / slope;
            if (crossing >=
                    std::max(static_cast<double>(std::max(one.from, other.from)) - 1, 0.0) &&
                crossing < std::min(end_of(left, one), end_of(right, other))) {
                // They tie at the crossing itself, give or take rounding.
                const auto size = static_cast<std::uint64_t>(std::llround(crossing));
                starts.insert({size, size + 1});
            }
        }
    }
}

void add_turns(const std::vector<Curve>& curves, std::set<std::uint64_t>& starts) {
    for (std::size_t index = 0; index < curves.size(); ++index) {
        for (const Curve::Line& line : curves[index].lines()) {
            starts.insert(line.from);
        }
        for (std::size_t earlier = 0; earlier < index; ++earlier) {
            add_crossings(curves[earlier], curves[index], starts);
        }
    }
}

double handicap(const Candidate& candidate) {
    return candidate.usable() ? 1 : Ranking::much_faster;
}

/// Every size at which the order of two candidates can change, by either score.
std::set<std::uint64_t> range_starts(const std::vector<Candidate>& candidates) {
    std::set<std::uint64_t> starts = {0};
    std::vector<Curve> estimates;
    std::vector<Curve> predictions;
    for (const Candidate& candidate : candidates) {
        if (candidate.verdict != Verdict::unsuitable) {
            starts.insert({candidate.least, candidate.most + 1});
            estimates.push_back(candidate.time.times(handicap(candidate)));
        }
        if (candidate.usable()) {
            predictions.push_back(candidate.predicted());
        }
    }
    add_turns(estimates, starts);
    add_turns(predictions, starts);
    return starts;
}

/// The candidate with the lowest score.
template <typename Score>
std::size_t best(const Ranking& ranking, Verdict verdict, std::uint64_t size, const Score& score) {
    const std::vector<Candidate>& all = ranking.candidates;
    std::size_t found = Threshold::none;
    for (std::size_t index = 0; index < all.size(); ++index) {
        if (all[index].verdict == verdict && all[index].takes(size) &&
            (found == Threshold::none || score(all[index]) < score(all[found]))) {
            found = index;
        }
    }
    return found;
}

Threshold choose(const Ranking& ranking, std::uint64_t size) {
    const auto waits = [&](const Candidate& one) { return ranking.prefer_direct && !one.direct; };
    const auto predicted = [&](const Candidate& one) {
        return std::tuple(!one.forced, waits(one), one.predicted().at(size));
    };
    const auto estimated = [&](const Candidate& one) {
        return std::pair(waits(one), one.time.at(size) * handicap(one));
    };
    Threshold choice{.winner = best(ranking, Verdict::usable, size, predicted)};
    const std::size_t obstructed = best(ranking, Verdict::obstructed, size, estimated);
    if (choice.winner != Threshold::none && obstructed != Threshold::none &&
        estimated(ranking.candidates[obstructed]) <
            estimated(ranking.candidates[best(ranking, Verdict::usable, size, estimated)])) {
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
