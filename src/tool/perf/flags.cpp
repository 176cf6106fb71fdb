#include "perf/flags.hpp"

#include "common/arguments.hpp"
#include "common/command_line.hpp"
#include "common/table.hpp"

namespace weft::perf {
namespace {

constexpr std::size_t help_column = 26;
constexpr std::uint64_t most_iterations = 1'000'000'000'000;
constexpr std::uint64_t largest_window = 1 << 20;

constexpr const char* examples = R"(
GB is 10^9 bytes. Transport and protocol come from the library's counters; WEFT_TRANSPORTS and the
other settings apply. The exit status is 1 after an error or wrong data, and 2 for a wrong flag.

Examples:
  weft-perf put_bw --size 8:16M --verify
  weft-perf put_lat --mem shared --size 8 --cpus 0,1
  weft-perf scatter_bw --mem cuda:0,cuda:1 --size 32K --window 4096
  weft-perf put_bw --mem pinned,cuda --same-process --size 64M --json
  WEFT_TRANSPORTS=shm weft-perf get_bw)";

std::string help_footer(std::span<const TestEntry> tests) {
    std::string text = "Tests:\n";
    for (const TestEntry& test : tests) {
        std::string name = std::string("  ") + test.name;
        name.resize(help_column, ' ');
        text += name + tool::wrapped(test.summary, help_column) + '\n';
    }
    return text + examples;
}

/// Wrapped, but not indented: CLI11 does that to a flag's later lines itself.
std::string description(const std::string& help) {
    std::string text = tool::wrapped(help, help_column);
    for (std::size_t at = 0; (at = text.find('\n', at)) != std::string::npos;) {
        text.erase(++at, help_column);
    }
    return text;
}

/// The flags that take a value, as they were written.
struct Values {
    std::string sizes = "8:16M";
    std::string memory = "host";
    std::string iterations;
    std::string milliseconds = "100";
    std::string window;
    std::string cpus;
};

void declare_flags(CLI::App& app, Plan& plan, Values& values) {
    const auto value = [&](const char* name, const char* form, std::string& text,
                           const std::string& help) {
        return app.add_option(name, text, description(help))->option_text(form);
    };
    const auto flag = [&](const char* name, bool& set, const char* help) {
        app.add_flag(name, set, description(help));
    };
    value("TEST", " ", plan.test, "One of the tests below");
    value("--size", "SIZES", values.sizes,
          "A list such as 8,4K, or a range that doubles (default: 8:16M)");
    value("--mem", "LOCAL[,REMOTE]", values.memory,
          "Each side's memory: " + tool::memory_kind_names() +
              "; with a device, such as cuda:1 (default: host)");
    CLI::Option* iterations = value("--iters", "N", values.iterations,
                                    "Iterations for each size (default: what fits in --time)");
    value("--time", "MS", values.milliseconds, "Milliseconds to measure each size (default: 100)")
        ->excludes(iterations);
    value("--window", "N", values.window,
          "Operations in flight, or a scatter's segments (default: 4096, fewer for large sizes)");
    value("--cpus", "A,B", values.cpus, "Pin the local and the remote side's measuring threads");
    flag("--same-process", plan.same_process,
         "Start no peer: the endpoint leads to its own worker");
    flag("--register", plan.register_local,
         "Register the local buffer too, and name its region in each operation");
    flag("--polled", plan.polled,
         "Register with WEFT_REGION_POLLED, which allows paths that need the target to poll");
    flag("--verify", plan.verify,
         "Check every byte, and the bytes around. Each operation of a window then has memory of "
         "its own, so caches help less");
    flag("--json", plan.json, "Print one JSON object a line");
}

} // namespace

std::optional<Plan> read_flags(int argc, const char* const* argv,
                               std::span<const TestEntry> tests) {
    CLI::App app("Measures Weft between two processes on this host.", "weft-perf");
    app.get_formatter()->column_width(help_column);
    app.footer(help_footer(tests));
    Plan plan;
    Values values;
    declare_flags(app, plan, values);
    if (!tool::parse_command_line(app, argc, argv)) {
        return std::nullopt;
    }

    plan.sizes = parse_sizes(values.sizes);
    plan.memory = parse_placements(values.memory);
    plan.seconds =
        static_cast<double>(parse_number(values.milliseconds, "--time", 1, 3'600'000)) / 1000;
    if (app.count("--iters") != 0) {
        plan.iterations = parse_number(values.iterations, "--iters", 1, most_iterations);
    }
    if (app.count("--window") != 0) {
        plan.window = parse_number(values.window, "--window", 1, largest_window);
    }
    if (app.count("--cpus") != 0) {
        plan.cpus = parse_cpus(values.cpus, plan.same_process ? 1 : 2);
    }
    return plan;
}

} // namespace weft::perf
