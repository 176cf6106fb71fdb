// Cost curves and the threshold table, against sums and searches done the slow way.
#include "select/ranking.hpp"
#include "support/harness.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

using namespace weft;
using namespace weft::test;

namespace {

using Verdict = Estimate::Verdict;

/// Of any magnitude below 2 to the `bits`.
std::uint64_t any_below(std::mt19937_64& random, unsigned bits) {
    const std::uint64_t limit = std::uint64_t{2} << random() % bits;
    return random() % limit;
}

/// With few values to choose from, so that ties and parallel lines are common.
Cost random_cost(std::mt19937_64& random) {
    Cost cost;
    for (std::uint64_t from = 0, left = 1 + random() % 3; left > 0; --left) {
        cost.pieces.push_back({from, static_cast<double>(any_below(random, 16)),
                               static_cast<double>(random() % 3 * 50),
                               0.5 * static_cast<double>(1 + any_below(random, 8))});
        from += 1 + any_below(random, 22);
    }
    return cost;
}

const CostPiece& piece_for(const Cost& cost, std::uint64_t size) {
    return *std::find_if(cost.pieces.rbegin(), cost.pieces.rend(),
                         [&](const CostPiece& piece) { return piece.from <= size; });
}

double time_of(const Cost& cost, std::uint64_t size) {
    const CostPiece& piece = piece_for(cost, size);
    return piece.latency_ns + piece.overhead_ns + static_cast<double>(size) / piece.bandwidth_gb_s;
}

bool is_near(double one, double other) {
    return std::abs(one - other) <= 1e-9 * std::max({one, other, 1.0});
}

Candidate random_candidate(std::mt19937_64& random) {
    Candidate candidate;
    candidate.time = Curve::of(random_cost(random));
    candidate.verdict = std::array{Verdict::usable, Verdict::usable, Verdict::usable,
                                   Verdict::obstructed, Verdict::unsuitable}[random() % 5];
    candidate.direct = random() % 3 != 0;
    candidate.least = random() % 4 == 0 ? any_below(random, 20) : 0;
    candidate.most = random() % 4 == 0 ? candidate.least + any_below(random, 24) : any_size;
    return candidate;
}

void check_choice(const Ranking& ranking, std::uint64_t size) {
    const Threshold& choice = ranking.at(size);
    // Whether a candidate, slowed by a factor, beats the winner: clearly, or at least nearly.
    const auto beats_winner = [&](const Candidate& one, double factor, bool clearly) {
        const Candidate& winner = ranking.candidates[choice.winner];
        if (ranking.prefer_direct && one.direct != winner.direct) {
            return one.direct;
        }
        const double time = factor * one.time.at(size);
        return is_near(time, winner.time.at(size)) ? !clearly : time < winner.time.at(size);
    };
    for (std::size_t index = 0; index < ranking.candidates.size(); ++index) {
        const Candidate& one = ranking.candidates[index];
        const bool fits = one.least <= size && size <= one.most;
        if (fits && one.verdict == Verdict::usable) {
            CHECK(choice.winner != Threshold::none && !beats_winner(one, 1, true));
        } else {
            CHECK(choice.winner != index);
        }
        if (fits && one.verdict == Verdict::obstructed && choice.winner != Threshold::none) {
            CHECK(choice.missed != Threshold::none ||
                  !beats_winner(one, Ranking::much_faster, true));
            CHECK(choice.missed != index || beats_winner(one, Ranking::much_faster, false));
        } else {
            CHECK(choice.missed != index);
        }
    }
}

} // namespace

WEFT_TEST(curves_add_and_scale_like_the_times_they_stand_for) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 2'000; ++round) {
        const Cost one = random_cost(random);
        const Cost other = random_cost(random);
        const Curve sum = Curve::of(one).times(3).plus(Curve::of(other)).plus(17);
        for (const std::uint64_t size :
             {any_below(random, 30), one.pieces.back().from, other.pieces.back().from,
              std::max<std::uint64_t>(one.pieces.back().from, 1) - 1}) {
            CHECK(is_near(sum.at(size), 3 * time_of(one, size) + time_of(other, size) + 17));
        }
    }
    CHECK_EQUAL(Curve::of({}).at(1'000'000), 0.0);
    CHECK(std::isfinite(Curve::of({{{0, 1, 1, 0}}}).at(any_size)));
}

WEFT_TEST(curve_of_a_pipeline_is_what_its_chunks_take_one_by_one) {
    std::mt19937_64 random(2);
    for (int round = 0; round < 1'000; ++round) {
        const std::array stages = {random_cost(random), random_cost(random), random_cost(random)};
        const std::uint64_t chunk = 1 + any_below(random, 20);
        const Curve curve = Curve::pipeline({stages[0], stages[1], stages[2]}, chunk);
        std::array<double, 3> free_at{};
        for (std::uint64_t count = 1; count <= 20; ++count) {
            double now = 0;
            for (std::size_t stage = 0; stage < stages.size(); ++stage) {
                const double latency = piece_for(stages[stage], chunk).latency_ns;
                now = std::max(now, free_at[stage]) + time_of(stages[stage], chunk);
                free_at[stage] = now - latency;
            }
            CHECK(is_near(curve.at(count * chunk), now));
        }
    }
}

WEFT_TEST(ranking_agrees_with_a_search_at_every_size) {
    std::mt19937_64 random(3);
    std::size_t thresholds = 0;
    for (int round = 0; round < 3'000; ++round) {
        set_subject("round " + show(round));
        std::vector<Candidate> candidates(random() % 7);
        std::generate(candidates.begin(), candidates.end(),
                      [&] { return random_candidate(random); });
        const Ranking ranking = rank(candidates, round % 2 == 0);
        CHECK_EQUAL(ranking.thresholds.back().up_to, any_size);
        for (std::size_t index = 0; index + 1 < ranking.thresholds.size(); ++index, ++thresholds) {
            const Threshold& one = ranking.thresholds[index];
            const Threshold& next = ranking.thresholds[index + 1];
            CHECK(one.up_to < next.up_to &&
                  (one.winner != next.winner || one.missed != next.missed));
            check_choice(ranking, one.up_to);
            check_choice(ranking, one.up_to + 1);
        }
        for (std::uint64_t small = 0; small < 100; ++small) {
            check_choice(ranking, small);
            check_choice(ranking, any_below(random, 44));
        }
    }
    CHECK(thresholds > 3'000);
}

WEFT_TEST(ranking_gives_a_tie_to_the_earlier) {
    Candidate low_latency;
    Candidate high_bandwidth;
    low_latency.time = Curve::of({{{0, 100, 0, 1}}});
    high_bandwidth.time = Curve::of({{{0, 600, 0, 2}}});
    const Ranking ranking = rank({low_latency, high_bandwidth, low_latency, high_bandwidth}, false);
    CHECK_EQUAL(ranking.thresholds.size(), 2U);
    CHECK_EQUAL(ranking.thresholds[0].up_to, 1'000U);
    CHECK(ranking.at(1'000).winner == 0 && ranking.at(1'001).winner == 1);
}
