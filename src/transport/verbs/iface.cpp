#include "transport/verbs/iface.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

/// From the completion queue in one poll, so that a flood does not starve the caller.
constexpr unsigned burst = 4 * Queues::batch;
/// How long a worker sleeps while a link waits for time to pass.
constexpr Duration nap = 2ms;

Status malformed(const char* what) {
    return Status::error(WEFT_ERR_PROTOCOL, "the peer sent a malformed ", what);
}

} // namespace

Status read_key(const Port& port, Bytes key, const RemoteRange& range, VerbsRemote& remote) {
    if (!read_exactly(key, remote.key)) {
        return malformed("key");
    }
    remote.reads_back = range.memory.on_gpu() || port.settings.read_back_all;
    return {};
}

class VerbsEndpoint final : public Endpoint {
public:
    VerbsEndpoint(VerbsIface& iface, Link& link) : link_(link), iface_(iface) {}

    ~VerbsEndpoint() override {
        if (activated_) {
            link_.close();
        } else {
            iface_.abandon(link_);
        }
    }

    Status connect(Parcel& offer) override {
        Offer peer{};
        if (!offer.take(peer) || peer.window == 0 || peer.port.mtu < IBV_MTU_256) {
            return malformed("offer");
        }
        if (peer.version != wire_version) {
            return Status::error(WEFT_ERR_PROTOCOL, "the peer has version ", peer.version,
                                 " of this transport, not ", wire_version);
        }
        lacks_ = peer.has_atomics != 0 ? 0 : can_atomic;
        return link_.connect(peer);
    }

    void activate(MessageSink& sink) override {
        iface_.read_news();
        activated_ = true;
        link_.sink = &sink;
        link_.tend_later(); // The peer may have sent before there was anybody to hear it.
    }

    [[nodiscard]] Operations lacks() const override { return lacks_; }

    Status prepare(RemoteMemory& /*remote*/, MemoryInfo local) override {
        return local.on_gpu() ? link_.port.reaches_gpus() : Status();
    }

    Status transfer(Direction direction, const Transfer& transfer,
                    Completion& completion) override {
        return link_.transfers.start(direction, transfer, completion);
    }

    void describe_short_puts(const RemoteMemory& remote, ShortPuts& puts) override {
        const auto& far = static_cast<const VerbsRemote&>(remote);
        if (!far.reads_back && link_.transfers.allow_short_puts(far.key.rkey)) {
            puts.post = Transfers::post_short;
            puts.self = &link_.transfers;
            puts.longest = link_.transfers.inline_size;
            puts.address = far.key.address;
            puts.key = far.key.rkey;
        }
    }

    Status atomic(RemoteMemory& remote, std::uint64_t offset, const Atomic& atomic,
                  std::uint64_t& old_value, Completion& completion) override {
        return link_.transfers.start_atomic(static_cast<VerbsRemote&>(remote), offset, atomic,
                                            old_value, completion);
    }

    Status send(const Message& message) override { return link_.messages.send(message); }

    Status lend(const MemoryRange& range, Loan& loan) override {
        const Registration* registration = loan.registration;
        if (registration == nullptr) {
            Result<MemoryRegion> region = link_.port.register_range(range);
            WEFT_TRY(region.status());
            loan.hold = std::make_unique<VerbsRegistration>(std::move(*region), range.address);
            registration = loan.hold.get();
        }
        const Key key = static_cast<const VerbsRegistration*>(registration)
                            ->key_at(reinterpret_cast<std::uintptr_t>(range.address));
        std::memcpy(loan.bytes.data(), &key, sizeof key);
        loan.length = sizeof key;
        return {};
    }

    Result<RemoteMemory*> borrow(Bytes loan, const RemoteRange& range,
                                 MemoryInfo /*local*/) override {
        VerbsRemote& remote = iface_.borrowed_.take();
        if (Status read = read_key(link_.port, loan, range, remote); !read.ok()) {
            give_back(remote);
            return read;
        }
        return &remote;
    }

