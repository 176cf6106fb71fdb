// An aggregator's service for one group: it reduces its block of each allreduce, slice by slice.
//
//   the ranks join ──► rank 0 sends jobs ──► a rank has gone ──► the jobs in hand end ──► it leaves
#pragma once

#include "collective/pipeline.hpp"

#include <deque>

namespace weft::collective {

class Aggregation final : public Circle, Pipeline::Owner {
public:
    Aggregation(Workshop& its_workshop, std::uint64_t its_key, const Notice& first_to_join)
        : Circle(its_workshop, its_key, first_to_join.last_rank + 1U,
                 first_to_join.last_rank + 1U + first_to_join.detail) {}

    /// False if it does not fit those that have joined before.
    [[nodiscard]] bool join(Peer& rank, const Notice& notice);

    unsigned attend() override;

private:
    /// A receive that waits for a job. Only rank 0's gets any, and the others tell when a rank
    /// goes.
    struct Watch final : Addressee {
        Watch(Aggregation& its_owner, std::uint32_t its_rank) : owner(its_owner), rank(its_rank) {}
        void ended(const weft_completion& entry) override { owner.heard_from(*this, entry); }

        Aggregation& owner;
        std::uint32_t rank;
        Job job{};
    };

    void heard_from(Watch& watch, const weft_completion& entry);
    bool take(const Job& job);
    void passed(Passage& passage) override;

    std::deque<Watch> watches_;
    std::optional<std::uint32_t> first_to_go_;
    Pool<Passage> passages_;
    Pipeline pipeline_{*this, *this};
};

} // namespace weft::collective
