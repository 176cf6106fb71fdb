// What weft-info --check has to say about one thing.
#pragma once

#include <weft/weft.hpp>

#include <string>
#include <vector>

namespace weft::tool {

struct Finding {
    /// A note is about what the machine simply lacks; a warning, about what the user could mend.
    enum Verdict { ok, note, warning, failure };

    Verdict verdict = ok;
    std::string subject;
    std::string text;
};

/// One transfer to try.
struct Probe {
    std::string transport;
    std::string device;
    /// Else it carries only messages.
    bool puts = false;
    weft_memory_kind local = WEFT_MEMORY_HOST;
    weft_memory_kind remote = WEFT_MEMORY_HOST;

    [[nodiscard]] std::string subject() const { return transport + "/" + device; }
};

/// Limits, and transports that are missing.
std::vector<Finding> examine_machine(const Context& context);

std::vector<Probe> plan_probes(const Context& context);
/// Moves verified data. It forks, so nothing may have made a context before.
Finding run_probe(const Probe& probe);

} // namespace weft::tool
