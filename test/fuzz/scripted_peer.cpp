#include "fuzz/scripted_peer.hpp"

#include "wireup/address.hpp"

namespace weft::test::fuzz {

class ScriptedPeer::MessageLane final : public Endpoint, Payload {
public:
    explicit MessageLane(ScriptedPeer& its_peer) : peer(&its_peer) { peer->lane_ = this; }
    ~MessageLane() override {
        if (peer != nullptr) {
            peer->lane_ = nullptr;
        }
    }

    Status connect(Parcel& /*offer*/) override { return {}; }
    void activate(MessageSink& sink) override { sink_ = &sink; }

    Status send(const Message& message) override {
        CHECK(message.payload.size() <= longest);
        return keep(message);
    }

    Status send_bulk(const Message& message, Gate* /*gate*/, Completion& completion) override {
        WEFT_TRY(keep(message));
        in_flight_.push_back(&completion);
        return Status::pending();
    }

    void abort(const Status& why) override {
        sink_ = nullptr;
        complete(why);
    }

    void complete(const Status& outcome) {
        for (Completion* completion : std::exchange(in_flight_, {})) {
            completion->complete(outcome);
        }
    }

    /// Returns whether the worker has taken all of it.
    bool deliver(const Packet& packet) {
        const auto type = static_cast<std::uint8_t>(packet.type);
        if (sink_ == nullptr || packet.bulk_length == 0) {
            return sink_ == nullptr || sink_->receive(type, packet.header, packet.payload);
        }
        if (left() == 0) {
            length = packet.bulk_length;
            position = 0;
        }
        arrived_ = Bytes(packet.payload).subspan(position);
        arrived_ =
            arrived_.first(std::min(arrived_.size(), peer->input_.among<std::size_t>({room, 500})));
        sink_->receive_bulk(type, packet.header, *this);
        return left() == 0;
    }

    static constexpr std::size_t longest = 32 << 10;
    ScriptedPeer* peer;

private:
    Status keep(const Message& message) {
        if (peer == nullptr || peer->full_) {
            return Status::again();
        }
        const Packet& packet = peer->outbound_.emplace_back(
            Packet{MessageType{message.type}, copy_of(message.header), copy_of(message.payload)});
        if (peer->on_outbound) {
            peer->on_outbound(packet);
        }
        return {};
    }

    std::size_t read(std::byte* to, std::size_t most) override {
        const std::size_t count = std::min({most, left(), arrived_.size()});
        if (to != nullptr) {
            std::copy_n(arrived_.data(), count, to);
        }
        arrived_ = arrived_.subspan(count);
        position += count;
        return count;
    }

    MessageSink* sink_ = nullptr;
    Bytes arrived_;
    std::vector<Completion*> in_flight_;
};

/// It touches the worker's side of each transfer, and checks the other against what was lent.
class ScriptedPeer::MemoryLane final : public Endpoint {
public:
    struct Memory final : RemoteMemory {
        explicit Memory(std::uint64_t its_length) : length(its_length) {}
        std::uint64_t length;
    };

    Status connect(Parcel& /*offer*/) override { return {}; }
    Status lend(const MemoryRange& /*range*/, Loan& /*loan*/) override { return {}; }

    Result<RemoteMemory*> borrow(Bytes /*loan*/, const RemoteRange& range,
                                 MemoryInfo /*local*/) override {
        return new Memory(range.length);
    }
    void give_back(RemoteMemory& borrowed) override { delete &borrowed; }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& /*completion*/) override {
        for (const Segment& segment : transfer.segments) {
            CHECK(within(segment.offset, segment.length,
                         static_cast<Memory*>(transfer.remote)->length));
            if (direction == Direction::get) {
                std::memset(segment.local, 'l', segment.length);
            } else {
                CHECK(!copy_of({segment.local, segment.length}).empty());
            }
            reach("a direct transfer");
        }
        return {};
    }
};

ScriptedPeer::ScriptedPeer(Stage& stage, Input& input)
    : address(new_context_address()), stage_(stage), input_(input), bulk_(input.one_in(2)) {
    const std::vector<TransportSlot>& slots = stage.insides().engine().transports.slots();
    const bool lends = !input.one_in(3);
    std::vector<Lane> lanes(slots.size());
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
        Lane& lane = lanes[slot];
        lane.peer_slot = static_cast<std::uint16_t>(slot);
        if (slots[slot].transport == "tcp") {
            lane.endpoint = std::make_unique<MessageLane>(*this);
            lane.operations = lane.peer_operations = can_message | (bulk_ ? can_bulk : 0);
        } else if (slots[slot].transport == "cma" && lends) {
            lane.endpoint = std::make_unique<MemoryLane>();
            lane.operations = lane.peer_operations = can_put | can_get | can_lend;
            memory_slot_ = slot;
        } else {
            lane.refuse(Status::error(WEFT_ERR_UNSUPPORTED, "the peer lacks it"));
        }
    }
    stage.insides().mailbox()->post(mail::Connected{
        address, {.context = address.secret, .neighbour = lends}, std::move(lanes)});
    stage.poll();
    CHECK_OK(weft_ep_create(stage.worker, &address, sizeof address, nullptr, &ep));
}

