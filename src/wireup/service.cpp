#include "wireup/service.hpp"

#include "wireup/address.hpp"

#include <sys/epoll.h>

#include <future>

namespace weft {
namespace {

using namespace std::chrono_literals;

constexpr Duration sweep_interval = 1s;

} // namespace

Result<std::unique_ptr<Service>> Service::start(const Transports& transports, RegionTable& regions,
                                                const Settings& settings, const Log& log) {
    const PackedAddress address = new_context_address();
    Result<UnixPort> port = UnixPort::open(identity_of(address.secret));
    WEFT_TRY(port.status());
    Result<EventLoop> loop = EventLoop::create();
    WEFT_TRY(loop.status());
    Result<Wakeup> wakeup = Wakeup::create();
    WEFT_TRY(wakeup.status());

    std::unique_ptr<Service> service(new Service(address, std::move(*port), std::move(*loop),
                                                 std::move(*wakeup), transports, regions, settings,
                                                 log));
    WEFT_TRY(service->commands_ready_.want(EPOLLIN));
    WEFT_TRY(service->switchboard_.start());
    service->thread_ = start_thread("weft-service", [self = service.get()] { self->run(); });
    return service;
}

Service::Service(const PackedAddress& address, UnixPort port, EventLoop loop, Wakeup wakeup,
                 const Transports& transports, RegionTable& regions, const Settings& settings,
                 const Log& log)
    : address_(address), transports_(transports), log_(log), loop_(std::move(loop)),
      wakeup_(std::move(wakeup)), commands_ready_(loop_, wakeup_.fd(), [this] { run_commands(); }),
      switchboard_(address, std::move(port), loop_, settings, log, *this),
      grants_(transports, regions, switchboard_), imports_(transports, switchboard_),
      pairings_(transports, switchboard_, imports_, identity_of(address.secret)) {}

Service::~Service() {
    if (thread_.joinable()) {
        post([this] { stopping_ = true; });
        thread_.join();
    }
}

void Service::attach(WorkerPort port) {
    // Waited for, so that nobody can hold the worker's address before it is known here.
    post_and_wait([&] { pairings_.attach(std::move(port)); });
}

void Service::detach(std::uint32_t worker) {
    post_and_wait([&] { pairings_.detach(worker); });
}

void Service::connect(std::uint32_t worker, const PackedAddress& peer) {
    post([=, this] { pairings_.connect(worker, peer); });
}

void Service::disconnect(std::uint32_t worker, const PackedAddress& peer, const Status& why) {
    post([=, this] { pairings_.disconnect(worker, peer, why); });
}

void Service::look_up(std::uint32_t worker, const PackedAddress& peer, weft_key key) {
    post([=, this] { pairings_.look_up(worker, peer, key); });
}

void Service::give_up(const Identity& owner, std::shared_ptr<RemoteRegion> region) {
    post([this, owner, region = std::move(region)] { imports_.give_up(owner, *region); });
}

void Service::retire(std::shared_ptr<Region> region, std::uint64_t why,
                     std::function<void()> done) {
    post([this, region = std::move(region), why, done = std::move(done)] {
        grants_.retire(region, why, done);
    });
}

void Service::post(std::function<void()> command) {
    {
        const std::lock_guard lock(mutex_);
        commands_.push_back(std::move(command));
    }
    wakeup_.signal();
}

void Service::post_and_wait(std::function<void()> command) {
    const auto task = std::make_shared<std::packaged_task<void()>>(std::move(command));
    std::future<void> done = task->get_future();
    post([task] { (*task)(); });
    done.get();
}

void Service::run() {
    while (!stopping_) {
        try {
            loop_.run_once(tick());
        } catch (const std::exception& error) {
            // Most likely memory has run out. Whatever else waits on this thread must go on.
            log_.write(WEFT_LOG_ERROR, "the service thread failed at one task: ", error.what());
            std::this_thread::sleep_for(10ms);
            wakeup_.signal();
        }
    }
}

void Service::run_commands() {
    wakeup_.clear();
    std::unique_lock lock(mutex_);
    for (std::size_t count = commands_.size(); count > 0; --count) {
        const std::function<void()> command = std::move(commands_.front());
        commands_.pop_front();
        lock.unlock();
        command();
        lock.lock();
    }
}

Instant Service::tick() {
    if (const Instant now = Clock::now(); now >= sweep_at_) {
        sweep_at_ = now + sweep_interval;
        for (const TransportSlot& slot : transports_.slots()) {
            if (slot.domain != nullptr) {
                slot.domain->sweep();
            }
        }
    }
    // The switchboard last, since the others send frames.
    return std::min({sweep_at_, imports_.tick(), grants_.tick(), switchboard_.tick()});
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

void Service::link_lost(Link& link, const Status& why) {
    pairings_.link_lost(link, why);
    imports_.link_lost(link);
    grants_.link_lost(link);
    wakeup_.signal(); // For another tick, whichever part of one this came in.
}

} // namespace weft
