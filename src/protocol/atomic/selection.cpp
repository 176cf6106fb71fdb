#include "protocol/atomic/selection.hpp"

#include "protocol/atomic/word.hpp"
#include "protocol/survey.hpp"

namespace weft {
namespace {

using Verdict = Estimate::Verdict;

Candidate mapped(const SlotSurvey& survey, MemoryInfo remote, AtomicDomain domain,
                 const RemoteRegion::Import* import) {
    Candidate candidate =
        survey.candidate("mapped", static_cast<std::uint8_t>(AtomicProtocol::mapped),
                         {can_map, WEFT_MEMORY_DEFAULT, remote.kind});
    if (domain != AtomicDomain::processor) {
        rule_out(candidate, Verdict::unsuitable,
                 concat("this region's atomics are its owner's ",
                        domain == AtomicDomain::gpu ? "GPU's" : "adapter's"));
    }
    if (import != nullptr && import->memory == nullptr) {
        rule_out(candidate, Verdict::obstructed, import->refusal);
    }
    candidate.time = Curve::of(survey.estimate(
        {Direction::put, {}, remote, import == nullptr ? nullptr : import->memory.get()},
        candidate));
    return candidate;
}

Candidate native(const SlotSurvey& survey, const Lane& lane, MemoryInfo remote, std::uint32_t flags,
                 const RemoteRegion::Import* import) {
    Candidate candidate =
        survey.candidate("native", static_cast<std::uint8_t>(AtomicProtocol::native),
                         {can_atomic, WEFT_MEMORY_DEFAULT, remote.kind});
    if ((flags & WEFT_REGION_ADAPTER_ATOMICS) != 0) {
        if (lane.peer_slot != flags >> RegionBounds::atomic_slot_shift) {
            rule_out(candidate, Verdict::unsuitable, "this region's atomics are another adapter's");
        }
    } else if ((flags & RegionBounds::global_atomics) == 0) {
        rule_out(candidate, Verdict::unsuitable,
                 "the adapter's atomics would not be atomic with the owner's own (see "
                 "WEFT_REGION_ADAPTER_ATOMICS)");
    }
    if (import != nullptr && import->memory == nullptr) {
        rule_out(candidate, Verdict::obstructed, import->refusal);
    }
    candidate.time = Curve::of(survey.estimate(
        {Direction::get, {}, remote, import == nullptr ? nullptr : import->memory.get()},
        candidate));
    candidate.direct = !survey.capabilities()->target_polls;
    return candidate;
}

Candidate emulated(const SlotSurvey& survey, MemoryInfo remote, AtomicDomain domain,
                   bool is_owner) {
    Candidate candidate =
        survey.message_candidate("emulated", static_cast<std::uint8_t>(AtomicProtocol::emulated));
    candidate.time = Curve::of(survey.capabilities()->message_cost).times(2);
    if (domain == AtomicDomain::adapter && is_owner) {
        rule_out(candidate, Verdict::unsuitable, "this worker would only be asking itself");
    }
    if (domain == AtomicDomain::gpu) {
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
    const std::uint32_t flags = region == nullptr ? 0 : region->bounds.flags;
    const AtomicDomain domain = atomic_domain(remote, flags);
    std::vector<Candidate> candidates;
    for (std::uint32_t slot = 0; slot < connection.lanes.size(); ++slot) {
        const SlotSurvey survey(connection, slot);
        const RemoteRegion::Import* import = region == nullptr ? nullptr : &region->imports[slot];
        if (survey.has(can_map)) {
            candidates.push_back(mapped(survey, remote, domain, import));
        }
        if (survey.has(can_atomic)) {
            candidates.push_back(native(survey, connection.lanes[slot], remote, flags, import));
        }
        if (survey.has(can_message)) {
            candidates.push_back(emulated(survey, remote, domain, connection.info.same_worker));
        } else if (!survey.has(can_map) && !survey.has(can_atomic)) {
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
    return unless_out_of_memory([&] {
        key.atomic_route =
            &connection.engine.routes.adopt("atomic", atomic_subject(region.memory),
                                            rank_atomics(connection, region.memory, &region));
        return Status();
    });
}

} // namespace weft
