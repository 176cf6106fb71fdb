#include "protocol/rma/selection.hpp"

#include "base/text.hpp"
#include "protocol/survey.hpp"
#include "wireup/address.hpp"

#include <algorithm>

namespace weft {
namespace {

using Verdict = Estimate::Verdict;

constexpr std::uint8_t id(RmaProtocol protocol) {
    return static_cast<std::uint8_t>(protocol);
}

/// What a pipeline or a detour through the protocol layer adds to a transport's own work.
constexpr double protocol_overhead_ns = 100;

/// What one message can carry at the most.
constexpr std::uint64_t least_to_lend = StagingPool::small_size + 1;

bool may_pin_mapping(const Connection& connection, std::uint64_t length) {
    // Within one process a mapping may be the owner's very memory, which is not ours to pin.
    return connection.engine.pin_regions && !connection.info.same_process &&
           length >= Pin::least_worthwhile;
}

/// Each fragment has the overhead, while the bandwidth is that of the whole length.
Cost in_fragments(Cost cost, std::size_t fragment) {
    for (CostPiece& piece : cost.pieces) {
        piece.bandwidth_gb_s /=
            1 + piece.bandwidth_gb_s * piece.overhead_ns / static_cast<double>(fragment);
    }
    return cost;
}

class Candidates {
public:
    Candidates(Connection& connection, const RmaQuestion& question, std::uint32_t slot)
        : connection_(connection), question_(question), slot_(slot), survey_(connection, slot),
          putting_(question.direction == Direction::put) {}

    void add_to(std::vector<Candidate>& candidates) const {
        if (survey_.capabilities() == nullptr || survey_.has(operation())) {
            candidates.push_back(zero_copy());
        }
        if (question_.local.on_gpu() && survey_.has(can_map)) {
            candidates.push_back(mapped());
        }
        if (question_.local.on_gpu() && survey_.has(operation())) {
            candidates.push_back(staged());
        }
        if (survey_.has(can_message)) {
            candidates.push_back(emulated());
        }
        if (putting_ && survey_.has(can_get | can_lend)) {
            candidates.push_back(read_by_target());
        }
    }

private:
    [[nodiscard]] Operations operation() const { return putting_ ? can_put : can_get; }

    /// A candidate that hands the region to the transport, with that transfer's cost.
    Candidate reaching(const char* name, RmaProtocol protocol, Operations operations,
                       MemoryInfo local, Cost& cost) const {
        Candidate candidate =
            survey_.candidate(name, id(protocol), {operations, local.kind, question_.remote.kind});
        const RemoteRegion::Import* import =
            question_.region == nullptr ? nullptr : &question_.region->imports[slot_];
        if (import != nullptr && import->memory == nullptr) {
            rule_out(candidate, Verdict::obstructed, import->refusal);
        }
        cost = survey_.estimate({question_.direction, local, question_.remote,
                                 import == nullptr ? nullptr : import->memory.get()},
                                candidate);
        candidate.direct =
            survey_.capabilities() == nullptr || !survey_.capabilities()->target_polls;
        return candidate;
    }

    [[nodiscard]] Candidate zero_copy() const {
        const bool plain =
            survey_.has(can_map) && !question_.local.on_gpu() && !question_.remote.on_gpu();
        Cost cost;
        Candidate candidate =
            reaching("zcopy", plain ? RmaProtocol::plain_copy : RmaProtocol::zero_copy, operation(),
                     question_.local, cost);
        candidate.time = Curve::of(cost);
        survey_.weigh_distance(question_.local, true, candidate);
        return candidate;
    }

    [[nodiscard]] Candidate mapped() const {
        Cost unused;
        Candidate candidate =
            reaching("mapped", RmaProtocol::mapped, can_map, StagingPool::memory, unused);
        const std::uint64_t length =
            question_.region == nullptr ? any_size : question_.region->bounds.length;
        const MemoryInfo far =
            may_pin_mapping(connection_, length) ? StagingPool::memory : question_.remote;
        if (MemoryProvider* gpu = connection_.engine.memory.gpu()) {
            const Cost cost = putting_ ? gpu->copy_cost(far, question_.local)
                                       : gpu->copy_cost(question_.local, far);
            candidate.time = Curve::of(cost).plus(protocol_overhead_ns);
        }
        return candidate;
    }

