#include "transport/verbs/attendant.hpp"

#include "transport/module_thread.hpp"
#include "transport/verbs/errors.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t queue_key = 0x77656674;
constexpr std::uint32_t receives = 63;
/// A datagram lands behind room for its routing header. The slot after the last is for sending.
constexpr std::size_t slot_size = 128;
static_assert(sizeof(ibv_grh) + sizeof(Datagram) <= slot_size);

/// On Soft-RoCE; see `ring_doorbells`.
constexpr Duration doorbell_period = 1s;

} // namespace

void Alarm::raise() {
    raised = true;
    eventfd_write(event.get(), 1);
}

Attendant::~Attendant() {
    if (thread_.joinable()) {
        eventfd_write(stop_.get(), 1);
        thread_.join();
    }
}

Result<std::uint32_t> Attendant::add(Contact& contact) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
        const auto undo_start = [this] {
            qp_.reset();
            receive_cq_.reset();
            pages_.region.reset();
        };
        undo_start(); // An exception may have cut the last one short.
        if (Status started = start(); !started.ok()) {
            undo_start();
            return started;
        }
    }
    contacts_.emplace(contact.nonce, &contact);
    return qp_->qp_num;
}

void Attendant::remove(const Contact& contact) {
    const std::lock_guard lock(mutex_);
    contacts_.erase(contact.nonce);
}

void Attendant::reset_outbound(const Contact& contact) {
    const std::lock_guard lock(mutex_);
    Port::stop(contact.outbound_qp, IBV_QPS_RESET);
}

Status Attendant::start() {
    Result<Pages> pages = port_.allocate((receives + 1) * slot_size);
    WEFT_TRY(pages.status());
    pages_ = std::move(*pages);
    Result<CompletionChannel> channel = port_.create_channel();
    WEFT_TRY(channel.status());
    channel_ = std::move(*channel);
    for (Cq* cq : {&receive_cq_, &send_cq_}) {
        Result<Cq> made =
            port_.create_cq(2 * receives, cq == &receive_cq_ ? channel_.get() : nullptr);
        WEFT_TRY(made.status());
        *cq = std::move(*made);
    }
    ibv_qp_init_attr wanted{};
    wanted.send_cq = send_cq_.get();
    wanted.recv_cq = receive_cq_.get();
    wanted.cap = {8, receives, 1, 1, 0};
    wanted.qp_type = IBV_QPT_UD;
    wanted.sq_sig_all = 1;
    qp_.reset(ibv_create_qp(port_.pd(), &wanted));
    if (qp_ == nullptr) {
        return port_.error("make a queue pair", errno);
    }
    WEFT_TRY(start_qp());
    stop_ = Descriptor(eventfd(0, EFD_CLOEXEC));
    if (!stop_.valid() || fcntl(port_.context()->async_fd, F_SETFL, O_NONBLOCK) != 0) {
        return port_.error("watch for events", errno);
    }
    return modules::start_thread(thread_, "weft-verbs", [this] { run(); });
}

Status Attendant::start_qp() {
    ibv_qp_attr wanted{};
    wanted.pkey_index = port_.pkey_index;
    wanted.port_num = port_.id.number;
    wanted.qkey = queue_key;
    const std::pair<ibv_qp_state, int> steps[] = {
        {IBV_QPS_RESET, 0},
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}};
    for (const auto& [state, fields] : steps) {
        wanted.qp_state = state;
        if (const int code = ibv_modify_qp(qp_.get(), &wanted, IBV_QP_STATE | fields); code != 0) {
            return port_.error("start a queue pair", code);
        }
    }
    for (std::uint32_t index = 0; index < receives; ++index) {
        post_receive(index);
    }
    return {};
}

void Attendant::post_receive(std::uint64_t index) {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(pages_.bytes.get() + index * slot_size),
                  slot_size, pages_.region->lkey};
    ibv_recv_wr request{index, nullptr, &piece, 1};
    ibv_recv_wr* refused = nullptr;
    ibv_post_recv(qp_.get(), &request, &refused); // Without it, datagrams are lost and sent again.
}

