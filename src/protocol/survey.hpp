// What every protocol asks of a transport slot before it offers the selector a candidate.
#pragma once

#include "protocol/connection.hpp"
#include "select/filter.hpp"
#include "select/ranking.hpp"

namespace weft {

class SlotSurvey {
public:
    /// The connection is ready.
    SlotSurvey(Connection& connection, std::uint32_t slot) : connection_(connection), slot_(slot) {}

    /// Null if the worker does not have the transport.
    [[nodiscard]] const Capabilities* capabilities() const;
    [[nodiscard]] bool has(Operations operations) const {
        return capabilities() != nullptr && (capabilities()->operations & operations) == operations;
    }

    /// A candidate without a cost: usable, unless the transport or this peer's lane lacks
    /// something.
    [[nodiscard]] Candidate candidate(const char* protocol, std::uint8_t protocol_id,
                                      const Need& need) const;

    /// The same for a protocol that sends messages, which all take one lane.
    [[nodiscard]] Candidate message_candidate(const char* protocol, std::uint8_t protocol_id) const;

    /// Asks the transport about a transfer. Returns its cost, and rules the candidate out if need
    /// be.
    Cost estimate(const PathQuery& query, Candidate& candidate) const;

    /// For a candidate with its time, on an adapter that moves this process's GPU memory: makes the
    /// nearest win. If it is to reach that memory `directly`, WEFT_GDR_LEVEL may rule it out.
    void weigh_distance(MemoryInfo own, bool directly, Candidate& candidate) const;

private:
    Connection& connection_;
    std::uint32_t slot_;
};

/// `add_striped` with this connection's settings.
void add_stripes(const Connection& connection, std::vector<Candidate>& candidates,
                 std::uint8_t protocol_id, const char* name, std::size_t most_rails = SIZE_MAX);

/// Makes the verdict no better than `verdict`. Of equal verdicts, the first reason stays.
void rule_out(Candidate& candidate, Estimate::Verdict verdict, std::string reason);

/// Copying between this process's memory and a staging buffer; nothing for host memory.
Cost staging_cost(const Engine& engine, MemoryInfo memory, bool outbound);

/// The same at the peer, whose GPU this process knows nothing of.
Cost peer_staging_cost(MemoryInfo memory);

} // namespace weft