    [[nodiscard]] Candidate staged() const {
        Cost cost;
        Candidate candidate =
            reaching("staged", RmaProtocol::staged, operation(), StagingPool::memory, cost);
        candidate.time = Curve::pipeline({local_staging(), cost}, StagingPool::large_size)
                             .plus(2 * protocol_overhead_ns);
        survey_.weigh_distance(question_.local, false, candidate);
        return candidate;
    }

    [[nodiscard]] Candidate emulated() const {
        Candidate candidate = survey_.message_candidate("emulated", id(RmaProtocol::emulated));
        const Cost& message = survey_.capabilities()->message_cost;
        const bool staging = question_.local.on_gpu() || question_.remote.on_gpu();
        const Curve data =
            staging
                ? Curve::pipeline({local_staging(), message, peer_staging_cost(question_.remote)},
                                  StagingPool::large_size)
                : Curve::of(survey_.has(can_bulk)
                                ? message
                                : in_fragments(message, survey_.capabilities()->max_payload));
        // And the answer's way back.
        candidate.time = data.plus(Curve::of(message).at(0) + protocol_overhead_ns);
        candidate.direct = false;
        return candidate;
    }

    [[nodiscard]] Candidate read_by_target() const {
        const MemoryInfo& local = question_.local;
        Candidate candidate = survey_.candidate("read", id(RmaProtocol::read_by_target),
                                                {can_lend, question_.remote.kind, local.kind});
        candidate.direct = false;
        if (candidate.usable() && (connection_.lanes[slot_].peer_operations & can_get) == 0) {
            rule_out(candidate, Verdict::unsuitable, "the target cannot get from this process");
        }
        if (!connection_.can_send()) {
            rule_out(candidate, Verdict::unsuitable, "no message can ask the target");
        }
        if (!can_read_into(question_.remote, local)) {
            rule_out(candidate, Verdict::unsuitable, "it is not for copies between host and GPU");
        }
        if (!question_.read_refusal.empty()) {
            rule_out(candidate, Verdict::unsuitable, question_.read_refusal);
        }
        // The target's ordinal means nothing here.
        const Cost cost = survey_.estimate(
            {Direction::get, {question_.remote.kind, local.device}, local}, candidate);
        if (!candidate.usable()) {
            // It is a detour, so nobody need hear that it is obstructed.
            candidate.verdict = Verdict::unsuitable;
            return candidate;
        }
        const Domain& messages =
            *connection_.engine.transports.slots()[connection_.message_slot].domain;
        candidate.time = Curve::of(cost).plus(
            cost.registration_ns +
            2 * (Curve::of(messages.capabilities().message_cost).at(0) + protocol_overhead_ns));
        survey_.weigh_distance(local, true, candidate);
        candidate.least = least_to_lend;
        candidate.limit = "shorter puts share copies by travelling in messages";
        return candidate;
    }

    [[nodiscard]] Cost local_staging() const {
        return staging_cost(connection_.engine, question_.local, putting_);
    }

