// The owner's side of keys: answering look-ups with leases, and taking them back.
//
// A lease is one peer worker's right to one region. For a neighbour its gate words lie in a shared
// page, so closing them stops that worker's next access without any message reaching it.
#pragma once

#include "resource/region.hpp"
#include "transport/transports.hpp"
#include "wireup/switchboard.hpp"

#include <functional>
#include <list>
#include <map>

namespace weft {

class Grants : Immovable {
public:
    Grants(const Transports& transports, RegionTable& regions, Switchboard& switchboard)
        : transports_(transports), regions_(regions), switchboard_(switchboard) {}
    ~Grants();

    Status look_up_arrived(Link& link, Parcel& parcel);
    Status release_arrived(Link& link, Parcel& parcel);
    Status return_arrived(Link& link, Parcel& parcel);
    /// Stops the peer's further accesses. Returns whether none is under way.
    bool close_gates(const Link& link);
    void link_lost(Link& link);

    /// Takes back the leases of a region that its table has withdrawn. Calls `done` from `tick`,
    /// when no access is left and the region has been released. `why` is what the gates will say.
    /// If it throws, nothing has changed.
    void retire(std::shared_ptr<Region> region, std::uint64_t why, std::function<void()> done);

    /// Returns when next to call.
    Instant tick();

private:
    struct Lease {
        /// 0 once it has been released.
        weft_key key = 0;
        /// Null if they are not shared.
        GateWords* words = nullptr;
        bool importer_closes_first = false;
        bool awaits_return = false;

        /// Unless it has been closed for another reason.
        void close_gate() const;
        /// Without shared words a peer reaches the region only through its registrations, or by
        /// asking.
        [[nodiscard]] bool is_quiet() const { return words == nullptr || words->quiet(); }
    };

    /// The leases of one peer context.
    struct Ledger {
        std::vector<Lease> leases;
        std::vector<std::uint32_t> free;
        std::map<std::uint32_t, Mapping> pages;
    };

    struct Holder {
        Link* link;
        std::uint32_t lease;
    };

    struct Retirement {
        std::shared_ptr<Region> region;
        std::function<void()> done;
        Instant since;
    };

    static Result<std::uint32_t> claim_lease(Ledger& ledger);
    static Status share_words(Ledger& ledger, wire::Grant& grant, Parcel& page);
    Status export_to(const Link& link, Region& region, std::uint32_t slot, Parcel& parcel) const;
    void release_lease(Link& link, std::uint32_t number);
    [[nodiscard]] bool is_over(const Retirement& retirement, Instant now) const;

    const Transports& transports_;
    RegionTable& regions_;
    Switchboard& switchboard_;
    std::map<const Link*, Ledger> ledgers_;
    std::multimap<weft_key, Holder> holders_;
    std::list<Retirement> retirements_;
};

} // namespace weft
