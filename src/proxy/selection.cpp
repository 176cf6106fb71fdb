#include "proxy/selection.hpp"

#include "protocol/atomic/selection.hpp"
#include "protocol/survey.hpp"

namespace weft::proxy {
namespace {

using Verdict = Estimate::Verdict;

// On an H100, a kernel's fenced store takes 1.5 us, and a trigger and its report 3.5.
constexpr double direct_ns = 1500;
constexpr double proxy_ns = 3500;

bool is(const Candidate& candidate, RmaProtocol protocol) {
    return candidate.protocol_id == static_cast<std::uint8_t>(protocol);
}

Ranking rank_transfers(Connection& connection, RemoteRegion& region, MemoryInfo local) {
    const bool writes = (region.bounds.flags & WEFT_REGION_WRITE) != 0;
    Ranking ranking = rank_rma(
        connection, {writes ? Direction::put : Direction::get, local, region.memory, &region});
    // They have decided among transfers. A channel's paths are made from these, and ranked anew.
    for (Candidate& candidate : ranking.candidates) {
        candidate.measured.reset();
        candidate.forced = false;
    }
    return ranking;
}

/// Whether such a transfer is a copy between two addresses of this process.
bool may_be_mapped(const Candidate& transfer, MemoryInfo callers) {
    return callers.on_gpu() ? is(transfer, RmaProtocol::mapped) ||
                                  (is(transfer, RmaProtocol::zero_copy) && !transfer.on_adapter)
                            : is(transfer, RmaProtocol::plain_copy);
}

/// Maps the region for the callers, or rules the candidate out.
std::byte* reach(Connection& connection, RemoteRegion& region, MemoryInfo callers,
                 Candidate& candidate) {
    RemoteMemory& imported = *region.imports[candidate.slot].memory;
    if (is(candidate, RmaProtocol::plain_copy)) {
        return imported.mapped;
    }
    if (is(candidate, RmaProtocol::mapped)) {
        // Within one process a mapping may be the owner's very memory, which is not ours to pin.
        if (connection.engine.pin_regions && !connection.info.same_process &&
            region.pin.acquire(*connection.engine.memory.gpu(), imported.mapped,
                               region.bounds.length, callers.device)) {
            return imported.mapped;
        }
        rule_out(candidate, Verdict::unsuitable,
                 "the peer's memory is not pinned for the GPU (that needs WEFT_PIN_REGIONS, and a "
                 "writable region of another process)");
        return nullptr;
    }
    if (const Status prepared =
            connection.lanes[candidate.slot].endpoint->prepare(imported, callers);
        !prepared.ok()) {
        rule_out(candidate, Verdict::obstructed, prepared.message());
        return nullptr;
    }
    std::byte* address = imported.seen_from(callers);
    if (address == nullptr) {
        rule_out(candidate, Verdict::unsuitable, "it does not show the peer's memory to kernels");
    }
    return address;
}

Candidate as_direct(Candidate transfer, const Question& question) {
    constexpr std::uint64_t large = std::uint64_t{1} << 30;
    transfer.protocol = "direct";
    if (const double ns_per_byte = transfer.time.line_at(large).ns_per_byte;
        question.callers.on_gpu() && ns_per_byte > 0) {
        transfer.time = Curve::of({{{0, direct_ns, 0, 1 / ns_per_byte}}});
    }
    if (!question.needs_proxy.empty()) {
        rule_out(transfer, Verdict::unsuitable, question.needs_proxy);
    }
    return transfer;
}

/// The way that the proxy's own operations will take; or, if there is none, all that fail.
void add_proxy(Connection& connection, RemoteRegion& region, const Question& question,
               std::vector<Candidate>& candidates) {
    Ranking ways = question.of_signals && !region.memory.on_gpu()
                       ? rank_atomics(connection, region.memory, &region)
                       : rank_transfers(connection, region, question.local);
    const std::size_t winner = ways.at(Choice::size).winner;
    for (std::size_t index = 0; index < ways.candidates.size(); ++index) {
        if (winner == Threshold::none || winner == index) {
            Candidate& way = candidates.emplace_back(std::move(ways.candidates[index]));
            way.protocol = "proxy";
            way.time = way.time.plus(proxy_ns);
        }
    }
}

} // namespace

Result<Choice> choose_path(Connection& connection, RemoteRegion& region, const Question& question) {
    std::vector<Candidate> candidates;
    std::vector<std::byte*> addresses;
    for (Candidate& transfer : rank_transfers(connection, region, question.callers).candidates) {
        if (may_be_mapped(transfer, question.callers)) {
            Candidate& direct = candidates.emplace_back(as_direct(std::move(transfer), question));
            addresses.push_back(
                direct.usable() ? reach(connection, region, question.callers, direct) : nullptr);
        }
    }
    add_proxy(connection, region, question, candidates);

    Choice choice{concat(question.callers.on_gpu() ? "a kernel's " : "a host thread's ",
                         question.of_signals ? "signal" : "channel", " to ",
                         kind_name(region.memory.kind), " memory"),
                  rank(std::move(candidates), true)};
    Routes& routes = connection.engine.routes;
    Route& route = routes.adopt("channel", choice.subject, choice.ranking);
    WEFT_TRY(routes.admit(route, route.pick(Choice::size)));
    const std::size_t winner = choice.ranking.at(Choice::size).winner;
    choice.address = winner < addresses.size() ? addresses[winner] : nullptr;
    return choice;
}

} // namespace weft::proxy
