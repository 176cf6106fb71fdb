// A worker's groups and aggregations over their whole lives, and the notices that come for them.
#pragma once

#include "collective/group.hpp"

#include <map>

namespace weft::collective {

/// What both ends of a listener for aggregators prove, so that nothing else is taken for one.
Secret aggregators_secret(const Secret& secret);

/// Its calls are made in the worker's turn.
class Collectives final : public PolledAttachment {
public:
    /// Made on first use.
    static Collectives& of(Worker& worker);

    explicit Collectives(Worker& worker);

    Result<Group*> create_group(Charter charter, std::uint64_t id, CompletionQueue& cq);
    /// From now on, ranks may join.
    void aggregate() { aggregates_ = true; }

    unsigned progress() override;
    void close() override;

private:
    struct Early {
        std::uint64_t key;
        weft_peer_id from;
        Notice notice;
    };

    void await_notice();
    void notice_arrived(const weft_completion& entry);
    void join(Peer& rank, std::uint64_t key, const Notice& notice);

    Workshop workshop_;
    std::map<std::uint64_t, std::unique_ptr<Circle>> circles_;
    /// How many groups have been made for each set of members and id.
    std::map<std::uint64_t, std::uint64_t> made_;
    /// The latest failures of groups that this worker may be about to make.
    std::deque<Early> early_;
    bool aggregates_ = false;
    Pigeonhole<Collectives, &Collectives::notice_arrived> for_notices_{*this};
};

} // namespace weft::collective
