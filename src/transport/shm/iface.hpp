// The shm iface and its endpoints: a ring each way for every peer, of which only the busy are
// polled.
//
//              the peer rings the bell                idle for a while, or the worker sleeps
//   parked ───────────────────────────────► watched ────────────────────────────────────► cooling
//      ▲                                       ▲                   a message                 │
//      │                                       └─────────────────────────────────────────────┤
//      └─────────────────────────────────── no message within the cooling time ──────────────┘
//
// A writer stores its message and then looks whether the ring is watched, with no fence between,
// since a fence would cost it a cache line's journey per message. So just as a ring stops being
// watched, a message may slip in unannounced. That is why it is polled on while it cools.
#pragma once

#include "base/clock.hpp"
#include "base/list.hpp"
#include "transport/shm/bell.hpp"
#include "transport/shm/ring.hpp"

#include <mutex>
#include <optional>
#include <vector>

namespace weft::shm {

class ShmIface;

class ShmEndpoint final : public Endpoint, public ListNode<> {
public:
    ShmEndpoint(ShmIface& iface, std::uint32_t index, Mapping inbound);
    ~ShmEndpoint() override;

    Status connect(Parcel& offer) override;
    void activate(MessageSink& sink) override;
    Status transfer(Direction direction, const Transfer& transfer, Completion& completion) override;
    Status send(const Message& message) override;
    bool drain() override;
    bool has_heard_nothing() override { return !reader_.has_message(); }

private:
    friend class ShmIface;
    enum class State { parked, watched, cooling, broken };

    unsigned receive();

    ShmIface& iface_;
    MessageSink* sink_ = nullptr;
    Mapping inbound_;
    RingReader reader_;
    RingWriter writer_;
    State state_ = State::parked;
    bool heard_lately_ = false;
    bool spoke_last_ = false;
    std::uint32_t index_;
    Instant cooled_at_;
    Mapping outbound_;
    std::optional<BellRope> rope_;
};

class ShmIface final : public Iface {
public:
    ShmIface(const Capabilities& capabilities, Bell bell)
        : capabilities_(capabilities), bell_(std::move(bell)) {}

    Result<std::unique_ptr<Endpoint>> accept_peer(const PeerInfo& peer, Parcel& offer) override;
    Estimate estimate(const PathQuery& query) override;
    [[nodiscard]] bool needs_progress() const override { return true; }
    unsigned progress() override;
    [[nodiscard]] int descriptor() const override { return bell_.socket().get(); }
    Duration arm() override;

private:
    friend class ShmEndpoint;

    void watch(ShmEndpoint& endpoint);
    /// Moves quiet rings on towards parked. Returns when the last cooling one will have cooled.
    Instant cool_down(Instant now, bool about_to_sleep);

    /// With the first free index on the bell, which it releases when it is destroyed.
    Result<std::unique_ptr<ShmEndpoint>> make_endpoint(Mapping inbound);
    void release_index(std::uint32_t index);

    const Capabilities& capabilities_;
    Bell bell_;
    /// The watched and the cooling.
    List<ShmEndpoint> polled_;
    std::vector<ShmEndpoint*> active_;
    std::uint32_t polls_ = 0;
    bool armed_ = false;

    std::mutex index_mutex_;
    std::vector<bool> index_used_;
};

} // namespace weft::shm