Status Attendant::send(const Datagram& datagram, const PortAddress& port, std::uint32_t qp) {
    ibv_ah_attr vector = port_.address_vector(port);
    const AddressHandle handle(ibv_create_ah(port_.pd(), &vector));
    if (handle == nullptr) {
        return unreachable(port, std::generic_category().message(errno));
    }
    const std::lock_guard lock(send_mutex_);
    std::byte* slot = pages_.bytes.get() + receives * slot_size;
    std::memcpy(slot, &datagram, sizeof datagram);
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(slot), sizeof datagram, pages_.region->lkey};
    ibv_send_wr request{};
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.wr.ud = {handle.get(), qp, queue_key};
    ibv_send_wr* refused = nullptr;
    ibv_wc done{};
    done.status = IBV_WC_GENERAL_ERR;
    if (ibv_post_send(qp_.get(), &request, &refused) == 0) {
        // A datagram is complete once it has left, which takes microseconds.
        const Instant deadline = Clock::now() + port_.settings.probe_timeout;
        while (ibv_poll_cq(send_cq_.get(), 1, &done) == 0 && Clock::now() < deadline) {
            std::this_thread::yield();
        }
    }
    if (done.status == IBV_WC_SUCCESS) {
        return {};
    }
    WEFT_TRY(start_qp()); // It serves other peers too, and this port once it is up again.
    for (ibv_wc stale{}; ibv_poll_cq(send_cq_.get(), 1, &stale) > 0;) {
    }
    WEFT_TRY(port_.state());
    return completion_error(done.status, done.vendor_err, port_.name, address_text(port));
}

Status Attendant::ask(const Contact& contact, std::uint32_t epoch, std::uint32_t notifications) {
    return send({contact.peer.nonce, contact.nonce, Datagram::Kind::request, epoch, notifications,
                 qp_->qp_num, port_.address, 0},
                contact.peer.port, contact.peer.attendant_qp);
}

Status Attendant::unreachable(const PortAddress& peer, std::string_view why) const {
    WEFT_TRY(port_.state());
    return Status::error(WEFT_ERR_DEVICE, port_.name, " (", address_text(port_.address),
                         ") cannot reach ", address_text(peer), ": ", why,
                         " (ports are paired in order: check WEFT_VERBS_DEVICES, WEFT_VERBS_GID "
                         "and WEFT_VERBS_PKEY on both sides)");
}

Status Attendant::prove(Contact& contact, const Offer& peer) {
    std::unique_lock lock(mutex_);
    contact.peer = peer;
    const Duration timeout = port_.settings.probe_timeout;
    const Duration patience = history_.patience(peer.port, timeout, Clock::now());
    if (patience == Duration::zero()) {
        return unreachable(peer.port, "there was no route to it a moment ago");
    }
    const Instant deadline = Clock::now() + patience;
    for (Duration pause = 2ms; Clock::now() < deadline; pause *= 2) {
        lock.unlock();
        Status asked = ask(contact, 0, 0);
        lock.lock();
        if (!asked.ok()) {
            if (port_.state().ok()) {
                history_.had_no_route(peer.port, Clock::now());
            }
            return asked;
        }
        if (answered_.wait_until(lock, std::min(Clock::now() + pause, deadline),
                                 [&] { return contact.answers > 0; })) {
            history_.answered(peer.port);
            return {};
        }
    }
    history_.stayed_silent(peer.port, Clock::now());
    return unreachable(peer.port, patience == timeout
                                      ? "no answer within WEFT_VERBS_PROBE_TIMEOUT"
                                      : "no answer, as from the peers before it on that port");
}

void Attendant::run() {
    std::array<pollfd, 3> watched = {{{stop_.get(), POLLIN, 0},
                                      {port_.context()->async_fd, POLLIN, 0},
                                      {channel_->fd, POLLIN, 0}}};
    Instant ring_at = Clock::now() + doorbell_period;
    while (watched[0].revents == 0) {
        try {
            read_events();
            read_datagrams();
        } catch (const std::bad_alloc&) {
            // Only a message is lost, or a datagram that will come again.
        }
        int timeout_ms = -1;
        if (port_.is_soft_roce()) {
            const Instant now = Clock::now();
            if (now >= ring_at) {
                ring_doorbells();
                ring_at = now + doorbell_period;
            }
            timeout_ms = static_cast<int>(
                std::chrono::ceil<std::chrono::milliseconds>(ring_at - now).count());
        }
        poll(watched.data(), watched.size(), timeout_ms);
        for (pollfd& one : watched) {
            if ((one.revents & (POLLERR | POLLHUP)) != 0) {
                one.fd = -1; // The device has been removed.
            }
        }
    }
}

/// In Linux 6.1, Soft-RoCE's requester finds too many packets unacknowledged, and only then notes
/// that it waits. If the last acknowledgement comes in between, the requests behind lie there
/// without a timer or an error, until the next doorbell. The provider rings that even for a request
/// that it refuses, such as an atomic without a buffer, which so takes no place in the queue.
void Attendant::ring_doorbells() {
    ibv_send_wr request{};
    request.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
    const std::lock_guard lock(mutex_);
    for (const auto& [nonce, contact] : contacts_) {
        for (ibv_qp* qp : {contact->message_qp, contact->outbound_qp}) {
            ibv_send_wr* refused = nullptr;
            ibv_post_send(qp, &request, &refused);
        }
    }
}

