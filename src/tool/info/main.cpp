// weft-info's command line.

#include "common/command_line.hpp"
#include "info/reports.hpp"

namespace weft::tool {
namespace {

constexpr const char* examples = R"(Examples:
  weft-info                                          transports, and why any is missing
  weft-info --config                                 every setting, its value and its source
  weft-info --explain put --mem cuda,cuda --size 1M  which path this put takes, and why
  weft-info --explain send --size 64K                eager or rendezvous, and at which sizes
  weft-info --explain allreduce --ranks 8 --size 4K  which algorithm, and at which sizes
  WEFT_TRANSPORTS=^cma weft-info --explain get       the choice without one transport
  weft-info --calibrate                              measure the paths, for all later programs
  weft-info --topology --xml node.xml                save this machine's topology,
  WEFT_TOPOLOGY_FILE=node.xml weft-info --topology   and look at it on another)";

struct Flags {
    bool config = false;
    bool markdown = false;
    bool topology = false;
    bool json = false;
    bool polled = false;
    bool stream = false;
    bool check = false;
    bool calibrate = false;
    bool audit = false;
    std::string time = "20s";
    std::string listen;
    std::string connect;
    std::string xml_file;
    std::string operation;
    std::string memory = "host";
    std::string size;
    std::string ranks = "2";
};

void declare(CLI::App& app, Flags& flags) {
    CLI::Option* config = app.add_flag("--config", flags.config, "Show the settings");
    CLI::Option* markdown = app.add_flag("--markdown", flags.markdown,
                                         "  as the manual's reference page, with defaults only");
    CLI::Option* topology =
        app.add_flag("--topology", flags.topology, "Show CPUs, GPUs, adapters and their distances");
    CLI::Option* xml = app.add_option("--xml", flags.xml_file, "  as XML, for WEFT_TOPOLOGY_FILE");
    CLI::Option* explain = app.add_option(
        "--explain", flags.operation,
        "Rank the paths of a put, get, send, am or atomic to a\nsecond process here; or the "
        "algorithms of an allreduce,\nallgather, reduce-scatter, broadcast or barrier");
    CLI::Option* memory = app.add_option("--mem", flags.memory,
                                         "  on these kinds of memory (default: host):\n  " +
                                             names_of(weft_memory_kind_name));
    CLI::Option* size = app.add_option(
        "--size", flags.size, "  of this size, such as 4K or 1.5M (default: 1M; an atomic, 8)");
    CLI::Option* polled =
        app.add_flag("--polled", flags.polled, "  to a peer that polls all the time");
    CLI::Option* stream =
        app.add_flag("--stream", flags.stream, "  as one of many messages under way");
    CLI::Option* ranks =
        app.add_option("--ranks", flags.ranks, "  in a group of this many (default: 2)");
    CLI::Option* check = app.add_flag("--check", flags.check,
                                      "Diagnose this machine, and move data on each transport");
    CLI::Option* calibrate = app.add_flag(
        "--calibrate", flags.calibrate,
        "Time every path on host and GPU memory, and save the\ntimes where WEFT_CALIBRATION says");
    CLI::Option* audit = app.add_flag("--audit", flags.audit,
                                      "Time them likewise, and compare with what Weft chooses");
    CLI::Option* time =
        app.add_option("--time", flags.time, "  for up to this long (default: 20s)");
    CLI::Option* listen = app.add_option(
        "--listen", flags.listen, "  to another host, which connects here; needs WEFT_SECRET");
    CLI::Option* connect =
        app.add_option("--connect", flags.connect, "  to another host, which listens there");
    CLI::Option* json = app.add_flag("--json", flags.json, "Print JSON, one object a line");

    config->excludes(topology, explain);
    topology->excludes(explain);
    calibrate->excludes(config, topology, explain, audit);
    audit->excludes(config, topology, explain);
    check->excludes(config, topology, explain, calibrate, audit);
    listen->excludes(connect);
    markdown->needs(config)->excludes(json);
    xml->expected(0, 1)->needs(topology)->excludes(json);
    for (CLI::Option* detail : {memory, size, polled, stream, ranks}) {
        detail->needs(explain);
    }

    // The help's indentation shows what goes with what, so CLI11 need not spell it out.
    for (CLI::Option* flag :
         {config, markdown, topology, polled, stream, check, calibrate, audit, json}) {
        flag->option_text(" ");
    }
    xml->option_text("[FILE]");
    explain->option_text("OP");
    memory->option_text("LOCAL[,REMOTE]");
    size->option_text("N");
    ranks->option_text("N");
    time->option_text("DURATION");
    listen->option_text("HOST:PORT");
    connect->option_text("HOST:PORT");
    app.footer(examples);
}

Question make_question(const CLI::App& app, const Flags& flags) {
    const weft_op op = parse_name(flags.operation, "an operation", weft_op_name,
                                  "try put, get, send, am, atomic or allreduce");
    const char* usual_size = op == WEFT_OP_ATOMIC ? "8" : op == WEFT_OP_BARRIER ? "0" : "1M";
    const std::uint64_t size = parse_size(app.count("--size") > 0 ? flags.size : usual_size);
    if (op == WEFT_OP_ATOMIC && size != 4 && size != 8) {
        throw UsageError("the size of an atomic is 4 or 8, not " + flags.size);
    }
    if (op == WEFT_OP_BARRIER && size != 0) {
        throw UsageError("a barrier has no size");
    }
    if (is_collective(op) && (app.count("--mem") > 0 || flags.polled)) {
        throw UsageError(
            "--mem and --polled play no part in the choice of a collective's algorithm");
    }
    if (!is_collective(op) && app.count("--ranks") > 0) {
        throw UsageError(std::string("--ranks is for collectives, not ") + weft_op_name(op));
    }
    if (flags.stream && op != WEFT_OP_SEND && op != WEFT_OP_AM) {
        throw UsageError(std::string("--stream is for messages, not ") + weft_op_name(op));
    }
    return {op,           parse_memory_pair(flags.memory),
            size,         flags.polled,
            flags.stream, parse_number(flags.ranks, "--ranks", 1, most_ranks)};
}

Survey make_survey(const CLI::App& app, const Flags& flags, Format format) {
    const bool listens = app.count("--listen") > 0;
    const std::string& place = listens ? flags.listen : flags.connect;
    if (place.empty() && (listens || app.count("--connect") > 0)) {
        throw UsageError("--listen and --connect need a HOST:PORT");
    }
    return {flags.audit, parse_time(flags.time), place, listens, format};
}

int run(int argc, char** argv) {
    CLI::App app("Shows what Weft finds on this machine, what it would choose, and why.",
                 "weft-info");
    Flags flags;
    declare(app, flags);
    if (!parse_command_line(app, argc, argv)) {
        return 0;
    }

    const Format format = flags.json ? Format::json : Format::text;
    if (app.count("--explain") > 0) {
        report_explanation(make_question(app, flags), format);
        return 0;
    }

    if (flags.calibrate || flags.audit) {
        run_survey(make_survey(app, flags, format));
        return 0;
    }
    for (const char* flag : {"--time", "--listen", "--connect"}) {
        if (app.count(flag) > 0) {
            throw UsageError(std::string(flag) + " is for --calibrate and --audit");
        }
    }

    if (flags.check) {
        return run_check(format) ? 0 : exit_error;
    }

    const Context context;
    if (flags.markdown) {
        print_settings_page(context);
    } else if (flags.config) {
        report_settings(context, format);
    } else if (app.count("--xml") > 0) {
        dump_topology(context, flags.xml_file);
    } else if (flags.topology) {
        report_topology(context, format);
    } else {
        report_transports(context, format);
    }
    return 0;
}

} // namespace
} // namespace weft::tool

int main(int argc, char** argv) {
    return weft::tool::run_tool("weft-info", [&] { return weft::tool::run(argc, argv); });
}
