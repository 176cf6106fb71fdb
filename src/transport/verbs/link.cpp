#include "transport/verbs/link.hpp"

#include "transport/verbs/errors.hpp"

#include <endian.h>
#include <sys/random.h>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

/// A peer that closes says farewell. One that was killed does not, and the news of its end may
/// overtake its last messages: this much silence shows that there are no more. Most links carry no
/// messages at all, and a peer has several.
constexpr Duration silence_after_messages = 300ms;
constexpr Duration silence_otherwise = 20ms;

/// How long a closed link goes on sending. Only the peer's adapter has to answer, so it takes this
/// long only if the peer has died unnoticed.
constexpr Duration linger_for_messages = 500ms;
constexpr Duration linger_for_farewell = 5ms;

} // namespace

Link::~Link() {
    attendant.remove(contact);
    if (counted_) {
        queues_.remove_peer();
    }
}

Result<Offer> Link::open(Alarm& alarm) {
    counted_ = true;
    WEFT_TRY(queues_.add_peer());
    messages.window = port.settings.window;
    messages.inline_size = transfers.inline_size = port.settings.inline_size;
    std::uint32_t none = 0;
    Result<Qp> for_messages =
        port.create_qp(queues_.cq(), queues_.srq(), Messages::depth, messages.inline_size);
    WEFT_TRY(for_messages.status());
    Result<Qp> outbound =
        port.create_qp(queues_.cq(), nullptr, Transfers::depth, transfers.inline_size);
    WEFT_TRY(outbound.status());
    Result<Qp> inbound = port.create_qp(queues_.cq(), queues_.srq(), 1, none);
    WEFT_TRY(inbound.status());
    message_qp_ = std::move(*for_messages);
    outbound_qp_ = std::move(*outbound);
    inbound_qp_ = std::move(*inbound);
    messages.open(message_qp());
    transfers.open(outbound_qp());

    if (getrandom(&contact.nonce, sizeof contact.nonce, 0) != sizeof contact.nonce) {
        return port.error("draw a nonce", errno);
    }
    contact.alarm = &alarm;
    contact.message_qp = message_qp();
    contact.outbound_qp = outbound_qp();
    contact.inbound_qp = inbound_qp();
    const Result<std::uint32_t> attendant_qp = attendant.add(contact);
    WEFT_TRY(attendant_qp.status());
    return Offer{wire_version,
                 port.address,
                 contact.nonce,
                 *attendant_qp,
                 message_qp_->qp_num,
                 outbound_qp_->qp_num,
                 inbound_qp_->qp_num,
                 messages.window,
                 port.responder_depth(),
                 port.has_atomics(),
                 0};
}

Status Link::connect(const Offer& peer) {
    if (peer.port.fabric != port.address.fabric) {
        return Status::error(WEFT_ERR_DEVICE, port.name, " uses ", fabric_name(port.address.fabric),
                             " and the peer's port ", fabric_name(peer.port.fabric),
                             " (see WEFT_VERBS_DEVICES and WEFT_VERBS_GID)");
    }
    WEFT_TRY(attendant.prove(contact, peer));
    messages.peer_window = peer.window;
    WEFT_TRY(port.connect(message_qp(), contact.route(peer.message_qp, 0)));
    WEFT_TRY(port.connect(outbound_qp(), contact.route(peer.inbound_qp, 0)));
    WEFT_TRY(port.connect(inbound_qp(), contact.route(peer.outbound_qp, 0)));
    connected_ = true;
    return {};
}

void Link::completed(const ibv_wc& done) {
    if ((done.wr_id & send_mark) == 0) {
        received(done);
    } else if (done.qp_num == outbound_qp_->qp_num) {
        transfers.completed(done);
    } else {
        messages.sent(done);
    }
}

void Link::received(const ibv_wc& done) {
    auto& buffer = *reinterpret_cast<Buffer*>(done.wr_id); // NOLINT(performance-no-int-to-ptr)
    buffer.holds_notice = done.qp_num == inbound_qp_->qp_num;
    if (done.status != IBV_WC_SUCCESS) [[unlikely]] {
        queues_.recycle(buffer);
        // On the inbound queue pair it is a refused access, which is the peer's to deal with.
        if (!buffer.holds_notice) {
            fail(error_of(done));
        }
        return;
    }
    buffer.length = done.byte_len;
    if (done.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        const Notice notice{done.byte_len, be32toh(done.imm_data), 0};
        std::memcpy(buffer.bytes.data(), &notice, sizeof notice);
        buffer.length = buffer.holds_notice ? sizeof notice : 0;
    }
    if (buffer.holds_notice) {
        if (buffer.length != sizeof(Notice)) [[unlikely]] {
            queues_.recycle(buffer);
            reject("a malformed notification");
            return;
        }
        contact.notifications.store(contact.notifications.load(std::memory_order_relaxed) + 1,
                                    std::memory_order_release);
    }
    messages.received(buffer);
}

