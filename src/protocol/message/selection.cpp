#include "protocol/message/selection.hpp"

#include "base/text.hpp"
#include "protocol/message/bounce.hpp"
#include "protocol/message/wire.hpp"
#include "protocol/survey.hpp"
#include "wireup/address.hpp"

#include <algorithm>

namespace weft::message {
namespace {

using Verdict = Estimate::Verdict;

constexpr std::uint8_t id(Protocol protocol) {
    return static_cast<std::uint8_t>(protocol);
}

/// The work of a rendezvous on both sides, apart from its messages.
constexpr double rendezvous_ns = 200;
/// A region for one operation: a look-up through both service threads, and a mapping.
constexpr double registering_ns = 500'000;
/// Two cores that copy half each share the memory system, and take this part of one's time (EPYC,
/// 256 KiB to 64 MiB: 0.50 to 0.58).
constexpr double halves_share = 0.55;
/// Longer messages wait for their receive, since a round trip is little beside their copy, and an
/// unexpected one would be copied once more.
constexpr std::uint64_t usual_most_eager = byte_window / window_shares;

bool is_zero_copy(const Candidate& candidate) {
    return candidate.protocol_id >= id(Protocol::read) &&
           candidate.protocol_id <= id(Protocol::halves);
}

bool is_rendezvous(const Candidate& candidate) {
    return candidate.protocol_id >= id(Protocol::read);
}

void limit(Candidate& candidate, std::uint64_t least, std::uint64_t most, const std::string& why) {
    if (least > candidate.least || most < candidate.most) {
        candidate.least = std::max(candidate.least, least);
        candidate.most = std::min(candidate.most, most);
        candidate.limit += (candidate.limit.empty() ? "" : "; ") + why;
    }
}

const Cost& lane_cost(const Connection& connection) {
    static const Cost none;
    return connection.can_send() ? connection.engine.transports.slots()[connection.message_slot]
                                       .domain->capabilities()
                                       .message_cost
                                 : none;
}

/// One side's buffer. Another process's ordinal means nothing here, so its GPU is taken to be ours.
struct Side {
    MemoryInfo memory;
    bool is_own;
};

class Candidates {
public:
    Candidates(Connection& connection, const Question& question, std::uint32_t slot, bool runting)
        : connection_(connection), question_(question), slot_(slot), survey_(connection, slot),
          runting_(runting), hop_(Curve::of(lane_cost(connection)).at(0)) {
        MemoryInfo peer{.kind = question.peer};
        peer.device = peer.on_gpu() ? std::max<std::int16_t>(question.own.device, 0) : -1;
        sender_ = {question.sending ? question.own : peer, question.sending};
        receiver_ = {question.sending ? peer : question.own, !question.sending};
    }

    void add_to(std::vector<Candidate>& all) const {
        if (question_.sending && survey_.has(can_message)) {
            all.push_back(eager());
            all.push_back(pipelined());
        }
        if (survey_.capabilities() == nullptr || survey_.has(can_get)) {
            all.push_back(zero_copy(Protocol::read));
        }
        if (survey_.has(can_put | can_lend)) {
            all.push_back(zero_copy(Protocol::write));
        }
        if (survey_.has(can_put | can_get | can_lend) && !on_gpu() &&
            !connection_.info.same_worker && !survey_.capabilities()->is_adapter) {
            all.push_back(halves());
        }
        if (survey_.has(can_message)) {
            all.push_back(stream());
        }
        if (question_.sending && question_.is_lone_on_gpu() && survey_.has(can_map) &&
            connection_.lanes[slot_].endpoint != nullptr) {
            all.push_back(bounce());
        }
    }

private:
    [[nodiscard]] bool on_gpu() const {
        return sender_.memory.on_gpu() || receiver_.memory.on_gpu();
    }

    /// A runt keeps the lane busy while the request makes its round trip.
    [[nodiscard]] double handshake_ns() const { return rendezvous_ns + (runting_ ? 0 : 2 * hop_); }

