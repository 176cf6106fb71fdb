#include "perf/flags.hpp"

#include "common/arguments.hpp"
#include "common/command_line.hpp"
#include "common/table.hpp"

#include <sstream>

namespace weft::perf {
namespace {

constexpr std::size_t help_column = 26;
constexpr std::uint64_t most_iterations = 1'000'000'000'000;
constexpr std::uint64_t largest_window = 1 << 20;
constexpr std::uint64_t largest_rotation = std::uint64_t{1} << 40;
constexpr std::uint64_t longest_queue = 1 << 20;

constexpr const char* examples = R"(
GB is 10^9 bytes. Transport and protocol come from the library's counters; WEFT_TRANSPORTS and the
other settings apply. The exit status is 1 after an error or wrong data, and 2 for a wrong flag.

Examples:
  weft-perf put_bw --size 8:16M --verify
  weft-perf put_lat --mem shared --size 8 --cpus 0,1
  weft-perf scatter_bw --mem cuda:0,cuda:1 --size 32K --window 4096
  weft-perf put_bw --mem pinned,cuda --same-process --size 64M --json
  weft-perf allreduce --ranks 4 --type bfloat16 --size 8,1M --verify
  WEFT_TRANSPORTS=tcp weft-perf tag_lat --size 8
  WEFT_SECRET=... weft-perf --listen :7000                 on node7,
  WEFT_SECRET=... weft-perf tag_bw --connect node7:7000    and on another host)";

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

void declare_flags(CLI::App& app) {
    const auto value = [&](const char* name, const char* form, const std::string& help) {
        return app.add_option(name, CLI::callback_t(), description(help))->option_text(form);
    };
    const auto flag = [&](const char* name, const char* help) {
        return app.add_flag(name)
            ->description(description(help))
            ->option_text(" ")
            ->disable_flag_override();
    };
    value("TEST", " ", "One of the tests below");
    value("--size", "SIZES", "A list such as 8,4K, or a range that doubles (default: 8:16M)");
    value("--mem", "LOCAL[,REMOTE]",
          "Each side's memory: " + tool::names_of(weft_memory_kind_name) +
              "; with a device, such as cuda:1 (default: host)");
    CLI::Option* iterations =
        value("--iters", "N", "Iterations for each size (default: what fits in --time)");
    value("--time", "DURATION", "How long to measure each size, such as 2s (default: 100ms)")
        ->excludes(iterations);
    value("--window", "N",
          "Operations in flight, or a scatter's segments (default: 4096, fewer for large sizes; 1 "
          "for allreduce)");
    value("--ranks", "N",
          "In allreduce, the processes that take part (default: 2). All but the first are remote "
          "sides");
    value("--type", "TYPE",
          "In allreduce, one of " + tool::names_of(weft_datatype_name) + " (default: float)");
    value("--reduce", "OP",
          "In allreduce, one of " + tool::names_of(weft_reduction_name) + " (default: sum)");
    value("--posted", "N", "In a tag test, keep so many other receives posted on each side");
    value("--unexpected", "N",
          "In a tag test, keep so many other messages unreceived on each side");
    value("--cpus", "A,B",
          "Pin the local and the remote side's measuring threads. More ranks take a list in turn");
    CLI::Option* listen = value(
        "--listen", "HOST:PORT",
        "Start no peer: be the remote side of one weft-perf that connects here. Both need the "
        "same WEFT_SECRET. The test and its flags may be given to either");
    CLI::Option* connect =
        value("--connect", "HOST:PORT", "Be the local side of a weft-perf that listens there");
    listen->excludes(connect);
    flag("--same-process", "Start no peer: the endpoint leads to its own worker")
        ->excludes(listen, connect);
    flag("--register", "Register the local buffer too, and name its region in each operation");
    flag("--polled",
         "Register with WEFT_REGION_POLLED, which allows paths that need the target to poll");
    flag("--verify",
         "Check every byte, and the bytes around. Each operation of a window then has memory of "
         "its own, so caches help less");
    value("--rotate", "SIZE",
          "In a stream, go round this much memory on each side, such as more than a cache holds");
    flag("--json", "Print one JSON object a line");
}

/// The others concern only the process that was given them.
bool is_shared(const std::string& name) {
    return name != "--listen" && name != "--connect" && name != "--cpus" && name != "--json";
}

} // namespace

