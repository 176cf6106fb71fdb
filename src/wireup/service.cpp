#include "wireup/service.hpp"

#include "wireup/address.hpp"
#include "wireup/survive.hpp"

#include <sys/epoll.h>

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr Duration sweep_interval = 1s;
/// Only a peer that is stopped or silent, with bytes still on their way to it, takes this long.
constexpr Duration closing_patience = 1s;

} // namespace

Result<std::unique_ptr<Service>> Service::start(const Transports& transports, RegionTable& regions,
                                                const Settings& settings, const Log& log) {
    Result<Interfaces> interfaces = Interfaces::choose(settings["WEFT_TCP_INTERFACES"].text);
    WEFT_TRY(interfaces.status());
    Result<TcpPort> tcp_port = TcpPort::open(*interfaces, settings);
    WEFT_TRY(tcp_port.status());
    PackedAddress address = new_context_address();
    WEFT_TRY(advertise(*interfaces, tcp_port->number, settings, address));
    Result<UnixPort> unix_port = UnixPort::open(identity_of(address.secret));
    WEFT_TRY(unix_port.status());
    std::vector<Socket> sockets = std::move(tcp_port->sockets);
    sockets.push_back(unix_port->take_listener());
    Result<EventLoop> loop = EventLoop::create();
    WEFT_TRY(loop.status());
    Result<Wakeup> wakeup = Wakeup::create();
    WEFT_TRY(wakeup.status());

    std::unique_ptr<Service> service(new Service({worker_address(address, 0), std::move(*unix_port),
                                                  std::move(*interfaces), tcp_port->number},
                                                 std::move(*loop), std::move(*wakeup), transports,
                                                 regions, settings, log));
    WEFT_TRY(service->woken_.want(EPOLLIN));
    WEFT_TRY(service->reception_.open(std::move(sockets), nullptr));
    service->thread_ = start_thread("weft-service", [self = service.get()] { self->run(); });
    return service;
}

Service::Service(Presence presence, EventLoop loop, Wakeup wakeup, const Transports& transports,
                 RegionTable& regions, const Settings& settings, const Log& log)
    : address_(presence.address), interfaces_(std::move(presence.interfaces)),
      transports_(transports), log_(log), loop_(std::move(loop)), wakeup_(std::move(wakeup)),
      woken_(loop_, wakeup_.fd(), [this] { wakeup_.clear(); }),
      streams_(wakeup_, settings.duration("WEFT_PEER_TIMEOUT")),
      reception_(address_, loop_, settings, log, *this),
      switchboard_(address_, std::move(presence.unix_port), interfaces_, loop_, settings, log,
                   *this),
      grants_(transports, regions, switchboard_), imports_(transports, switchboard_),
      pairings_(transports, switchboard_, imports_, streams_, loop_, identity_of(address_.secret),
                presence.tcp_port),
      visits_(address_, loop_, settings, log, switchboard_, pairings_), commands_(wakeup_, log) {}

Service::~Service() {
    if (thread_.joinable()) {
        commands_.post_and_wait([this] { stop_by_ = Clock::now() + closing_patience; });
        thread_.join();
    }
}

void Service::attach(WorkerPort port) {
    // Waited for, so that nobody can hold the worker's address before it is known here.
    commands_.post_and_wait([&] { pairings_.attach(std::move(port)); });
}

void Service::detach(std::uint32_t worker) {
    commands_.post_and_wait([&] {
        for (const Listener& listener : listeners_) {
            if (listener.invitation.address.worker == worker) {
                reception_.close(listener.invitation);
            }
        }
        visits_.cancel(worker);
        pairings_.detach(worker);
    });
}

void Service::forget_listeners(std::uint32_t worker) {
    commands_.post_and_wait([&] {
        listeners_.remove_if(
            [&](const Listener& listener) { return listener.invitation.address.worker == worker; });
    });
}

Result<Listener*> Service::listen(weft_worker& worker, std::uint32_t index, const PlaceName& place,
                                  const Secret& secret) {
    const Result<std::vector<Place>> ips =
        place.host.empty() ? interfaces_.listening : place.resolve();
    WEFT_TRY(ips.status());
    Result<TcpPort> port = TcpPort::open(*ips, place.port, place.port);
    WEFT_TRY(port.status());
    std::list<Listener> made;
    Listener& listener = made.emplace_back(
        worker, Invitation{secret, worker_address(address_, index)}, port->number);
    Status opened;
    commands_.post_and_wait([&] {
        opened = reception_.open(std::move(port->sockets), &listener.invitation);
        if (opened.ok()) {
            listeners_.splice(listeners_.end(), made);
        }
    });
    WEFT_TRY(opened);
    return &listener;
}

