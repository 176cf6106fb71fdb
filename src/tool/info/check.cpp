// weft-info --check. Each step has a process of its own, so that a driver which crashes or hangs
// becomes a finding.
#include "common/peer.hpp"
#include "common/table.hpp"
#include "info/finding.hpp"
#include "info/json.hpp"
#include "info/reports.hpp"

#include <algorithm>

namespace weft::tool {
namespace {

/// Starting CUDA on a cold machine with many GPUs can take tens of seconds.
constexpr int patience_s = 120;

void send(const Channel& channel, const Finding& finding) {
    channel.send('f');
    channel.send(finding.verdict);
    channel.send_text(finding.subject);
    channel.send_text(finding.text);
}

void send(const Channel& channel, const Probe& probe) {
    channel.send('p');
    channel.send_text(probe.transport);
    channel.send_text(probe.device);
    channel.send(probe.puts);
    channel.send(probe.local);
    channel.send(probe.remote);
}

class Checkup {
public:
    explicit Checkup(Format format) : format_(format) {
        if (format == Format::text) {
            table_.print_header();
        }
    }

    /// Runs `step` in a child, which sends findings and probes. Returns the probes.
    std::vector<Probe> take(const std::string& subject,
                            const std::function<void(const Channel&)>& step) {
        PeerProcess child("weft-info", [&](Channel& channel) {
            try {
                step(channel);
            } catch (const std::exception& error) {
                send(channel, Finding{Finding::failure, subject, error.what()});
            }
            channel.send('.');
        });
        try {
            return listen(child, subject);
        } catch (const PeerGone& gone) {
            add({Finding::failure, subject, gone.what()});
            return {};
        }
    }

    /// Returns whether nothing has failed.
    [[nodiscard]] bool conclude() const {
        if (format_ == Format::text) {
            std::printf("\nFailures: %u. Warnings: %u.\n", counts_[Finding::failure],
                        counts_[Finding::warning]);
        }
        return counts_[Finding::failure] == 0;
    }

private:
    std::vector<Probe> listen(PeerProcess& child, const std::string& subject) {
        const Channel& from = child.channel();
        std::vector<Probe> probes;
        try {
            while (from.readable(patience_s * 1000)) {
                if (const char kind = from.receive<char>(); kind == 'f') {
                    add({from.receive<Finding::Verdict>(), from.receive_text(),
                         from.receive_text()});
                } else if (kind == 'p') {
                    probes.push_back({from.receive_text(), from.receive_text(),
                                      from.receive<bool>(), from.receive<weft_memory_kind>(),
                                      from.receive<weft_memory_kind>()});
                } else {
                    return probes;
                }
            }
        } catch (const PeerGone&) {
            child.join("its process"); // It knows the signal or the exit status.
            throw;
        }
        add({Finding::failure, subject,
             "it did not end within " + std::to_string(patience_s) + " s"});
        return {};
    }

    void add(const Finding& finding) {
        constexpr std::array words{"ok", "note", "warning", "failure"};
        ++counts_[finding.verdict];
        if (format_ == Format::text) {
            table_.print_row({words[finding.verdict], finding.subject, finding.text});
        } else {
            print_json({{"verdict", words[finding.verdict]},
                        {"subject", finding.subject.c_str()},
                        {"text", finding.text.c_str()}});
        }
    }

    Format format_;
    Table table_{{{"VERDICT"}, {"SUBJECT", 18}, {"FINDING"}}};
    std::array<unsigned, 4> counts_{};
};

void examine(const Channel& channel) {
    // The context's warnings are about settings and calibration, and about devices once more.
    std::vector<Finding> warnings;
    const Context context({{"LOG", "warn"}, {"STATS", "no"}},
                          [&](weft_log_level /*level*/, std::string_view line) {
                              warnings.push_back({Finding::warning, "start-up", std::string(line)});
                          });
    const std::vector<Finding> findings = examine_machine(context);
    for (const Finding& warning : warnings) {
        if (std::ranges::none_of(findings, [&](const Finding& other) {
                return warning.text.ends_with(other.text);
            })) {
            send(channel, warning);
        }
    }
    for (const Finding& finding : findings) {
        send(channel, finding);
    }
    for (const Probe& probe : plan_probes(context)) {
        send(channel, probe);
    }
}

} // namespace

bool run_check(Format format) {
    Checkup checkup(format);
    for (const Probe& probe : checkup.take("start-up", examine)) {
        checkup.take(probe.subject(),
                     [&](const Channel& channel) { send(channel, run_probe(probe)); });
    }
    return checkup.conclude();
}

} // namespace weft::tool
