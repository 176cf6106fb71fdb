#include "chaos/plan.hpp"

#include "support/buffer.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace weft::test::chaos {
namespace {

std::string text_of(const char* name, const char* otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr && *text != '\0' ? text : otherwise;
}

std::uint64_t number_of(const char* name, const char* otherwise) {
    const std::string text = text_of(name, otherwise);
    if (text.find_first_not_of("0123456789") != std::string::npos) {
        FAIL(std::string(name) + " is not a number: " + text);
    }
    return std::stoull(text);
}

Faults parse_faults(const std::string& list) {
    Faults faults;
    std::istringstream names(list);
    for (std::string name; std::getline(names, name, ',');) {
        const auto* found = std::find(fault_names.begin(), fault_names.end(), name);
        if (found != fault_names.end()) {
            faults.set(static_cast<std::size_t>(found - fault_names.begin()));
        } else if (name == "all") {
            faults.set();
        } else if (name != "none") {
            FAIL("CHAOS_FAULTS names no kind of fault: " + name);
        }
    }
    return faults;
}

} // namespace

std::size_t Dice::length(std::size_t most) {
    const std::size_t power = std::size_t{1}
                              << below(static_cast<std::size_t>(std::bit_width(most)) + 1);
    return std::min(most, one_in(4) ? power - 1 + below(3) : between(power / 2, power));
}

Run Run::from_environment() {
    return {number_of("CHAOS_SEED", "1"),
            number_of("CHAOS_ROUNDS", "10"),
            number_of("CHAOS_SECONDS", "0"),
            number_of("CHAOS_HISTORY", "80"),
            parse_faults(text_of("CHAOS_FAULTS", usual_faults)),
            text_of("CHAOS_LINK", "")};
}

Plan::Plan(const Run& run, std::uint64_t its_seed) : seed(its_seed), gpu(run.gpu) {
    Dice dice(seed);
    for (std::size_t fault = 0; fault < fault_count; ++fault) {
        const bool excuses_errors = fault == cut || fault == reset || fault >= refusal;
        faults[fault] = dice.one_in(excuses_errors ? 4 : 2) || run.faults.count() == 1;
    }
    faults &= run.faults;
    longest = dice.pick({32 * kib, 256 * kib, 256 * kib, 2 * mib});
    collectives = !dice.one_in(3);

    const auto sometimes = [&](const char* name, std::initializer_list<const char*> values) {
        if (const char* value = dice.pick(values); dice.one_in(3)) {
            settings.emplace_back(name, value);
        }
    };
    sometimes("RNDV_THRESHOLD", {"128", "4k", "64k"});
    sometimes("RNDV_PROTOCOL", {"read", "write", "halves", "stream"});
    sometimes("RUNT_SIZE", {"0", "1k", "32k"});
    sometimes("UNEXPECTED_BUDGET", {"0", "64k"});
    sometimes("MAX_OPERATIONS", {"16", "64"});
    sometimes("MAX_CHANNELS", {"2"});
    sometimes("CHANNEL_IDLE_TIME", {"5ms", "50ms"});
    sometimes("PROGRESS", {"thread"});
    sometimes("COLLECTIVE_ALGORITHM", {"ring", "offload"});
    sometimes("COLLECTIVE_SLICE", {"16k"});
    if (faults[cut]) {
        settings.emplace_back("PEER_TIMEOUT", "2s");
    } else {
        // An outage must end well before this, however busy the machine.
        settings.emplace_back("PEER_TIMEOUT", "120s");
    }
}

std::string Plan::describe() const {
    std::string text = "seed " + show(seed) + ", faults:";
    for (std::size_t fault = 0; fault < fault_count; ++fault) {
        text += faults[fault] ? std::string(" ") + fault_names.at(fault) : "";
    }
    text += "; settings:";
    for (const auto& [name, value] : settings) {
        text.append(" ").append(name).append("=").append(value);
    }
    return text;
}

} // namespace weft::test::chaos