void Attendant::read_events() {
    for (ibv_async_event event{}; ibv_get_async_event(port_.context(), &event) == 0;) {
        const ibv_event_type type = event.event_type;
        const bool of_qp = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR;
        const std::uint32_t qp = of_qp ? event.element.qp->qp_num : 0;
        // At once: destroying its object waits for this.
        ibv_ack_async_event(&event);
        const auto tell = [&](weft_log_level level, std::string_view text) {
            port_.services.log(level, concat("verbs: ", text));
        };
        if (of_qp || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR ||
            type == IBV_EVENT_DEVICE_FATAL) {
            end_links(event, qp);
        } else if (type == IBV_EVENT_PORT_ERR && event.element.port_num == port_.id.number) {
            // Connections outlive a short loss of the link, so only a failed request ends them.
            tell(WEFT_LOG_WARN, concat("port ", port_.name, " has gone down"));
        } else if (type == IBV_EVENT_PORT_ACTIVE && event.element.port_num == port_.id.number) {
            tell(WEFT_LOG_INFO, concat("port ", port_.name, " is up"));
        } else if (type == IBV_EVENT_LID_CHANGE && event.element.port_num == port_.id.number) {
            tell(WEFT_LOG_WARN,
                 concat("port ", port_.name, " has a new LID, which only a new context will use"));
        } else {
            tell(WEFT_LOG_DEBUG, concat(port_.id.device, ": ", ibv_event_type_str(type)));
        }
    }
}

void Attendant::end_links(const ibv_async_event& event, std::uint32_t qp) {
    const std::lock_guard lock(mutex_);
    for (const auto& [nonce, contact] : contacts_) {
        const ibv_qp& messages = *contact->message_qp;
        const ibv_event_type type = event.event_type;
        if (type == IBV_EVENT_DEVICE_FATAL || qp == messages.qp_num ||
            qp == contact->inbound_qp->qp_num ||
            (type == IBV_EVENT_CQ_ERR && event.element.cq == messages.recv_cq) ||
            (type == IBV_EVENT_SRQ_ERR && event.element.srq == messages.srq)) {
            contact->fault = ibv_event_type_str(type);
            contact->alarm->raise();
        }
    }
}

void Attendant::read_datagrams() {
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(channel_.get(), &cq, &unused) == 0) {
        ibv_ack_cq_events(cq, 1);
    }
    ibv_req_notify_cq(receive_cq_.get(), 0);
    for (ibv_wc done{}; ibv_poll_cq(receive_cq_.get(), 1, &done) > 0;) {
        if (done.status != IBV_WC_SUCCESS) {
            continue;
        }
        Datagram datagram{};
        std::memcpy(&datagram, pages_.bytes.get() + done.wr_id * slot_size + sizeof(ibv_grh),
                    sizeof datagram);
        post_receive(done.wr_id);
        if (done.byte_len == sizeof(ibv_grh) + sizeof datagram && handle(datagram)) {
            (void)send({datagram.from, datagram.to, Datagram::Kind::answer, datagram.epoch, 0,
                        qp_->qp_num, port_.address, 0},
                       datagram.port, datagram.qp);
        }
    }
}

/// Returns whether to answer.
bool Attendant::handle(const Datagram& datagram) {
    const std::lock_guard lock(mutex_);
    const auto found = contacts_.find(datagram.to);
    if (found == contacts_.end()) {
        return false;
    }
    Contact& contact = *found->second;
    if (datagram.kind == Datagram::Kind::request && datagram.epoch == contact.inbound_epoch) {
        return true; // A probe may come before the peer's offer has.
    }
    if (datagram.from != contact.peer.nonce) {
        return false;
    }
    if (datagram.kind == Datagram::Kind::answer) {
        if (datagram.epoch == contact.answers) {
            ++contact.answers;
            answered_.notify_all();
            contact.alarm->raise();
        }
        return false;
    }
    // A reset takes the queue pair's entries out of the completion queue, so it waits until the
    // worker has seen every notification.
    if (datagram.epoch != contact.inbound_epoch + 1 ||
        datagram.notifications != contact.notifications) {
        return false;
    }
    Port::stop(contact.inbound_qp, IBV_QPS_RESET);
    if (!port_.connect(contact.inbound_qp, contact.route(contact.peer.outbound_qp, datagram.epoch))
             .ok()) {
        contact.fault = "a queue pair that cannot be restarted";
        contact.alarm->raise();
        return false;
    }
    contact.inbound_epoch = datagram.epoch;
    return true;
}

} // namespace weft::verbs
