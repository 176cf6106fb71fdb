#include "info/winners.hpp"

#include <algorithm>
#include <bit>

namespace weft::tool {
namespace {

Path chosen_in(const Explanation& explanation) {
    const std::vector<weft_candidate> candidates = explanation.candidates();
    const bool has_one = !candidates.empty() && (candidates[0].flags & WEFT_CANDIDATE_CHOSEN) != 0;
    return has_one ? Path::of(candidates[0]) : Path();
}

/// The last length of a range, which is `winner.to` at most.
std::uint64_t search_end(const Explain& explain, const Winner& winner) {
    std::uint64_t won = winner.from;
    std::uint64_t most = winner.to;
    for (bool is_bracketed = false; won < most;) {
        const std::uint64_t power = std::bit_floor(won);
        const std::uint64_t step = is_bracketed ? (most - won) / 2 + 1 : power - (won - power);
        const std::uint64_t length = won + std::clamp<std::uint64_t>(step, 1, most - won);
        if (chosen_in(explain(length)) == winner.path) {
            won = length;
        } else {
            most = length - 1;
            is_bracketed = true;
        }
    }
    return won;
}

Winner winner_from(const Explain& explain, std::uint64_t from) {
    const Explanation explanation = explain(from);
    Winner winner{chosen_in(explanation), from, UINT64_MAX};
    for (const weft_candidate& candidate : explanation.candidates()) {
        if (candidate.wins_from > candidate.wins_to || candidate.wins_to < from) {
            continue;
        }
        if (candidate.wins_from > from) {
            winner.to = std::min(winner.to, candidate.wins_from - 1);
        } else if (Path::of(candidate) == winner.path) {
            winner.to = candidate.wins_to;
            return winner;
        }
    }
    winner.to = search_end(explain, winner);
    return winner;
}

} // namespace

Path Path::of(const weft_candidate& candidate) {
    return {candidate.protocol, candidate.transport, candidate.device};
}

std::vector<Winner> find_winners(const Explain& explain) {
    std::vector<Winner> winners{winner_from(explain, 0)};
    while (winners.back().to != UINT64_MAX) {
        winners.push_back(winner_from(explain, winners.back().to + 1));
    }
    return winners;
}

} // namespace weft::tool
