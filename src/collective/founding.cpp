#include "collective/founding.hpp"

#include "protocol/message/messages.hpp"
#include "wireup/digest.hpp"

#include <cmath>
#include <numeric>

namespace weft::collective {

std::uint64_t fingerprint(const PackedAddress& address) {
    const Digest digest = keyed_digest(address.secret, "group member", {bytes_of(address.worker)});
    std::uint64_t print = 0;
    std::memcpy(&print, digest.data(), sizeof print);
    return print;
}

Result<double> predict_message(Worker& worker, Peer& peer, MemoryInfo memory,
                               std::uint64_t length) {
    weft_explain_params question{};
    question.remote_memory = memory.kind;
    question.length = length;
    const Result<std::unique_ptr<Explanation>> answer =
        worker.messages().sender.explain(peer, memory, question);
    WEFT_TRY(answer.status());
    const std::vector<weft_candidate>& ways = (*answer)->candidates();
    if (ways.empty() || (ways.front().flags & WEFT_CANDIDATE_CHOSEN) == 0) {
        return Status::error(WEFT_ERR_NO_PATH, "there is no path for a ", (*answer)->text());
    }
    return ways.front().predicted_us * 1000;
}

Founding::Founding(Circle& circle, const Charter& charter) : circle_(circle), charter_(charter) {
    std::vector<std::uint32_t> line(circle.ranks);
    std::iota(line.begin(), line.end(), 0);
    std::sort(line.begin(), line.end(), [&](std::uint32_t left, std::uint32_t right) {
        const PackedAddress& one = charter.members[left];
        const PackedAddress& other = charter.members[right];
        return std::tie(one.secret, one.worker) < std::tie(other.secret, other.worker);
    });
    steps_ = plan_exchanges(line, circle.own);
    for (const Exchange& step : steps_) {
        circle.involve(step.member);
    }
}

/// Not in the constructor, since the answers would outlive a group whose making then fails.
void Founding::call_aggregators() {
    while (visits_.size() < charter_.aggregators.size()) {
        Visit& visit = visits_.emplace_back(*this, static_cast<std::uint32_t>(visits_.size()));
        circle_.hold(false);
        circle_.workshop.courier.visit(charter_.aggregators[visit.index], charter_.secret, visit);
    }
}

void Founding::Visit::ended(const weft_completion& entry) {
    if (entry.op == WEFT_OP_CONNECT) {
        founding.join(*this, entry);
    } else if (founding.circle_.account(founding.circle_.ranks + index, tag::welcome, entry)) {
        ++founding.welcomes_;
    }
}

void Founding::join(Visit& visit, const weft_completion& entry) {
    circle_.release(false);
    if (circle_.has_ended()) {
        return;
    }
    const std::uint32_t member = circle_.ranks + visit.index;
    Peer* peer =
        entry.status == WEFT_OK ? circle_.workshop.worker.peers().find(entry.peer) : nullptr;
    if (peer == nullptr) {
        const bool denied = entry.status == WEFT_ERR_ACCESS_DENIED;
        circle_.fail(Status::error(entry.status == WEFT_OK ? WEFT_ERR_PEER_LOST : entry.status,
                                   "cannot join ", circle_.name(member), ": ",
                                   entry.status == WEFT_OK ? "it has gone" : entry.error,
                                   denied ? " (or what listens there is no aggregator)" : ""),
                     member);
        return;
    }
    if (const std::optional<std::uint32_t> same = circle_.find(peer->id)) {
        circle_.fail(Status::error(WEFT_ERR_INVALID_ARGUMENT, circle_.name(member),
                                   " is the same worker as ", circle_.name(*same)),
                     member);
        return;
    }
    circle_.admit(member, *peer);
    circle_.involve(member);
    const Notice notice{circle_.own, static_cast<std::uint16_t>(circle_.ranks - 1),
                        static_cast<std::uint8_t>(visit.index), Notice::Kind::join};
    circle_.workshop.courier.send(*peer, notice_space, circle_.key, {}, notice.packed(), nullptr);
    circle_.receive(member, tag::welcome, {}, visit);
}

Status Founding::measure(std::uint32_t member, LinkCost& worst) {
    constexpr std::uint64_t mib = 1 << 20;
    Worker& worker = circle_.workshop.worker;
    const Result<double> brief = predict_message(worker, *circle_.peer(member), {}, 8);
    const Result<double> lengthy = predict_message(worker, *circle_.peer(member), {}, mib);
    if (const Status& status = brief.ok() ? lengthy.status() : brief.status(); !status.ok()) {
        if (status.failed()) {
            circle_.fail(Status::error(status.code(), circle_.name(member),
                                       " of the group: ", status.message()),
                         member);
        }
        return status;
    }
    const auto whole = [](double ns) { return static_cast<std::uint64_t>(std::max(ns, 1.0)); };
    worst.latency_ns = std::max(worst.latency_ns, whole(*brief));
    worst.ns_per_mib = std::max(worst.ns_per_mib, whole(*lengthy - *brief));
    return {};
}

Status Founding::write_notes() {
    if (circle_.ranks > 1) {
        WEFT_TRY(measure((circle_.own + 1) % circle_.ranks, notes_.to_rank));
    }
    notes_.equal = {0, 0, static_cast<std::uint64_t>(charter_.preference), charter_.slice};
    for (const Visit& visit : visits_) {
        WEFT_TRY(measure(circle_.ranks + visit.index, notes_.to_aggregator));
        notes_.equal[1] =
            mix(notes_.equal[1], fingerprint(circle_.peer(circle_.ranks + visit.index)->address));
    }
    for (const PackedAddress& member : charter_.members) {
        notes_.equal[0] = mix(notes_.equal[0], fingerprint(member));
    }
    std::transform(notes_.equal.begin(), notes_.equal.end(), notes_.complements.begin(),
                   std::bit_not());
    return {};
}

bool Founding::start_comparing(Agreement& agreement) {
    call_aggregators();
    if (welcomes_ < visits_.size() || !write_notes().ok()) {
        return false;
    }
    passage_.plan.algorithm = Algorithm::doubling;
    passage_.plan.shape = {
        WEFT_OP_ALLREDUCE, WEFT_TYPE_UINT64, WEFT_REDUCE_MAX, 0, sizeof notes_, {}};
    passage_.source = passage_.result = span_of(notes_);
    agreement.start(passage_, steps_);
    return true;
}

Result<Circumstances> Founding::outcome() const {
    constexpr std::array subjects = {"the order of their list", "their aggregators",
                                     "WEFT_COLLECTIVE_ALGORITHM or WEFT_GROUP_OFFLOAD",
                                     "WEFT_COLLECTIVE_SLICE"};
    for (std::size_t index = 0; index < subjects.size(); ++index) {
        if (notes_.equal[index] != ~notes_.complements[index]) {
            return Status::error(WEFT_ERR_MISMATCH, "the members of the group differ in ",
                                 subjects[index]);
        }
    }
    return Circumstances{circle_.ranks, static_cast<std::uint32_t>(visits_.size()), notes_.to_rank,
                         notes_.to_aggregator, charter_.preference};
}

} // namespace weft::collective
