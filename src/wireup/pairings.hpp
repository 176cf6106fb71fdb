// Introduces this context's workers to their peers.
//
// Each side sends one offer, and on hearing the other's, proves each lane and sends one ready. It
// makes no difference who began, or whether both did at once.
//
//   waiting for the link ──► offered ──► proved ──► connected
//                                   offer heard   ready heard: the worker gets its lanes
#pragma once

#include "transport/transports.hpp"
#include "wireup/imports.hpp"
#include "wireup/mailbox.hpp"
#include "wireup/switchboard.hpp"

#include <map>

namespace weft {

class Pairings : Immovable {
public:
    Pairings(const Transports& transports, Switchboard& switchboard, Imports& imports,
             const Identity& own)
        : transports_(transports), switchboard_(switchboard), imports_(imports), own_(own) {}

    void attach(WorkerPort port);
    /// Tells the worker's peers that it has gone.
    void detach(std::uint32_t worker);

    /// These three come from a worker.
    void connect(std::uint32_t worker, const PackedAddress& peer);
    void disconnect(std::uint32_t worker, const PackedAddress& peer, const Status& why);
    void look_up(std::uint32_t worker, const PackedAddress& peer, weft_key key);

    void link_established(Link& link);
    void link_lost(Link& link, const Status& why);
    Status offer_arrived(Link& link, Parcel& parcel);
    Status ready_arrived(Link& link, Parcel& parcel);
    Status gone_arrived(Link& link, Parcel& parcel);

private:
    struct Pairing {
        enum class State { waiting, offered, proved, connected };

        Link* link = nullptr;
        State state = State::waiting;
        std::vector<Lane> lanes;
        /// Once connected: the lanes on which keys are of use.
        std::vector<SlotPair> transfer_slots;
    };
    using Entry = std::map<WorkerPair, Pairing>::iterator;

    [[nodiscard]] PeerInfo peer_info(Entry entry) const;
    [[nodiscard]] std::uint32_t ordinal_of(std::size_t slot) const;
    [[nodiscard]] std::size_t slot_of(const std::string& transport, std::uint32_t ordinal) const;
    Entry find(std::uint32_t worker, const PackedAddress& peer);

    void offer(Entry entry);
    Status prove_lanes(Pairing& pairing, Parcel& parcel);
    void hand_over(Entry entry);
    void say_gone(Link& link, const WorkerPair& pair, const Status& why);
    Entry end(Entry entry, const Status& why);

    const Transports& transports_;
    Switchboard& switchboard_;
    Imports& imports_;
    Identity own_;
    std::map<std::uint32_t, WorkerPort> ports_;
    std::map<WorkerPair, Pairing> pairings_;
};

} // namespace weft
