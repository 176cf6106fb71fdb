#include "protocol/rma/notification.hpp"

#include "protocol/survey.hpp"

namespace weft {
namespace {

using notification_wire::window;

/// Both directions. As a task, it returns credit.
struct PerPeer final : ProtocolState, Task {
    static constexpr Slot slot = notifications;
    explicit PerPeer(Connection& its_connection) : connection(its_connection) {}

    bool advance() override {
        if (cq->is_full() || !connection.send(MessageType::notification_credit,
                                              notification_wire::Credit{received})) {
            return false;
        }
        received = 0;
        return true;
    }

    void abandon(const Status& /*why*/) override {}

    Connection& connection;
    Route* route = nullptr;
    /// For those that writes carry, by slot.
    std::vector<Counter*> immediates;
    /// These two count notifications for which no credit has been given.
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
    const CompletionQueue* cq = nullptr;
};

Route& choose_route(Connection& connection) {
    std::vector<Candidate> candidates;
    for (std::uint32_t slot = 0; slot < connection.lanes.size(); ++slot) {
        candidates.push_back(SlotSurvey(connection, slot).message_candidate("message", 0));
    }
    return connection.engine.routes.adopt("notification", "notification",
                                          rank(std::move(candidates), false));
}

} // namespace

Status Notification::check(Connection& connection) {
    PerPeer& peer = connection.part<PerPeer>();
    if (peer.route == nullptr) [[unlikely]] {
        WEFT_TRY(unless_out_of_memory([&] {
            peer.route = &choose_route(connection);
            return Status();
        }));
    }
    return connection.engine.routes.admit(*peer.route, peer.route->pick(0));
}

bool Notification::take_credit(Connection& connection, std::uint32_t slot) {
    PerPeer& peer = connection.part<PerPeer>();
    if (peer.sent == window || !connection.notifications.is_idle()) {
        return false;
    }
    peer.immediates.resize(connection.lanes.size());
    if (peer.immediates[slot] == nullptr) [[unlikely]] {
        peer.immediates[slot] = &connection.engine.counter("notification", "immediate", slot);
    }
    peer.immediates[slot]->add(1, 0);
    ++peer.sent;
    return true;
}

void Notification::return_credit(Connection& connection) {
    std::uint32_t& sent = connection.part<PerPeer>().sent;
    sent -= sent > 0 ? 1 : 0;
}

void Notification::start(Connection& connection, notification_wire::Notification message, bool more,
                         Joint& whole) {
    connection_ = &connection;
    message_ = message;
    more_ = more;
    whole_ = &whole;
    whole.add_part();
    connection.part<PerPeer>().route->pick(0).counter->add(1, 0);
    connection.submit(connection.notifications, *this);
}

bool Notification::advance() {
    PerPeer& peer = connection_->part<PerPeer>();
    // Its operation completes now, after which the user need never poll again.
    if (peer.sent == window || !connection_->send(MessageType::notification, message_, {},
                                                  more_ ? Urgency::later : Urgency::now)) {
        return false;
    }
    ++peer.sent;
    whole_->complete({});
    return true;
}

NotificationReceiver::NotificationReceiver(Engine& engine, CompletionQueue& cq) : cq_(cq) {
    engine.on_message<&NotificationReceiver::notification_arrived>(MessageType::notification,
                                                                   *this);
    engine.on_message<&NotificationReceiver::credit_arrived>(MessageType::notification_credit,
                                                             *this);
}

bool NotificationReceiver::notification_arrived(Connection& connection, Bytes header,
                                                Bytes /*payload*/) {
    PerPeer& peer = connection.part<PerPeer>();
    notification_wire::Notification notification{};
    if (!read_exactly(header, notification) || peer.received == window) {
        return connection.reject("notification");
    }
    try {
        cq_.reserve();
    } catch (const std::bad_alloc&) {
        connection.broken(
            Status::error(WEFT_ERR_NO_MEMORY, "there is no memory for its notification"));
        return true;
    }
    weft_completion& entry = cq_.add();
    entry = Report{.op = WEFT_OP_NOTIFICATION,
                   .peer = connection.peer.id,
                   .length = notification.length}
                .entry();
    entry.immediate = notification.immediate;
    entry.flags = WEFT_ENTRY_IMMEDIATE;
    if (++peer.received >= window / 2 && !peer.linked()) {
        peer.cq = &cq_;
        connection.defer(connection.notification_credits, peer);
    }
    return true;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): a handler is a member.
bool NotificationReceiver::credit_arrived(Connection& connection, Bytes header, Bytes /*payload*/) {
    PerPeer& peer = connection.part<PerPeer>();
    notification_wire::Credit credit{};
    if (!read_exactly(header, credit) || credit.count > peer.sent) {
        return connection.reject("credit for notifications");
    }
    peer.sent -= credit.count;
    return true;
}

} // namespace weft