ScriptedPeer::~ScriptedPeer() {
    if (lane_ != nullptr) {
        lane_->peer = nullptr;
    }
}

bool ScriptedPeer::is_connected() const {
    return Connection::of(static_cast<PeerHandle*>(ep)->peer)->is_ready();
}

void ScriptedPeer::send(Packet packet) {
    input_.garble(packet.header);
    if (input_.one_in(128)) {
        packet.type = input_.any<MessageType>();
    }
    // What a transport would refuse, and copies whose ends are those of their allocations.
    packet.header = copy_of(Input(packet.header).bytes(max_message_header));
    packet.payload =
        copy_of(Input(packet.payload)
                    .bytes(packet.bulk_length > 0 ? packet.bulk_length : MessageLane::longest));
    if (on_inbound) {
        on_inbound(packet);
    }
    inbound_.push_back(std::move(packet));
}

void ScriptedPeer::send_maybe_in_bulk(Packet packet) {
    if (bulk_ && (packet.payload.size() > MessageLane::longest || input_.one_in(2))) {
        packet.bulk_length =
            input_.one_in(32) ? input_.any<std::uint64_t>() : packet.payload.size();
    }
    send(std::move(packet));
}

std::vector<std::byte> ScriptedPeer::loan(std::uint64_t length, std::size_t before) {
    std::vector<std::byte> bytes(before);
    const std::uint64_t parts = input_.one_in(6) ? 2 : 1;
    for (std::uint64_t part = 0, begin = 0; part < parts; ++part) {
        const LoanTerms terms{.guard = first_key,
                              .key = parts == 1 && input_.one_in(4) ? second_key : 0,
                              .begin = begin,
                              .length = (length - begin) / (parts - part),
                              .slot = memory_slot_,
                              .kind = static_cast<std::uint8_t>(
                                  input_.one_in(6) ? input_.below(9) : WEFT_MEMORY_HOST),
                              .device = -1};
        std::vector<std::byte> next = copy_of(bytes_of(terms));
        input_.garble(next, 6);
        bytes.insert(bytes.end(), next.begin(), next.end());
        begin += terms.length;
    }
    return bytes;
}

void ScriptedPeer::grant_keys() {
    for (const weft_key key : {first_key, second_key}) {
        Mailbox& mailbox = *stage_.insides().mailbox();
        if (input_.one_in(12)) {
            mailbox.post(mail::LookedUp{address, key, Status::error(WEFT_ERR_INVALID_KEY, "none")});
            continue;
        }
        const auto region = granted_.emplace_back(
            std::make_shared<RemoteRegion>(key, std::make_shared<GateWords>()));
        region->words->open_for = key;
        region->bounds = {0, room, WEFT_REGION_READ | WEFT_REGION_WRITE};
        region->memory = {WEFT_MEMORY_HOST};
        region->imports.resize(stage_.insides().engine().transports.slots().size());
        if (key == second_key && memory_slot_ != 0) {
            region->imports[memory_slot_].memory = std::make_unique<MemoryLane::Memory>(room);
        }
        mailbox.post(mail::LookedUp{address, key, region});
    }
    stage_.poll();
}

std::optional<Packet> ScriptedPeer::take() {
    if (outbound_.empty()) {
        return std::nullopt;
    }
    Packet packet = std::move(outbound_.front());
    outbound_.pop_front();
    return packet;
}

void ScriptedPeer::turn() {
    full_ = input_.one_in(6);
    while (lane_ != nullptr && !inbound_.empty() && lane_->deliver(inbound_.front())) {
        inbound_.pop_front();
    }
    if (lane_ != nullptr && !full_) {
        lane_->complete({});
    }
    stage_.poll();
}

void ScriptedPeer::leave() {
    reach(is_connected() ? "a peer that stays" : "a peer that is dropped");
    for (const auto& region : granted_) {
        region->gate.close(GateWords::owner_lost);
    }
    stage_.insides().mailbox()->post(
        mail::Lost{address, Status::error(WEFT_ERR_PEER_LOST, "it has left")});
    stage_.poll();
}

} // namespace weft::test::fuzz
