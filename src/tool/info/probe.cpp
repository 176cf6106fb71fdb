// weft-info --check's transfers: weft-perf's verified streams, held to one device.
#include "common/text.hpp"
#include "info/finding.hpp"
#include "perf/runner.hpp"

#include <algorithm>
#include <mutex>

namespace weft::tool {
namespace {

/// Off every alignment, and long enough for a rendezvous.
constexpr std::uint64_t length = 1'000'003;

bool has(std::uint32_t kinds, weft_memory_kind kind) {
    return (kinds & 1U << kind) != 0;
}

/// The first that Weft has logged, on any of its threads.
class FirstWarning {
public:
    void hear(std::string_view line) {
        const std::lock_guard lock(mutex_);
        text_ = text_.empty() ? std::string(line) : text_;
    }
    std::string take() {
        const std::lock_guard lock(mutex_);
        return std::exchange(text_, {});
    }

private:
    std::mutex mutex_;
    std::string text_;
};

Context make_context(const Probe& probe, FirstWarning& warning) {
    const std::string path = probe.subject();
    std::vector<weft_setting> settings{{"FORCE_TRANSPORT", path.c_str()},
                                       {"FORCE_PROTOCOL", "auto"},
                                       {"STRICT", "no"},
                                       {"STATS", "no"},
                                       {"LOG", "warn"}};
    if (!probe.puts) { // All messages take one lane, which no forcing changes.
        settings.push_back({"TRANSPORTS", probe.transport.c_str()});
    }
    Context context(settings,
                    [&](weft_log_level /*level*/, std::string_view line) { warning.hear(line); });
    warning.take(); // Those of start-up have been reported.
    return context;
}

/// Ok if the device can take the put, a warning if something is in its way, and a note if it is
/// not meant for it.
Finding ask_selector(const Probe& probe, const perf::Rank& rank) {
    weft_explain_params params{};
    params.op = WEFT_OP_PUT;
    params.key = rank.key(perf::remote_side);
    params.length = length;
    params.local_memory = probe.local;
    const Explanation explanation = rank.ep().explain(params);
    Finding finding{Finding::note, probe.subject(), "it has no path for a put"};
    for (const weft_candidate& one : explanation.candidates()) {
        if (one.transport != probe.transport || one.device != probe.device) {
            continue;
        }
        if ((one.flags & WEFT_CANDIDATE_USABLE) != 0) {
            return {};
        }
        if (finding.verdict == Finding::note) {
            finding.verdict =
                (one.flags & WEFT_CANDIDATE_OBSTRUCTED) != 0 ? Finding::warning : Finding::note;
            finding.text = one.reason;
        }
    }
    return finding;
}

/// Without a channel, this process plays both sides. Only rank 0's finding counts.
Finding play(const Probe& probe, std::size_t index, perf::SideChannels channels) {
    perf::Plan plan;
    plan.test = probe.puts ? "put_bw" : "tag_bw";
    plan.sizes = {length};
    plan.memory = {{{probe.local}, {probe.remote}}};
    plan.window = plan.iterations = 4;
    plan.verify = true;
    plan.same_process = channels.empty();
    plan.ranks = 1 + channels.size();
    FirstWarning warning;
    const Context context = make_context(probe, warning);
    perf::Runner runner(plan, perf::method_of(plan), context, index, channels);

    Finding finding = probe.puts && index == 0 ? ask_selector(probe, runner.rank()) : Finding();
    if (runner.rank().agree(finding.verdict) == Finding::ok) {
        const perf::Measurement moved = runner.measure(length);
        const bool has_carried = lists(moved.transport, '+', probe.transport);
        finding = {has_carried ? Finding::ok : Finding::warning, probe.subject(),
                   std::string(has_carried ? "moved" : "left " + moved.transport + " to move") +
                       " verified data from " + weft_memory_kind_name(probe.local) + " to " +
                       weft_memory_kind_name(probe.remote) + " memory, " +
                       (plan.same_process ? "within a process" : "between two processes")};
        // Such as a driver that is too old for the toolkit's kernels.
        if (const std::string text = warning.take(); !text.empty()) {
            finding = {Finding::warning, finding.subject, finding.text + ", but: " + text};
        }
    }
    runner.finish();
    return finding;
}

} // namespace

std::vector<Probe> plan_probes(const Context& context) {
    const bool has_gpu = !context.topology_gpus().empty();
    std::vector<Probe> probes;
    for (const weft_transport_info& one : context.transports()) {
        if (one.missing != nullptr) {
            continue;
        }
        Probe probe{one.transport, one.device, lists(one.operations, ',', "put")};
        const bool reaches_gpus = has(one.remote_kinds, WEFT_MEMORY_CUDA);
        const bool is_for_gpus = reaches_gpus && (one.flags & WEFT_TRANSPORT_ADAPTER) == 0;
        if (probe.puts && !has(one.remote_kinds, WEFT_MEMORY_HOST)) {
            probe.remote = WEFT_MEMORY_SHARED;
        }
        if (!is_for_gpus) {
            probes.push_back(probe);
        }
        if (probe.puts && reaches_gpus && has_gpu) {
            probe.local = probe.remote = WEFT_MEMORY_CUDA;
            probes.push_back(probe);
        }
    }
    return probes;
}

Finding run_probe(const Probe& probe) {
    PeerProcess peer("weft-info's peer", [&](Channel& socket) {
        perf::SocketChannel channel(socket);
        try {
            play(probe, 1, std::array<perf::SideChannel*, 1>{&channel});
        } catch (const std::exception& error) {
            channel.send_failure(error.what());
        }
    });
    perf::SocketChannel channel(peer.channel());
    const Finding finding = play(probe, 0, std::array<perf::SideChannel*, 1>{&channel});
    peer.join();
    return finding.verdict == Finding::note ? play(probe, 0, {}) : finding;
}

} // namespace weft::tool
