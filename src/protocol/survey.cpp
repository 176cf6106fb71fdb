#include "protocol/survey.hpp"

#include "select/striping.hpp"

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
    candidate.on_adapter = capabilities()->is_adapter;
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

void SlotSurvey::weigh_distance(MemoryInfo own, bool directly, Candidate& candidate) const {
    // By distance. These are guesses: each step passes a switch that others share, and host bridges
    // are known to carry traffic between devices badly.
    constexpr std::array direct = {1.0, 1.0, 1.02, 1.04, 2.0, 4.0};
    constexpr std::array staged = {1.0, 1.0, 1.02, 1.04, 1.06, 1.2};
    if (!candidate.on_adapter || !own.on_gpu() || candidate.verdict == Verdict::unsuitable) {
        return;
    }
    const Transports& transports = connection_.engine.transports;
    candidate.distance = static_cast<int>(transports.distance(slot_, own));
    candidate.time = candidate.time.times(
        (directly ? direct : staged)[static_cast<std::size_t>(candidate.distance)]);
    // A farther adapter is likely another GPU's nearest, so it is taken only where ours cannot
    // serve.
    constexpr double for_a_farther_one = 4;
    for (std::uint32_t other = 0; other < connection_.lanes.size(); ++other) {
        if (connection_.lanes[other].endpoint != nullptr &&
            transports.slots()[other].domain->capabilities().is_adapter &&
            static_cast<int>(transports.distance(other, own)) < candidate.distance) {
            candidate.time = candidate.time.times(for_a_farther_one);
            break;
        }
    }
    if (const Status allowed = directly ? transports.check_direct_access(slot_, own) : Status();
        !allowed.ok()) {
        // The setting is there because such a path is slow, so staging is no fall.
        rule_out(candidate, Verdict::unsuitable, allowed.message());
    }
}

void add_stripes(const Connection& connection, std::vector<Candidate>& candidates,
                 std::uint8_t protocol_id, const char* name, std::size_t most_rails) {
    add_striped(
        candidates, protocol_id, name,
        std::min<std::size_t>(most_rails, connection.engine.settings["WEFT_MAX_RAILS"].number),
        connection.info.context.front());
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
