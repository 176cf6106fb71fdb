#include "perf/paths.hpp"

#include "common/text.hpp"

#include <algorithm>

namespace weft::perf {
namespace {

using tool::Name;

struct Use {
    Name operation;
    Name protocol;
    Name transport;
    std::uint64_t count = 0;
};

/// More than one run ever has. Those left over have a count of 0.
using Uses = std::array<Use, 16>;

Uses uses_since(const std::vector<weft_counter>& before, const std::vector<weft_counter>& after) {
    const auto path = [](const weft_counter& counter) {
        return std::array<std::string_view, 4>{counter.operation, counter.protocol,
                                               counter.transport, counter.device};
    };
    Uses uses{};
    std::size_t next = 0;
    for (weft_counter counter : after) {
        for (const weft_counter& earlier : before) {
            counter.count -= path(earlier) == path(counter) ? earlier.count : 0;
        }
        if (counter.count != 0 && next < uses.size()) {
            uses[next++] = {
                {counter.operation}, {counter.protocol}, {counter.transport}, counter.count};
        }
    }
    return uses;
}

/// The bytes of a rendezvous count apart from its request, at whichever side moved them.
bool moves_a_rendezvous(const Use& use) {
    const std::string operation = use.operation.text();
    return operation == "read" || operation == "write" || operation == "stream";
}

/// Adds a name to a list such as "shm+cma", unless it is there.
void add_name(std::string& list, const std::string& name) {
    if (!tool::lists(list, '+', name)) {
        list += (list.empty() ? "" : "+") + name;
    }
}

} // namespace

void name_paths(Measurement& measurement, Rank& rank, weft_op op,
                const std::vector<weft_counter>& before) {
    const Uses own = uses_since(before, rank.worker().counters());
    std::vector<Use> used;
    if (op == WEFT_OP_SEND || op == WEFT_OP_AM) {
        const Uses theirs = rank.exchange(own);
        std::copy_if(own.begin(), own.end(), std::back_inserter(used), moves_a_rendezvous);
        std::copy_if(theirs.begin(), theirs.end(), std::back_inserter(used), moves_a_rendezvous);
    }
    const bool moved = !used.empty();
    std::copy_if(own.begin(), own.end(), std::back_inserter(used), [&](const Use& use) {
        return use.operation.text() == weft_op_name(op) &&
               !(moved && use.protocol.text() == "rendezvous");
    });

    std::stable_sort(used.begin(), used.end(),
                     [](const Use& left, const Use& right) { return left.count > right.count; });
    for (const Use& use : used) {
        add_name(measurement.transport, use.transport.text());
        add_name(measurement.protocol, use.protocol.text());
    }
    if (used.empty()) { // An empty put or get needs no path.
        measurement.transport = measurement.protocol = "none";
    }
}

} // namespace weft::perf
