#include "core/worker.hpp"

#include "core/context.hpp"
#include "core/stats_file.hpp"
#include "protocol/message/messages.hpp"
#include "wireup/address.hpp"

namespace weft {
namespace {

using namespace std::chrono_literals;

template <typename... Visitors>
struct Overloaded : Visitors... {
    using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

} // namespace

Result<std::unique_ptr<Worker>> Worker::create(Context& context, const Commons& commons,
                                               std::uint32_t index,
                                               const weft_worker_params& params) {
    Result<Wakeup> wakeup = Wakeup::create();
    WEFT_TRY(wakeup.status());
    Result<Sleeper> sleeper = Sleeper::create();
    WEFT_TRY(sleeper.status());
    std::unique_ptr<Worker> worker(
        new Worker(context, commons, index, params, std::move(*wakeup), std::move(*sleeper)));
    WEFT_TRY(worker->open(params.flags));
    return worker;
}

Worker::Worker(Context& context, const Commons& commons, std::uint32_t index,
               const weft_worker_params& params, Wakeup wakeup, Sleeper sleeper)
    : context_(context), mailbox_(std::make_shared<Mailbox>(std::move(wakeup))),
      sleeper_(std::move(sleeper)), spin_time_(commons.settings.duration("WEFT_SPIN_TIME")),
      engine_(commons, index, mailbox_), inbound_(engine_),
      connections_(engine_, create_cq(params.cq_capacity),
                   (params.flags & WEFT_WORKER_PEER_EVENTS) != 0),
      rma_(engine_, connections_, inbound_, own_cq()),
      messages_(std::make_unique<Messages>(engine_, connections_)) {}

Status Worker::open(std::uint32_t flags) {
    WEFT_TRY(sleeper_.add(mailbox_->wakeup().fd()));
    WorkerPort port{engine_.worker_index, mailbox_, {}, (flags & WEFT_WORKER_PEER_EVENTS) != 0};
    for (const OpenIface& opened : engine_.ifaces) {
        Iface* iface = port.ifaces.emplace_back(opened.iface.get());
        if (iface == nullptr || !iface->needs_progress()) {
            continue;
        }
        polled_.push_back(iface);
        if (iface->gathers()) {
            gathering_.push_back(iface);
        }
        if (iface->descriptor() >= 0) {
            WEFT_TRY(sleeper_.add(iface->descriptor()));
        }
    }
    if (StatsFile* file = context_.stats_file()) {
        file->watch(engine_.counters);
    }

    const bool background =
        (flags & WEFT_WORKER_PROGRESS_THREAD) != 0 || engine_.settings["WEFT_PROGRESS"].number != 0;
    if (background || (flags & WEFT_WORKER_THREAD_SAFE) != 0) {
        Result<std::unique_ptr<Sharing>> sharing =
            Sharing::create(*this, sleeper_.fd(), spin_time_);
        WEFT_TRY(sharing.status());
        sharing_ = std::move(*sharing);
        is_plain_ = false;
    }
    WEFT_TRY(background ? sharing_->start_background() : Status());

    // Last, since only `close` undoes it.
    std::optional<Sharing::Turn> turn;
    if (sharing_ != nullptr) {
        turn.emplace(*sharing_, false);
    }
    check_sound();
    engine_.service.attach(std::move(port));
    attached_ = true;
    return {};
}

Status Worker::check_unused() {
    std::optional<Sharing::Turn> turn;
    if (sharing_ != nullptr) {
        turn.emplace(*sharing_, false);
    }
    if (engine_.in_handler) {
        return Status::error(WEFT_ERR_BUSY, "a worker cannot be destroyed from its own handler");
    }
    if (sharing_ != nullptr && sharing_->is_waited_on(nullptr)) {
        return Status::error(WEFT_ERR_BUSY, "another thread is waiting on the worker: end its wait "
                                            "with weft_worker_wake first");
    }
    return {};
}

void Worker::check_sound() const {
    if (!is_sound()) {
        throw Breakdown(breakdown_);
    }
}

void Worker::break_down() {
    note_breakdown();
    throw Breakdown(breakdown_);
}

/// For a catch block.
void Worker::note_breakdown() noexcept {
    if (!is_sound()) {
        return;
    }
    context_.spare_memory().release();
    try {
        throw;
    } catch (const std::bad_alloc&) {
        breakdown_ = Breakdown::Cause::memory;
    } catch (...) {
        breakdown_ = Breakdown::Cause::foreign_exception;
    }
    if (sharing_ == nullptr) {
        is_plain_ = false;
    }
    // At once, since the program may be waiting for a kernel, or for something else altogether.
    wake();
    detach();
    try {
        context_.spare_memory().insist([this] {
            const Status why = Status::error(WEFT_ERR_BROKEN, Breakdown(breakdown_).what());
            if (proxy != nullptr) {
                proxy->abandon(why);
            }
            engine_.log.write(WEFT_LOG_ERROR, why.message());
        });
    } catch (...) {
        return; // The channels end when it is closed.
    }
}

void Worker::detach() {
    if (attached_) {
        engine_.service.detach(engine_.worker_index);
        attached_ = false;
    }
}

void Worker::close() {
    if (closed_) {
        return;
    }
    // An exception in one step is no reason to leave out the others.
    const auto attempt = [this](const auto& step) {
        try {
            step();
        } catch (...) {
            std::optional<Sharing::Turn> turn;
            if (sharing_ != nullptr) {
                turn.emplace(*sharing_, false);
            }
            note_breakdown();
        }
    };
    if (proxy != nullptr) {
        attempt([this] { context_.spare_memory().insist([this] { proxy->close(); }); });
    }
    if (sharing_ != nullptr) {
        sharing_->stop_background();
    }
    if (collectives != nullptr) {
        attempt([this] { collectives->close(); });
    }
    messages_->receiver.active().remove_all_handlers();
    if (is_sound()) {
        // Sends what is owed, such as the answer to a put that the user has seen land.
        attempt([this] { poll(); });
    }
    detach();
    settle();
    // Unread mail may hold endpoints, which have to go before their ifaces.
    or_break_down([this] { context_.spare_memory().insist([this] { mailbox_->take(); }); });
    engine_.service.forget_listeners(engine_.worker_index);
    closed_ = true;
    if (engine_.settings["WEFT_STATS"].number != 0) {
        attempt([this] { write_standard_error(engine_.counters.format(engine_.worker_index)); });
    }
}

Worker::~Worker() {
    if (sharing_ != nullptr) {
        sharing_->stop_background();
    }
    if (StatsFile* file = context_.stats_file()) {
        file->forget(engine_.counters);
    }
    while (PeerHandle* endpoint = endpoints_.pop_front()) {
        delete endpoint;
    }
    // From the outside in: whatever goes first may still point to what goes later.
    connections_.peers().clear();
    engine_.ifaces.clear();
    engine_.copier.reset();
    proxy.reset();
    collectives.reset();
}

/// Ends all pending work, and waits for what devices have begun. None of that depends on a peer.
void Worker::settle() {
    constexpr Duration for_a_device_that_hangs = 30s;
    // An operation that an exception has cut short never lets go of its connection.
    constexpr Duration after_a_breakdown = 1s;
    const Instant start = Clock::now();
    for (bool are_cut = false;
         Clock::now() - start < (is_sound() ? for_a_device_that_hangs : after_a_breakdown);) {
        try {
            if (!are_cut) {
                read_mail();
                connections_.for_each([](Connection& connection) {
                    connection.cut(Status::error(WEFT_ERR_CANCELED, "the worker is closing"));
                });
                are_cut = true;
            }
            if (poll() > 0) {
                continue;
            }
            std::size_t holds = 0;
            connections_.for_each(
                [&](const Connection& connection) { holds += connection.holds(); });
            if (holds <= engine_.following) {
                return;
            }
        } catch (...) {
            note_breakdown();
        }
        std::this_thread::sleep_for(20us);
    }
    try {
        engine_.log.write(WEFT_LOG_ERROR, "a worker closes with operations that have not ended");
    } catch (...) {
        note_breakdown();
    }
}

PackedAddress Worker::address() const {
    return worker_address(engine_.service.address(), engine_.worker_index);
}

Status Worker::destroy_cq(CompletionQueue& cq) {
    if (&cq == &own_cq()) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT,
                             "a worker's own queue goes with the worker");
    }
    if (cq.is_in_use()) {
        return Status::error(WEFT_ERR_BUSY, "an endpoint or a pending operation names this queue");
    }
    if (engine_.in_handler || (sharing_ != nullptr && sharing_->is_waited_on(&cq))) {
        return Status::error(WEFT_ERR_BUSY, engine_.in_handler
                                                ? "a queue cannot be destroyed from a handler"
                                                : "another thread is waiting on this queue");
    }
    cqs_.remove_if([&](const CompletionQueue& other) { return &other == &cq; });
    return {};
}

