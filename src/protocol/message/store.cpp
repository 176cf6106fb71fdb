#include "protocol/message/store.hpp"

#include "base/text.hpp"
#include "wireup/address.hpp"

namespace weft::message {

void Source::receiving_on(int device) {
    if (std::exchange(device_, device) != device && connection != nullptr &&
        connection->info.neighbour) [[unlikely]] {
        gpu_ = gpu_mark(store_.tools_.engine, device);
        settle();
    }
}

void Source::check_and_settle(std::int64_t last_payment) {
    const std::int64_t needed = std::min(last_payment, byte_window / window_shares);
    if (owed_messages_ > message_window ||
        (last_payment > 0 && owed_bytes_ - last_payment + needed > byte_window)) {
        connection->reject("message, for which it had no credit");
        return;
    }
    settle();
}

void Source::settle() {
    if (connection != nullptr && connection->is_ready() && !List<Task, Task>::is_linked(*this) &&
        !advance()) {
        connection->defer(connection->replies, *this);
    }
}

/// Sends what credit is due, if that is worth a message. False if there is no room for it.
bool Source::advance() {
    const std::int64_t held_bytes =
        store_.is_over_budget() ? std::min(owed_bytes_, stored_bytes_) : 0;
    const std::int64_t held_messages =
        store_.is_over_limit() ? std::min(owed_messages_, stored_messages_) : 0;
    List<Source, Pressed>::remove(*this);
    if (held_bytes > 0 || held_messages > 0) {
        store_.pressed_.push_back(*this);
    }
    // Unless it is told that the store is full, a sender is left with enough for any message.
    const Credit credit{static_cast<std::uint64_t>(owed_bytes_ - held_bytes),
                        static_cast<std::uint32_t>(owed_messages_ - held_messages),
                        held_bytes > byte_window / 2, gpu_};
    Log& log = store_.tools_.engine.log;
    if (held_messages == message_window) {
        log.warn_once("WEFT_UNEXPECTED_LIMIT",
                      concat("more than ", store_.limit_, " messages wait for a receive, so peer ",
                             describe_address(peer_.address),
                             " has to wait with its next (receive them, or raise "
                             "WEFT_UNEXPECTED_LIMIT)"));
    }
    // A sender that has run dry gets what there is, since its next may be the one that is wanted.
    const std::int64_t least_messages =
        owed_messages_ == message_window ? 1 : message_window / window_shares;
    if (credit.bytes < byte_window / window_shares && credit.messages < least_messages &&
        credit.full == told_.full && credit.gpu == told_.gpu) {
        return true;
    }
    if (!connection->send(MessageType::message_credit, credit)) {
        return false;
    }
    if (credit.full > told_.full) {
        log.write(WEFT_LOG_INFO, "unexpected messages fill WEFT_UNEXPECTED_BUDGET (",
                  format_bytes(store_.budget_), "), so the sends of peer ",
                  describe_address(peer_.address), " now wait for their receives");
    }
    owed_bytes_ = held_bytes;
    owed_messages_ = held_messages;
    told_ = credit;
    return true;
}

Store::Store(Toolkit& tools, Listener& listener)
    : tools_(tools), listener_(listener),
      budget_(tools.engine.settings["WEFT_UNEXPECTED_BUDGET"].number),
      limit_(tools.engine.settings["WEFT_UNEXPECTED_LIMIT"].number) {}

Store::~Store() {
    while (Source* source = sources_.pop_front()) {
        delete source;
    }
}

Source& Store::open(Connection& connection, Inlet& inlet) {
    inlet.source = new Source(*this, connection);
    sources_.push_back(*inlet.source);
    hold(*inlet.source);
    return *inlet.source;
}

void Store::Inlet::connected() {
    if (source != nullptr && !source->connection->can_send()) {
        source->store_.listener_.source_has_no_lane(*source);
    }
}

/// The peer keeps its id and its address while its messages can still be received.
void Store::Inlet::lost(const Status& why) {
    if (source == nullptr) {
        return;
    }
    Source& orphan = *std::exchange(source, nullptr);
    orphan.connection = nullptr;
    orphan.loss = why;
    List<Task, Task>::remove(orphan);
    List<Source, Pressed>::remove(orphan);
    ++orphan.peer_.handles;
    orphan.peer_.has_left_messages = true;
    orphan.store_.listener_.source_lost(orphan);
    orphan.store_.let_go(orphan);
}

void Store::let_go(Source& source) {
    if (--source.holds_ > 0) [[likely]] {
        return;
    }
    Peer& peer = source.peer_;
    delete &source;
    peer.has_left_messages = false;
    tools_.connections.peers().forget_address(peer);
    tools_.connections.drop_handle(peer);
}

Arrival* Store::add(Source& source, const Envelope& envelope, Bytes extras, bool keep) {
    Arrival& arrival = arrivals_.take();
    arrival.source = source.id;
    arrival.tag = envelope.label.tag;
    arrival.from = &source;
    arrival.label = envelope.label;
    arrival.length = envelope.length;
    arrival.pushed = envelope.pushed;
    arrival.arrived = 0;
    arrival.send = envelope.send;
    arrival.delivery = nullptr;
    arrival.loan_length = static_cast<std::uint32_t>(extras.size() - envelope.label.header_room());
    keep = keep && envelope.pushed > 0;
    if (keep) {
        arrival.payload = tools_.blocks.take(envelope.pushed);
    }
    if (!extras.empty()) {
        arrival.extras = tools_.blocks.take(extras.size());
    }
    arrival.charged =
        price(envelope.pushed) == 0 ? 0 : static_cast<std::uint32_t>(arrival.payload.capacity);
    bytes_ += arrival.charged;
    source.stored_bytes_ += arrival.charged;
    ++source.stored_messages_;
    hold(source);
    if ((keep && arrival.payload.capacity == 0) || arrival.extras.capacity < extras.size())
        [[unlikely]] {
        release(arrival);
        source.connection->broken(Status::error(WEFT_ERR_NO_MEMORY,
                                                "there is no memory for its message of ",
                                                envelope.pushed, " bytes"));
        return nullptr;
    }
    std::copy(extras.begin(), extras.end(), arrival.extras.bytes.get());
    return &arrival;
}

void Store::release(Arrival& arrival) {
    Source& source = *arrival.from;
    const bool was_over[] = {is_over_budget(), is_over_limit()};
    bytes_ -= arrival.charged;
    source.stored_bytes_ -= arrival.charged;
    --source.stored_messages_;
    tools_.blocks.give_back(arrival.payload);
    tools_.blocks.give_back(arrival.extras);
    arrival.failure = {};
    arrivals_.give_back(arrival);
    if (was_over[0] != is_over_budget() || was_over[1] != is_over_limit()) [[unlikely]] {
        List<Source, Pressed> relieved;
        relieved.take_all(pressed_);
        while (Source* next = relieved.pop_front()) {
            next->settle();
        }
    } else if (List<Source, Pressed>::is_linked(source)) [[unlikely]] {
        source.settle();
    }
    let_go(source);
}

} // namespace weft::message
