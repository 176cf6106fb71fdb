#include "wireup/unix_port.hpp"

#include "base/system.hpp"
#include "base/unix_name.hpp"

namespace weft {
namespace {

UnixName listener_name(const Identity& identity) {
    return {"weft-", identity};
}

UnixName beacon_name(const Identity& identity) {
    return {"weft-alive-", identity};
}

Result<Socket> bound(int type, const UnixName& name) {
    Socket socket = Socket::open(AF_UNIX, type);
    if (!socket.valid() || bind(socket.get(), name.get(), name.length()) != 0) {
        return system_error("open a Unix socket");
    }
    return socket;
}

} // namespace

Result<UnixPort> UnixPort::open(const Identity& own) {
    Result<Socket> listener = bound(SOCK_STREAM, listener_name(own));
    WEFT_TRY(listener.status());
    if (listen(listener->get(), SOMAXCONN) != 0) {
        return system_error("listen on a Unix socket");
    }
    Result<Socket> beacon = bound(SOCK_DGRAM, beacon_name(own));
    WEFT_TRY(beacon.status());
    shutdown(beacon->get(), SHUT_RD);

    UnixPort port;
    port.listener_ = std::move(*listener);
    port.beacon_ = std::move(*beacon);
    return port;
}

Result<Socket> UnixPort::dial(const Identity& identity) {
    const UnixName name = listener_name(identity);
    Socket socket = Socket::open(AF_UNIX, SOCK_STREAM);
    if (socket.valid() && connect(socket.get(), name.get(), name.length()) == 0) {
        return socket;
    }
    if (errno == EAGAIN) {
        return Status::again();
    }
    if (errno == ECONNREFUSED) {
        return Status::error(WEFT_ERR_PEER_LOST, "nothing answers at its address on this host");
    }
    return system_error("open a connection");
}

bool UnixPort::is_alive(const Identity& identity) const {
    // A beacon that is itself connected elsewhere answers EPERM, which shows life just as well.
    const UnixName name = beacon_name(identity);
    return connect(beacon_.get(), name.get(), name.length()) == 0 || errno != ECONNREFUSED;
}

pid_t UnixPort::process_of(const Socket& socket) {
    ucred peer{};
    socklen_t length = sizeof peer;
    return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 ? peer.pid : 0;
}

} // namespace weft