std::optional<Flags> read_flags(int argc, const char* const* argv,
                                std::span<const TestEntry> tests) {
    CLI::App app("Measures Weft between processes.", "weft-perf");
    app.get_formatter()->column_width(help_column);
    app.footer(help_footer(tests));
    declare_flags(app);
    if (!tool::parse_command_line(app, argc, argv)) {
        return std::nullopt;
    }
    Flags flags;
    for (const CLI::Option* option : app.get_options()) {
        if (option->count() > 1 && option->get_expected_max() != 0) {
            throw tool::UsageError(option->get_name() + " is given more than once");
        }
        if (option->count() != 0) {
            flags[option->get_name()] = option->results().front();
        }
    }
    return flags;
}

Plan make_plan(const Flags& flags, const char* default_sizes) {
    const auto text = [&](const char* name, const char* otherwise) {
        return flags.contains(name) ? flags.at(name) : otherwise;
    };
    const auto number = [&](const char* name, std::uint64_t least, std::uint64_t most) {
        return flags.contains(name) ? tool::parse_number(flags.at(name), name, least, most) : 0;
    };
    Plan plan;
    plan.test = text("TEST", "");
    plan.sizes = parse_sizes(text("--size", default_sizes));
    plan.memory = parse_placements(text("--mem", "host"));
    plan.iterations = number("--iters", 1, most_iterations);
    if (flags.contains("--time")) {
        plan.seconds = tool::parse_time(flags.at("--time")).count();
    }
    plan.window = number("--window", 1, largest_window);
    plan.posted = number("--posted", 0, longest_queue);
    plan.unexpected = number("--unexpected", 0, longest_queue);
    if (flags.contains("--rotate")) {
        plan.rotate = tool::parse_size(flags.at("--rotate"));
        if (plan.rotate > largest_rotation) {
            throw tool::UsageError("--rotate takes up to 1T");
        }
    }
    plan.same_process = flags.contains("--same-process");
    plan.register_local = flags.contains("--register");
    plan.polled = flags.contains("--polled");
    plan.verify = flags.contains("--verify");
    plan.json = flags.contains("--json");
    plan.type = tool::parse_name(text("--type", "float"), "a type", weft_datatype_name);
    plan.reduction = tool::parse_name(text("--reduce", "sum"), "a reduction", weft_reduction_name);
    plan.ranks = tool::parse_number(text("--ranks", plan.same_process ? "1" : "2"), "--ranks", 1,
                                    tool::most_ranks);
    const bool meets = flags.contains("--listen") || flags.contains("--connect");
    if (meets && plan.ranks != 2) {
        throw tool::UsageError("--listen and --connect make two ranks, not " + flags.at("--ranks"));
    }
    if (flags.contains("--cpus")) {
        plan.cpus = parse_cpus(flags.at("--cpus"), meets ? 1 : plan.ranks);
    }
    return plan;
}

// Each name and each value ends with a null, which no argument can hold.
std::string shared_flags(const Flags& flags) {
    std::string text;
    for (const auto& [name, value] : flags) {
        if (is_shared(name)) {
            text.append(name).append(1, '\0').append(value).append(1, '\0');
        }
    }
    return text;
}

void add_shared_flags(Flags& flags, const std::string& theirs) {
    std::istringstream text(theirs);
    for (std::string name, value;
         std::getline(text, name, '\0') && std::getline(text, value, '\0');) {
        if (is_shared(name) && flags.emplace(name, value).first->second != value) {
            std::ostringstream problem;
            problem << name << " is '" << flags[name] << "' here and '" << value
                    << "' at the peer (give it to one, or alike to both)";
            throw tool::UsageError(problem.str());
        }
    }
}

} // namespace weft::perf