unsigned Link::tend() {
    if (const char* fault = contact.fault) [[unlikely]] {
        fail(Status::error(WEFT_ERR_DEVICE, "verbs: ", port.name, " reports ", fault,
                           " (see the kernel's log)"));
    }
    unsigned work = messages.tend() + transfers.tend();
    if (!is_up()) [[unlikely]] {
        work += transfers.end_all(&failure_);
    }
    if (has_failed() && sink != nullptr && !messages.holds_some()) [[unlikely]] {
        state_ = State::ended;
        ++work;
        // Of a peer that is known to have gone, other links may still have messages to deliver.
        if (!draining_) {
            sink->broken(failure_);
        }
    }
    if (closed_ && !is_stopped() &&
        (!messages.is_sending() || messages.peer_has_left || Clock::now() >= deadline_)) {
        stop_messages();
        state_ = State::stopped;
    }
    if (closed_ || transfers.is_restarting() || (draining_ && is_listening()) ||
        (sink != nullptr && messages.holds_some()) || (is_up() && messages.owes_credit())) {
        tend_later();
    }
    return work;
}

bool Link::is_waiting() const {
    return !is_stopped() && !has_failed() && !(sink != nullptr && messages.holds_some());
}

void Link::stop_transfers() {
    attendant.remove(contact);
    Port::stop(outbound_qp(), IBV_QPS_RESET);
    // Not reset, which would take receive buffers out of the completion queue unseen.
    Port::stop(inbound_qp(), IBV_QPS_ERR);
    transfers.suspend();
}

void Link::stop_messages() {
    Port::stop(message_qp(), IBV_QPS_ERR);
    messages.drop_sends();
}

void Link::fail(Status why) {
    if (is_up()) {
        state_ = State::failed;
        failure_ = std::move(why);
        stop_transfers();
    }
    stop_messages();
    tend_later();
}

void Link::fail_to_post(int error) noexcept {
    try {
        fail(Status::error(WEFT_ERR_DEVICE, "verbs: cannot post on ", port.name, ": ",
                           std::generic_category().message(error)));
    } catch (const std::bad_alloc&) {
        fail(Status::bare_error(WEFT_ERR_NO_MEMORY));
    }
}

void Link::reject(const char* what) {
    fail(Status::error(WEFT_ERR_PROTOCOL, "verbs: ", address_text(contact.peer.port), " sent ",
                       what, " to ", port.name));
    state_ = std::max(state_, State::deaf);
}

Status Link::error_of(const ibv_wc& done) const {
    Status error =
        completion_error(done.status, done.vendor_err, port.name, address_text(contact.peer.port));
    if (const Status down = port.state(); !down.ok()) {
        return Status::error(error.code(), error.message(), "; ", down.message());
    }
    return error;
}

bool Link::drain() {
    const Instant now = Clock::now();
    if (!std::exchange(draining_, true) || heard_when_draining_ != messages.heard) {
        heard_when_draining_ = messages.heard;
        deadline_ = now + (messages.heard > 0 ? silence_after_messages : silence_otherwise);
    }
    tend_later();
    messages.peer_has_left |= now >= deadline_;
    return !messages.holds_some() && (messages.peer_has_left || !is_up());
}

void Link::end(const Status& why) {
    if (is_up()) {
        failure_ = why;
        stop_transfers();
        if (connected_ && !messages.peer_has_left) {
            messages.say_farewell();
        }
    }
    state_ = State::ended;
    tend_later();
}

void Link::abort(const Status& why) {
    end(why);
    transfers.end_all(&why);
}

void Link::close() {
    try {
        end(Status::bare_error(WEFT_ERR_CANCELED));
    } catch (const std::bad_alloc&) {
        state_ = State::ended; // It goes without a farewell.
        tend_later();
    }
    transfers.end_all(nullptr);
    sink = nullptr;
    closed_ = true;
    deadline_ = Clock::now() + (messages.owes_messages() && !draining_ ? linger_for_messages
                                                                       : linger_for_farewell);
}

} // namespace weft::verbs
