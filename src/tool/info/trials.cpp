#include "info/trials.hpp"

#include <algorithm>
#include <bitset>

namespace weft::tool {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array<Workload, 5> workloads{{{WEFT_OP_SEND, WEFT_MEMORY_HOST},
                                             {WEFT_OP_PUT, WEFT_MEMORY_HOST},
                                             {WEFT_OP_PUT, WEFT_MEMORY_SHARED},
                                             {WEFT_OP_GET, WEFT_MEMORY_HOST},
                                             {WEFT_OP_GET, WEFT_MEMORY_SHARED}}};

/// Many short samples, spread over the run, see through a machine's drift; few long ones do not.
constexpr double sample_seconds = 0.002;
/// After an operation this slow, bandwidth is all that counts, and larger sizes are left out.
constexpr double slow_us = 5000;

/// A contender as it travels from the leader.
struct Entry {
    using Text = std::array<char, 96>;
    Text protocol{};
    Text transport{};
    Text device{};
    std::bitset<64> sizes;

    static Text pack(std::string_view text) {
        Text packed{};
        text.copy(packed.data(), packed.size());
        return packed;
    }
    static std::string unpack(const Text& text) {
        return {text.begin(), std::find(text.begin(), text.end(), '\0')};
    }
};

/// Those left over have no sizes.
using Entries = std::array<Entry, 64>;

/// It has no setting that would keep a path from being measured, and leaves warnings to the first
/// context of the process.
Context make_context(std::vector<weft_setting> settings = {}) {
    settings.insert(settings.begin(), {{"RNDV_THRESHOLD", "auto"},
                                       {"RNDV_PROTOCOL", "auto"},
                                       {"FORCE_PROTOCOL", "auto"},
                                       {"FORCE_TRANSPORT", ""},
                                       {"STRICT", "no"},
                                       {"STATS", "no"},
                                       {"LOG", "error"}});
    return Context(settings);
}

bool is_striped(const Contender& contender) {
    return contender.protocol.starts_with("striped");
}

Context make_context_for(const Contender& contender, bool leads) {
    if (contender.is_automatic()) {
        return make_context();
    }
    // The follower's devices may have other names, and it answers on the one that it is asked on.
    const std::string transport = leads && !is_striped(contender)
                                      ? contender.transport + "/" + contender.device
                                      : contender.transport;
    return make_context({{"CALIBRATION", "off"},
                         {"FORCE_PROTOCOL", contender.protocol.c_str()},
                         {"FORCE_TRANSPORT", transport.c_str()}});
}

perf::Plan plan_for(Workload workload, Pace pace, std::uint64_t largest) {
    perf::Plan plan;
    if (workload.op == WEFT_OP_SEND) {
        plan.test = pace == alone ? "tag_lat" : "tag_bw";
    } else {
        plan.test = workload.op == WEFT_OP_PUT ? "put_bw" : "get_bw";
    }
    plan.sizes = {largest};
    plan.memory[perf::remote_side].kind = workload.remote_memory;
    plan.seconds = sample_seconds;
    plan.polled = true;
    return plan;
}

perf::Method method_for(const perf::Plan& plan) {
    const std::span<const perf::TestEntry> family =
        plan.test.starts_with("tag") ? perf::message_tests() : perf::rma_tests();
    return std::ranges::find(family, plan.test, &perf::TestEntry::name)->method(plan);
}

Entries list_paths(const perf::Rank& rank, weft_op op, std::span<const std::uint64_t> sizes) {
    Entries entries{};
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        weft_explain_params params{};
        params.op = op;
        params.key = rank.key(perf::remote_side);
        params.length = sizes[index];
        const Explanation explanation = rank.ep().explain(params);
        for (const weft_candidate& candidate : explanation.candidates()) {
            // Whether a rendezvous has a runt is no choice of path.
            std::string_view protocol = candidate.protocol;
            protocol.remove_prefix(protocol.starts_with("runt-") ? 5 : 0);
            const Entry found{Entry::pack(protocol),
                              Entry::pack(candidate.transport),
                              Entry::pack(candidate.device),
                              {}};
            auto* const place = std::ranges::find_if(entries, [&](const Entry& entry) {
                return entry.sizes.none() ||
                       (entry.protocol == found.protocol && entry.transport == found.transport &&
                        entry.device == found.device);
            });
            if ((candidate.flags & WEFT_CANDIDATE_USABLE) != 0 && place != entries.end()) {
                *place = place->sizes.none() ? found : *place;
                place->sizes.set(index);
            }
        }
    }
    return entries;
}

