// What an operation does once its data has arrived, each step only if all before it succeeded: an
// atomic, which is a signal or the whole of an operation without data; then a notification.
#pragma once

#include "protocol/atomic/initiator.hpp"
#include "protocol/rma/direct.hpp"
#include "protocol/rma/notification.hpp"

namespace weft {

inline constexpr std::uint32_t signal_flags = WEFT_SIGNAL_SET | WEFT_SIGNAL_ADD;
inline constexpr std::uint32_t epilogue_flags = signal_flags | WEFT_IMMEDIATE;

/// It has no steps until it is opened, and none after `close`.
class Epilogue {
public:
    /// Adds the steps that the options ask for.
    Status open(Connection& connection, const weft_op_params& params);
    /// Before that, for an operation that is an atomic.
    Status open_atomic(Connection& connection, const AtomicCall& call,
                       const weft_op_params& params);

    void close() {
        notifies_ = atomic_is_next_ = rides_along_ = false;
        if (atomic_.is_open()) {
            atomic_.close();
        }
    }

    [[nodiscard]] bool has_steps() const { return atomic_is_next_ || notifies_; }

    /// Whether `check` need wait neither for a key nor for the connection.
    [[nodiscard]] bool can_check() const;
    Status check();

    /// The operation has been accepted. Adds what `check` must wait for to `waits`.
    void accept(Joint& waits);

    /// Adds the next step to `whole` as a part. `length` is the operation's.
    void take_step(Joint& whole, std::uint64_t length);

    /// For the operation's only run, which a transport does itself: the immediate with which that
    /// run notifies the target, if it can. Then there is no step left.
    std::optional<std::uint32_t> ride_along(const Run& run);
    /// Undoes that, for a write that never started.
    void dismount();

    /// The operation has failed.
    void fail();

private:
    Connection* connection_ = nullptr;
    bool atomic_is_next_ = false;
    bool signals_ = false;
    bool notifies_ = false;
    bool rides_along_ = false;
    bool more_ = false;
    std::uint64_t immediate_ = 0;
    RemoteAtomic atomic_;
    Notification notification_;
};

} // namespace weft
