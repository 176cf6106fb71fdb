#include "protocol/message/send.hpp"

#include <algorithm>

namespace weft::message {
namespace {

/// From here on a switch of the GPU between processes costs less than passing each message through
/// the host.
constexpr std::size_t many_gpu_sends = 8;

} // namespace

void Destination::lost(const Status& why) {
    announced.for_each([&](Send& send) { send.conclude(why); });
}

Question Destination::question(const Buffer& buffer) {
    Question asked{.own = buffer.memory, .peer = buffer.memory.kind};
    asked.contiguous = buffer.is_contiguous();
    asked.registered = buffer.is_open_to(WEFT_REGION_READ);
    if (!buffer.memory.on_gpu() || connection.engine.memory.gpu() == nullptr) {
        asked.in_stream = connection.engine.tuning.is_calibrated() && host_sends > 0;
        return asked;
    }
    if (std::exchange(own_device_, buffer.memory.device) != buffer.memory.device) {
        own_gpu_ = gpu_mark(connection.engine, own_device_);
    }
    // Until the receiver has said, it is taken to share the GPU: that mistake costs far less.
    asked.shares_gpu = connection.info.neighbour && !connection.info.same_process &&
                       (receiver_gpu == 0 || receiver_gpu == own_gpu_);
    // A stream goes on across a pause in which the GPU cannot have switched to this process. Not
    // so for a short message, which the program may count on not to wait for its receive.
    asked.in_stream =
        gpu_sends >= many_gpu_sends || (asked.shares_gpu && buffer.length > WEFT_INJECT_MAX &&
                                        Clock::now() < stream_ended + gpu_switch_time / 2);
    return asked;
}

void GatheredSends::add(Engine& engine, const Report& report) {
    reports_.push_back(report);
    if (reports_.size() == 1) {
        engine.chores.push(*this);
    }
}

bool GatheredSends::advance() {
    for (const Report& report : reports_) {
        report.succeed();
    }
    reports_.clear();
    return true;
}

Sending::Sending(Toolkit& its_tools) : tools(its_tools) {
    // For any message of a lane, so that it need not grow under a send that has been accepted.
    scratch.reserve(StagingPool::small_size);
}

Sending::~Sending() = default;

Status Send::post(Destination& destination, const Label& label, Bytes header, PieceArray pieces,
                  const weft_op_params& params, CompletionQueue& cq) {
    Connection& connection = destination.connection;
    Engine& engine = connection.engine;
    destination_ = &destination;
    state_ = State::waiting;
    label_ = label;
    urgency_ = urgency_for(params.flags);
    header_.assign(header.begin(), header.end());
    header_.resize(label.header_room());
    path_ = nullptr;
    waits_ = requests_ = 0;

    cq.reserve();
    begin();
    Status status = take_buffer(pieces, params);
    if (status.ok() && connection.is_ready()) {
        status = choose();
    }
    if (status.ok() && (params.flags & (WEFT_AFTER_STREAM | WEFT_AFTER_EVENT)) != 0) {
        status = engine.follow(params, marker_);
        if (status.is_pending()) {
            ++engine.following;
            await(std::exchange(status, {}));
        }
    }
    if (!status.ok()) {
        cq.cancel_reservation();
        owner_.sends.give_back(*this);
        return status;
    }

    report_ = report_for(label.space == active_space ? WEFT_OP_AM : WEFT_OP_SEND, params, cq,
                         connection.peer.id, buffer_.length);
    connection.hold();
    ++owner_.queued;
    ++(buffer_.memory.on_gpu() ? destination.gpu_sends : destination.host_sends);
    if (!connection.order.is_clear()) [[unlikely]] {
        await(Status::pending());
        connection.order.add(*this);
    }
    if (waits_ == 0 && path_ != nullptr) {
        prepare(); // So that a GPU works on it while it waits for its turn.
    }
    // Behind others its turn comes in a poll, which ends by pushing out all that has gathered.
    if (urgency_ == Urgency::now && !connection.sends.is_idle()) {
        urgency_ = Urgency::soon;
    }
    connection.submit(connection.sends, *this);
    return {};
}

Status Send::take_buffer(PieceArray pieces, const weft_op_params& params) {
    WEFT_TRY(buffer_.assign(owner_.tools.engine, pieces, params));
    if ((params.flags & WEFT_INJECT) == 0) {
        return {};
    }
    if (buffer_.length > WEFT_INJECT_MAX || buffer_.memory.on_gpu()) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "WEFT_INJECT is for up to ",
                             WEFT_INJECT_MAX, " bytes of host memory");
    }
    injected_.resize(buffer_.length);
    buffer_.read_all(injected_.data());
    buffer_.assign(injected_.data(), injected_.size());
    return {};
}

void Send::await(Status started) {
    waits_ += started.is_pending() ? 1U : 0U;
    add_part(std::move(started));
}

