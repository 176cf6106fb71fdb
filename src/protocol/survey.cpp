#include "protocol/survey.hpp"

namespace weft {

using Verdict = Estimate::Verdict;

void rule_out(Candidate& candidate, Verdict verdict, std::string reason) {
    if (verdict != Verdict::usable && verdict != candidate.verdict &&
        candidate.verdict != Verdict::unsuitable) {
        candidate.verdict = verdict;
        candidate.reason = std::move(reason);
    }
}

const Capabilities* SlotSurvey::capabilities() const {
    const Engine& engine = connection_.engine;
    return engine.ifaces[slot_].iface == nullptr
               ? nullptr
               : &engine.transports.slots()[slot_].domain->capabilities();
}

Candidate SlotSurvey::candidate(const char* protocol, std::uint8_t protocol_id,
                                const Need& need) const {
    const Engine& engine = connection_.engine;
    Candidate candidate;
    candidate.protocol = protocol;
    candidate.protocol_id = protocol_id;
    candidate.transport = engine.transports.slots()[slot_].transport;
    candidate.device = engine.transports.slots()[slot_].device;
    candidate.slot = slot_;

    const Lane& lane = connection_.lanes[slot_];
    if (capabilities() == nullptr) {
        rule_out(candidate, Verdict::unsuitable, engine.ifaces[slot_].missing);
        return candidate;
    }
    if (lane.endpoint == nullptr) {
        rule_out(candidate,
                 lane.refusal.code() == WEFT_ERR_UNSUPPORTED ? Verdict::unsuitable
                                                             : Verdict::obstructed,
                 lane.refusal.message());
    }
    if (std::string lack = lacking(*capabilities(), need); !lack.empty()) {
        rule_out(candidate, Verdict::unsuitable, std::move(lack));
    }
    if (const Operations absent = need.operations & ~lane.operations;
        candidate.usable() && absent != 0) {
        rule_out(candidate, Verdict::unsuitable,
                 concat("it cannot ", format_operations(absent), " with this peer"));
    }
    return candidate;
}

Candidate SlotSurvey::message_candidate(const char* protocol, std::uint8_t protocol_id) const {
    Candidate made = candidate(protocol, protocol_id, {.operations = can_message});
    if (made.usable() && slot_ != connection_.message_slot) {
        rule_out(made, Verdict::unsuitable,
                 concat("messages to this peer take ",
                        connection_.engine.transports.slots()[connection_.message_slot].transport,
                        ", which is faster"));
    }
    return made;
}

Cost SlotSurvey::estimate(const PathQuery& query, Candidate& candidate) const {
    if (candidate.verdict == Verdict::unsuitable) {
        return {};
    }
    Estimate estimate = connection_.engine.ifaces[slot_].iface->estimate(query);
    rule_out(candidate, estimate.verdict, std::move(estimate.reason));
    return std::move(estimate.cost);
}

Cost staging_cost(const Engine& engine, MemoryInfo memory, bool outbound) {
    if (!memory.on_gpu() || engine.memory.gpu() == nullptr) {
        return peer_staging_cost(memory);
    }
    return outbound ? engine.memory.gpu()->copy_cost(StagingPool::memory, memory)
                    : engine.memory.gpu()->copy_cost(memory, StagingPool::memory);
}

Cost peer_staging_cost(MemoryInfo memory) {
    // A driver copy over PCIe 4.
    return memory.on_gpu() ? Cost{{{0, 4000, 4500, 25}}} : Cost{};
}

} // namespace weft
