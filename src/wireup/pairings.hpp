// Introduces this context's workers to their peers.
//
// Each side sends one offer, and on hearing the other's, proves each lane and sends one ready. It
// makes no difference who began, or whether both did at once.
//
//   waiting for the link ──► offered ──► proved ──────────────► connected: the worker has its lanes
//                                 offer heard     │ ready heard      ▲
//                                                 └──► joining ──────┘ both have said joined
//
// They are joining only if their messages need a stream. Neither worker gets it before both sides
// have it, so nothing that one sends can be lost with a stream that the other never took.
#pragma once

#include "transport/transports.hpp"
#include "wireup/imports.hpp"
#include "wireup/mailbox.hpp"
#include "wireup/streams.hpp"
#include "wireup/switchboard.hpp"

#include <map>

namespace weft {

class Pairings : Immovable {
public:
    /// `port` is where this context listens on loopback.
    Pairings(const Transports& transports, Switchboard& switchboard, Imports& imports,
             Streams& streams, const EventLoop& loop, const Identity& own, std::uint16_t port)
        : transports_(transports), switchboard_(switchboard), imports_(imports), streams_(streams),
          loop_(loop), own_(own), port_(port) {}

    void attach(WorkerPort port);
    /// Tells the worker's peers that it has gone. It never throws.
    void detach(std::uint32_t worker);
    [[nodiscard]] bool is_attached(std::uint32_t worker) const { return ports_.contains(worker); }

    /// These three come from a worker. If one throws it may be repeated, even after `detach`.
    void connect(std::uint32_t worker, const PackedAddress& peer);
    void disconnect(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                    const Status& why);
    void look_up(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                 weft_key key);

    /// Connects, and gives what will hold the outcome once the worker has been told.
    using Outcome = std::shared_ptr<const std::optional<Status>>;
    Outcome connect_and_watch(std::uint32_t worker, const PackedAddress& peer);

    void link_established(Link& link);
    void link_lost(Link& link, const Status& why);
    Status offer_arrived(Link& link, Parcel& parcel);
    Status ready_arrived(Link& link, Parcel& parcel);
    Status gone_arrived(Link& link, Parcel& parcel);
    Status joined_arrived(Link& link, Parcel& parcel);
    void stream_arrived(Greeted caller);

    /// Does what is due, and returns when next to call.
    Instant tick(Instant now);

private:
    struct Pairing {
        enum class State { waiting, offered, proved, joining, connected };

        Link* link = nullptr;
        State state = State::waiting;
        /// The worker here has asked for it.
        bool is_wanted = false;
        /// Zero until it is connected.
        std::uint64_t serial = 0;
        std::vector<Lane> lanes;
        /// Once connected: the lanes on which keys are of use.
        std::vector<SlotPair> transfer_slots;
        std::shared_ptr<std::optional<Status>> outcome;

        /// What this side's ready said.
        bool can_dial = false;
        std::size_t stream_slot = 0;
        std::shared_ptr<const Socket> stream;
        bool said_joined = false;
        bool heard_joined = false;
        Status stream_failure;
    };
    using Entry = std::map<WorkerPair, Pairing>::iterator;

    [[nodiscard]] PeerInfo peer_info(Entry entry) const;
    [[nodiscard]] std::uint32_t ordinal_of(std::size_t slot) const;
    [[nodiscard]] std::size_t slot_of(const std::string& transport, std::uint32_t ordinal) const;
    Entry find(std::uint32_t worker, const PackedAddress& peer);

    [[nodiscard]] Status check_room(const WorkerPair& pair) const;
    void offer(Entry entry);
    Status prove_lanes(Pairing& pairing, Parcel& parcel);
    void hand_over(Entry entry);
    void say_gone(Link& link, const WorkerPair& pair, const Status& why);
    void tell_of_loss(Entry entry, const Status& why);
    /// If it throws, it may be repeated.
    Entry end(Entry entry, const Status& why);
    Entry forget(Entry entry);

    // These are in pairing_streams.cpp.
    /// Refuses the lanes that need a stream, but for one if no other lane carries messages.
    bool choose_stream_lane(Pairing& pairing) const;
    void begin_joining(Entry entry, wire::Reach theirs);
    void take_stream(Entry entry, Result<Socket> socket);
    void finish_joining(Entry entry);

    const Transports& transports_;
    Switchboard& switchboard_;
    Imports& imports_;
    Streams& streams_;
    const EventLoop& loop_;
    Identity own_;
    std::uint16_t port_;
    std::uint64_t last_serial_ = 0;
    std::map<std::uint32_t, WorkerPort> ports_;
    std::map<WorkerPair, Pairing> pairings_;
    /// For streams.
    std::map<WorkerPair, Call> calls_;
};

} // namespace weft
