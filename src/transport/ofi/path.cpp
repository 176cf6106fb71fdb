// A path's life, and its stream of frames.
#include "transport/ofi/path.hpp"

#include "transport/ofi/iface.hpp"

namespace weft::ofi {
namespace {

using namespace std::chrono_literals;

/// How long a closing path waits for its receipt. The peer's keeper answers within milliseconds, so
/// only a stopped peer takes this long.
constexpr Duration linger_with_messages = 2s;
constexpr Duration linger_without = 100ms;
/// A peer that is closing says farewell far sooner than this; one that was killed never does.
constexpr Duration wait_for_farewell = 500ms;

/// When both sides connect at once, the tcp provider may close the connection that it has just
/// accepted. One greeting then fails and the other is lost, so they are repeated, after pauses that
/// double. The two sides' pauses differ, or their next connections would cross too.
constexpr Duration greeting_pause_of_lower = 20ms;
constexpr Duration greeting_pause_of_higher = 30ms;
constexpr unsigned most_dropped_connections = 3;

} // namespace

Path::Path(OfiIface& iface, std::uint32_t index)
    : iface_(iface), own_{.nonce = random_word(), .index = index, .address = iface.port->address()},
      ended_through_(iface.domain.take_counter()), last_access_(ended_through_.load()) {}

Path::~Path() {
    stop_sending();
    drop_arrivals();
    if (handle_) {
        iface_.port->remove(peer_.address);
    }
    iface_.domain.give_back(ended_through_);
}

Status Path::learn(const wire::Identity& peer) {
    if (handle_) {
        return peer.nonce == peer_.nonce ? Status() : malformed("greeting");
    }
    if (peer.index >= wire::Mark::most_peers) {
        return malformed("greeting");
    }
    const Result<fi_addr_t> inserted = iface_.port->insert(peer.address);
    WEFT_TRY(inserted.status());
    handle_ = *inserted;
    peer_ = peer;
    return {};
}

Status Path::connect(const wire::Identity& peer) {
    WEFT_TRY(failure_);
    WEFT_TRY(learn(peer));
    if (state_ == State::offered) {
        state_ = State::proving;
        const Instant now = Clock::now();
        deadline_ =
            after(now, Duration(iface_.domain.services.setting("WEFT_OFI_PROBE_TIMEOUT").number));
        greeting_pause_ =
            own_.nonce < peer_.nonce ? greeting_pause_of_lower : greeting_pause_of_higher;
        greet_again_at_ = now + greeting_pause_;
        owe(wire::hello);
    }
    return {};
}

void Path::activate(MessageSink& sink) {
    sink_ = &sink;
    iface_.tell_worker(*this);
}

Status Path::send(const Message& message) {
    if (state_ >= State::closing) [[unlikely]] {
        return {}; // As into a socket whose other end has gone: the loss is told once, elsewhere.
    }
    if (!has_credit()) [[unlikely]] {
        return Status::again();
    }
    Buffer* buffer = iface_.buffers.take();
    if (buffer == nullptr) [[unlikely]] {
        return iface_.try_again_soon();
    }
    enqueue(*buffer, wire::Kind::message, message.type, message.header, message.payload);
    return {};
}

void Path::enqueue(Buffer& buffer, wire::Kind kind, std::uint8_t type, Bytes header,
                   Bytes payload) {
    const std::size_t offset = wire::payload_offset(header.size());
    buffer.role = Request::Role::numbered;
    buffer.length = offset + payload.size();
    buffer.frame() = {peer_.nonce,
                      peer_.index,
                      sent_++,
                      0,
                      kind,
                      type,
                      static_cast<std::uint16_t>(header.size())};
    std::copy(header.begin(), header.end(), buffer.data + sizeof(wire::Frame));
    std::copy(payload.begin(), payload.end(), buffer.data + offset);
    backlog_.push_back(buffer);
    flush();
}

/// False if it has to wait, or the path has failed.
bool Path::post(Buffer& buffer) {
    buffer.path = this;
    buffer.frame().acknowledged = handed_on_;
    const ssize_t result = iface_.port->send(*handle_, buffer);
    if (result == 0) [[likely]] {
        ++frames_in_flight_;
        reported_ = handed_on_;
    } else if (result != -FI_EAGAIN) {
        fail(lost("send to", iface_.domain.library.explain(result)));
    }
    return result == 0;
}

bool Path::post_signs() {
    Buffer* buffer = iface_.buffers.take();
    if (buffer == nullptr) {
        return false;
    }
    buffer->role = Request::Role::control;
    buffer->length = sizeof(wire::Frame);
    buffer->frame() = {peer_.nonce, peer_.index, sent_, 0, wire::Kind::control, owed_, 0};
    if ((owed_ & wire::hello) != 0) {
        std::memcpy(buffer->data + buffer->length, &own_, sizeof own_);
        buffer->length += sizeof own_;
    }
    if (!post(*buffer)) {
        iface_.buffers.give_back(*buffer);
        return false;
    }
    owed_ = 0;
    control_in_flight_ = true;
    return true;
}

unsigned Path::flush() {
    unsigned posted = 0;
    while (proved_ && !backlog_.empty() && post(*backlog_.front())) {
        ++posted;
    }
    if (owed_ != 0 && !control_in_flight_ && post_signs()) [[unlikely]] {
        ++posted;
    }
    if (owed_ != 0 || !backlog_.empty()) [[unlikely]] {
        iface_.watch(*this);
    }
    return posted;
}

void Path::owe(wire::Signs signs) {
    if (handle_ && failure_.ok()) {
        owed_ |= signs;
        iface_.watch(*this);
        flush();
    }
}

void Path::frame_arrived(Buffer& buffer) {
    const wire::Frame& frame = buffer.frame();
    // An older frame may come after a newer one.
    if (frame.acknowledged - acknowledged_ <= sent_ - acknowledged_) {
        acknowledged_ = frame.acknowledged;
    }
    Buffer*& place = arrivals_[frame.number % wire::window];
    if (frame.kind == wire::Kind::control) [[unlikely]] {
        signs_arrived(buffer);
    } else if (abandoned_ || !aborted_.ok()) [[unlikely]] {
        // Nobody is left to read it.
    } else if (frame.number - handed_on_ >= wire::window || place != nullptr ||
               frame.header_length > max_message_header ||
               wire::payload_offset(frame.header_length) > buffer.length ||
               (frame.kind != wire::Kind::message &&
                (frame.kind != wire::Kind::notice || frame.header_length != sizeof(wire::Notice))))
        [[unlikely]] {
        fail(malformed("frame"));
    } else {
        place = &buffer;
        ++arrived_;
        confirm_if_complete();
        iface_.tell_worker(*this);
        return;
    }
    iface_.buffers.give_back(buffer);
}

void Path::signs_arrived(const Buffer& buffer) {
    const wire::Signs signs = buffer.frame().type;
    if ((signs & wire::hello) != 0 && failure_.ok()) {
        // It may come before the peer's offer has, and must not wait for the service thread.
        wire::Identity peer;
        const Bytes rest = Bytes(buffer.data, buffer.length).subspan(sizeof(wire::Frame));
        if (Status known = read_exactly(rest, peer) ? learn(peer) : malformed("greeting");
            !known.ok()) {
            fail(std::move(known));
        }
        owe(wire::welcome);
    }
    if ((signs & wire::welcome) != 0 && handle_) {
        proved_ = true;
        state_ = state_ == State::proving ? State::open : state_;
        flush();
    }
    if ((signs & wire::farewell) != 0) {
        peer_total_ = buffer.frame().number;
        stop_sending();
        confirm_if_complete();
    }
    if ((signs & wire::receipt) != 0 && std::exchange(awaits_receipt_, false)) {
        stop_sending();
    }
}

void Path::confirm_if_complete() {
    if (peer_total_ == arrived_ || (peer_total_ && !aborted_.ok())) [[unlikely]] {
        owe(wire::receipt);
    }
}

void Path::mark_arrived(wire::Mark mark) {
    if (mark.bits == wire::Mark::of(own_, mark.place()).bits) {
        marks_.set(mark.place());
        iface_.tell_worker(*this);
    }
}

void Path::request_ended(Request& request, int error) {
    if (request.role == Request::Role::access) {
        auto& access = static_cast<Access&>(request);
        // Only EFA, which has no connections, can refuse one access and go on.
        const bool bad_key = error == FI_EINVAL && iface_.domain.device.is_efa();
        if (error != 0 && (!bad_key || access.notifies)) [[unlikely]] {
            fail(lost(access.direction == Direction::put ? "write to" : "read from",
                      iface_.port->error_text()));
        }
        access_ended(access, error == 0       ? Status()
                             : !failure_.ok() ? failure_
                                              : Status::error(WEFT_ERR_INVALID_KEY,
                                                              "ofi: the peer's adapter refused the "
                                                              "key: ",
                                                              iface_.port->error_text()));
        return;
    }
    --frames_in_flight_;
    control_in_flight_ = control_in_flight_ && request.role != Request::Role::control;
    iface_.buffers.give_back(static_cast<Buffer&>(request));
    if (error != 0) [[unlikely]] {
        const bool greets_again = state_ <= State::proving && error == FI_ENOTCONN &&
                                  ++dropped_connections_ <= most_dropped_connections;
        if (!greets_again) {
            fail(lost("send to", iface_.port->error_text()));
        }
    }
    if (abandoned_) [[unlikely]] {
        iface_.watch(*this);
    }
}

Status Path::lost(const char* what, const std::string& why) const {
    const Device& device = iface_.domain.device;
    std::string remedy;
    if (!proved_) {
        remedy = concat(" (",
                        device.is_efa() ? "EFA needs both hosts in one zone, and a security group "
                                          "that allows all traffic to and from itself; "
                                        : "",
                        "WEFT_TRANSPORTS=^ofi does without it)");
    }
    return Status::error(WEFT_ERR_PEER_LOST, "ofi: ", device.name, " cannot ", what,
                         " the peer: ", why, remedy);
}

void Path::fail(Status why) {
    if (failure_.ok()) {
        failure_ = std::move(why);
        stop_sending();
        owed_ = 0;
        awaits_receipt_ = false;
        iface_.tell_worker(*this);
    }
}

/// What is owed in answer still goes.
void Path::stop_sending() {
    while (Buffer* buffer = backlog_.front()) {
        iface_.buffers.give_back(*buffer);
    }
    if (std::exchange(state_, State::closed) != State::closed) {
        deadline_ = Clock::now() + linger_without;
    }
}

void Path::drop_arrivals() {
    for (Buffer*& buffer : arrivals_) {
        if (buffer != nullptr) {
            iface_.buffers.give_back(*std::exchange(buffer, nullptr));
        }
    }
}

void Path::close(const Status& why) {
    if (!aborted_.ok()) {
        return;
    }
    aborted_ = why;
    sink_ = nullptr;
    quiet_until_ = never;
    closed_at_ = Clock::now();
    if (state_ != State::closed) {
        const bool awaited = sent_ != acknowledged_ && why.code() != WEFT_ERR_PEER_LOST;
        deadline_ = closed_at_ + (awaited ? linger_with_messages : linger_without);
        state_ = handle_ ? State::closing : State::closed;
    }
    if (state_ == State::closing) {
        awaits_receipt_ = true;
        owe(wire::farewell);
    } else if (peer_total_.value_or(arrived_) != arrived_) {
        owe(wire::farewell | wire::receipt); // Nobody will read the rest.
    }
    iface_.watch(*this);
}

void Path::abandon() {
    try {
        close(Status::bare_error(WEFT_ERR_CANCELED));
    } catch (const std::bad_alloc&) {
        fail(Status::bare_error(WEFT_ERR_NO_MEMORY)); // It goes without a farewell.
    }
    abandoned_ = true;
    drop_arrivals();
    for (Access* access = accesses_.front(); access != nullptr; access = accesses_.next(*access)) {
        access->gate = nullptr;
        access->completion = nullptr;
    }
    while (Access* access = ended_.pop_front()) {
        release(*access);
    }
    iface_.watch(*this);
}

void Path::port_closed(const Status& why) {
    handle_.reset();
    frames_in_flight_ = 0;
    control_in_flight_ = false;
    fail(why);
    while (Access* access = accesses_.front()) {
        access_ended(*access, why);
    }
    iface_.watch(*this);
}

bool Path::is_drained(bool more_may_wait) {
    if (next_frame() != nullptr) {
        return false;
    }
    if (peer_total_ == handed_on_ || !aborted_.ok() || (!failure_.ok() && !more_may_wait)) {
        return true;
    }
    const Instant now = Clock::now();
    if (quiet_until_ == never || arrived_ != arrived_when_asked_) {
        if (quiet_until_ == never && !peer_total_) {
            owe(wire::credit); // If the peer is dead, this is likely to fail and so to tell.
        }
        quiet_until_ = now + wait_for_farewell;
        arrived_when_asked_ = arrived_;
    }
    iface_.watch(*this);
    return now >= quiet_until_;
}

unsigned Path::tend(Instant now) {
    if (state_ == State::proving && now >= greet_again_at_) {
        owed_ |= wire::hello;
        greeting_pause_ *= 2;
        greet_again_at_ = now + greeting_pause_;
    }
    const unsigned posted = flush();
    if (now >= deadline_ && state_ == State::proving) {
        fail(lost("hear from", "its greeting had no answer within WEFT_OFI_PROBE_TIMEOUT"));
    } else if (now >= deadline_ && state_ >= State::closing) {
        if (state_ == State::closing && sent_ != acknowledged_ &&
            aborted_.code() != WEFT_ERR_PEER_LOST) {
            iface_.domain.services.log(WEFT_LOG_INFO,
                                       "ofi: a peer has not confirmed the last messages to it");
        }
        state_ = State::closed;
        stop_sending();
        owed_ = 0;
        awaits_receipt_ = false;
    }
    const bool timed = state_ == State::proving || awaits_receipt_ || quiet_until_ != never ||
                       stuck_since() != never;
    if (!timed && owed_ == 0 && backlog_.empty()) {
        List<Path, Watched>::remove(*this);
    }
    return posted;
}

Instant Path::stuck_since() const {
    return accesses_.empty() ? never : closed_at_;
}

bool Path::is_lingering(Instant now) const {
    return state_ != State::closed || (has_last_words() && now < deadline_);
}

bool Path::is_spent() const {
    return abandoned_ && state_ == State::closed && !has_last_words() && accesses_.empty();
}

Buffer* Path::next_frame() const {
    const std::uint32_t place = handed_on_ % wire::window;
    Buffer* buffer = sink_ == nullptr ? nullptr : arrivals_[place];
    return buffer != nullptr && (buffer->frame().kind == wire::Kind::message || marks_[place])
               ? buffer
               : nullptr;
}

unsigned Path::hand_on_frames(Lock& lock) {
    unsigned work = 0;
    // Frames may keep coming while the lock is let go, so the loop needs a bound.
    for (std::uint32_t left = wire::window; left > 0; --left) {
        Buffer* buffer = next_frame();
        if (buffer == nullptr) {
            break;
        }
        MessageSink& sink = *sink_;
        lock.unlock();
        const bool taken = hand_on(sink, *buffer);
        lock.lock();
        if (!taken) {
            break;
        }
        ++work;
        marks_.reset(handed_on_ % wire::window);
        arrivals_[handed_on_++ % wire::window] = nullptr;
        iface_.buffers.give_back(*buffer);
        if (handed_on_ - reported_ >= wire::window / 2 && state_ < State::closing) {
            owe(wire::credit);
        }
    }
    return work;
}

unsigned Path::deliver(Lock& lock) {
    unsigned work = complete_accesses(lock);
    work += hand_on_frames(lock);
    if (next_frame() != nullptr) {
        iface_.tell_worker(*this);
    } else if (!failure_.ok() && sink_ != nullptr && !peer_total_) [[unlikely]] {
        // Only now, so that what had come is not lost. Wire-up tells of a peer that said farewell.
        MessageSink& sink = *std::exchange(sink_, nullptr);
        const Status why = failure_;
        lock.unlock();
        sink.broken(why);
        lock.lock();
        ++work;
    }
    return work;
}

bool Path::hand_on(MessageSink& sink, const Buffer& buffer) const {
    // Whatever the peer says may be about data that it has put into a GPU.
    iface_.domain.flush_gpu_writes();
    const wire::Frame& frame = buffer.frame();
    const Bytes bytes(buffer.data, buffer.length);
    const Bytes header = bytes.subspan(sizeof frame, frame.header_length);
    if (wire::Notice notice{}; frame.kind == wire::Kind::notice && read_exactly(header, notice)) {
        sink.notified(notice.immediate, notice.length);
        return true;
    }
    return sink.receive(frame.type, header, bytes.subspan(wire::payload_offset(header.size())));
}

} // namespace weft::ofi
