// A context's presence on its host: Unix sockets whose names derive from its identity.
#pragma once

#include "base/process.hpp"
#include "wireup/digest.hpp"

#include <sys/types.h>

namespace weft {

class UnixPort {
public:
    static Result<UnixPort> open(const Identity& own);

    [[nodiscard]] Socket take_listener() { return std::move(listener_); }

    /// Returns again if the context is there but has too many callers waiting, and
    /// WEFT_ERR_PEER_LOST if it is not on this host.
    static Result<Socket> dial(const Identity& identity);

    /// Whether a context still exists on this host. It does not wake that context.
    [[nodiscard]] bool is_alive(const Identity& identity) const;

    /// The number of the process at the other end, in this one's namespace; 0 if it has none.
    static pid_t process_of(const Socket& socket);

private:
    Socket listener_;
    /// A datagram socket whose name says that this context lives. It also probes the others'.
    Socket beacon_;
};

} // namespace weft