void Service::stop_listening(const Listener& listener) {
    commands_.post_and_wait([&] {
        reception_.close(listener.invitation);
        listeners_.remove_if([&](const Listener& other) { return &other == &listener; });
    });
}

void Service::visit(Visits::Request request) {
    commands_.post([this, request = std::move(request)] { visits_.begin(request); });
}

void Service::connect(std::uint32_t worker, const PackedAddress& peer) {
    commands_.post([=, this] { pairings_.connect(worker, peer); });
}

void Service::disconnect(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                         const Status& why) {
    commands_.post([=, this] { pairings_.disconnect(worker, peer, serial, why); });
}

void Service::look_up(std::uint32_t worker, const PackedAddress& peer, std::uint64_t serial,
                      weft_key key) {
    commands_.post([=, this] { pairings_.look_up(worker, peer, serial, key); });
}

void Service::give_up(const Identity& owner, std::shared_ptr<RemoteRegion> region) {
    commands_.post([this, owner, region = std::move(region)] { imports_.give_up(owner, *region); });
}

void Service::retire(std::shared_ptr<Region> region, std::uint64_t why,
                     std::function<void()> done) {
    commands_.post([this, region = std::move(region), why, done = std::move(done)] {
        grants_.retire(region, why, done);
    });
}

void Service::run() {
    while (Clock::now() < stop_by_) {
        const Instant due = tick();
        if (stop_by_ != never && streams_.all_closed()) {
            return;
        }
        if (!survive(log_, [&] { loop_.run_once(std::min(due, stop_by_)); })) {
            std::this_thread::sleep_for(shortage_delay); // The descriptor may still be ready.
        }
    }
}

Instant Service::tick() {
    Instant next = commands_.run();
    const Instant now = Clock::now();
    const auto give_turn = [&](const auto& part) {
        Instant due = now + shortage_delay;
        survive(log_, [&] { due = part(); });
        next = std::min(next, due);
    };
    give_turn([&] { return sweep(now); });
    give_turn([&] { return streams_.tick(now); });
    give_turn([&] { return reception_.tick(now); });
    give_turn([&] { return pairings_.tick(now); });
    give_turn([&] { return visits_.tick(now); });
    give_turn([&] { return imports_.tick(); });
    give_turn([&] { return grants_.tick(); });
    give_turn([&] { return switchboard_.tick(); }); // Last, since the others send frames.
    return next;
}

Instant Service::sweep(Instant now) {
    if (now >= sweep_at_) {
        sweep_at_ = now + sweep_interval;
        for (const TransportSlot& slot : transports_.slots()) {
            if (slot.domain != nullptr) {
                slot.domain->sweep();
            }
        }
    }
    return sweep_at_;
}

void Service::link_established(Link& link) {
    sweep_at_ = std::min(sweep_at_, Clock::now() + sweep_interval);
    pairings_.link_established(link);
}

Status Service::frame_arrived(Link& link, wire::Frame& frame) {
    switch (frame.type) {
    case wire::Type::offer:
        return pairings_.offer_arrived(link, frame.parcel);
    case wire::Type::ready:
        return pairings_.ready_arrived(link, frame.parcel);
    case wire::Type::joined:
        return pairings_.joined_arrived(link, frame.parcel);
    case wire::Type::gone:
        return pairings_.gone_arrived(link, frame.parcel);
    case wire::Type::look_up:
        return grants_.look_up_arrived(link, frame.parcel);
    case wire::Type::released:
        return grants_.release_arrived(link, frame.parcel);
    case wire::Type::returned:
        return grants_.return_arrived(link, frame.parcel);
    case wire::Type::grant:
        return imports_.grant_arrived(link, frame.parcel);
    case wire::Type::denial:
        return imports_.denial_arrived(link, frame.parcel);
    case wire::Type::withdraw:
        return imports_.withdrawal_arrived(link, frame.parcel);
    default:
        return wire::malformed("frame");
    }
}

void Service::caller_proved(Greeted caller) {
    switch (caller.handshake.purpose().kind) {
    case wire::Purpose::line:
        switchboard_.add_line(std::move(caller));
        break;
    case wire::Purpose::stream:
        pairings_.stream_arrived(std::move(caller));
        break;
    case wire::Purpose::visit:
        break; // The welcome has told it all that it came for.
    }
}

void Service::link_lost(Link& link, const Status& why) {
    pairings_.link_lost(link, why);
    imports_.link_lost(link);
    grants_.link_lost(link);
    wakeup_.signal(); // For another tick, whichever part of one this came in.
}

} // namespace weft
