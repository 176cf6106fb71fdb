// The peers' regions that this context's workers have looked up.
//
//   waiting ──► asked   few enough of the owner's answers are outstanding
//   asked ──► held      the grant has come
//   held ──► draining   it is withdrawn or given up, or the peer is lost: the gate closes
//   draining ──► spent  no access is left: the imports are dropped, and the owner is told
//   spent ──► returned  the worker has let go of the gate, so the lease may serve another
//
// All of this happens on the service thread, so a worker that never polls holds up neither the
// owner's deregistration nor the freeing of a dead owner's memory.
#pragma once

#include "transport/transports.hpp"
#include "wireup/mailbox.hpp"
#include "wireup/switchboard.hpp"

#include <list>
#include <map>

namespace weft {

struct WorkerPair {
    Identity context; ///< The peer's.
    std::uint32_t local;
    std::uint32_t remote;

    bool operator==(const WorkerPair&) const = default;
    bool operator<(const WorkerPair& other) const {
        return std::tie(context, local, remote) <
               std::tie(other.context, other.local, other.remote);
    }
};

/// The two ends of a lane.
struct SlotPair {
    std::uint32_t local;
    std::uint32_t remote;
};

class Imports : Immovable {
public:
    struct Request {
        Link* link;
        WorkerPair pair;
        std::shared_ptr<Mailbox> mailbox; ///< Null once the worker no longer cares.
        PeerInfo peer;
        std::vector<SlotPair> slots;
        weft_key key;
    };

    Imports(const Transports& transports, Switchboard& switchboard)
        : transports_(transports), switchboard_(switchboard) {}
    ~Imports();

    void look_up(Request request);
    /// A worker has no more use for the region.
    void give_up(const Identity& owner, const RemoteRegion& region);
    /// A pair of workers has parted. It allocates nothing.
    void release_all(const WorkerPair& pair);
    void link_lost(Link& link);

    Status grant_arrived(Link& link, Parcel& parcel);
    Status denial_arrived(Link& link, Parcel& parcel);
    Status withdrawal_arrived(Link& link, Parcel& parcel);

    /// Returns when next to call.
    Instant tick();

private:
    struct Held {
        Request request;
        std::shared_ptr<RemoteRegion> region;
    };
    /// The look-ups at one owner.
    struct Window {
        std::size_t asked = 0;
        std::list<Request> waiting;
    };
    using LeaseName = std::pair<Identity, std::uint32_t>;
    using HeldEntry = std::map<LeaseName, Held>::iterator;

    void ask_more(Window& window);
    Result<Request> take_request(const Link& link, std::uint64_t ticket);
    Result<std::shared_ptr<GateWords>> shared_words(const Link& link, const wire::Grant& grant);
    Status import_all(const Request& request, const Status& no_gate, Parcel& parcel,
                      RemoteRegion& region) const;
    HeldEntry release(HeldEntry entry, std::uint64_t why);
    void return_spent();

    const Transports& transports_;
    Switchboard& switchboard_;
    std::uint64_t next_ticket_ = 0;
    std::map<Identity, Window> windows_;
    std::map<std::uint64_t, Request> asked_;
    /// The owners' pages of leases, by number; or why one could not be mapped.
    std::map<LeaseName, Result<std::shared_ptr<Mapping>>> pages_;
    std::map<LeaseName, Held> held_;
    /// Maps too, so that an entry moves on without an allocation.
    std::multimap<LeaseName, Held> draining_;
    Instant draining_since_;
    std::multimap<LeaseName, Held> spent_;
    std::size_t return_spent_at_ = 0;
};

/// When to look again at something that began to drain at `since`: soon at first, then less often.
inline Instant next_look(Instant since) {
    using namespace std::chrono_literals;
    const Instant now = Clock::now();
    return now + std::clamp<Duration>((now - since) / 4, 50us, 20ms);
}

} // namespace weft
