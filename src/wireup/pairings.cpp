#include "wireup/pairings.hpp"

#include "wireup/address.hpp"

namespace weft {
namespace {

/// Of one context's workers, to one worker here. Shared memory has room for no more either.
constexpr std::ptrdiff_t most_introduced = 4096;

Status worker_closed() {
    return Status::error(WEFT_ERR_PEER_LOST, "its worker has been closed");
}

Status at_the_peer(const Status& why) {
    return Status::error(why.code(), why.code() == WEFT_ERR_UNSUPPORTED ? "" : "at the peer, ",
                         why.message());
}

wire::Frame frame_for(wire::Type type, const WorkerPair& pair) {
    return wire::frame(type, wire::Workers{pair.local, pair.remote});
}

bool take_pair(const Link& link, Parcel& parcel, WorkerPair& pair) {
    wire::Workers workers{};
    const bool taken = parcel.take(workers);
    pair = {link.identity(), workers.receiver, workers.sender};
    return taken;
}

} // namespace

void Pairings::attach(WorkerPort port) {
    const std::uint32_t index = port.index;
    ports_.emplace(index, std::move(port));
}

void Pairings::detach(std::uint32_t worker) {
    for (auto entry = pairings_.begin(); entry != pairings_.end();) {
        if (entry->first.local != worker) {
            ++entry;
            continue;
        }
        switchboard_.attempt(*entry->second.link, [&] {
            if (entry->second.state != Pairing::State::waiting) {
                say_gone(*entry->second.link, entry->first, worker_closed());
            }
            tell_of_loss(entry, worker_closed());
        });
        entry = forget(entry); // Its stream stays open, since the worker may have more to write.
    }
    ports_.erase(worker);
}

Pairings::Entry Pairings::find(std::uint32_t worker, const PackedAddress& peer) {
    return pairings_.find({identity_of(peer.secret), worker, peer.worker});
}

void Pairings::connect(std::uint32_t worker, const PackedAddress& peer) {
    if (!is_attached(worker)) {
        return;
    }
    Link& link = switchboard_.link_to(peer);
    const auto [entry, added] = pairings_.try_emplace({link.identity(), worker, peer.worker});
    entry->second.link = &link;
    entry->second.is_wanted = true;
    if (added && link.established) {
        switchboard_.attempt(link, [this, made = entry] { offer(made); });
    }
}

Pairings::Outcome Pairings::connect_and_watch(std::uint32_t worker, const PackedAddress& peer) {
    connect(worker, peer);
    Pairing& pairing = find(worker, peer)->second;
    if (pairing.outcome == nullptr) {
        pairing.outcome = std::make_shared<std::optional<Status>>();
    }
    if (pairing.state == Pairing::State::connected) {
        pairing.outcome->emplace();
    }
    return pairing.outcome;
}

void Pairings::disconnect(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                          const Status& why) {
    if (const auto entry = find(worker, peer); entry != pairings_.end() &&
                                               entry->second.state == Pairing::State::connected &&
                                               entry->second.serial == serial) {
        say_gone(*entry->second.link, entry->first,
                 Status::error(WEFT_ERR_PEER_LOST,
                               "it has dropped this connection, saying: ", why.message()));
        if (entry->second.stream != nullptr) {
            shutdown(entry->second.stream->get(), SHUT_RDWR);
        }
        forget(entry);
    }
}

void Pairings::look_up(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                       weft_key key) {
    // Without that pairing, the worker is about to hear that the peer is lost.
    if (const auto entry = find(worker, peer);
        entry != pairings_.end() && entry->second.serial == serial) {
        imports_.look_up({entry->second.link, entry->first, ports_.at(worker).mailbox,
                          peer_info(entry), entry->second.transfer_slots, key});
    }
}

void Pairings::link_established(Link& link) {
    for (auto entry = pairings_.lower_bound({link.identity(), 0, 0});
         entry != pairings_.end() && entry->second.link == &link; ++entry) {
        offer(entry);
    }
}

void Pairings::link_lost(Link& link, const Status& why) {
    auto entry = pairings_.lower_bound({link.identity(), 0, 0});
    while (entry != pairings_.end() && entry->second.link == &link) {
        entry = end(entry, why);
    }
}

void Pairings::offer(Entry entry) {
    Pairing& pairing = entry->second;
    const std::vector<Iface*>& ifaces = ports_.at(entry->first.local).ifaces;
    pairing.lanes.resize(ifaces.size());
    wire::Frame frame = frame_for(wire::Type::offer, entry->first);
    frame.parcel.put(static_cast<std::uint32_t>(std::count_if(
        ifaces.begin(), ifaces.end(), [](Iface* iface) { return iface != nullptr; })));
    for (std::size_t slot = 0; slot < ifaces.size(); ++slot) {
        if (ifaces[slot] == nullptr) {
            continue;
        }
        Parcel parcel;
        Result<std::unique_ptr<Endpoint>> endpoint =
            ifaces[slot]->accept_peer(peer_info(entry), parcel);
        if (endpoint.ok()) {
            pairing.lanes[slot].endpoint = std::move(*endpoint);
        } else {
            pairing.lanes[slot].refuse(endpoint.status());
        }
        frame.parcel.put(wire::LaneOffer{static_cast<std::uint32_t>(slot), ordinal_of(slot)});
        frame.parcel.put_text(transports_.slots()[slot].transport);
        wire::put_outcome(frame.parcel, endpoint.status());
        frame.parcel.put_parcel(std::move(parcel));
    }
    pairing.state = Pairing::State::offered;
    switchboard_.send(*pairing.link, std::move(frame));
}

Status Pairings::check_room(const WorkerPair& pair) const {
    if (pairings_.contains(pair) ||
        std::distance(pairings_.lower_bound({pair.context, pair.local, 0}),
                      pairings_.upper_bound({pair.context, pair.local, UINT32_MAX})) <
            most_introduced) {
        return {};
    }
    return Status::error(WEFT_ERR_LIMIT, "it has introduced more than the limit of ",
                         most_introduced, " workers of one context to a worker");
}

Status Pairings::offer_arrived(Link& link, Parcel& parcel) {
    WorkerPair pair{};
    if (!take_pair(link, parcel, pair)) {
        return wire::malformed("offer");
    }
    if (!is_attached(pair.local)) {
        say_gone(link, pair, worker_closed());
        return {};
    }
    WEFT_TRY(check_room(pair));
    const auto [entry, added] = pairings_.try_emplace(pair);
    Pairing& pairing = entry->second;
    pairing.link = &link;
    if (added) {
        offer(entry);
    } else if (pairing.state != Pairing::State::offered) {
        const Status why = Status::error(WEFT_ERR_PEER_LOST, "the connection was made twice");
        say_gone(link, pair, why);
        end(entry, why);
        return {};
    }
    WEFT_TRY(prove_lanes(pairing, parcel));

    pairing.can_dial = link.info.neighbour || link.place;
    wire::Frame frame = frame_for(wire::Type::ready, pair);
    frame.parcel.put(wire::Reach{port_, pairing.can_dial});
    frame.parcel.put(static_cast<std::uint32_t>(pairing.lanes.size()));
    for (const Lane& lane : pairing.lanes) {
        frame.parcel.put(wire::LaneReady{lane.peer_slot, lane.operations});
        wire::put_outcome(frame.parcel, lane.refusal);
    }
    pairing.state = Pairing::State::proved;
    switchboard_.send(link, std::move(frame));
    return {};
}

Status Pairings::prove_lanes(Pairing& pairing, Parcel& parcel) {
    constexpr std::uint32_t unmatched = UINT32_MAX;
    for (Lane& lane : pairing.lanes) {
        lane.peer_slot = unmatched;
    }
    std::uint32_t count = 0;
    if (!parcel.take(count)) {
        return wire::malformed("offer");
    }
    // An adapter that gets no answer takes its time, and many must not outlast the handshake.
    const Instant deadline = after(Clock::now(), switchboard_.handshake_timeout() / 2);
    for (; count > 0; --count) {
        wire::LaneOffer theirs{};
        std::string transport;
        Status outcome;
        Parcel offer;
        if (!parcel.take(theirs) || !parcel.take_text(transport) ||
            !wire::take_outcome(parcel, outcome) || !parcel.take_parcel(offer)) {
            return wire::malformed("offer");
        }
        const std::size_t slot = slot_of(transport, theirs.ordinal);
        if (slot == pairing.lanes.size() || pairing.lanes[slot].peer_slot != unmatched) {
            continue;
        }
        Lane& lane = pairing.lanes[slot];
        lane.peer_slot = theirs.slot;
        if (lane.endpoint == nullptr) {
            continue;
        }
        if (transports_.slots()[slot].domain->capabilities().is_adapter &&
            Clock::now() > deadline) {
            lane.refuse(Status::error(
                WEFT_ERR_DEVICE,
                "the adapters before it took half of WEFT_HANDSHAKE_TIMEOUT to prove or fail"));
            continue;
        }
        if (Status proved = outcome.ok() ? lane.endpoint->connect(offer) : at_the_peer(outcome);
            !proved.ok()) {
            lane.refuse(std::move(proved));
            continue;
        }
        lane.operations =
            transports_.slots()[slot].domain->capabilities().operations & ~lane.endpoint->lacks();
    }
    for (Lane& lane : pairing.lanes) {
        if (lane.peer_slot == unmatched && lane.refusal.ok()) {
            lane.refuse(
                Status::error(WEFT_ERR_UNSUPPORTED, "the peer lacks it, or has left it out"));
        }
    }
    return {};
}

Status Pairings::ready_arrived(Link& link, Parcel& parcel) {
    WorkerPair pair{};
    wire::Reach reach{};
    std::uint32_t count = 0;
    if (!take_pair(link, parcel, pair) || !parcel.take(reach) || !parcel.take(count)) {
        return wire::malformed("answer to an offer");
    }
    const auto entry = pairings_.find(pair);
    if (entry == pairings_.end() || entry->second.state != Pairing::State::proved) {
        return {}; // It crossed with the news that this side has gone.
    }
    std::vector<Lane>& lanes = entry->second.lanes;
    for (; count > 0; --count) {
        wire::LaneReady theirs{};
        Status outcome;
        if (!parcel.take(theirs) || !wire::take_outcome(parcel, outcome)) {
            return wire::malformed("answer to an offer");
        }
        if (theirs.slot >= lanes.size()) {
            continue;
        }
        Lane& lane = lanes[theirs.slot];
        lane.peer_operations = theirs.operations;
        // A lane that carries messages has two ends. One that only reaches memory works one way.
        if (!outcome.ok() && (lane.operations & can_message) != 0) {
            lane.refuse(at_the_peer(outcome));
        }
    }
    if (choose_stream_lane(entry->second)) {
        begin_joining(entry, reach);
    } else {
        hand_over(entry);
    }
    return {};
}

void Pairings::hand_over(Entry entry) {
    Pairing& pairing = entry->second;
    for (std::uint32_t slot = 0; slot < pairing.lanes.size(); ++slot) {
        if ((pairing.lanes[slot].operations & (can_put | can_get)) != 0) {
            pairing.transfer_slots.push_back({slot, pairing.lanes[slot].peer_slot});
        }
    }
    pairing.serial = ++last_serial_;
    ports_.at(entry->first.local)
        .mailbox->post(mail::Connected{worker_address(pairing.link->address, entry->first.remote),
                                       peer_info(entry),
                                       std::move(pairing.lanes),
                                       {},
                                       pairing.serial});
    pairing.state = Pairing::State::connected;
    if (pairing.outcome != nullptr) {
        pairing.outcome->emplace();
    }
}

Status Pairings::gone_arrived(Link& link, Parcel& parcel) {
    WorkerPair pair{};
    Status why;
    if (!take_pair(link, parcel, pair) || !wire::take_failure(parcel, why)) {
        return wire::malformed("farewell");
    }
    if (const auto entry = pairings_.find(pair); entry != pairings_.end()) {
        end(entry, Status::error(WEFT_ERR_PEER_LOST, why.message()));
    }
    return {};
}

Status Pairings::joined_arrived(Link& link, Parcel& parcel) {
    WorkerPair pair{};
    Status outcome;
    if (!take_pair(link, parcel, pair) || !wire::take_outcome(parcel, outcome)) {
        return wire::malformed("word on a stream");
    }
    const auto entry = pairings_.find(pair);
    if (entry == pairings_.end() || entry->second.state != Pairing::State::joining) {
        return {};
    }
    Pairing& pairing = entry->second;
    pairing.heard_joined = true;
    if (!outcome.ok() && pairing.stream_failure.ok()) {
        pairing.stream_failure = at_the_peer(outcome);
    }
    if (!outcome.ok() && !pairing.said_joined) {
        take_stream(entry, pairing.stream_failure);
    } else {
        finish_joining(entry);
    }
    return {};
}

void Pairings::say_gone(Link& link, const WorkerPair& pair, const Status& why) {
    wire::Frame frame = frame_for(wire::Type::gone, pair);
    wire::put_outcome(frame.parcel, why);
    switchboard_.send(link, std::move(frame));
}

void Pairings::tell_of_loss(Entry entry, const Status& why) {
    const WorkerPair& pair = entry->first;
    const PackedAddress peer = worker_address(entry->second.link->address, pair.remote);
    const bool was_connected = entry->second.state == Pairing::State::connected;
    const Status loss = Status::error(wire::is_shortage(why) ? why.code() : WEFT_ERR_PEER_LOST,
                                      was_connected ? "lost" : "cannot reach", " peer ",
                                      describe_address(peer), ": ", why.message());
    const Pairing& pairing = entry->second;
    if (pairing.outcome != nullptr) {
        *pairing.outcome = loss; // Before the mail, which must not come twice.
    }
    // A worker knows of a peer only if it has asked for it, or has read of its coming.
    const WorkerPort& port = ports_.at(pair.local);
    if (pairing.is_wanted ||
        (was_connected && !port.mailbox->add_loss(peer, loss, port.reports_peers))) {
        port.mailbox->post(mail::Lost{peer, loss});
    }
}

Pairings::Entry Pairings::end(Entry entry, const Status& why) {
    tell_of_loss(entry, why);
    if (const Socket* stream = entry->second.stream.get()) {
        // A byte written to a peer that has closed would make its kernel drop what it has yet to
        // send. From a peer that is silent or broken, nothing more is awaited either.
        shutdown(stream->get(), why.code() == WEFT_ERR_PEER_LOST ? SHUT_WR : SHUT_RDWR);
    }
    return forget(entry);
}

Pairings::Entry Pairings::forget(Entry entry) {
    std::erase(entry->second.link->streams, entry->second.stream);
    calls_.erase(entry->first);
    imports_.release_all(entry->first);
    return pairings_.erase(entry);
}

PeerInfo Pairings::peer_info(Entry entry) const {
    PeerInfo info = entry->second.link->info;
    info.same_worker = info.context == own_ && entry->first.local == entry->first.remote;
    return info;
}

std::uint32_t Pairings::ordinal_of(std::size_t slot) const {
    const std::vector<TransportSlot>& slots = transports_.slots();
    std::uint32_t ordinal = 0;
    for (std::size_t earlier = 0; earlier < slot; ++earlier) {
        if (slots[earlier].transport == slots[slot].transport && slots[earlier].domain != nullptr) {
            ++ordinal;
        }
    }
    return ordinal;
}

/// The number of slots, if there is no such device.
std::size_t Pairings::slot_of(const std::string& transport, std::uint32_t ordinal) const {
    const std::vector<TransportSlot>& slots = transports_.slots();
    std::size_t slot = 0;
    while (slot < slots.size() && (slots[slot].transport != transport ||
                                   slots[slot].domain == nullptr || ordinal_of(slot) != ordinal)) {
        ++slot;
    }
    return slot;
}

} // namespace weft