void Send::Wait::complete(Status status) {
    send.owner_.tools.engine.following -= for_user ? 1U : 0U;
    --send.waits_;
    send.complete(std::move(status));
}

/// The puts and gets before the fence have ended.
void Send::take_turn(Status /*earlier*/) {
    destination_->connection.order.remove(*this, {});
    --waits_;
    complete({});
}

/// Picks the path for `question_`, or for a fresh question the first time.
Status Send::choose() {
    Connection& connection = destination_->connection;
    if (path_ == nullptr) {
        question_ = destination_->question(buffer_);
    }
    const Preferences& preferences = owner_.tools.preferences;
    const Result<Route*> route = destination_->routes.get(connection, preferences, question_);
    WEFT_TRY(route.status());
    Path& path = (*route)->pick(buffer_.length);
    if (Status admitted = connection.engine.routes.admit(**route, path); !admitted.ok()) {
        // A group that WEFT_STRICT has failed must still say so, which it does in empty messages.
        if (admitted.code() != WEFT_ERR_SLOW_PATH || label_.is_users() || buffer_.length > 0) {
            return admitted;
        }
    }
    path_ = &path;
    if (destination_->eager_below == 0 && !buffer_.memory.on_gpu()) [[unlikely]] {
        const Result<Route*> plain = destination_->routes.get(connection, preferences, {});
        WEFT_TRY(plain.status());
        if (const Path& first = (*plain)->pick(0);
            !first.troubled && first.protocol_id == static_cast<std::uint8_t>(Protocol::eager)) {
            destination_->eager_below = first.up_to + 1;
            destination_->eager_counter = &owner_.tools.counter(Tally::sent_eager, first.slot);
            destination_->gathers = connection.engine.ifaces[first.slot].iface->gathers();
        }
    }
    return {};
}

/// Does what the chosen protocol needs before the envelope can go.
void Send::prepare() {
    Connection& connection = destination_->connection;
    const auto protocol = static_cast<Protocol>(path_->protocol_id);
    const bool eager = protocol == Protocol::eager || protocol == Protocol::pipelined;
    pushed_ = eager ? buffer_.length
                    : std::min(buffer_.length,
                               owner_.tools.preferences.runt_size(connection, buffer_.memory));
    Status lending;
    bool has_to_choose_again = false;
    if (pushed_ < buffer_.length && (protocol == Protocol::read || protocol == Protocol::halves)) {
        lending = lend_as_ranked(connection, question_, *path_, buffer_, lent_);
    }
    if (!lending.ok() && !std::exchange(question_.refused, true)) {
        has_to_choose_again = true;
    } else if (!lending.ok()) {
        note(fall_back(connection, buffer_.memory.on_gpu(), lending));
    } else if (protocol == Protocol::bounce && start_bounce(path_->slot)) {
        pushed_ = 0;
    } else if (protocol == Protocol::bounce && destination_->bounce.is_usable()) {
        // Its buffer is full, so there is a stream, and a stream does not bounce.
        has_to_choose_again = question_.in_stream = true;
    }
    if (has_to_choose_again) {
        note(choose());
        if (status().ok()) {
            prepare();
            return;
        }
    }
    state_ = State::planned;
    label_.memory = static_cast<std::uint8_t>(buffer_.memory.kind);
    if (question_.shares_gpu) {
        label_.flags |= shares_gpu;
    }
    if (question_.in_stream) {
        label_.flags |= in_stream;
    }
    feeder_.open(buffer_, 0, status().ok() ? pushed_ : 0, is_lone_on_gpu(), *this);
}

/// Without a bounce buffer, the envelope goes without a loan and the receiver finds another way.
bool Send::start_bounce(std::uint32_t slot) {
    Connection& connection = destination_->connection;
    bounced_ = destination_->bounce.take(buffer_.length, buffer_.memory.device);
    if (bounced_ == nullptr ||
        !connection.part<Lender>()
             .lend_from(destination_->bounce.region(), slot,
                        {bounced_, buffer_.length, {.kind = WEFT_MEMORY_SHARED}, false}, lent_)
             .ok()) {
        return false;
    }
    label_.flags |= bounced;
    buffer_.slice(0, buffer_.length, bounce_pieces_);
    await(connection.engine.copier->copy({Direction::put, bounce_pieces_, buffer_.memory, bounced_,
                                          StagingPool::memory, nullptr, false, true},
                                         bounce_copy_));
    return true;
}