    [[nodiscard]] const char* name(Protocol protocol) const {
        constexpr const char* plain[] = {"read", "write", "halves", "stream"};
        constexpr const char* runted[] = {"runt-read", "runt-write", "runt-halves", "runt-stream"};
        return (runting_ ? runted : plain)[id(protocol) - id(Protocol::read)];
    }

    /// The bytes' way through the lane, and through pinned buffers at either end.
    [[nodiscard]] Curve through_lane() const {
        const Cost& lane = survey_.capabilities()->message_cost;
        if (!on_gpu()) {
            return Curve::of(lane);
        }
        // What a GPU has written is in no cache, which costs the lane about half its speed.
        Cost cold = lane;
        for (CostPiece& piece : cold.pieces) {
            piece.bandwidth_gb_s =
                std::min(piece.bandwidth_gb_s, lane.pieces.back().bandwidth_gb_s);
        }
        return Curve::pipeline({staging_cost(connection_.engine, sender_.memory, true), cold,
                                staging_cost(connection_.engine, receiver_.memory, false)},
                               StagingPool::large_size);
    }

    [[nodiscard]] Candidate eager() const {
        Candidate candidate = survey_.message_candidate("eager", id(Protocol::eager));
        candidate.time = through_lane();
        const std::size_t most =
            std::min(survey_.capabilities()->max_payload, StagingPool::small_size);
        limit(candidate, 0, most, concat("one message holds ", format_bytes(most)));
        return candidate;
    }

    [[nodiscard]] Candidate pipelined() const {
        Candidate candidate = survey_.message_candidate("pipelined", id(Protocol::pipelined));
        candidate.time = through_lane().plus(rendezvous_ns / 2);
        return candidate;
    }

    [[nodiscard]] Candidate stream() const {
        Candidate candidate =
            survey_.message_candidate(name(Protocol::stream), id(Protocol::stream));
        candidate.time = through_lane().plus(handshake_ns());
        return candidate;
    }

    [[nodiscard]] Candidate bounce() const {
        Candidate candidate = survey_.candidate("bounce", id(Protocol::bounce),
                                                {can_map, WEFT_MEMORY_PINNED, WEFT_MEMORY_SHARED});
        if (!connection_.engine.pin_regions) {
            rule_out(candidate, Verdict::unsuitable, "WEFT_PIN_REGIONS is off");
        }
        candidate.time =
            Curve::of(staging_cost(connection_.engine, sender_.memory, true))
                .plus(Curve::of(staging_cost(connection_.engine, receiver_.memory, false)))
                .plus(hop_ + rendezvous_ns);
        limit(candidate, 0, BounceArea::longest,
              concat("its buffer holds ", format_bytes(BounceArea::longest)));
        return candidate;
    }

    [[nodiscard]] Candidate halves() const {
        Candidate candidate = zero_copy(Protocol::read);
        const Candidate writing = zero_copy(Protocol::write);
        rule_out(candidate, writing.verdict, writing.reason);
        candidate.protocol = name(Protocol::halves);
        candidate.protocol_id = id(Protocol::halves);
        // Only the part that grows with the size is shared.
        candidate.time = writing.time.times(halves_share)
                             .plus((1 - halves_share) * writing.time.at(0) + rendezvous_ns + hop_);
        return candidate;
    }

