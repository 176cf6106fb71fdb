// Rankings in the form that the hot path wants: a few compares lead from a size to a path.
#pragma once

#include "base/log.hpp"
#include "resource/counters.hpp"
#include "select/ranking.hpp"

#include <weft/transport/status.hpp>

#include <list>
#include <map>
#include <string>
#include <vector>

namespace weft {

struct Path {
    std::uint64_t up_to = any_size;
    Counter* counter = nullptr;
    std::uint32_t slot = 0;
    std::uint8_t protocol_id = 0;
    /// There is no path, or the user has yet to hear that it is a slow one: see `Routes::admit`.
    bool troubled = false;
    /// Empty unless it is striped.
    std::vector<Rail> rails;
    std::vector<Counter*> rail_counters;
};

class Route {
public:
    [[nodiscard]] Path& pick(std::uint64_t size) {
        Path* path = paths_.data();
        while (size > path->up_to) {
            ++path;
        }
        return *path;
    }

private:
    friend class Routes;

    std::vector<Path> paths_;
    std::string subject_;
    Ranking ranking_;
};

/// Runs `choose`, which may rank paths, and returns a `Status` or a `Result`. A ranking takes many
/// allocations, often for an operation that has been accepted and must still be ended.
template <typename Choose>
auto unless_out_of_memory(const Choose& choose) -> decltype(choose()) {
    try {
        return choose();
    } catch (const std::bad_alloc&) {
        return Status::error(WEFT_ERR_NO_MEMORY, "there is no memory to choose a path");
    }
}

/// One worker's routes. Peers and regions that look alike share one.
class Routes {
public:
    Routes(Counters& counters, Log& log, bool strict)
        : counters_(counters), log_(log), strict_(strict) {}

    /// `operation` names the counters, and `subject` is for people: "put from host to cuda memory".
    Route& adopt(const char* operation, const std::string& subject, Ranking ranking);

    /// Warns, once, of a fall to a much slower path; or says why the operation cannot be done.
    Status admit(Route& route, Path& path) {
        return path.troubled ? admit_troubled(route, path) : Status();
    }

    /// Warns of a fall to a much slower path, once for each cause; under WEFT_STRICT, refuses it.
    Status allow_fall(const std::string& cause, const std::string& fall);

private:
    Status admit_troubled(Route& route, Path& path);

    Counters& counters_;
    Log& log_;
    bool strict_;
    std::map<std::string, std::list<Route>> by_subject_;
};

} // namespace weft
