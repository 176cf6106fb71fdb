// Lends connections to transports, and closes each so that what was written to it still arrives.
//
// A socket that is closed while bytes come in answers with a reset, and drops all that it has yet
// to send. So it stays open, discarding what comes, until the peer has taken everything or has
// ended its own side. The peer's service thread does that as soon as it hears that this side has
// gone.
#pragma once

#include "base/process.hpp"
#include "base/system.hpp"

#include <weft/transport/iface.hpp>

#include <list>
#include <mutex>

namespace weft {

class Streams : Immovable {
public:
    /// `wakeup` brings the next `tick`. A stream that moves nothing for `patience` is given up.
    Streams(const Wakeup& wakeup, Duration patience) : wakeup_(wakeup), patience_(patience) {}

    /// A connection to itself, for a worker that is its own peer.
    static Result<Socket> loop();

    /// The result may be destroyed on any thread, before this object is.
    std::unique_ptr<Stream> adopt(std::shared_ptr<const Socket> socket);

    /// Does what is due, and returns when next to call.
    Instant tick(Instant now);
    [[nodiscard]] bool all_closed() const { return closing_.empty(); }

private:
    class Lent;

    struct Closing {
        std::shared_ptr<const Socket> socket;
        std::vector<std::byte> unsent;
        int unacknowledged = 0;
        Instant moved_at;
        Instant look_at;
    };

    /// Returns whether the socket may be closed.
    static bool advance(Closing& closing, Instant now);

    const Wakeup& wakeup_;
    Duration patience_;
    std::list<Closing> closing_;

    std::mutex mutex_;
    std::list<Closing> given_back_;
};

} // namespace weft