    [[nodiscard]] Candidate zero_copy(Protocol protocol) const {
        const bool reading = protocol == Protocol::read;
        const Side& mover = reading ? receiver_ : sender_;
        const Side& lender = reading ? sender_ : receiver_;
        const Operations operation = reading ? can_get : can_put;
        Candidate candidate = survey_.candidate(name(protocol), id(protocol),
                                                {operation, mover.memory.kind, lender.memory.kind});
        if (candidate.usable() && (connection_.lanes[slot_].peer_operations & operation) == 0) {
            rule_out(candidate, Verdict::unsuitable, "it works in one direction only");
        }
        if (!reading && !question_.sending && sender_.memory.on_gpu() &&
            !receiver_.memory.on_gpu()) {
            rule_out(candidate, Verdict::unsuitable, "the sender's GPU cannot write here");
        }
        const Cost cost = survey_.estimate(
            {reading ? Direction::get : Direction::put, mover.memory, lender.memory}, candidate);
        double extra_ns = handshake_ns() + (reading ? 0 : hop_);
        if (lender.is_own) {
            extra_ns += lending_ns(candidate, cost, reading);
        } else if (!reading) {
            extra_ns += cost.registration_ns; // The receiver has yet to lend its buffer.
        } else if ((question_.loans & Question::slot_bit(slot_)) == 0) {
            rule_out(candidate, Verdict::unsuitable, "the sender has not lent its buffer there");
        }
        if (question_.is_lone_on_gpu() && mover.memory.on_gpu() && lender.memory.on_gpu()) {
            extra_ns += std::chrono::duration<double, std::nano>(gpu_switch_time).count();
        }
        candidate.time = Curve::of(cost).plus(extra_ns);
        survey_.weigh_distance(question_.own, true, candidate);
        return candidate;
    }

    /// Follows `lend_as_ranked`.
    double lending_ns(Candidate& candidate, const Cost& cost, bool reading) const {
        if (!question_.contiguous) {
            rule_out(candidate, Verdict::unsuitable, "a list of pieces cannot be lent");
        } else if (survey_.has(can_lend) && !question_.refused) {
            return question_.registered && candidate.on_adapter ? 0 : cost.registration_ns;
        } else if (reading && question_.registered) {
            return 0;
        } else if (!question_.own.on_gpu()) {
            rule_out(candidate, Verdict::unsuitable,
                     "the send names no region that peers may read");
        }
        return registering_ns;
    }