bool Send::advance() {
    if (state_ == State::waiting && waits_ == 0 && status().ok()) {
        note(path_ == nullptr ? choose() : Status());
        if (status().ok()) {
            prepare();
        }
    }
    if (state_ == State::planned && waits_ == 0 && status().ok() && pay()) {
        const bool is_short = pushed_ == buffer_.length && (label_.flags & wants_outcome) == 0 &&
                              header_.size() + pushed_ <= destination_->connection.max_payload;
        if (is_short ? send_short() : send_envelope()) {
            destination_->byte_credit -= price(pushed_);
            --destination_->message_credit;
            state_ = State::pushing;
        }
    }
    if (state_ == State::pushing ? !feeder_.feed(destination_->connection, being_pushed)
                                 : status().ok()) {
        return false;
    }
    leave_queue({});
    return true;
}

/// Whether there is credit for it. Past the receiver's budget, nothing goes unasked.
bool Send::pay() {
    if (destination_->message_credit == 0) {
        return false;
    }
    if (price(pushed_) == 0 ||
        destination_->byte_credit >= std::min(price(pushed_), byte_window / window_shares)) {
        return true;
    }
    if (destination_->receiver_is_full) {
        pushed_ = 0;
        feeder_.stop();
    }
    return destination_->receiver_is_full;
}

/// Room for the header and `length` more bytes, of which the header has been filled in.
Bytes Send::behind_header(std::size_t length, std::byte*& rest) {
    std::vector<std::byte>& scratch = owner_.scratch;
    scratch.resize(std::max(scratch.size(), header_.size() + length));
    rest = std::copy(header_.begin(), header_.end(), scratch.data());
    return {scratch.data(), header_.size() + length};
}

bool Send::send_short() {
    const bool gathered = !buffer_.is_contiguous() && !buffer_.memory.on_gpu();
    Bytes payload = pushed_ == 0 || gathered ? Bytes() : feeder_.whole();
    if (payload.size() != pushed_ && !gathered) {
        return false;
    }
    if (gathered || !header_.empty()) {
        std::byte* rest = nullptr;
        const Bytes bytes = std::exchange(payload, behind_header(pushed_, rest));
        if (gathered) {
            buffer_.read_all(rest);
        } else {
            std::copy(bytes.begin(), bytes.end(), rest);
        }
    }
    if (!destination_->connection.send(MessageType::message_short, label_, payload, urgency_)) {
        return false;
    }
    feeder_.stop();
    count(Tally::sent_eager);
    return true;
}

bool Send::send_envelope() {
    const bool concluded = pushed_ == buffer_.length && (label_.flags & wants_outcome) == 0;
    const std::uint64_t id = concluded ? 0 : destination_->announced.add(*this);
    std::byte* rest = nullptr;
    const Bytes payload = behind_header(lent_.view().size(), rest);
    std::copy(lent_.view().begin(), lent_.view().end(), rest);
    // Fragments from the host follow at once.
    const Urgency urgency = pushed_ > 0 && !buffer_.memory.on_gpu() ? Urgency::later : urgency_;
    if (!destination_->connection.send(MessageType::message_envelope,
                                       Envelope{label_, buffer_.length, pushed_, id}, payload,
                                       urgency)) {
        if (!concluded) {
            destination_->announced.remove(id);
        }
        return false;
    }
    id_ = id;
    if (!concluded) {
        add_part();
    }
    count(pushed_ == buffer_.length
              ? (pushed_ <= destination_->connection.max_payload ? Tally::sent_eager
                                                                 : Tally::sent_pipelined)
              : (pushed_ > 0 ? Tally::sent_runt : Tally::sent_rendezvous));
    return true;
}

void Send::count(Tally tally) {
    const auto shift = label_.space == active_space ? static_cast<int>(Tally::active_eager) : 0;
    owner_.tools
        .counter(static_cast<Tally>(static_cast<int>(tally) + shift),
                 destination_->connection.message_slot)
        .add(1, buffer_.length);
}

void Send::leave_queue(Status status) {
    --owner_.queued;
    state_ = State::announced;
    if (id_ == 0 && lent_.is_out()) [[unlikely]] {
        destination_->connection.part<Lender>().recall(lent_, *this);
    }
    complete(std::move(status));
}

void Send::conclude(Status status) {
    destination_->announced.remove(std::exchange(id_, 0));
    if (lent_.is_out()) {
        destination_->connection.part<Lender>().recall(lent_, *this);
    }
    complete(std::move(status));
}

void Send::finished(Status status) {
    Connection& connection = destination_->connection;
    report_.deliver(std::move(status));
    feeder_.close();
    if (bounced_ != nullptr) {
        destination_->bounce.give_back(std::exchange(bounced_, nullptr), buffer_.length);
    }
    if ((label_.flags & (shares_gpu | in_stream)) == (shares_gpu | in_stream)) {
        destination_->stream_ended = Clock::now();
    }
    --(buffer_.memory.on_gpu() ? destination_->gpu_sends : destination_->host_sends);
    owner_.sends.give_back(*this);
    connection.release();
}

} // namespace weft::message
