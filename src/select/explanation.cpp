#include "select/explanation.hpp"

#include "base/text.hpp"

#include <algorithm>
#include <tuple>

namespace weft {
namespace {

std::string why_it_lost(const Ranking& ranking, const Candidate& candidate, std::uint64_t size) {
    if (!candidate.usable()) {
        return candidate.reason;
    }
    if (!candidate.takes(size)) {
        return candidate.limit;
    }
    const Candidate& winner = ranking.candidates[ranking.at(size).winner];
    if (winner.forced && !candidate.forced) {
        return "WEFT_FORCE_PROTOCOL or WEFT_FORCE_TRANSPORT asks for " + winner.name();
    }
    if (ranking.prefer_direct && winner.direct && !candidate.direct &&
        candidate.predicted().at(size) <= winner.predicted().at(size)) {
        return "it needs the target to poll, and there is a direct path (see WEFT_REGION_POLLED)";
    }
    if (candidate.on_adapter && winner.on_adapter && candidate.distance > winner.distance) {
        return concat("it is farther from the GPU than ", winner.device);
    }
    const double behind = candidate.predicted().at(size) - winner.predicted().at(size);
    return behind < 1 ? "no faster than " + winner.name()
                      : concat(format_time(behind), " slower than ", winner.name());
}

} // namespace

Explanation::Explanation(const std::string& subject, Ranking ranking, std::uint64_t size)
    : ranking_(std::move(ranking)) {
    for (std::size_t index = 0; index < ranking_.candidates.size(); ++index) {
        candidates_.push_back(describe(index, size));
    }
    const auto place = [](const weft_candidate& candidate) {
        return std::tuple((candidate.flags & WEFT_CANDIDATE_CHOSEN) == 0,
                          (candidate.flags & WEFT_CANDIDATE_USABLE) == 0, candidate.predicted_us);
    };
    std::stable_sort(
        candidates_.begin(), candidates_.end(),
        [&](const auto& left, const auto& right) { return place(left) < place(right); });

    const auto names_device = [&](const weft_candidate& described) {
        return std::any_of(ranking_.candidates.begin(), ranking_.candidates.end(),
                           [&](const Candidate& candidate) {
                               return candidate.on_adapter &&
                                      candidate.device.c_str() == described.device;
                           });
    };
    text_ = concat(subject, ", ", format_bytes(size), ":\n");
    for (const weft_candidate& candidate : candidates_) {
        const bool usable = (candidate.flags & WEFT_CANDIDATE_USABLE) != 0;
        const char* source = (candidate.flags & WEFT_CANDIDATE_MEASURED) != 0 ? " (measured)" : "";
        text_ += concat("  ", candidate.protocol, " over ", candidate.transport,
                        names_device(candidate) ? concat(" on ", candidate.device) : "", ": ",
                        usable ? format_time(candidate.predicted_us * 1000) + source + ", " : "",
                        candidate.reason == nullptr ? "chosen" : candidate.reason, "\n");
    }
}

weft_candidate Explanation::describe(std::size_t index, std::uint64_t size) {
    const Candidate& candidate = ranking_.candidates[index];
    weft_candidate described{};
    described.protocol = candidate.protocol;
    described.transport = candidate.transport.c_str();
    described.device = candidate.device.c_str();
    if (candidate.usable() && candidate.takes(size)) {
        described.flags = WEFT_CANDIDATE_USABLE | (candidate.direct ? WEFT_CANDIDATE_DIRECT : 0) |
                          (candidate.measured ? WEFT_CANDIDATE_MEASURED : 0);
        described.predicted_us = candidate.predicted().at(size) / 1000;
    }
    if (candidate.verdict == Estimate::Verdict::obstructed) {
        described.flags = WEFT_CANDIDATE_OBSTRUCTED;
    }
    if (ranking_.at(size).winner == index) {
        described.flags |= WEFT_CANDIDATE_CHOSEN;
    } else {
        described.reason = reasons_.emplace_back(why_it_lost(ranking_, candidate, size)).c_str();
    }

    const auto wins = [&](const Threshold& threshold) { return threshold.winner == index; };
    const std::vector<Threshold>& thresholds = ranking_.thresholds;
    const auto first = std::find_if(thresholds.begin(), thresholds.end(), wins);
    described.wins_from = 1;
    if (first != thresholds.end()) {
        described.wins_from = first == thresholds.begin() ? 0 : (first - 1)->up_to + 1;
        described.wins_to = (std::find_if_not(first, thresholds.end(), wins) - 1)->up_to;
    }
    return described;
}

std::string explain_no_path(const std::string& subject, const Ranking& ranking) {
    std::vector<std::string> reasons;
    for (const Candidate& candidate : ranking.candidates) {
        std::string reason = concat(candidate.transport, ": ",
                                    candidate.usable() ? candidate.limit : candidate.reason);
        if (std::find(reasons.begin(), reasons.end(), reason) == reasons.end()) {
            reasons.push_back(std::move(reason));
        }
    }
    return concat("there is no path for a ", subject, " (", join(reasons, "; "), ")");
}

std::string explain_fall(const std::string& subject, const Ranking& ranking,
                         const Threshold& threshold) {
    const Candidate& winner = ranking.candidates[threshold.winner];
    const Candidate& missed = ranking.candidates[threshold.missed];
    const bool now_polled = ranking.prefer_direct && missed.direct && !winner.direct;
    return concat("a ", subject, " falls back to ", winner.name(), ", which ",
                  now_polled ? "works only while the target polls" : "is much slower", ", because ",
                  missed.transport, " cannot be used: ", missed.reason);
}

} // namespace weft
