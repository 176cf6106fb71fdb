#include "info/trials.hpp"

#include "common/text.hpp"
#include "info/subject.hpp"

#include <sched.h>

#include <algorithm>
#include <bitset>
#include <deque>
#include <map>
#include <numeric>

namespace weft::tool {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array<Workload, 5> host_workloads{{{WEFT_OP_SEND, WEFT_MEMORY_HOST},
                                                  {WEFT_OP_PUT, WEFT_MEMORY_HOST},
                                                  {WEFT_OP_PUT, WEFT_MEMORY_SHARED},
                                                  {WEFT_OP_GET, WEFT_MEMORY_HOST},
                                                  {WEFT_OP_GET, WEFT_MEMORY_SHARED}}};

/// Many short samples, spread over the run, see through a machine's drift; few long ones do not.
constexpr double sample_seconds = 0.0005;
/// On a GPU, one sample spans several of its switches between the processes.
constexpr double gpu_sample_seconds = 0.002;
/// A path that took so many times as long as another, twice, is not timed again at that size.
constexpr double hopeless = 2.5;
/// After an operation this slow, bandwidth is all that counts, and larger sizes are left out.
constexpr double slow_us = 5000;

/// A contender as it travels from the leader.
struct Entry {
    Name protocol;
    Name transport;
    Name device;
    std::bitset<64> sizes;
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
    plan.memory[perf::local_side].kind = workload.local_memory();
    plan.memory[perf::remote_side].kind = workload.remote_memory;
    plan.seconds = workload.on_gpu() ? gpu_sample_seconds : sample_seconds;
    plan.polled = true;
    return plan;
}

/// A stream on a GPU is long enough for its copies to share launches and switches.
std::uint64_t window_for(Workload workload, std::uint64_t size) {
    constexpr std::uint64_t in_flight = 2 << 20;
    return std::clamp<std::uint64_t>(in_flight / size, workload.on_gpu() ? 16 : 3, 64);
}

Entries list_paths(const perf::Rank& rank, Workload workload,
                   std::span<const std::uint64_t> sizes) {
    Entries entries{};
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        weft_explain_params params{};
        params.op = workload.op;
        params.local_memory = workload.local_memory();
        params.key = rank.key(perf::remote_side);
        params.remote_memory = params.key == 0 ? workload.remote_memory : WEFT_MEMORY_DEFAULT;
        params.length = sizes[index];
        const Explanation explanation = rank.ep().explain(params);
        for (const weft_candidate& candidate : explanation.candidates()) {
            // Whether a rendezvous has a runt is no choice of path.
            std::string_view protocol = candidate.protocol;
            protocol.remove_prefix(protocol.starts_with("runt-") ? 5 : 0);
            const Entry found{protocol, {candidate.transport}, {candidate.device}, {}};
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
    // A message's counters know of no stripes, and call a pipeline of one fragment eager.
    const std::string counted = contender.protocol.substr(contender.protocol.find('-') + 1);
    return contender.is_automatic() ||
           (lists(measurement.transport, '+', contender.transport) &&
            (lists(measurement.protocol, '+', counted) ||
             (counted == "pipelined" && measurement.protocol == "eager")));
}

/// A contender that is ready to be timed at one pace.
struct Entrant {
    Entrant(Contender& its_contender, Pace its_pace, bool leads, perf::SideChannels channels)
        : contender(its_contender), pace(its_pace), context(make_context_for(contender, leads)),
          plan(plan_for(contender.workload, pace, contender.trials.back().size)),
          runner(plan, perf::method_of(plan), context, leads ? 0 : 1, channels) {}

    /// Returns the microseconds, which both sides get alike.
    double time(Trial& trial) {
        plan.window = pace == alone ? 1 : window_for(contender.workload, trial.size);
        const perf::Measurement measurement = runner.measure(trial.size);
        const double us = measurement.seconds / measurement.transfers * 1e6;
        if (runner.rank().agree(int{has_carried(contender, measurement)}) != 0) {
            trial.by_pace[pace].samples_us.push_back(us);
            trial.by_pace[pace].ran = measurement.protocol + " over " + measurement.transport;
            if (contender.runs_only_alone()) {
                trial.by_pace[in_a_stream] = trial.by_pace[alone];
            }
        }
        return us;
    }

    Contender& contender;
    Pace pace;
    Context context;
    perf::Plan plan;
    perf::Runner runner;
    /// Larger sizes would take too long.
    std::uint64_t largest = UINT64_MAX;
};

/// The paths at one size. They are timed one right after the other, so that they meet the same
/// machine.
class Heat {
public:
    void add(Entrant& entrant, Trial& trial) { field_.push_back({&entrant, &trial}); }

    void run() {
        std::erase_if(field_, [](const Place& one) {
            return one.losses == 2 || one.trial->size > one.entrant->largest;
        });
        double best_us = std::numeric_limits<double>::infinity();
        for (Place& place : field_) {
            place.last_us = place.entrant->time(*place.trial);
            best_us = std::min(best_us, place.last_us);
            // A short operation is that slow only if it was disturbed.
            if (place.last_us > slow_us && place.trial->size >= (1 << 20)) {
                place.entrant->largest = place.trial->size;
            }
        }
        for (Place& place : field_) {
            place.losses = place.last_us > hopeless * best_us ? place.losses + 1 : 0;
        }
        std::ranges::reverse(field_);
    }

private:
    struct Place {
        Entrant* entrant;
        Trial* trial;
        double last_us = 0;
        unsigned losses = 0;
    };
    std::vector<Place> field_;
};

/// While it lives, the two processes keep off each other's CPU. The scheduler likes to wake one
/// where the other runs.
class Apart {
public:
    explicit Apart(perf::Rank& rank) {
        const int here = sched_getcpu();
        const auto leaders = static_cast<std::size_t>(rank.agree(std::max(here, 0)));
        if (sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) {
            return;
        }
        cpu_set_t cpus = allowed_;
        if (rank.index() == 0) {
            CPU_ZERO(&cpus);
            CPU_SET(leaders, &cpus);
        } else {
            CPU_CLR(leaders, &cpus);
        }
        sched_setaffinity(0, sizeof cpus, &cpus); // If none is left, nothing changes.
    }
    Apart(const Apart&) = delete;
    Apart& operator=(const Apart&) = delete;
    ~Apart() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

private:
    cpu_set_t allowed_{};
};

} // namespace

double Trial::Figure::typical_us() const {
    std::vector<double> sorted = samples_us;
    std::ranges::sort(sorted);
    // Of few samples the slow ones go first, since a disturbance only ever adds time.
    const auto count = static_cast<std::ptrdiff_t>(sorted.size());
    const auto first = sorted.begin() + count / 4;
    const auto last = sorted.end() - (count + 2) / 4;
    return std::accumulate(first, last, 0.0) / static_cast<double>(last - first);
}

std::vector<Workload> Trials::find_workloads(const Context& context) {
    std::vector<Workload> workloads(host_workloads.begin(), host_workloads.end());
    // A GPU in exclusive mode serves only one of the two.
    const bool has_gpu = see_same_gpus_ && gpu_foothold(context).get() != nullptr;
    channels_[0]->send(has_gpu ? "a GPU" : "none");
    if (channels_[0]->receive() == "a GPU" && has_gpu) {
        for (const weft_op op : {WEFT_OP_SEND, WEFT_OP_PUT, WEFT_OP_GET}) {
            workloads.push_back({op, WEFT_MEMORY_CUDA});
        }
    }
    return workloads;
}

std::vector<Contender> Trials::find_contenders(std::span<const std::uint64_t> sizes,
                                               bool with_automatic) {
    std::vector<Contender> contenders;
    const Context context = make_context({{"CALIBRATION", "off"}});
    for (const Workload workload : find_workloads(context)) {
        const perf::Plan plan = plan_for(workload, in_a_stream, 8);
        perf::Runner runner(plan, perf::method_of(plan), context, index(), channels_);
        if (runner.rank().shares_cpu()) {
            throw std::runtime_error("the two processes share their only CPU, so their times would "
                                     "mean nothing: give them two");
        }
        const Entries entries =
            runner.rank().agree(leads_ ? list_paths(runner.rank(), workload, sizes) : Entries());
        runner.finish();

        const auto add = [&](const Entry& entry) {
            Contender& contender = contenders.emplace_back(Contender{
                workload, entry.protocol.text(), entry.transport.text(), entry.device.text(), {}});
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

void Trials::run(std::vector<Contender>& contenders, std::chrono::duration<double> time,
                 const std::function<void(double)>& progress) {
    // Each pass has new buffers and rings, whose place in the caches is luck.
    const auto passes = static_cast<std::size_t>(std::max(time.count() / 10, 1.0));
    const Clock::time_point start = Clock::now();
    const auto share_used = [&] { return (Clock::now() - start) / time; };
    double share_due = 0;
    std::size_t pass = 0;
    do {
        for (auto first = contenders.begin(); first != contenders.end();) {
            const auto last = std::find_if(first, contenders.end(), [&](const Contender& other) {
                return other.workload != first->workload;
            });
            const std::span<Contender> rivals(std::exchange(first, last), last);
            for (const Pace pace : {alone, in_a_stream}) {
                share_due += static_cast<double>(rivals.size()) /
                             static_cast<double>(2 * passes * contenders.size());
                race(rivals, pace, [&] {
                    progress(std::min(share_used(), 1.0));
                    return agree(share_used() < share_due);
                });
            }
        }
    } while (agree(++pass < passes));
}

void Trials::race(std::span<Contender> rivals, Pace pace, const std::function<bool()>& goes_on) {
    std::deque<Entrant> entrants;
    std::map<std::uint64_t, Heat> heats;
    for (Contender& contender : rivals) {
        if (pace == in_a_stream && contender.runs_only_alone()) {
            continue;
        }
        Entrant& entrant = entrants.emplace_back(contender, pace, leads_, channels_);
        for (Trial& trial : contender.trials) {
            heats[trial.size].add(entrant, trial);
        }
    }
    const Apart apart(entrants.front().runner.rank());
    do {
        for (auto& [size, heat] : heats) {
            heat.run();
        }
    } while (goes_on());
    for (Entrant& entrant : entrants) {
        entrant.runner.finish();
    }
}

void Trials::with_endpoint(const std::function<void(const Ep&)>& use) {
    const Context context = make_context();
    const perf::Plan plan = plan_for(host_workloads.front(), alone, 8);
    perf::Runner runner(plan, perf::method_of(plan), context, index(), channels_);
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