    Connection& connection_;
    const Question& question_;
    std::uint32_t slot_;
    SlotSurvey survey_;
    bool runting_;
    double hop_;
    Side sender_{};
    Side receiver_{};
};

/// If any usable rendezvous is preferred, rules the others out.
template <typename IsPreferred>
void prefer(std::vector<Candidate>& all, const IsPreferred& is_preferred, const char* why) {
    if (std::any_of(all.begin(), all.end(),
                    [&](const Candidate& one) { return one.usable() && is_preferred(one); })) {
        for (Candidate& candidate : all) {
            if (is_rendezvous(candidate) && !is_preferred(candidate) && candidate.usable()) {
                rule_out(candidate, Verdict::unsuitable, why);
            }
        }
    }
}

/// Each stretch of a striped loan can be read over its own rail only.
void read_all_or_nothing(std::vector<Candidate>& all, const Question& question) {
    const auto is_lent = [&](const Candidate& candidate) {
        return candidate.protocol_id == id(Protocol::read) &&
               (question.loans & Question::slot_bit(candidate.slot)) != 0;
    };
    const auto blocked = std::find_if(all.begin(), all.end(), [&](const Candidate& candidate) {
        return is_lent(candidate) && !candidate.usable();
    });
    for (Candidate& candidate : all) {
        if (blocked != all.end() && is_lent(candidate) && candidate.usable()) {
            rule_out(candidate, blocked->verdict, blocked->reason);
        }
    }
}

void limit_sizes(Candidate& candidate, const Preferences& preferences, const Question& question) {
    if (preferences.threshold) {
        const std::uint64_t first =
            std::clamp<std::uint64_t>(*preferences.threshold, 1, preferences.most_eager + 1);
        const std::string why = first > preferences.most_eager
                                    ? concat("WEFT_UNEXPECTED_BUDGET ends eager sends at ",
                                             format_bytes(preferences.most_eager))
                                    : concat("WEFT_RNDV_THRESHOLD is ", first);
        limit(candidate, is_rendezvous(candidate) ? first : 0,
              is_rendezvous(candidate) ? any_size : first - 1, why);
    } else if (!is_rendezvous(candidate)) {
        limit(candidate, 0, usual_most_eager,
              concat("a message over ", format_bytes(usual_most_eager), " waits for its receive"));
    } else {
        const bool many_on_gpu = question.in_stream && question.own.on_gpu();
        limit(candidate, many_on_gpu ? 1 : WEFT_INJECT_MAX + 1, any_size,
              "a short message does not wait for its receive");
    }
}

void add_measurements(const Connection& connection, const Question& question,
                      std::vector<Candidate>& all) {
    // What was measured includes an adapter's registering of the buffer.
    if (question.registered && std::any_of(all.begin(), all.end(), [](const Candidate& candidate) {
            return candidate.usable() && candidate.on_adapter;
        })) {
        return;
    }
    connection.engine.tuning.measure(situation_of(connection, WEFT_OP_SEND, question.own.kind,
                                                  question.peer, question.shares_gpu),
                                     question.in_stream ? Pace::stream : Pace::lone, all);
}

/// In one message the two are the same on the wire, so only noise can favour a pipeline. That
/// would cost the short way through `Sender`.
void keep_short_sends_eager(const Connection& connection, std::vector<Candidate>& all) {
    const std::size_t most = connection.max_payload;
    for (Candidate& candidate : all) {
        if (candidate.measured && !candidate.forced &&
            candidate.protocol_id == id(Protocol::pipelined)) {
            limit(candidate, most + 1, any_size, concat("one message holds ", format_bytes(most)));
        }
    }
}

/// Reads and writes each take the same time alone, so noise would have them take turns by size.
void leave_a_shared_gpu_to_the_reader(const Question& question, std::vector<Candidate>& all) {
    const bool can_read = std::ranges::any_of(all, [](const Candidate& one) {
        return one.usable() && one.protocol_id == id(Protocol::read);
    });
    for (Candidate& candidate : all) {
        if (question.shares_gpu && can_read && candidate.measured && !candidate.forced &&
            candidate.protocol_id == id(Protocol::write)) {
            rule_out(candidate, Verdict::unsuitable,
                     "among reads it would make the GPU switch between the processes");
        }
    }
}

} // namespace

Preferences::Preferences(const Settings& settings)
    : most_eager(
          std::clamp(settings["WEFT_UNEXPECTED_BUDGET"].number, usual_most_eager, most_pushed)) {
    if (const SettingValue& value = settings["WEFT_RNDV_THRESHOLD"]; !value.is_word) {
        threshold = value.number;
    }
    if (const SettingValue& value = settings["WEFT_RUNT_SIZE"]; !value.is_word) {
        runt = std::min(value.number, most_eager);
    }
    // The setting lists them in their order here, after "auto".
    if (const std::uint64_t choice = settings["WEFT_RNDV_PROTOCOL"].number; choice != 0) {
        rendezvous = static_cast<Protocol>(id(Protocol::read) + choice - 1);
    }
}

std::uint64_t Preferences::runt_size(const Connection& connection, MemoryInfo memory) const {
    const Cost& lane = lane_cost(connection);
    if (runt || lane.pieces.empty() || memory.on_gpu()) {
        return runt.value_or(0);
    }
    // What the lane carries during a round trip, if that is worth a message of its own.
    const CostPiece& piece = lane.pieces.front();
    const auto bytes = static_cast<std::uint64_t>(2 * piece.latency_ns * piece.bandwidth_gb_s);
    return bytes < connection.max_payload ? 0 : std::min(bytes / 4096 * 4096, usual_most_eager);
}

std::string Question::subject() const {
    return concat(sending ? "send from " : "receive from ", kind_name(sending ? own.kind : peer),
                  sending ? " to " : " into ", kind_name(sending ? peer : own.kind), " memory",
                  in_stream ? ", among many" : "");
}

Ranking rank_message(Connection& connection, const Preferences& preferences,
                     const Question& question) {
    std::vector<Candidate> all;
    const bool runting = question.sending && preferences.runt_size(connection, question.own) > 0;
    for (std::uint32_t slot = 0; slot < connection.lanes.size(); ++slot) {
        Candidates(connection, question, slot, runting).add_to(all);
    }
    const Status possible = connection.engine.memory.check_possible(question.own.kind);
    for (Candidate& candidate : all) {
        candidate.direct = false;
        if (!possible.ok()) {
            rule_out(candidate, Verdict::unsuitable, possible.message());
        } else if (!connection.can_send() && candidate.usable()) {
            // The others keep their reasons, which say why the lanes were refused.
            rule_out(candidate, Verdict::unsuitable, "no transport carries messages to this peer");
        }
        if (question.sending) {
            limit_sizes(candidate, preferences, question);
        }
    }
    read_all_or_nothing(all, question);
    add_stripes(connection, all, id(Protocol::read), runting ? "runt-striped-read" : "striped-read",
                Lent::most_parts);
    add_stripes(connection, all, id(Protocol::write),
                runting ? "runt-striped-write" : "striped-write", Lent::most_parts);
    add_measurements(connection, question, all);
    connection.engine.tuning.force(all);
    keep_short_sends_eager(connection, all);
    if (preferences.rendezvous) {
        prefer(
            all,
            [&](const Candidate& one) { return one.protocol_id == id(*preferences.rendezvous); },
            "WEFT_RNDV_PROTOCOL names another");
    } else if (preferences.threshold) {
        prefer(all, is_zero_copy, "WEFT_RNDV_THRESHOLD asks for zero-copy");
    }
    leave_a_shared_gpu_to_the_reader(question, all);
    return rank(std::move(all), false);
}

Result<Route*> RouteCache::choose(Connection& connection, const Preferences& preferences,
                                  const Question& question) {
    return unless_out_of_memory([&]() -> Result<Route*> {
        Route& route =
            connection.engine.routes.adopt(question.sending ? "send" : "read", question.subject(),
                                           rank_message(connection, preferences, question));
        known_.emplace_back(question, &route);
        return &route;
    });
}

Status lend_as_ranked(Connection& connection, const Question& question, const Path& path,
                      const Buffer& buffer, Lent& lent) {
    const std::uint32_t slot = path.slot;
    auto& lender = connection.part<Lender>();
    const MemoryRange range = buffer.range(!question.sending);
    if ((connection.lanes[slot].operations & can_lend) != 0 && !question.refused) {
        Registrations* around = question.registered ? buffer.registrations() : nullptr;
        return path.rails.empty() ? lender.lend(slot, range, lent, around)
                                  : lender.lend_striped(path.rails, range, lent, around);
    }
    return question.registered && question.sending
               ? lender.lend_from(*buffer.region, slot, range, lent)
               : lender.lend_by_registering(slot, range, lent);
}

Status fall_back(Connection& connection, bool on_gpu, const Status& why) {
    // A peer that has gone will soon be reported.
    if (!connection.loss().ok() || why.code() == WEFT_ERR_PEER_LOST ||
        why.code() == WEFT_ERR_INVALID_KEY) {
        return connection.loss();
    }
    const std::string line =
        concat("messages with peer ", describe_address(connection.peer.address),
               on_gpu ? " are staged through the host: " : " are streamed: ", why.message());
    if (on_gpu) {
        return connection.engine.routes.allow_fall(why.message(), line);
    }
    connection.engine.log.write(WEFT_LOG_DEBUG, line);
    return {};
}

std::uint64_t gpu_mark(const Engine& engine, int device) {
    std::uint64_t mark = 1;
    if (const Result<GpuUuid> uuid = engine.memory.gpu()->uuid(device); uuid.ok()) {
        for (const std::uint8_t byte : *uuid) {
            mark = mark * 257 + byte;
        }
    }
    return mark | 1U;
}

} // namespace weft::message
