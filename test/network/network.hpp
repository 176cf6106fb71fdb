// A network of the test's own, and the steps that the tests of this folder share.
#pragma once

#include "support/rank.hpp"

#include <weft/transport/parcel.hpp>

#include <array>
#include <string>

namespace weft::test {

/// Two hosts, which are network namespaces. A veth pair joins them: it is eth1 on both, with the
/// addresses 192.0.2.1 and 192.0.2.2. Nothing else can be reached from them, so Weft runs on its
/// default interfaces there. From now on process `i` of a test runs on host `i % 2`.
class Network {
public:
    /// Skips the test where that is not allowed. Call it before any thread has started.
    Network();

    /// Runs commands of `ip`, one a line.
    void ip(int host, const std::string& commands, Where where = {}) const;

    /// Moves this thread there. A context stays on the host where it was made.
    void enter(int host) const;
    [[nodiscard]] Side side(int host, const Setup& setup = {}, Where where = {}) const;

    /// Loses every packet between the hosts, or stops doing so.
    void silence(bool silent) const;

private:
    [[nodiscard]] std::string path_of(int host) const;

    std::array<Descriptor, 2> hosts_;
    int owner_;
};

/// A TCP socket on loopback that owes nothing to Weft.
class RawSocket {
public:
    static RawSocket dial(std::uint16_t port, Where where = {});
    /// It holds a port, at which callers are refused unless it `listens`.
    static RawSocket bound(bool listens, std::uint16_t port = 0, Where where = {});

    [[nodiscard]] std::uint16_t port() const;
    [[nodiscard]] RawSocket accept(Where where = {}) const;
    void send(Bytes bytes) const;
    [[nodiscard]] std::vector<std::byte> receive(std::size_t length, Where where = {}) const;
    /// Discards what has come, and says whether the other end has closed.
    [[nodiscard]] bool has_ended() const;

private:
    Descriptor fd_;
};

/// The port that a worker's address advertises.
std::uint16_t port_in(const WorkerAddress& address);

/// This process's TCP connections: those that the tcp transport has, or the others.
std::vector<int> connections(bool of_transport);

/// Lets each side's waits poll the other, for two in one process.
void poll_together(Side& one, Side& other);

/// Puts and gets both a short and a long buffer, and checks the bytes.
void exercise(Side& side, weft_ep* ep, Side& target, Where where = {});

/// Whether all that the side has moved, which is something, went over this transport.
bool used_only(const Side& side, std::string_view transport);

std::chrono::milliseconds since(std::chrono::steady_clock::time_point start);

} // namespace weft::test
