// weft-info's default report: transports and devices, what they do, and why any is missing.

#include "common/table.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "info/json.hpp"
#include "info/reports.hpp"

#include <cstdio>

namespace weft::tool {
namespace {

using Words = std::vector<std::string>;

std::string text_of(const char* text) {
    return text == nullptr ? "" : text;
}

Words memory_kinds(std::uint32_t bits) {
    Words names;
    for (int kind = 0; kind < 32; ++kind) {
        const char* name = weft_memory_kind_name(static_cast<weft_memory_kind>(kind));
        if ((bits >> kind & 1U) != 0 && name != nullptr) {
            names.emplace_back(name);
        }
    }
    return names;
}

Words operations(const weft_transport_info& transport) {
    const std::string list = text_of(transport.operations);
    const std::vector<std::string_view> names = split(list, ',');
    return list.empty() ? Words() : Words(names.begin(), names.end());
}

using HardwareCounters = std::vector<weft_hardware_counter>;

HardwareCounters of_device(HardwareCounters all, const weft_transport_info& transport) {
    std::erase_if(all, [&](const weft_hardware_counter& counter) {
        return text_of(counter.transport) != transport.transport ||
               text_of(counter.device) != text_of(transport.device);
    });
    return all;
}

void print_as_json(const weft_transport_info& transport, const HardwareCounters& counters) {
    std::map<std::string, std::uint64_t> by_name;
    for (const weft_hardware_counter& counter : counters) {
        by_name[counter.name] = counter.value;
    }
    print_json({{"transport", transport.transport},
                {"device", transport.device},
                {"available", transport.missing == nullptr},
                {"missing", transport.missing},
                {"summary", transport.summary},
                {"detail", transport.detail},
                {"operations", operations(transport)},
                {"local_memory", memory_kinds(transport.local_kinds)},
                {"remote_memory", memory_kinds(transport.remote_kinds)},
                {"latency_us", transport.latency_us},
                {"bandwidth_gb_s", transport.bandwidth_gb_s},
                {"hardware_counters", by_name}});
}

void add_rows(const weft_transport_info& transport, const HardwareCounters& counters,
              std::vector<Row>& rows) {
    const auto add_line = [&](const char* label, const std::string& text) {
        if (!text.empty()) {
            rows.push_back({"", "", "", "", label + text});
        }
    };
    rows.push_back({transport.transport, text_of(transport.device),
                    transport.latency_us > 0 ? format_microseconds(transport.latency_us) : "-",
                    transport.bandwidth_gb_s > 0 ? format_bandwidth(transport.bandwidth_gb_s) : "-",
                    text_of(transport.summary)});
    add_line("device: ", text_of(transport.detail));
    add_line("does: ", joined(operations(transport)));
    if (transport.local_kinds == transport.remote_kinds) {
        add_line("memory: ", joined(memory_kinds(transport.local_kinds)));
    } else {
        add_line("local memory: ", joined(memory_kinds(transport.local_kinds)));
        add_line("remote memory: ", joined(memory_kinds(transport.remote_kinds)));
    }
    // An adapter has dozens, most of them for errors that never happen.
    Words counted;
    for (const weft_hardware_counter& counter : counters) {
        if (counter.value != 0) {
            counted.push_back(counter.name + (" " + std::to_string(counter.value)));
        }
    }
    add_line("counters: ", counted.empty() && !counters.empty() ? "all zero" : joined(counted));
}

} // namespace

void report_transports(const Context& context, Format format) {
    std::vector<Row> available;
    std::vector<Row> missing;
    const HardwareCounters counters = context.hardware_counters();
    for (const weft_transport_info& transport : context.transports()) {
        if (format == Format::json) {
            print_as_json(transport, of_device(counters, transport));
        } else if (transport.missing == nullptr) {
            add_rows(transport, of_device(counters, transport), available);
        } else {
            const std::string device = text_of(transport.device);
            missing.push_back(
                {transport.transport + (device.empty() ? "" : " on " + device), transport.missing});
        }
    }
    if (format == Format::json) {
        return;
    }

    std::printf("Weft %s\n\n", weft_version());
    if (available.empty()) {
        std::puts("No transport is available.");
    } else {
        Table({{"TRANSPORT"},
               {"DEVICE"},
               {"LATENCY", 0, Align::right},
               {"BANDWIDTH", 0, Align::right},
               {"DESCRIPTION"}})
            .print_all(available);
        std::puts("\nThe figures are estimates for typical use; weft-perf measures.");
    }
    if (!missing.empty()) {
        std::puts("");
        Table({{"MISSING"}, {"WHY"}}).print_all(missing);
    }
}

} // namespace weft::tool
