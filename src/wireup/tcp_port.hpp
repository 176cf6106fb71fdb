// A context's presence on the network: where it listens, and what its address tells peers to dial.
#pragma once

#include "base/settings.hpp"
#include "resource/peer.hpp"
#include "wireup/ip.hpp"

namespace weft {

/// The IP addresses that WEFT_TCP_INTERFACES selects.
struct Interfaces {
    /// To listen on. Loopback is always among them.
    std::vector<Place> listening;
    /// Those that another host may be able to reach, best first.
    std::vector<Place> outward;

    static Result<Interfaces> choose(const std::string& setting);
};

/// Sockets that listen at one port.
struct TcpPort {
    std::vector<Socket> sockets;
    std::uint16_t number = 0;

    /// Takes a port from `first` to `last` that is free on all the addresses; any, if both are 0.
    /// It skips addresses that cannot be bound, unless that leaves none.
    static Result<TcpPort> open(const std::vector<Place>& ips, std::uint16_t first,
                                std::uint16_t last);

    /// The context's own, as WEFT_TCP_PORTS has it.
    static Result<TcpPort> open(const Interfaces& interfaces, const Settings& settings);
};

/// Writes the port and as many IP addresses as fit, or else what WEFT_TCP_ADVERTISE says.
Status advertise(const Interfaces& interfaces, std::uint16_t port, const Settings& settings,
                 PackedAddress& address);

/// What `advertise` wrote.
std::vector<Place> advertised_places(const PackedAddress& address);

} // namespace weft
