// Notifications: an entry at the target for an operation that has ended there.
//
//   initiator              target
//   notification     ──►   an entry on the worker's own queue, full or not
//                    ◄──   credit, for half a window or more, while that queue is not full
//
// So a target that does not read its queue holds at most one window for each peer beyond the
// queue's capacity. Then that peer's notifying operations wait, and nothing else on the lane does.
#pragma once

#include "protocol/connection.hpp"

namespace weft {

namespace notification_wire {

inline constexpr std::uint32_t window = 256;

struct Notification {
    std::uint64_t immediate;
    std::uint64_t length;
};
static_assert(sizeof(Notification) == 16);

struct Credit {
    std::uint32_t count;
};
static_assert(sizeof(Credit) == 4);

} // namespace notification_wire

/// One notification on its way out.
class Notification final : public Task {
public:
    /// Whether the peer, which is connected, can be notified.
    static Status check(Connection& connection);

    /// For one that a write on this lane carries instead. False if it has to wait its turn.
    static bool take_credit(Connection& connection, std::uint32_t slot);
    /// That write has failed, so the target has heard nothing.
    static void return_credit(Connection& connection);

    /// After `check`. Adds itself to `whole` as a part, which ends when the message has left.
    void start(Connection& connection, notification_wire::Notification message, bool more,
               Joint& whole);

private:
    bool advance() override;
    void abandon(const Status& why) override { whole_->complete(why); }

    Connection* connection_ = nullptr;
    notification_wire::Notification message_{};
    bool more_ = false;
    Joint* whole_ = nullptr;
};

/// Takes the notifications and credits that come to one worker.
class NotificationReceiver : Immovable {
public:
    NotificationReceiver(Engine& engine, CompletionQueue& cq);

private:
    bool notification_arrived(Connection& connection, Bytes header, Bytes payload);
    bool credit_arrived(Connection& connection, Bytes header, Bytes payload);

    CompletionQueue& cq_;
};

} // namespace weft
