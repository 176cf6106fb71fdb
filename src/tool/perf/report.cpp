#include "perf/report.hpp"

#include "common/units.hpp"

#include <weft/weft.h>

#include <nlohmann/json.hpp>

namespace weft::perf {
namespace {

std::vector<tool::Column> columns(bool verify) {
    using tool::Align;
    std::vector<tool::Column> all{{"Size", 9, Align::right},    {"Window", 6, Align::right},
                                  {"Latency", 9, Align::right}, {"Bandwidth", 11, Align::right},
                                  {"Rate", 9, Align::right},    {"Transport", 9, Align::left},
                                  {"Protocol", 10, Align::left}};
    if (verify) {
        all.push_back({"Data"});
    }
    return all;
}

std::string describe_pair(const Plan& plan) {
    return std::string(plan.same_process ? "one process" : "two processes") + "; local memory " +
           plan.memory[local_side].name() + ", remote " + plan.memory[remote_side].name();
}

std::string describe_group(const Plan& plan) {
    const std::string first = plan.memory[local_side].name();
    const std::string others = plan.memory[remote_side].name();
    return std::to_string(plan.ranks) + (plan.ranks == 1 ? " rank, " : " ranks, ") +
           weft_datatype_name(plan.type) + ' ' + weft_reduction_name(plan.reduction) + "; memory " +
           first + (first == others || plan.ranks == 1 ? "" : " on rank 0, else " + others);
}

} // namespace

Report::Report(const Plan& plan, const std::string& timed, bool in_group)
    : plan_(plan), in_group_(in_group), table_(columns(plan.verify)) {
    if (plan.json) {
        return;
    }
    std::printf("%s, %s; latency is %s\n", plan.test.c_str(),
                (in_group ? describe_group(plan) : describe_pair(plan)).c_str(), timed.c_str());
    table_.print_header();
}

void Report::add(const Measurement& measurement) const {
    const double rate = measurement.transfers / measurement.seconds;
    const double latency_us = 1e6 / rate;
    const double bandwidth_gb_s = rate * static_cast<double>(measurement.size) / 1e9;
    if (!plan_.json) {
        tool::Row row{tool::format_size(measurement.size),
                      std::to_string(measurement.window),
                      tool::format_microseconds(latency_us),
                      tool::format_bandwidth(bandwidth_gb_s),
                      tool::format_rate(rate),
                      measurement.transport,
                      measurement.protocol};
        if (plan_.verify) {
            row.emplace_back("verified");
        }
        table_.print_row(row);
        return;
    }
    nlohmann::ordered_json line{{"test", plan_.test},
                                {"size", measurement.size},
                                {"latency_us", latency_us},
                                {"bandwidth_gb_s", bandwidth_gb_s},
                                {"rate_m_s", rate / 1e6},
                                {"transport", measurement.transport},
                                {"protocol", measurement.protocol},
                                {"verified", plan_.verify},
                                {"window", measurement.window},
                                {"iterations", measurement.iterations}};
    if (in_group_) {
        line["ranks"] = plan_.ranks;
        line["type"] = weft_datatype_name(plan_.type);
        line["reduce"] = weft_reduction_name(plan_.reduction);
    }
    std::puts(line.dump().c_str());
    std::fflush(stdout);
}

} // namespace weft::perf
