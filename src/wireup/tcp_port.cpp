#include "wireup/tcp_port.hpp"

#include "base/system.hpp"
#include "base/text.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>

namespace weft {
namespace {

struct Interface {
    std::string name;
    unsigned flags = 0;
    /// Empty while it is down.
    std::vector<Place> ips;

    [[nodiscard]] bool is_loopback() const { return (flags & IFF_LOOPBACK) != 0; }

    /// Only for the order: a worker's address has room for few, and every one is tried.
    [[nodiscard]] int unlikeliness() const {
        constexpr std::array local_bridges = {"docker", "br-", "virbr", "cni", "lxc", "podman"};
        const bool bridge = std::any_of(local_bridges.begin(), local_bridges.end(),
                                        [&](const char* start) { return name.starts_with(start); });
        return ((flags & IFF_RUNNING) == 0 ? 2 : 0) + (bridge ? 1 : 0);
    }
};

template <typename Item>
bool contains(const std::vector<Item>& items, const Item& item) {
    return std::find(items.begin(), items.end(), item) != items.end();
}

void add_new(std::vector<Place>& places, const std::vector<Place>& more) {
    for (const Place& place : more) {
        if (!contains(places, place)) {
            places.push_back(place);
        }
    }
}

template <typename... Parts>
Status bad_setting(const char* name, const std::string& value, const Parts&... parts) {
    return Status::error(WEFT_ERR_INVALID_SETTING, name, "=", value, ": ", parts...);
}

/// The likeliest first.
Result<std::vector<Interface>> list_interfaces() {
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) {
        return system_error("list the network interfaces");
    }
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(first, freeifaddrs);
    std::vector<Interface> all;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        auto known = std::find_if(all.begin(), all.end(), [&](const Interface& one) {
            return one.name == entry->ifa_name;
        });
        if (known == all.end()) {
            known = all.insert(known, {entry->ifa_name, entry->ifa_flags, {}});
        }
        const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
        if ((family == AF_INET || family == AF_INET6) && (entry->ifa_flags & IFF_UP) != 0) {
            // A link-local address means nothing without the number of the caller's own interface.
            if (const Place ip = Place::of(*entry->ifa_addr); ip.scope == 0) {
                known->ips.push_back(ip);
            }
        }
    }
    std::stable_sort(all.begin(), all.end(), [](const Interface& left, const Interface& right) {
        return left.unlikeliness() < right.unlikeliness();
    });
    return all;
}

Result<std::vector<Interface>> select(std::vector<Interface> all, const std::string& setting) {
    std::vector<std::string> known;
    known.reserve(all.size());
    for (const Interface& interface : all) {
        known.push_back(interface.name);
    }
    std::vector<std::string> names = split(setting, ',');
    if (setting.starts_with('^')) {
        // Leaving out what a host lacks is harmless, and lets one script serve all hosts.
        for (std::string& name : names) {
            name = std::string(trim(std::string_view(name).substr(name.starts_with('^') ? 1 : 0)));
        }
        std::erase_if(all, [&](const Interface& one) { return contains(names, one.name); });
        return all;
    }
    std::vector<Interface> chosen;
    for (const std::string& name : names) {
        const auto found = std::find_if(all.begin(), all.end(),
                                        [&](const Interface& one) { return one.name == name; });
        if (found == all.end()) {
            return bad_setting("WEFT_TCP_INTERFACES", setting, "there is no interface '", name, "'",
                               suggestion(name, known), "; this host has ", join(known, ", "));
        }
        if (found->ips.empty() && !found->is_loopback()) {
            return bad_setting("WEFT_TCP_INTERFACES", setting, name,
                               (found->flags & IFF_UP) == 0
                                   ? " is down"
                                   : " has no IP address, other than a link-local one");
        }
        chosen.push_back(*found);
    }
    return chosen;
}

/// Returns 0, or the error's number.
int listen_at(const Place& place, Socket& socket) {
    socket = Socket::open(place.family, SOCK_STREAM);
    if (!socket.valid()) {
        return errno;
    }
    // So that a server can restart while connections of its last run time out.
    const int yes = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (place.family == AF_INET6) {
        setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof yes);
    }
    if (const int error = place.bind(socket); error != 0) {
        return error;
    }
    return listen(socket.get(), SOMAXCONN) == 0 ? 0 : errno;
}

/// Fails with WEFT_ERR_BUSY if the port is taken.
Result<TcpPort> listen_on_all(const std::vector<Place>& ips, std::uint16_t number) {
    TcpPort port{{}, number};
    Status skipped;
    for (const Place& ip : ips) {
        const Place place = ip.at_port(port.number);
        Socket socket;
        const int error = listen_at(place, socket);
        if (error == 0) {
            port.number = Place::of(socket).port;
            port.sockets.push_back(std::move(socket));
            continue;
        }
        Status why = system_error("listen at " + place.text(), error);
        if (error == EADDRINUSE) {
            return Status::error(WEFT_ERR_BUSY, why.message());
        }
        if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) {
            return why;
        }
        skipped = Status::error(WEFT_ERR_NOT_FOUND, why.message());
    }
    return port.sockets.empty() ? Result<TcpPort>(skipped) : std::move(port);
}

