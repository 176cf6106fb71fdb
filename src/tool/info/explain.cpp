// weft-info --explain: asks the selector about a real second process, and prints its ranking.

#include "common/errors.hpp"
#include "common/peer.hpp"
#include "common/table.hpp"
#include "common/units.hpp"
#include "info/group.hpp"
#include "info/json.hpp"
#include "info/reports.hpp"
#include "info/subject.hpp"
#include "info/winners.hpp"

#include <cstdio>

namespace weft::tool {
namespace {

using Candidates = std::vector<weft_candidate>;
using Winners = std::vector<Winner>;

/// From the peer. A text follows that says why it has no memory, or is empty.
struct Offer {
    Address address;
    weft_key key;
};

/// Its destination has no key, so it is known by its kind alone.
bool is_message(weft_op op) {
    return op == WEFT_OP_SEND || op == WEFT_OP_AM;
}

Context make_peers_context(const Channel& channel) {
    // The parent goes first, so that a bad setting is reported once. It gives the warnings, too.
    static_cast<void>(channel.receive<bool>());
    return Context({{"STATS", "no"}}, [](weft_log_level level, std::string_view line) {
        if (level != WEFT_LOG_WARN) {
            std::fprintf(stderr, "weft-info's peer: %s\n", std::string(line).c_str());
        }
    });
}

void serve(const Question& question, const Channel& channel) {
    const Context context = make_peers_context(channel);
    const Worker worker(context);
    const Subject subject(context, question, question.memory.remote);
    Region region;
    if (subject.address() != nullptr && !is_message(question.op)) {
        region = Region(context, subject.address(), subject.length(),
                        question.polled ? WEFT_REGION_POLLED : 0);
    }
    channel.send(Offer{worker.address(), region ? region.key() : 0});
    channel.send_text(subject.failure());
    while (!channel.readable()) {
        worker.wait(5);
    }
}

Explanation ask(const Ep& ep, const Question& question, std::uint64_t length, const void* buffer,
                weft_key key) {
    weft_explain_params params{};
    params.flags = question.in_stream ? std::uint32_t{WEFT_EXPLAIN_BUSY} : 0;
    params.op = question.op;
    params.length = length;
    params.buffer = buffer;
    params.key = key;
    params.local_memory = buffer == nullptr ? question.memory.local : WEFT_MEMORY_DEFAULT;
    params.remote_memory = key == 0 ? question.memory.remote : WEFT_MEMORY_DEFAULT;
    try {
        return ep.explain(params);
    } catch (const Error& error) {
        // Such as an operation that has no paths.
        if (error.status() == WEFT_ERR_INVALID_ARGUMENT) {
            throw UsageError(error.what());
        }
        throw;
    }
}

/// Empty if the answer is about real memory on both sides.
std::string caveat(const Question& question, const std::string& here, const std::string& there) {
    if (here.empty() && there.empty()) {
        return {};
    }
    const weft_memory_kind kind = here.empty() ? question.memory.remote : question.memory.local;
    return std::string("Explained by kinds of memory alone, since no ") +
           weft_memory_kind_name(kind) + " memory was allocated: " + (here.empty() ? there : here);
}

bool has(const weft_candidate& candidate, std::uint32_t flag) {
    return (candidate.flags & flag) != 0;
}

std::string describe_sizes(const Winner& winner) {
    const std::string from = format_size(winner.from);
    if (winner.to == UINT64_MAX) {
        return winner.from == 0 ? "every size" : from + " and up";
    }
    const std::string to = format_size(winner.to);
    return winner.from == 0 ? "up to " + to : from + " to " + to;
}

void print_winners(const Question& question, const Winners& winners) {
    const bool has_any_path = winners.size() > 1 || winners.front().path != Path();
    if (question.op == WEFT_OP_ATOMIC || question.op == WEFT_OP_BARRIER || !has_any_path) {
        return;
    }
    std::vector<Row> rows;
    for (const Winner& winner : winners) {
        const Path& path = winner.path;
        rows.push_back({describe_sizes(winner), path == Path() ? "none" : path.protocol,
                        path.transport, path.device});
    }
    std::puts("");
    Table({{"SIZES"}, {"WINNER"}, {"TRANSPORT"}, {"DEVICE"}}).print_all(rows);
}

JsonRanges ranges_of(const weft_candidate& candidate, const Winners& winners) {
    JsonRanges ranges;
    for (const Winner& winner : winners) {
        if (winner.path == Path::of(candidate)) {
            ranges.emplace_back(winner.from, winner.to);
        }
    }
    return ranges;
}

void print_heading(const Question& question, const std::string& note) {
    const char* local = weft_memory_kind_name(question.memory.local);
    const char* remote = weft_memory_kind_name(question.memory.remote);
    const bool inward = question.op == WEFT_OP_GET;
    std::printf("%s of %s: %s memory here %s %s memory in a second process on this host\n",
                weft_op_name(question.op), format_size(question.size).c_str(), local,
                inward ? "from" : "to", remote);
    if (!note.empty()) {
        std::puts(wrapped(note, 0).c_str());
    }
    std::puts("");
}

void print_paths(const Question& question, const Candidates& candidates, const Winners& winners) {
    std::vector<Row> usable;
    std::vector<Row> unusable;
    for (const weft_candidate& candidate : candidates) {
        const std::string verdict = candidate.reason == nullptr ? "chosen" : candidate.reason;
        if (has(candidate, WEFT_CANDIDATE_USABLE)) {
            usable.push_back({candidate.protocol, candidate.transport, candidate.device,
                              format_microseconds(candidate.predicted_us),
                              has(candidate, WEFT_CANDIDATE_DIRECT) ? "yes" : "no", verdict});
        } else {
            unusable.push_back(
                {candidate.protocol, candidate.transport, candidate.device, verdict});
        }
    }

    if (usable.empty()) {
        std::puts("No path can do this.");
    } else {
        Table({{"PROTOCOL"},
               {"TRANSPORT"},
               {"DEVICE"},
               {"TIME", 0, Align::right},
               {"DIRECT"},
               {"VERDICT"}})
            .print_all(usable);
        std::puts(has(candidates.front(), WEFT_CANDIDATE_MEASURED)
                      ? "\nTimes are predictions from this machine's calibration."
                      : "\nTimes are predictions from estimates; see weft-info --calibrate.");
        std::puts("A direct path works while the peer does not poll.");
    }
    print_winners(question, winners);
    if (!unusable.empty()) {
        std::puts("");
        Table({{"PROTOCOL"}, {"TRANSPORT"}, {"DEVICE"}, {"WHY IT CANNOT"}}).print_all(unusable);
    }
}

void print_algorithms(const Question& question, const Candidates& candidates,
                      const Winners& winners) {
    const std::string size =
        question.op == WEFT_OP_BARRIER ? "" : " of " + format_size(question.size);
    const std::string group =
        question.ranks == 1 ? "1 rank" : std::to_string(question.ranks) + " ranks";
    std::printf("%s%s: %s on this host\n\n", weft_op_name(question.op), size.c_str(),
                group.c_str());
    std::vector<Row> rows;
    for (const weft_candidate& candidate : candidates) {
        const bool usable = has(candidate, WEFT_CANDIDATE_USABLE);
        rows.push_back({candidate.protocol, candidate.transport,
                        usable ? format_microseconds(candidate.predicted_us) : "",
                        candidate.reason == nullptr ? "chosen" : candidate.reason});
    }
    Table({{"ALGORITHM"}, {"TRANSPORT"}, {"TIME", 0, Align::right}, {"VERDICT"}}).print_all(rows);
    std::puts("\nTimes are predictions.");
    print_winners(question, winners);
}

void print_as_json(const Question& question, const std::string& note,
                   const weft_candidate& candidate, const Winners& winners) {
    const bool usable = has(candidate, WEFT_CANDIDATE_USABLE);
    const bool in_group = is_collective(question.op);
    const auto only_if = [](bool known, JsonValue value) {
        return known ? std::move(value) : JsonValue(json_null);
    };
    print_json(
        {{"op", weft_op_name(question.op)},
         {"size", question.size},
         {"ranks", only_if(in_group, question.ranks)},
         {"local_memory", only_if(!in_group, weft_memory_kind_name(question.memory.local))},
         {"remote_memory", only_if(!in_group, weft_memory_kind_name(question.memory.remote))},
         {"protocol", candidate.protocol},
         {"transport", candidate.transport},
         {"device", candidate.device},
         {"chosen", has(candidate, WEFT_CANDIDATE_CHOSEN)},
         {"usable", usable},
         {"direct", has(candidate, WEFT_CANDIDATE_DIRECT)},
         {"predicted_us", only_if(usable, candidate.predicted_us)},
         {"measured", has(candidate, WEFT_CANDIDATE_MEASURED)},
         {"wins", ranges_of(candidate, winners)},
         {"reason", candidate.reason},
         {"note", only_if(!note.empty(), note.c_str())}});
}

void print_answer(const Question& question, const std::string& note, const Explain& explain,
                  Format format) {
    const Explanation explanation = explain(question.size);
    const Candidates candidates = explanation.candidates();
    const Winners winners = find_winners(explain);
    if (format == Format::json) {
        for (const weft_candidate& candidate : candidates) {
            print_as_json(question, note, candidate, winners);
        }
    } else if (is_collective(question.op)) {
        print_algorithms(question, candidates, winners);
    } else {
        print_heading(question, note);
        print_paths(question, candidates, winners);
    }
}

void report_algorithms(const Question& question, Format format) {
    PeerProcess peer("weft-info's peer", [&](Channel& channel) {
        play_other_members(make_peers_context(channel), question, channel);
    });
    const Context context;
    peer.channel().send(true);

    const Worker worker(context);
    const Group group = join_as_first_member(worker, question, peer.channel());
    const auto explain = [&](std::uint64_t length) {
        weft_explain_params params{};
        params.op = question.op;
        params.length = length;
        return group.explain(params);
    };
    print_answer(question, {}, explain, format);
    peer.join();
}

} // namespace

void report_explanation(const Question& question, Format format) {
    if (is_collective(question.op)) {
        report_algorithms(question, format);
        return;
    }
    PeerProcess peer("weft-info's peer", [&](Channel& channel) { serve(question, channel); });
    const Context context;
    peer.channel().send(true);

    const Subject subject(context, question, question.memory.local);
    const Worker worker(context);
    const auto offer = peer.channel().receive<Offer>();
    const std::string note = caveat(question, subject.failure(), peer.channel().receive_text());
    const Ep ep(worker, offer.address);
    const auto explain = [&](std::uint64_t length) {
        return ask(ep, question, length, subject.address(), offer.key);
    };
    print_answer(question, note, explain, format);
    peer.join();
}

} // namespace weft::tool