PeerHandle& Worker::create_endpoint(Peer& peer, CompletionQueue& cq) {
    auto* endpoint = new PeerHandle(*this, peer, cq);
    endpoints_.push_back(*endpoint);
    ++peer.handles;
    ++cq.endpoints;
    return *endpoint;
}

void Worker::destroy_endpoint(PeerHandle& endpoint) {
    const std::unique_ptr<PeerHandle> owned(&endpoint);
    --endpoint.cq.endpoints;
    if (Connection* connection = Connection::of(endpoint.peer);
        connection != nullptr && connection->is_ready() && endpoint.peer.handles == 1) {
        connection->part<RemoteKeys>().forget_all();
    }
    connections_.drop_handle(endpoint.peer);
}

void Worker::deregister(Region& region, const Report& report) {
    std::function<void()> done = [&spare = context_.spare_memory(), mailbox = mailbox_, report] {
        spare.insist([&] { mailbox->post(mail::Deregistered{report}); });
    };
    report.cq->reserve();
    or_break_down([&] { context_.deregister(region, done); });
}

unsigned Worker::read_mail() {
    std::deque<Mail> all = mailbox_->take();
    for (Mail& one : all) {
        std::visit(Overloaded{
                       [&](mail::Connected& mail) { connections_.deliver(mail); },
                       [&](mail::Lost& mail) { connections_.deliver(mail); },
                       [&](mail::Visited& mail) { connections_.deliver(mail); },
                       [](mail::Deregistered& mail) { mail.report.succeed(); },
                       [](mail::Retired& mail) { mail.waiter->complete({}); },
                       [&](auto& about_a_key) {
                           if (Connection* connection = connections_.find_ready(about_a_key.peer)) {
                               connection->part<RemoteKeys>().deliver(about_a_key);
                           }
                       },
                   },
                   one);
    }
    return static_cast<unsigned>(all.size());
}