/// Returns whether all fit.
bool pack(const std::vector<Place>& ips, PackedAddress& address) {
    // Room is kept for one IPv6 address, which may be all that a peer can dial.
    const auto six =
        std::find_if(ips.begin(), ips.end(), [](const Place& ip) { return ip.family == AF_INET6; });
    std::size_t room = address.ips.size() - (six == ips.end() ? 0 : six->ip_size());
    std::vector<Place> kept;
    for (auto ip = ips.begin(); ip != ips.end(); ++ip) {
        if (ip == six || ip->ip_size() <= room) {
            room -= ip == six ? 0 : ip->ip_size();
            kept.push_back(*ip);
        }
    }
    std::stable_partition(kept.begin(), kept.end(),
                          [](const Place& ip) { return ip.family == AF_INET; });
    auto* next = address.ips.begin();
    for (const Place& ip : kept) {
        next = std::copy_n(ip.ip.begin(), ip.ip_size(), next);
        ++(ip.family == AF_INET ? address.ipv4_count : address.ipv6_count);
    }
    return kept.size() == ips.size();
}

} // namespace

Result<Interfaces> Interfaces::choose(const std::string& setting) {
    const bool everywhere = lower_case(setting) == "all";
    Result<std::vector<Interface>> found = list_interfaces();
    if (!found.ok() && everywhere && found.status().code() == WEFT_ERR_SYSTEM) {
        found = std::vector<Interface>(); // A sandbox that hides them leaves the host's own peers.
    }
    WEFT_TRY(found.status());
    const Result<std::vector<Interface>> chosen = everywhere ? found : select(*found, setting);
    WEFT_TRY(chosen.status());

    Interfaces result{{Place::loopback(0)}, {}};
    for (const Interface& interface : *chosen) {
        add_new(result.listening, interface.ips);
        if (!interface.is_loopback()) {
            add_new(result.outward, interface.ips);
        }
    }
    if (everywhere) {
        result.listening = {Place{AF_INET}, Place{AF_INET6}};
    }
    return result;
}

Result<TcpPort> TcpPort::open(const std::vector<Place>& ips, std::uint16_t first,
                              std::uint16_t last) {
    // The port that the kernel picks for one address may be taken on the next.
    constexpr unsigned tries_for_any = 64;
    const unsigned count = last - first + 1U;
    // From a random one on, so that processes which start together seldom collide.
    const unsigned start = random_value<std::uint16_t>();
    for (unsigned tried = 1;; ++tried) {
        Result<TcpPort> port =
            listen_on_all(ips, static_cast<std::uint16_t>(first + (start + tried) % count));
        if (port.status().code() != WEFT_ERR_BUSY || tried == (last == 0 ? tries_for_any : count)) {
            return port;
        }
    }
}

Result<TcpPort> TcpPort::open(const Interfaces& interfaces, const Settings& settings) {
    const std::string& given = settings["WEFT_TCP_PORTS"].text;
    if (lower_case(given) == "any") {
        Result<TcpPort> port = open(interfaces.listening, 0, 0);
        // Without any network, not even loopback, there are still the peers on this host.
        return port.status().code() == WEFT_ERR_NOT_FOUND ? TcpPort() : std::move(port);
    }
    const std::size_t dash = given.find('-');
    const std::optional<std::uint16_t> first = parse_port(given.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_port(given.substr(dash + 1));
    if (!first || !last || *first == 0 || *last < *first) {
        return bad_setting("WEFT_TCP_PORTS", given,
                           "expected any, a port from 1 to 65535, or a range such as 7000-7099");
    }
    Result<TcpPort> port = open(interfaces.listening, *first, *last);
    if (port.status().code() == WEFT_ERR_BUSY) {
        return Status::error(WEFT_ERR_LIMIT, "WEFT_TCP_PORTS=", given,
                             ": every port is in use (each context takes one: widen the range)");
    }
    if (!port.ok()) {
        return Status::error(port.status().code(), "WEFT_TCP_PORTS=", given, ": ",
                             port.status().message());
    }
    return port;
}

Status advertise(const Interfaces& interfaces, std::uint16_t port, const Settings& settings,
                 PackedAddress& address) {
    constexpr const char* setting = "WEFT_TCP_ADVERTISE";
    const std::string& given = settings[setting].text;
    std::vector<Place> ips;
    std::uint16_t other_port = 0;
    for (const std::string& item : split(given, ',')) {
        std::optional<Place> ip = Place::parse_ip(item);
        if (!ip) {
            const Result<PlaceName> name = PlaceName::parse(item);
            ip = name.ok() ? Place::parse_ip(name->host) : std::nullopt;
            if (!name.ok() || name->port == 0 || (!ip && !name->host.empty())) {
                return bad_setting(setting, given, "'", item,
                                   "' is not an IP address, IP:PORT or :PORT");
            }
            if (other_port != 0 && other_port != name->port) {
                return bad_setting(setting, given, "an address has room for one port only");
            }
            other_port = name->port;
        }
        if (ip) {
            add_new(ips, {*ip});
        }
    }
    address.port = other_port != 0 ? other_port : port;
    if (!pack(ips.empty() ? interfaces.outward : ips, address) && !ips.empty()) {
        return bad_setting(setting, given, "an address has room for ", address.ips.size(),
                           " bytes of them, at 4 for IPv4 and 16 for IPv6");
    }
    return {};
}

std::vector<Place> advertised_places(const PackedAddress& address) {
    std::vector<Place> places;
    const auto* next = address.ips.begin();
    for (int index = 0; index < address.ipv4_count + address.ipv6_count; ++index) {
        Place place{index < address.ipv4_count ? AF_INET : AF_INET6, {}, address.port};
        std::copy_n(next, place.ip_size(), place.ip.begin());
        next += place.ip_size();
        places.push_back(place);
    }
    return places;
}

} // namespace weft