/// A path that is refused gives way to another, whose time must not pass for its own.
bool has_carried(const Contender& contender, const perf::Measurement& measurement) {
    const auto lists = [](const std::string& list, const std::string& name) {
        return ('+' + list + '+').find('+' + name + '+') != std::string::npos;
    };
    // A message's counters know of no stripes, and call a pipeline of one fragment eager.
    const std::string counted = contender.protocol.substr(contender.protocol.find('-') + 1);
    return contender.is_automatic() ||
           (lists(measurement.transport, contender.transport) &&
            (lists(measurement.protocol, counted) ||
             (counted == "pipelined" && measurement.protocol == "eager")));
}

} // namespace

double Trial::Figure::median_us() const {
    std::vector<double> sorted = samples_us;
    std::ranges::sort(sorted);
    // Of two in the middle the lower, since a disturbance only ever adds time.
    return sorted.at((sorted.size() - 1) / 2);
}

std::vector<Contender> Trials::find_contenders(std::span<const std::uint64_t> sizes,
                                               bool with_automatic) {
    std::vector<Contender> contenders;
    const Context context = make_context();
    for (const Workload workload : workloads) {
        const perf::Plan plan = plan_for(workload, in_a_stream, 8);
        perf::Runner runner(plan, method_for(plan), context, index(), channels_);
        if (runner.rank().shares_cpu()) {
            throw std::runtime_error("the two processes share their only CPU, so their times would "
                                     "mean nothing: give them two");
        }
        const Entries entries =
            runner.rank().agree(leads_ ? list_paths(runner.rank(), workload.op, sizes) : Entries());
        runner.finish();

        const auto add = [&](const Entry& entry) {
            Contender& contender = contenders.emplace_back(Contender{workload,
                                                                     Entry::unpack(entry.protocol),
                                                                     Entry::unpack(entry.transport),
                                                                     Entry::unpack(entry.device),
                                                                     {}});
            for (std::size_t index = 0; index < sizes.size(); ++index) {
                if (entry.sizes[index]) {
                    contender.trials.emplace_back().size = sizes[index];
                }
            }
        };
        Entry automatic;
        for (const Entry& entry : entries) {
            if (entry.sizes.any()) {
                add(entry);
                automatic.sizes |= entry.sizes;
            }
        }
        if (with_automatic && automatic.sizes.any()) {
            add(automatic);
        }
    }
    return contenders;
}

void Trials::run(std::vector<Contender>& contenders, std::chrono::seconds time,
                 const std::function<void(double)>& progress) {
    const Clock::time_point start = Clock::now();
    const auto share_used = [&] {
        return std::chrono::duration<double>(Clock::now() - start) / time;
    };
    for (double rounds = 1;; ++rounds) {
        for (Contender& contender : contenders) {
            take_turn(contender);
            progress(std::min(share_used(), 1.0));
        }
        if (!agree(share_used() * (rounds + 1) / rounds < 1)) {
            return;
        }
    }
}

void Trials::take_turn(Contender& contender) {
    const Context context = make_context_for(contender, leads_);
    std::vector<Trial>& trials = contender.trials;
    for (const Pace pace : {alone, in_a_stream}) {
        perf::Plan plan = plan_for(contender.workload, pace, trials.at(trials.size() - 1).size);
        perf::Runner runner(plan, method_for(plan), context, index(), channels_);
        for (Trial& trial : trials) {
            constexpr std::uint64_t in_flight = 4 << 20;
            plan.window =
                pace == alone ? 1 : std::clamp<std::uint64_t>(in_flight / trial.size, 3, 64);
            const perf::Measurement measurement = runner.measure(trial.size);
            const double us = measurement.seconds / measurement.transfers * 1e6;
            if (agree(has_carried(contender, measurement))) {
                trial.by_pace[pace].samples_us.push_back(us);
                trial.by_pace[pace].ran = measurement.protocol + " over " + measurement.transport;
            }
            // A short operation is that slow only if it was disturbed.
            if (us > slow_us && trial.size >= (1 << 20)) {
                break;
            }
        }
        runner.finish();
    }
}

void Trials::with_endpoint(const std::function<void(const Ep&)>& use) {
    const Context context = make_context();
    const perf::Plan plan = plan_for(workloads.front(), alone, 8);
    perf::Runner runner(plan, method_for(plan), context, index(), channels_);
    use(runner.rank().ep());
    runner.finish();
}

bool Trials::agree(bool leaders_word) {
    if (leads_) {
        channels_[0]->send(leaders_word ? "yes" : "no");
        return leaders_word;
    }
    return channels_[0]->receive() == "yes";
}

} // namespace weft::tool
