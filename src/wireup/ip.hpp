// IP addresses and ports: how people write them, and what wire-up asks of a TCP socket.
#pragma once

#include "base/clock.hpp"
#include "base/process.hpp"

#include <sys/socket.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace weft {

/// An IP address and a port.
struct Place {
    int family = AF_INET;
    /// IPv4 takes the first four bytes.
    std::array<std::uint8_t, 16> ip{};
    std::uint16_t port = 0;
    /// The interface of a link-local IPv6 address.
    std::uint32_t scope = 0;

    static Place loopback(std::uint16_t port) { return {AF_INET, {127, 0, 0, 1}, port}; }
    /// The address must be of either IP family.
    static Place of(const sockaddr& address);
    /// Where the socket is bound.
    static Place of(const Socket& socket);
    static std::optional<Place> parse_ip(const std::string& text);

    [[nodiscard]] Place at_port(std::uint16_t other) const { return {family, ip, other, scope}; }
    [[nodiscard]] std::size_t ip_size() const { return family == AF_INET ? 4 : 16; }
    /// "192.0.2.7:7000" or "[2001:db8::7]:7000".
    [[nodiscard]] std::string text() const;

    /// These return 0, or the error's number.
    [[nodiscard]] int bind(const Socket& socket) const;
    [[nodiscard]] int connect(const Socket& socket) const;

    bool operator==(const Place&) const = default;
};

std::optional<std::uint16_t> parse_port(std::string_view text);

/// "HOST:PORT", taken apart. The host may be empty.
struct PlaceName {
    std::string host;
    std::uint16_t port = 0;

    static Result<PlaceName> parse(std::string_view text);
    [[nodiscard]] std::string text() const;

    /// It blocks while it asks the name service, unless the host is an IP address.
    [[nodiscard]] Result<std::vector<Place>> resolve() const;
};

/// Whether a read or write that has failed with this error moved nothing, and may work later.
bool may_pass(int error);

/// Sets a connection up for small messages, and has the kernel probe its other end while it is
/// idle.
void tune_connection(const Socket& socket, Duration peer_timeout);

/// For a connection that has been made: if it stays within this host, it does without the system's
/// congestion control, whose pacing can take two fifths of loopback's bandwidth (BBR).
void stop_pacing_within_host(const Socket& socket);

/// When the host at the other end last sent anything on a connection that has been made. Its kernel
/// answers probes whatever its process is doing.
Instant last_heard(const Socket& socket);

} // namespace weft