    void give_back(RemoteMemory& borrowed) override {
        iface_.borrowed_.give_back(static_cast<VerbsRemote&>(borrowed));
    }

    bool drain() override {
        (void)link_.drain(); // So that a failure found on the way is no news.
        iface_.progress();
        return iface_.found_empty_ && link_.drain();
    }

    void abort(const Status& why) override { link_.abort(why); }

private:
    Link& link_;
    VerbsIface& iface_;
    Operations lacks_ = 0;
    bool activated_ = false;
};

Result<std::unique_ptr<Iface>> VerbsIface::open(const Port& port, Attendant& attendant,
                                                const Capabilities& capabilities) {
    std::unique_ptr<VerbsIface> iface(new VerbsIface(port, attendant, capabilities));
    Result<CompletionChannel> channel = port.create_channel();
    WEFT_TRY(channel.status());
    iface->channel_ = std::move(*channel);
    iface->alarm_.event = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    iface->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
    if (!iface->alarm_.event.valid() || !iface->epoll_.valid()) {
        return port.error("make a descriptor to wait", errno);
    }
    for (const int fd : {iface->channel_->fd, iface->alarm_.event.get()}) {
        if (epoll_event event{EPOLLIN, {}};
            epoll_ctl(iface->epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
            return port.error("watch a descriptor", errno);
        }
    }
    return std::unique_ptr<Iface>(std::move(iface));
}

VerbsIface::~VerbsIface() {
    const auto lingers = [](const auto& entry) {
        return entry.second->is_closed() && !entry.second->is_stopped();
    };
    try {
        read_news();
        while (std::any_of(links_.begin(), links_.end(), lingers)) {
            if (progress() == 0) {
                std::this_thread::sleep_for(20us);
            }
        }
    } catch (const std::bad_alloc&) {
        return; // The wait ends as if its time were up.
    }
}

Result<std::unique_ptr<Endpoint>> VerbsIface::accept_peer(const PeerInfo& /*peer*/, Parcel& offer) {
    std::unique_lock lock(mutex_);
    if (made_queues_ == nullptr) {
        Result<std::unique_ptr<Queues>> queues = Queues::create(port_, channel_.get());
        WEFT_TRY(queues.status());
        made_queues_ = std::move(*queues);
    }
    lock.unlock();
    std::unique_ptr<Link> link(new (std::nothrow) Link(port_, attendant_, *made_queues_, agenda_));
    if (link == nullptr) {
        return Status::error(WEFT_ERR_NO_MEMORY, "there is no memory for a peer's send queues on ",
                             port_.name);
    }
    const Result<Offer> own = link->open(alarm_);
    WEFT_TRY(own.status());
    offer.put(*own);
    lock.lock();
    arrivals_.reserve(arrivals_.size() + 1); // Nothing may fail once the link has an endpoint.
    auto endpoint = std::make_unique<VerbsEndpoint>(*this, *link);
    arrivals_.push_back(std::move(link));
    return endpoint;
}

void VerbsIface::abandon(Link& link) {
    const std::lock_guard lock(mutex_);
    abandoned_.push_back(link);
    alarm_.raise();
}

Estimate VerbsIface::estimate(const PathQuery& query) {
    Cost cost = capabilities_.transfer_cost;
    if (query.direction == Direction::get || query.remote.on_gpu()) {
        for (CostPiece& piece : cost.pieces) {
            piece.latency_ns *= 1.25; // A read waits for the far PCI bus, as a write does not.
        }
    }
    if (query.local.on_gpu()) {
        if (const Status reached = port_.reaches_gpus(); !reached.ok()) {
            return Estimate::obstructed(std::move(cost), reached.message());
        }
    }
    return Estimate::usable(std::move(cost));
}

/// Takes what other threads have left for the worker.
void VerbsIface::read_news() {
    std::unique_lock lock(mutex_);
    queues_ = made_queues_.get();
    // Endpoints point to these links, so an exception must leave each with an owner.
    for (; !arrivals_.empty(); arrivals_.pop_back()) {
        std::unique_ptr<Link>& link = arrivals_.back();
        for (const ibv_qp* qp : {link->message_qp(), link->outbound_qp(), link->inbound_qp()}) {
            by_qp_[qp->qp_num] = link.get();
        }
        links_[link.get()].swap(link);
    }
    List<Link, Abandoned> abandoned;
    abandoned.take_all(abandoned_);
    lock.unlock();
    while (Link* link = abandoned.pop_front()) {
        link->close();
    }
}

/// Null for a link that has been destroyed.
inline Link* VerbsIface::find(std::uint32_t qp) {
    if (qp != last_qp_) {
        auto found = by_qp_.find(qp);
        if (found == by_qp_.end()) [[unlikely]] {
            read_news();
            if (found = by_qp_.find(qp); found == by_qp_.end()) {
                return nullptr;
            }
        }
        last_qp_ = qp;
        last_link_ = found->second;
    }
    return last_link_;
}

inline void VerbsIface::fetch() {
    if (fetched_count_ == 0) {
        // A queue that cannot be polled has failed, which the attendant reports.
        fetched_count_ = static_cast<unsigned>(
            std::max(ibv_poll_cq(queues_->cq(), Queues::batch, fetched_.data()), 0));
        found_empty_ = fetched_count_ < Queues::batch;
    } else {
        found_empty_ = false; // That was some time ago.
    }
}

unsigned VerbsIface::harvest() {
    unsigned work = 0;
    do {
        fetch();
        const unsigned count = std::exchange(fetched_count_, 0);
        if (count == 0) {
            break;
        }
        for (const ibv_wc& done : std::span(fetched_).first(count)) {
            if (Link* link = find(done.qp_num)) [[likely]] {
                link->completed(done);
            } else if ((done.wr_id & send_mark) == 0) {
                // NOLINTNEXTLINE(performance-no-int-to-ptr)
                queues_->recycle(*reinterpret_cast<Buffer*>(done.wr_id));
            }
        }
        queues_->replenish();
        work += count;
    } while (!found_empty_ && work < burst);
    return work;
}

unsigned VerbsIface::tend() {
    unsigned work = 0;
    agenda_.to_tend.serve_each([&](Link& link) {
        if (!link.is_stopped() || !found_empty_) {
            work += link.tend();
            return;
        }
        for (const ibv_qp* qp : {link.message_qp(), link.outbound_qp(), link.inbound_qp()}) {
            by_qp_.erase(qp->qp_num);
        }
        last_qp_ = 0;
        links_.erase(&link);
    });
    return work;
}

unsigned VerbsIface::progress() {
    if (alarm_.take()) [[unlikely]] {
        read_news();
        for (const auto& [key, link] : links_) {
            if (link->contact.fault != nullptr) {
                link->tend_later();
            }
        }
    }
    if (queues_ == nullptr) {
        return 0;
    }
    push();
    const unsigned work = harvest();
    return agenda_.to_tend.empty() ? work : work + tend();
}

void VerbsIface::push() {
    while (Link* link = agenda_.to_push.pop_front()) {
        link->transfers.push();
        link->messages.push();
    }
}

Duration VerbsIface::arm() {
    // Cleared first: whoever raises the alarm after the look below signals it again.
    eventfd_t ignored = 0;
    eventfd_read(alarm_.event.get(), &ignored);
    if (alarm_.raised) {
        return Duration::zero();
    }
    if (queues_ == nullptr) {
        return forever;
    }
    push();
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(channel_.get(), &cq, &unused) == 0) {
        ibv_ack_cq_events(cq, 1);
    }
    // Only what completes from now on makes an event, so look once more.
    const bool armed = ibv_req_notify_cq(queues_->cq(), 0) == 0;
    fetch();
    if (fetched_count_ > 0) {
        return Duration::zero();
    }
    for (Link* link = agenda_.to_tend.front(); link != nullptr;
         link = agenda_.to_tend.next(*link)) {
        if (!link->is_waiting()) {
            return Duration::zero();
        }
    }
    return armed && agenda_.to_tend.empty() ? forever : nap;
}

} // namespace weft::verbs
