// The part of `Pairings` that gets two workers a stream, if their messages need one.
#include "wireup/pairings.hpp"

#include "base/system.hpp"

namespace weft {
namespace {

/// A stream never gives its descriptor back, and may have got it from a channel that was closed for
/// its sake. If it were the last, no channel could open again, and all wire-up would wait for good.
Status check_a_descriptor_is_left() {
    const Socket probe = Socket::open(AF_UNIX, SOCK_DGRAM);
    const Status status = probe.valid() ? Status() : system_error("keep a connection");
    return wire::is_shortage(status) ? status : Status();
}

} // namespace

bool Pairings::choose_stream_lane(Pairing& pairing) const {
    // Both sides must come to the same choice, and their slots may be in different orders.
    const std::vector<TransportSlot>& slots = transports_.slots();
    std::vector<std::size_t> needy;
    bool reached = false;
    for (std::size_t slot = 0; slot < pairing.lanes.size(); ++slot) {
        const Lane& lane = pairing.lanes[slot];
        if (lane.endpoint != nullptr && slots[slot].domain->capabilities().needs_stream) {
            needy.push_back(slot);
        } else {
            reached |= (lane.operations & lane.peer_operations & can_message) != 0;
        }
    }
    std::stable_sort(needy.begin(), needy.end(), [&](std::size_t left, std::size_t right) {
        return slots[left].transport < slots[right].transport;
    });
    for (const std::size_t slot : needy) {
        if (reached || slot != needy.front()) {
            pairing.lanes[slot].refuse(Status::error(
                WEFT_ERR_UNSUPPORTED, "a better transport carries this peer's messages"));
        } else {
            pairing.stream_slot = slot;
        }
    }
    return !reached && !needy.empty();
}

void Pairings::begin_joining(Entry entry, wire::Reach theirs) {
    const WorkerPair& pair = entry->first;
    Pairing& pairing = entry->second;
    pairing.state = Pairing::State::joining;
    if (peer_info(entry).same_worker) {
        take_stream(entry, Streams::loop());
        return;
    }
    // One of them has dialled the link. If both can, their names decide.
    const bool comes_first = std::tie(own_, pair.local) < std::tie(pair.context, pair.remote);
    if (pairing.said_joined || (theirs.can_dial != 0 && !(pairing.can_dial && comes_first))) {
        return;
    }
    Call::Plan plan = switchboard_.plan_call(*pairing.link);
    plan.purpose = {wire::Purpose::stream, {pair.local, pair.remote}};
    if (pairing.link->info.neighbour) {
        plan.places = {Place::loopback(theirs.port)};
    }
    calls_.try_emplace(pair, loop_, std::move(plan));
}

Instant Pairings::tick(Instant now) {
    Instant next = never;
    for (auto following = calls_.begin(); following != calls_.end();) {
        const auto entry = pairings_.find(following->first);
        Call& call = following++->second;
        switchboard_.attempt(*entry->second.link, [&] {
            if (const Instant due = call.tick(now); !call.outcome) {
                next = std::min(next, due);
            } else if (Result<Greeted>& outcome = *call.outcome; outcome.ok()) {
                take_stream(entry, outcome->channel.take_socket());
            } else {
                const Status& why = outcome.status();
                take_stream(entry,
                            Status::error(why.code(), "cannot open a stream: ", why.message()));
            }
        });
    }
    return next;
}

void Pairings::stream_arrived(Greeted caller) {
    const wire::Workers& workers = caller.handshake.purpose().workers;
    const auto entry =
        pairings_.find({caller.handshake.peer_identity(), workers.receiver, workers.sender});
    // It may overtake the caller's ready. Any other has crossed with the news that this side has
    // gone.
    if (entry != pairings_.end() && !entry->second.said_joined &&
        (entry->second.state == Pairing::State::proved ||
         entry->second.state == Pairing::State::joining)) {
        switchboard_.attempt(*entry->second.link,
                             [&] { take_stream(entry, caller.channel.take_socket()); });
    }
}

void Pairings::take_stream(Entry entry, Result<Socket> socket) {
    const WorkerPair& pair = entry->first;
    Pairing& pairing = entry->second;
    calls_.erase(pair);
    if (Status left = socket.ok() ? check_a_descriptor_is_left() : Status(); !left.ok()) {
        socket = std::move(left);
    }
    if (socket.ok()) {
        pairing.stream = std::make_shared<Socket>(std::move(*socket));
        pairing.link->streams.push_back(pairing.stream);
    } else {
        pairing.stream_failure = socket.status();
    }
    wire::Frame frame = wire::frame(wire::Type::joined, wire::Workers{pair.local, pair.remote});
    wire::put_outcome(frame.parcel, socket.status());
    switchboard_.send(*pairing.link, std::move(frame));
    pairing.said_joined = true;
    finish_joining(entry);
}

void Pairings::finish_joining(Entry entry) {
    Pairing& pairing = entry->second;
    if (!pairing.said_joined || !pairing.heard_joined) {
        return;
    }
    Lane& lane = pairing.lanes[pairing.stream_slot];
    const Status& failure = pairing.stream_failure;
    if (failure.ok()) {
        lane.endpoint->take_stream(streams_.adopt(pairing.stream));
    } else if (pairing.link->info.neighbour && !wire::is_shortage(failure)) {
        lane.refuse(failure); // Its memory may be within reach all the same.
    } else {
        end(entry, failure);
        return;
    }
    hand_over(entry);
}

} // namespace weft
