#include "protocol/routes.hpp"

#include "select/explanation.hpp"

namespace weft {

Route& Routes::adopt(const char* operation, const std::string& subject, Ranking ranking) {
    std::list<Route>& alike = by_subject_[subject];
    for (Route& known : alike) {
        if (known.ranking_.prefer_direct == ranking.prefer_direct &&
            known.ranking_.candidates == ranking.candidates) {
            return known;
        }
    }
    std::list<Route> made(1); // Apart, so that running out of memory leaves no half of it.
    Route& route = made.front();
    route.subject_ = subject;
    route.ranking_ = std::move(ranking);
    for (const Threshold& threshold : route.ranking_.thresholds) {
        Path& path = route.paths_.emplace_back();
        path.up_to = threshold.up_to;
        path.troubled = threshold.winner == Threshold::none || threshold.missed != Threshold::none;
        if (threshold.winner == Threshold::none) {
            continue;
        }
        const Candidate& winner = route.ranking_.candidates[threshold.winner];
        path.slot = winner.slot;
        path.protocol_id = winner.protocol_id;
        path.counter = &counters_.find(operation, winner.protocol, winner.transport.c_str(),
                                       winner.device.c_str());
        path.rails = winner.rails;
        for (const Rail& rail : winner.rails) {
            path.rail_counters.push_back(&counters_.find(
                operation, winner.protocol, winner.transport.c_str(), rail.device.c_str()));
        }
        log_.write(WEFT_LOG_INFO, subject,
                   path.up_to == any_size ? "" : concat(", up to ", path.up_to, " bytes"), ": ",
                   winner.name());
    }
    alike.splice(alike.end(), made);
    return route;
}

Status Routes::admit_troubled(Route& route, Path& path) {
    const Threshold& threshold = route.ranking_.at(path.up_to);
    if (threshold.winner == Threshold::none) {
        return Status::error(WEFT_ERR_NO_PATH, explain_no_path(route.subject_, route.ranking_));
    }
    const Candidate& missed = route.ranking_.candidates[threshold.missed];
    WEFT_TRY(allow_fall(missed.transport + missed.reason,
                        explain_fall(route.subject_, route.ranking_, threshold)));
    path.troubled = false;
    return {};
}

Status Routes::allow_fall(const std::string& cause, const std::string& fall) {
    if (strict_) {
        return Status::error(WEFT_ERR_SLOW_PATH, "WEFT_STRICT is set, and ", fall);
    }
    log_.warn_once(cause, fall);
    return {};
}

} // namespace weft
