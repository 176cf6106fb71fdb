// weft-info --calibrate and --audit: finds the second process, runs the trials, and saves them.
#include "common/errors.hpp"
#include "info/reports.hpp"
#include "info/standings.hpp"
#include "perf/message_channel.hpp"

#include <unistd.h>

#include <cstdio>

namespace weft::tool {
namespace {

constexpr std::uint64_t kib = 1024;

/// Closest where the winners change.
constexpr auto calibrated_sizes = std::to_array<std::uint64_t>(
    {8, 128, kib, 4 * kib, 8 * kib, 16 * kib, 32 * kib, 64 * kib, 128 * kib, 256 * kib, 512 * kib,
     1024 * kib, 4096 * kib, 16384 * kib});
/// Between those, so that an audit does not just repeat the calibration.
constexpr auto audited_sizes =
    std::to_array<std::uint64_t>({24, 700, 3'000, 6'000, 12'000, 24'000, 50'000, 100'000, 200'000,
                                  400'000, 1'500'000, 6'000'000, 24'000'000});

/// On a terminal it is one line that changes, and is then wiped. A log gets a line at each quarter.
class ProgressLine {
public:
    explicit ProgressLine(std::string what) : what_(std::move(what)) {}
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;
    ~ProgressLine() { std::fputs(on_terminal_ ? "\r\033[K" : "", stderr); }

    void show(double share) {
        const int step = on_terminal_ ? 1 : 25;
        const int percent = static_cast<int>(share * 100) / step * step;
        if (std::exchange(shown_, percent) != percent) {
            std::fprintf(stderr, on_terminal_ ? "\r%s: %d%%" : "%s: %d%%\n", what_.c_str(),
                         percent);
        }
    }

private:
    std::string what_;
    bool on_terminal_ = isatty(STDERR_FILENO) != 0;
    int shown_ = -1;
};

/// Returns the file's name. Without contenders it only checks that it can be written.
std::string save(const Ep& ep, const std::vector<Contender>& contenders) {
    std::vector<weft_timing> timings;
    for (const Contender& contender : contenders) {
        for (const Trial& trial : contender.trials) {
            if (trial.has_run()) {
                timings.push_back({contender.workload.op, contender.workload.local_memory(),
                                   contender.workload.remote_memory, 0, contender.protocol.c_str(),
                                   contender.transport.c_str(), contender.device.c_str(),
                                   trial.size, trial.by_pace[alone].typical_us(),
                                   trial.by_pace[in_a_stream].typical_us()});
            }
        }
    }
    return ep.save_calibration(timings);
}

/// A process with a user of its own saves and reports; one that was started here does not.
void take_part(const Survey& survey, perf::SideChannel& channel, bool leads, bool has_user) {
    Trials trials(channel, leads, survey.place.empty());
    std::string path;
    const auto store = [&](const std::vector<Contender>& contenders) {
        if (!survey.audits) {
            trials.with_endpoint(
                [&](const Ep& ep) { path = has_user ? save(ep, contenders) : ""; });
        }
    };
    store({});
    std::vector<Contender> contenders = trials.find_contenders(
        survey.audits ? std::span<const std::uint64_t>(audited_sizes) : calibrated_sizes,
        survey.audits);
    if (contenders.empty()) {
        throw std::runtime_error(
            "no path leads to the other process (see weft-info --explain put)");
    }
    if (!has_user) {
        trials.run(contenders, survey.time, [](double /*share*/) {});
        store(contenders);
        return;
    }
    {
        ProgressLine line("Timing " + std::to_string(contenders.size()) + " paths");
        line.show(0);
        trials.run(contenders, survey.time, [&](double share) { line.show(leads ? share : 0); });
    }
    store(contenders);
    if (survey.audits) {
        print_audit(contenders, survey.format);
    } else {
        print_calibration(contenders, path, survey.format);
    }
}

/// It warns of the settings. A calibration that is about to be replaced needs no warning.
Context first_context(const Survey& survey) {
    return survey.audits ? Context() : Context(std::vector<weft_setting>{{"CALIBRATION", "off"}});
}

void survey_this_host(const Survey& survey) {
    PeerProcess peer("weft-info's peer", [&](Channel& socket) {
        // The parent goes first, so that a bad setting is reported once.
        static_cast<void>(socket.receive<bool>());
        perf::SocketChannel channel(socket);
        try {
            take_part(survey, channel, false, false);
        } catch (const std::exception& error) {
            channel.send_failure(error.what());
        }
    });
    first_context(survey).reset();
    peer.channel().send(true);
    perf::SocketChannel channel(peer.channel());
    take_part(survey, channel, true, true);
    peer.join();
}

void survey_between_hosts(const Survey& survey) {
    const Context context = first_context(survey);
    perf::MessageChannel channel("weft-info", context, survey.listens, survey.place);
    const std::string task =
        std::string(survey.audits ? "weft-info --audit " : "weft-info --calibrate ") +
        weft_version();
    channel.send(task);
    if (channel.receive() != task) {
        throw UsageError("the peer is not running " + task);
    }
    try {
        take_part(survey, channel, !survey.listens, true);
    } catch (const std::exception& error) {
        channel.send_failure(error.what());
        throw;
    }
}

} // namespace

void run_survey(const Survey& survey) {
    survey.place.empty() ? survey_this_host(survey) : survey_between_hosts(survey);
}

} // namespace weft::tool
