// A context's service thread. It sleeps until there is wire-up to answer, a key to look up or a
// death to report, so none of those needs a worker to poll.
#pragma once

#include "base/handle.hpp"
#include "wireup/commands.hpp"
#include "wireup/grants.hpp"
#include "wireup/imports.hpp"
#include "wireup/pairings.hpp"
#include "wireup/reception.hpp"
#include "wireup/switchboard.hpp"
#include "wireup/visits.hpp"

#include <functional>
#include <thread>

namespace weft {

/// Lets clients connect to one worker by host and port. The service owns it.
struct Listener : weft_listener {
    Listener(weft_worker& its_worker, const Invitation& its_invitation, std::uint16_t its_port)
        : worker(its_worker), invitation(its_invitation), port(its_port) {}

    weft_worker& worker;
    const Invitation invitation;
    const std::uint16_t port;
};

/// Its public calls are for any thread, and return at once unless they say otherwise. What comes of
/// them arrives in the worker's mailbox.
class Service final : Immovable, Switchboard::Observer, Reception::Host {
public:
    static Result<std::unique_ptr<Service>> start(const Transports& transports,
                                                  RegionTable& regions, const Settings& settings,
                                                  const Log& log);
    ~Service();

    [[nodiscard]] const PackedAddress& address() const { return address_; }

    /// These two return when the service thread has taken, or let go of, the worker's ifaces.
    /// Letting go cannot fail.
    void attach(WorkerPort port);
    void detach(std::uint32_t worker);
    /// Ends the handles of a detached worker's listeners. It cannot fail either.
    void forget_listeners(std::uint32_t worker);

    void connect(std::uint32_t worker, const PackedAddress& peer);
    /// Parts from a connected peer that the worker has found to be broken. These two do nothing if
    /// the meeting that `serial` names is over: the peer may have come back since, in mail that is
    /// unread.
    void disconnect(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                    const Status& why);
    void look_up(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                 weft_key key);
    void give_up(const Identity& owner, std::shared_ptr<RemoteRegion> region);

    /// See `Grants::retire`. If `done` throws, it is called again.
    void retire(std::shared_ptr<Region> region, std::uint64_t why, std::function<void()> done);

    /// These two return when it is done. `index` is that of `worker`.
    Result<Listener*> listen(weft_worker& worker, std::uint32_t index, const PlaceName& place,
                             const Secret& secret);
    void stop_listening(const Listener& listener);
    void visit(Visits::Request request);

private:
    /// What is opened before there is a service.
    struct Presence {
        PackedAddress address;
        UnixPort unix_port;
        Interfaces interfaces;
        std::uint16_t tcp_port;
    };

    Service(Presence presence, EventLoop loop, Wakeup wakeup, const Transports& transports,
            RegionTable& regions, const Settings& settings, const Log& log);

    void run();
    Instant tick();
    Instant sweep(Instant now);

    void link_established(Link& link) override;
    Status frame_arrived(Link& link, wire::Frame& frame) override;
    bool shut_out(Link& link) override { return grants_.close_gates(link); }
    void link_lost(Link& link, const Status& why) override;
    void caller_proved(Greeted caller) override;
    bool free_a_descriptor() override { return switchboard_.close_least_used(); }

    const PackedAddress address_;
    const Interfaces interfaces_;
    const Transports& transports_;
    const Log& log_;
    EventLoop loop_;
    Wakeup wakeup_;
    Watch woken_;
    Streams streams_;
    std::list<Listener> listeners_;
    Reception reception_;
    Switchboard switchboard_;
    Grants grants_;
    Imports imports_;
    Pairings pairings_;
    Visits visits_;
    Instant sweep_at_ = never;
    /// Set when the context closes: how long its streams may still take to do so.
    Instant stop_by_ = never;

    Commands commands_;
    std::thread thread_;
};

} // namespace weft
