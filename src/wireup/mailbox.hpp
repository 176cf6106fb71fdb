// How the service thread tells a worker what has happened.
#pragma once

#include "base/system.hpp"
#include "resource/completion_queue.hpp"
#include "resource/peer.hpp"
#include "resource/remote_region.hpp"

#include <weft/transport/iface.hpp>

#include <atomic>
#include <deque>
#include <mutex>
#include <variant>

namespace weft {

/// One transport slot's way to one peer.
struct Lane {
    /// Null if there is no way; then `refusal` says why, in the sense of `Endpoint::connect`.
    std::unique_ptr<Endpoint> endpoint;
    Status refusal;
    Operations operations = 0;
    /// The same lane, as the peer sees it.
    Operations peer_operations = 0;
    std::uint32_t peer_slot = 0;

    void refuse(Status why) {
        endpoint.reset();
        operations = 0;
        refusal = std::move(why);
    }
};

namespace mail {

/// Whichever side began. The lanes are by transport slot.
struct Connected {
    PackedAddress peer;
    PeerInfo info;
    std::vector<Lane> lanes;
    /// A failure if the peer has gone again, in place of a `Lost`. Then there may be no lanes.
    Status loss = {};
    /// Tells this meeting of the two workers from their earlier and later ones.
    std::uint64_t serial = 0;
};

/// The last word on a peer, whether it was ever connected or not.
struct Lost {
    PackedAddress peer;
    Status why;
};

struct LookedUp {
    PackedAddress peer;
    weft_key key;
    Result<std::shared_ptr<RemoteRegion>> region;
};

struct Withdrawn {
    PackedAddress peer;
    weft_key key;
};

struct Deregistered {
    Report report;
};

/// A region of the protocol layer's own has been deregistered.
struct Retired {
    Completion* waiter;
};

/// The end of a weft_worker_connect. After a success, `Connected` has come before it.
struct Visited {
    Report report;
    Result<PackedAddress> server;
};

} // namespace mail

using Mail = std::variant<mail::Connected, mail::Lost, mail::LookedUp, mail::Withdrawn,
                          mail::Deregistered, mail::Visited, mail::Retired>;

/// Thread-safe.
class Mailbox : Immovable {
public:
    explicit Mailbox(Wakeup wakeup) : wakeup_(std::move(wakeup)) {}

    void post(Mail mail) {
        {
            const std::lock_guard lock(mutex_);
            mail_.push_back(std::move(mail));
            has_mail_ = true;
        }
        wakeup_.signal();
    }

    /// For a peer that the worker never asked for. False unless its `Connected` is still unread:
    /// then that takes the loss, and its lanes are dropped once it is certain that no message waits
    /// in them. So peers that come and go do not pile up at a worker that never polls. If it
    /// throws, nothing has changed.
    bool add_loss(const PackedAddress& peer, const Status& why, bool worker_reports_peers);

    [[nodiscard]] bool has_mail() const { return has_mail_.load(std::memory_order_acquire); }

    std::deque<Mail> take() {
        std::deque<Mail> taken; // First, since even an empty one allocates.
        const std::lock_guard lock(mutex_);
        has_mail_ = false;
        taken.swap(mail_);
        return taken;
    }

    /// Readable after each post, until the worker clears it.
    [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }

private:
    std::atomic<bool> has_mail_{false};
    std::mutex mutex_;
    std::deque<Mail> mail_;
    Wakeup wakeup_;
};

/// All that the service thread may touch of a worker.
struct WorkerPort {
    std::uint32_t index = 0;
    std::shared_ptr<Mailbox> mailbox;
    /// By transport slot; null where the worker has none.
    std::vector<Iface*> ifaces;
    /// It tells its user of every peer's coming and going.
    bool reports_peers = false;
};

} // namespace weft
