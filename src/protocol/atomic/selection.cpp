#include "protocol/atomic/selection.hpp"

#include "protocol/atomic/word.hpp"
#include "protocol/survey.hpp"

namespace weft {
namespace {

using Verdict = Estimate::Verdict;

Candidate mapped(const SlotSurvey& survey, MemoryInfo remote, const RemoteRegion::Import* import) {
    Candidate candidate =
        survey.candidate("mapped", static_cast<std::uint8_t>(AtomicProtocol::mapped),
                         {can_map, WEFT_MEMORY_DEFAULT, remote.kind});
    if (atomic_domain(remote) != AtomicDomain::processor) {
        rule_out(candidate, Verdict::unsuitable, "this region's atomics are its owner's GPU's");
    }
    if (import != nullptr && import->memory == nullptr) {
        rule_out(candidate, Verdict::obstructed, import->refusal);
    }
    candidate.time = Curve::of(survey.estimate(
        {Direction::put, {}, remote, import == nullptr ? nullptr : import->memory.get()},
        candidate));
    return candidate;
}

Candidate emulated(const SlotSurvey& survey, MemoryInfo remote) {
    Candidate candidate =
        survey.message_candidate("emulated", static_cast<std::uint8_t>(AtomicProtocol::emulated));
    candidate.time = Curve::of(survey.capabilities()->message_cost).times(2);
    if (atomic_domain(remote) == AtomicDomain::gpu) {
        // A launch takes about as long as a small copy.
        candidate.time = candidate.time.plus(Curve::of(peer_staging_cost(remote)));
    }
    candidate.direct = false;
    return candidate;
}

} // namespace

std::string atomic_subject(MemoryInfo remote) {
    return concat("remote atomic on ", kind_name(remote.kind), " memory");
}

Ranking rank_atomics(Connection& connection, MemoryInfo remote, const RemoteRegion* region) {
    std::vector<Candidate> candidates;
    for (std::uint32_t slot = 0; slot < connection.lanes.size(); ++slot) {
        const SlotSurvey survey(connection, slot);
        if (survey.has(can_map)) {
            candidates.push_back(
                mapped(survey, remote, region == nullptr ? nullptr : &region->imports[slot]));
        }
        if (survey.has(can_message)) {
            candidates.push_back(emulated(survey, remote));
        } else if (!survey.has(can_map)) {
            // It is never usable, and says why.
            candidates.push_back(survey.message_candidate("emulated", 0));
        }
    }
    return rank(std::move(candidates),
                region == nullptr || (region->bounds.flags & WEFT_REGION_POLLED) == 0);
}

Status choose_atomic_route(Connection& connection, RemoteKey& key) {
    RemoteRegion& region = *key.region;
    const Inside inside(region.gate);
    if (!inside) {
        return closed_gate(connection, region);
    }
    key.atomic_route = &connection.engine.routes.adopt(
        "atomic", atomic_subject(region.memory), rank_atomics(connection, region.memory, &region));
    return {};
}

} // namespace weft
