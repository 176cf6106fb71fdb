#include "wireup/ip.hpp"

#include "base/system.hpp"
#include "base/text.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <charconv>

namespace weft {
namespace {

template <typename SystemCall>
int call_with(const Place& place, const Socket& socket, SystemCall call) {
    const auto call_on = [&](const auto& address) {
        return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
                   ? 0
                   : errno;
    };
    if (place.family == AF_INET) {
        sockaddr_in address{};
        address.sin_family = AF_INET;
        address.sin_port = htons(place.port);
        std::memcpy(&address.sin_addr, place.ip.data(), sizeof address.sin_addr);
        return call_on(address);
    }
    sockaddr_in6 address{};
    address.sin6_family = AF_INET6;
    address.sin6_port = htons(place.port);
    address.sin6_scope_id = place.scope;
    std::memcpy(&address.sin6_addr, place.ip.data(), sizeof address.sin6_addr);
    return call_on(address);
}

void set_option(const Socket& socket, int level, int name, int value) {
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

} // namespace

Place Place::of(const sockaddr& address) {
    Place place{address.sa_family};
    if (place.family == AF_INET) {
        const auto& four = reinterpret_cast<const sockaddr_in&>(address);
        std::memcpy(place.ip.data(), &four.sin_addr, sizeof four.sin_addr);
        place.port = ntohs(four.sin_port);
    } else {
        const auto& six = reinterpret_cast<const sockaddr_in6&>(address);
        std::memcpy(place.ip.data(), &six.sin6_addr, sizeof six.sin6_addr);
        place.port = ntohs(six.sin6_port);
        place.scope = six.sin6_scope_id;
    }
    return place;
}

Place Place::of(const Socket& socket) {
    sockaddr_storage storage{};
    socklen_t length = sizeof storage;
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    return getsockname(socket.get(), address, &length) == 0 ? of(*address) : Place();
}

std::optional<Place> Place::parse_ip(const std::string& text) {
    for (const int family : {AF_INET, AF_INET6}) {
        if (Place place{family}; inet_pton(family, text.c_str(), place.ip.data()) == 1) {
            return place;
        }
    }
    return std::nullopt;
}

std::string Place::text() const {
    std::array<char, INET6_ADDRSTRLEN> host{};
    inet_ntop(family, ip.data(), host.data(), host.size());
    return PlaceName{host.data(), port}.text();
}

int Place::bind(const Socket& socket) const {
    return call_with(*this, socket, ::bind);
}

int Place::connect(const Socket& socket) const {
    return call_with(*this, socket, ::connect);
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
    text = trim(text);
    std::uint16_t port = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, port);
    return error == std::errc() && stop == end ? std::optional(port) : std::nullopt;
}

Result<PlaceName> PlaceName::parse(std::string_view text) {
    text = trim(text);
    const std::size_t colon = text.rfind(':');
    std::string_view host = text.substr(0, colon);
    const bool bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) {
        host = host.substr(1, host.size() - 2);
    }
    const auto port = colon == text.npos ? std::nullopt : parse_port(text.substr(colon + 1));
    if (!port || host.find_first_of(bracketed ? "[] " : "[]: ") != host.npos) {
        return Status::error(WEFT_ERR_INVALID_ARGUMENT, "'", text,
                             "' is not HOST:PORT, such as node7:7000 or [2001:db8::7]:7000");
    }
    return PlaceName{std::string(host), *port};
}

std::string PlaceName::text() const {
    return host.find(':') == std::string::npos ? concat(host, ":", port)
                                               : concat("[", host, "]:", port);
}

Result<std::vector<Place>> PlaceName::resolve() const {
    if (const std::optional<Place> place = Place::parse_ip(host)) {
        return std::vector{place->at_port(port)};
    }
    addrinfo wanted{};
    wanted.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &first);
    if (const int cause = errno; error == EAI_SYSTEM) {
        return system_error("look up the host " + host, cause);
    }
    if (error != 0) {
        return Status::error(WEFT_ERR_NOT_FOUND, "cannot find the host ", host, ": ",
                             gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(first, freeaddrinfo);
    std::vector<Place> places;
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        const Place place = Place::of(*entry->ai_addr).at_port(port);
        if (std::find(places.begin(), places.end(), place) == places.end()) {
            places.push_back(place);
        }
    }
    return places;
}

bool may_pass(int error) {
    return error == EAGAIN || error == EINTR || error == ENOMEM || error == ENOBUFS;
}

void tune_connection(const Socket& socket, Duration peer_timeout) {
    // Several probes fit in the timeout, and the kernel gives up only well after it. There is no
    // TCP_USER_TIMEOUT, which would also end a connection to a stopped process whose buffer is
    // full.
    const auto interval = static_cast<int>(std::max<std::int64_t>(
        std::chrono::duration_cast<std::chrono::seconds>(peer_timeout / 4).count(), 1));
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void stop_pacing_within_host(const Socket& socket) {
    sockaddr_storage storage{};
    socklen_t length = sizeof storage;
    auto* peer = reinterpret_cast<sockaddr*>(&storage);
    if (getpeername(socket.get(), peer, &length) == 0 &&
        Place::of(*peer).at_port(0) == Place::of(socket).at_port(0)) {
        // Every kernel has this one, and lets every user choose it.
        constexpr std::string_view plain = "reno";
        setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, plain.data(), plain.size());
    }
}

Instant last_heard(const Socket& socket) {
    tcp_info info{};
    socklen_t length = sizeof info;
    getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length);
    return Clock::now() -
           std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv));
}

} // namespace weft