bool Worker::has_entries() const {
    return std::any_of(cqs_.begin(), cqs_.end(),
                       [](const CompletionQueue& cq) { return cq.unread() > 0; });
}

bool Worker::wait(const CompletionQueue* cq, int timeout_ms) {
    if (sharing_ != nullptr) {
        return sharing_->wait(cq, timeout_ms);
    }
    constexpr unsigned polls_between_clocks = 16;
    Instant deadline = never;
    Instant sleep_at = never;
    for (unsigned idle_polls = 0, polls = 0;; ++polls) {
        const bool worked = progress() > 0;
        if (cq != nullptr ? cq->unread() > 0 : worked || has_entries()) {
            return true;
        }
        idle_polls = worked ? 0 : idle_polls + 1;
        if (polls % polls_between_clocks != 0) {
            continue;
        }
        const Instant now = Clock::now();
        if (polls == 0 && timeout_ms >= 0) {
            deadline = now + std::chrono::milliseconds(timeout_ms);
        }
        if (polls == 0 || idle_polls < polls_between_clocks) {
            sleep_at = now + spin_time_;
        }
        if (now >= deadline || (woken_.load() && woken_.exchange(false))) {
            check_sound(); // A handler's call may have broken it.
            return false;
        }
        if (now >= sleep_at && !worked) {
            // An alarm left by `arm` would keep the descriptor readable.
            if (const Duration allowed = prepare_to_sleep();
                allowed > Duration::zero() && sleeper_.set_alarm(forever).ok()) {
                wait_readable(sleeper_.fd(), std::min(deadline, after(now, allowed)));
            }
        }
    }
}

/// Returns for how long the worker may sleep; zero if it may not.
Duration Worker::prepare_to_sleep() {
    // Cleared first: whoever posts or wakes after the check below signals it again.
    mailbox_->wakeup().clear();
    if (mailbox_->has_mail() || woken_.load()) {
        return Duration::zero();
    }
    return or_break_down([this] {
        Duration allowed = engine_.copier == nullptr ? forever : engine_.copier->arm();
        for (Iface* iface : polled_) {
            allowed = std::min(allowed, iface->arm());
        }
        return allowed;
    });
}

bool Worker::arm_sources() {
    const Duration allowed = prepare_to_sleep();
    return allowed > Duration::zero() && sleeper_.set_alarm(allowed).ok();
}

Status Worker::arm() {
    if (sharing_ != nullptr) {
        return sharing_->arm();
    }
    if (progress() > 0 || has_entries() || woken_.exchange(false)) {
        return Status::again();
    }
    const Duration allowed = prepare_to_sleep();
    return allowed > Duration::zero() ? sleeper_.set_alarm(allowed) : Status::again();
}

void Worker::wake() {
    if (sharing_ != nullptr) {
        sharing_->wake();
        return;
    }
    woken_ = true;
    mailbox_->wakeup().signal();
}

} // namespace weft
