#include "info/standings.hpp"

#include "common/table.hpp"
#include "common/units.hpp"
#include "info/json.hpp"

#include <algorithm>
#include <cstdio>
#include <tuple>

namespace weft::tool {
namespace {

/// The contenders' times at one size.
struct Heat {
    const Contender* fastest = nullptr;
    double fastest_us = 0;
    const Trial::Figure* automatic = nullptr;
};

using Event = std::tuple<weft_op, weft_memory_kind, Pace>;
using Standings = std::map<Event, std::map<std::uint64_t, Heat>>;

/// On a shared GPU a message is written only if it cannot be read.
bool may_be_chosen(const Contender& contender, Pace pace) {
    return !(pace == in_a_stream && contender.runs_only_alone()) &&
           !(contender.workload.on_gpu() && contender.protocol == "write");
}

Standings standings_of(const std::vector<Contender>& contenders) {
    Standings standings;
    for (const Contender& contender : contenders) {
        const auto [op, memory] = contender.workload;
        for (const Trial& trial : contender.trials) {
            for (const Pace pace : {alone, in_a_stream}) {
                if (!trial.has_run() || !may_be_chosen(contender, pace)) {
                    continue;
                }
                Heat& heat = standings[{op, memory, pace}][trial.size];
                const Trial::Figure& figure = trial.by_pace[pace];
                if (contender.is_automatic()) {
                    heat.automatic = &figure;
                } else if (heat.fastest == nullptr || figure.typical_us() < heat.fastest_us) {
                    heat.fastest = &contender;
                    heat.fastest_us = figure.typical_us();
                }
            }
        }
    }
    return standings;
}

Row name_event(const Event& event) {
    const auto [op, memory, pace] = event;
    return {weft_op_name(op), weft_memory_kind_name(memory), pace == alone ? "alone" : "stream"};
}

Row followed_by(Row row, const Row& more) {
    row.insert(row.end(), more.begin(), more.end());
    return row;
}

void print_timings(const Contender& contender, const std::string& path) {
    for (const Trial& trial : contender.trials) {
        if (trial.has_run()) {
            print_json({{"op", weft_op_name(contender.workload.op)},
                        {"remote_memory", weft_memory_kind_name(contender.workload.remote_memory)},
                        {"protocol", contender.protocol.c_str()},
                        {"transport", contender.transport.c_str()},
                        {"device", contender.device.c_str()},
                        {"size", trial.size},
                        {"lone_us", trial.by_pace[alone].typical_us()},
                        {"interval_us", trial.by_pace[in_a_stream].typical_us()},
                        {"samples", std::uint64_t{trial.by_pace[alone].samples_us.size()}},
                        {"file", path.c_str()}});
        }
    }
}

} // namespace

void print_calibration(const std::vector<Contender>& contenders, const std::string& path,
                       Format format) {
    for (const Contender& contender : contenders) {
        if (std::ranges::none_of(contender.trials, &Trial::has_run)) {
            std::fprintf(stderr,
                         "weft-info: %s could not be timed, so %ss on %s memory go by estimates\n",
                         contender.name().c_str(), weft_op_name(contender.workload.op),
                         weft_memory_kind_name(contender.workload.remote_memory));
        } else if (format == Format::json) {
            print_timings(contender, path);
        }
    }
    if (format == Format::json) {
        return;
    }
    std::vector<Row> rows;
    for (const auto& [event, heats] : standings_of(contenders)) {
        const Contender* leading = nullptr;
        for (const auto& [size, heat] : heats) {
            if (std::exchange(leading, heat.fastest) != heat.fastest) {
                rows.push_back(followed_by(
                    name_event(event),
                    {format_size(size), format_microseconds(heat.fastest_us), leading->name()}));
            }
        }
    }
    Table({{"OP"},
           {"MEMORY"},
           {"PACE"},
           {"FROM", 0, Align::right},
           {"TIME THERE", 0, Align::right},
           {"FASTEST"}})
        .print_all(rows);
    std::printf("\nSaved in %s\n", path.c_str());
}

void print_audit(const std::vector<Contender>& contenders, Format format) {
    std::vector<Row> rows;
    std::vector<double> ratios;
    for (const auto& [event, heats] : standings_of(contenders)) {
        const Row names = name_event(event);
        for (const auto& [size, heat] : heats) {
            if (heat.fastest == nullptr || heat.automatic == nullptr) {
                continue;
            }
            const double chosen_us = heat.automatic->typical_us();
            const double ratio = ratios.emplace_back(chosen_us / heat.fastest_us);
            if (format == Format::json) {
                print_json({{"op", names[0].c_str()},
                            {"remote_memory", names[1].c_str()},
                            {"pace", names[2].c_str()},
                            {"size", size},
                            {"chosen", heat.automatic->ran.c_str()},
                            {"chosen_us", chosen_us},
                            {"fastest", heat.fastest->name().c_str()},
                            {"fastest_us", heat.fastest_us},
                            {"ratio", ratio}});
            }
            std::array<char, 32> shown{};
            std::snprintf(shown.data(), shown.size(), "%.2f", ratio);
            rows.push_back(followed_by(
                names, {format_size(size), heat.automatic->ran, format_microseconds(chosen_us),
                        heat.fastest->name(), format_microseconds(heat.fastest_us), shown.data()}));
        }
    }
    if (format == Format::json) {
        return;
    }
    Table({{"OP"},
           {"MEMORY"},
           {"PACE"},
           {"SIZE", 0, Align::right},
           {"CHOSEN"},
           {"TIME", 0, Align::right},
           {"FASTEST"},
           {"TIME", 0, Align::right},
           {"RATIO", 0, Align::right}})
        .print_all(rows);
    const auto within = [&](double most) {
        return std::ranges::count_if(ratios, [&](double ratio) { return ratio <= most; });
    };
    std::printf(
        "\nOf %zu cases, the choice is within 10%% of the fastest in %td, and within 30%% in "
        "%td.\n",
        ratios.size(), within(1.1), within(1.3));
}

} // namespace weft::tool
