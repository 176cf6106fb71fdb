// Prints the results as they come: a table, or one JSON object a line.
#pragma once

#include "common/table.hpp"
#include "perf/plan.hpp"

#include <string>

namespace weft::perf {

struct Measurement {
    std::uint64_t size = 0;
    std::uint64_t window = 0;
    std::uint64_t iterations = 0;
    double transfers = 0; ///< Of `size` bytes each, in both directions.
    double seconds = 0;
    /// What the counters say has run. Several are joined by "+", the most used first.
    std::string transport;
    std::string protocol;
};

class Report {
public:
    /// Prints the heading. `timed` says what the latency is the time of.
    Report(const Plan& plan, const std::string& timed, bool in_group);

    void add(const Measurement& measurement) const;

private:
    const Plan& plan_;
    bool in_group_;
    tool::Table table_;
};

} // namespace weft::perf