    Connection& connection_;
    const RmaQuestion& question_;
    std::uint32_t slot_;
    SlotSurvey survey_;
    bool putting_;
};

Status prepare(Connection& connection, const RmaQuestion& question, const Candidate& candidate) {
    if (candidate.protocol_id == id(RmaProtocol::emulated) ||
        candidate.protocol_id == id(RmaProtocol::read_by_target)) {
        return {};
    }
    const bool as_it_is = candidate.protocol_id == id(RmaProtocol::zero_copy) ||
                          candidate.protocol_id == id(RmaProtocol::plain_copy);
    for (const Rail& rail : candidate.rails) {
        WEFT_TRY(connection.lanes[rail.slot].endpoint->prepare(
            *question.region->imports[rail.slot].memory, question.local));
    }
    return connection.lanes[candidate.slot].endpoint->prepare(
        *question.region->imports[candidate.slot].memory,
        as_it_is ? question.local : StagingPool::memory);
}

bool is_on_one_gpu(const Engine& engine, const RmaQuestion& question) {
    if (question.region == nullptr || !question.local.on_gpu() || engine.memory.gpu() == nullptr) {
        return false;
    }
    const Result<GpuUuid> own = engine.memory.gpu()->uuid(question.local.device);
    return own.ok() && std::ranges::any_of(question.region->imports, [&](const auto& import) {
               const GpuUuid* theirs = import.memory == nullptr ? nullptr : import.memory->gpu();
               return theirs != nullptr && *theirs == *own;
           });
}

/// Rules out the first winner that cannot be prepared. False if all of them could be.
bool drop_unprepared(Connection& connection, const RmaQuestion& question, Ranking& ranking) {
    for (const Threshold& threshold : ranking.thresholds) {
        if (threshold.winner == Threshold::none) {
            continue;
        }
        Candidate& winner = ranking.candidates[threshold.winner];
        if (const Status prepared = prepare(connection, question, winner); !prepared.ok()) {
            rule_out(winner, Verdict::obstructed, prepared.message());
            return true;
        }
    }
    return false;
}

} // namespace

std::string RmaQuestion::subject() const {
    return direction == Direction::put ? concat("put from ", kind_name(local.kind), " to ",
                                                kind_name(remote.kind), " memory")
                                       : concat("get from ", kind_name(remote.kind), " into ",
                                                kind_name(local.kind), " memory");
}

Ranking rank_rma(Connection& connection, const RmaQuestion& question) {
    std::vector<Candidate> candidates;
    for (std::uint32_t slot = 0; slot < connection.lanes.size(); ++slot) {
        Candidates(connection, question, slot).add_to(candidates);
    }
    if (const Status possible = connection.engine.memory.check_possible(question.local.kind);
        !possible.ok()) {
        for (Candidate& candidate : candidates) {
            rule_out(candidate, Verdict::unsuitable, possible.message());
        }
    }
    add_stripes(connection, candidates, id(RmaProtocol::zero_copy), "striped");
    // A copy by the CPU ends within its call, so nothing shows whether it is one of a stream.
    const weft_op op = question.direction == Direction::put ? WEFT_OP_PUT : WEFT_OP_GET;
    connection.engine.tuning.measure(situation_of(connection, op, question.local.kind,
                                                  question.remote.kind,
                                                  is_on_one_gpu(connection.engine, question)),
                                     Pace::either, candidates);
    connection.engine.tuning.force(candidates);
    const bool polled =
        question.region != nullptr && (question.region->bounds.flags & WEFT_REGION_POLLED) != 0;
    Ranking ranking = rank(std::move(candidates), !polled);
    while (question.region != nullptr && drop_unprepared(connection, question, ranking)) {
        ranking = rank(std::move(ranking.candidates), !polled);
    }
    return ranking;
}

Result<Route*> choose_route(Connection& connection, RemoteKey& key, Direction direction,
                            MemoryInfo local) {
    RemoteRegion& region = *key.region;
    const Inside inside(region.gate);
    if (!inside) {
        return closed_gate(connection, region);
    }
    return unless_out_of_memory([&]() -> Result<Route*> {
        const RmaQuestion question{direction, local, region.memory, &region,
                                   key.read_refusal(local)};
        Route& route =
            connection.engine.routes.adopt(direction == Direction::put ? "put" : "get",
                                           question.subject(), rank_rma(connection, question));
        key.add_route(direction, local, route);
        return &route;
    });
}

MemoryInfo mapped_memory(Connection& connection, RemoteRegion& region, std::uint32_t slot,
                         int device) {
    const bool pinned =
        may_pin_mapping(connection, region.bounds.length) &&
        region.pin.acquire(*connection.engine.memory.gpu(), region.imports[slot].memory->mapped,
                           region.bounds.length, device);
    return pinned ? StagingPool::memory : MemoryInfo();
}

Status closed_gate(const Connection& connection, const RemoteRegion& region) {
    if (region.gate.refusal().code() == WEFT_ERR_INVALID_KEY) {
        return Status::error(WEFT_ERR_INVALID_KEY, "key ", format_hex(region.key),
                             " is stale: its region has been deregistered");
    }
    if (!connection.loss().ok()) {
        return connection.loss();
    }
    return Status::error(WEFT_ERR_PEER_LOST, "lost peer ",
                         describe_address(connection.peer.address), ": it has ended or closed");
}

} // namespace weft
