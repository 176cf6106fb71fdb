// How the members of a new group meet, and come to the same view of it.
//
//   calling the aggregators ──► joining them ──► connecting to the next rank ──► comparing notes
//
// Members that were given their list in different orders would wait for different partners. So for
// this one agreement they line up by address, and the order is among the notes that they compare.
#pragma once

#include "collective/agreement.hpp"
#include "collective/selection.hpp"

#include <deque>

namespace weft::collective {

/// What the user has asked for, checked.
struct Charter {
    std::vector<PackedAddress> members;
    std::uint32_t own = 0;
    std::vector<PlaceName> aggregators;
    Secret secret{};
    Preference preference = Preference::automatic;
    /// 0 leaves it to the kind of memory.
    std::uint64_t slice = 0;
    bool may_reduce_on_gpu = true;
};

/// Stands for a worker without giving its secret away.
std::uint64_t fingerprint(const PackedAddress& address);

/// The predicted time of a message to a peer that is connected, into memory like its own.
Result<double> predict_message(Worker& worker, Peer& peer, MemoryInfo memory, std::uint64_t length);

class Founding : Immovable {
public:
    Founding(Circle& circle, const Charter& charter);

    /// Call it in each turn until it is true, or the circle has ended. Then the agreement is under
    /// way.
    bool start_comparing(Agreement& agreement);
    /// After that agreement.
    [[nodiscard]] Result<Circumstances> outcome() const;

private:
    struct Visit final : Addressee {
        Visit(Founding& its_founding, std::uint32_t its_index)
            : founding(its_founding), index(its_index) {}
        void ended(const weft_completion& entry) override;

        Founding& founding;
        std::uint32_t index;
    };

    /// The group takes the maximum of each. For what must be equal, that of its complement too.
    struct Notes {
        LinkCost to_rank;
        LinkCost to_aggregator;
        std::array<std::uint64_t, 4> equal;
        std::array<std::uint64_t, 4> complements;
    };

    void call_aggregators();
    void join(Visit& visit, const weft_completion& entry);
    Status measure(std::uint32_t member, LinkCost& worst);
    Status write_notes();

    Circle& circle_;
    const Charter& charter_;
    std::deque<Visit> visits_;
    std::size_t welcomes_ = 0;
    std::vector<Exchange> steps_;
    Notes notes_{};
    Passage passage_;
};

} // namespace weft::collective
