// Callers that are no peers, and peers whose bytes make no sense: each loses its own connection and
// nothing else.
#include "network/network.hpp"
#include "transport/tcp/frame.hpp"
#include "wireup/wire.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <list>

namespace weft::test {
namespace {

constexpr const char* secret = "a secret for this test alone";

template <typename Body>
std::vector<std::byte> framed(wire::Type type, const Body& body) {
    Parcel parcel;
    parcel.put(wire::Header{type, 0, sizeof body});
    parcel.put(body);
    return parcel.bytes;
}

template <typename Plain>
std::vector<std::byte> raw(const Plain& value) {
    return {bytes_of(value).begin(), bytes_of(value).end()};
}

std::vector<std::byte> noise(std::size_t length, std::uint64_t seed) {
    std::vector<std::byte> bytes(length);
    write_pattern(bytes.data(), length, seed);
    return bytes;
}

void begin_visit(Side& client, std::uint16_t port) {
    const auto params = sized(weft_connect_params{.secret = secret});
    CHECK_OK(weft_worker_connect(client.worker, ("127.0.0.1:" + show(port)).c_str(), &params));
}

std::uint16_t listen(const Side& server) {
    const auto params = sized(weft_listener_params{.secret = secret});
    weft_listener* listener = nullptr;
    CHECK_OK(weft_listener_create(server.worker, "127.0.0.1:0", &params, &listener));
    return weft_listener_port(listener);
}

/// Writes the bytes into one peer's connection, which must cost that peer alone.
void check_dropped_alone(const Network& network, bool on_stream, Bytes bytes, const char* reason) {
    Side victim = network.side(1);
    Side bystander = network.side(0);
    Side culprit = network.side(0);
    weft_ep* good = victim.connect(bystander.address());
    exercise(victim, good, bystander);
    const std::vector<int> before = connections(on_stream);
    weft_ep* bad = victim.connect(culprit.address());
    exercise(victim, bad, culprit);

    std::size_t written = 0;
    for (const int fd : connections(on_stream)) {
        std::array<std::uint8_t, 16> own{};
        socklen_t length = own.size();
        CHECK(getsockname(fd, reinterpret_cast<sockaddr*>(own.data()), &length) == 0);
        const bool on_host_0 = own[7] == 1;
        if (on_host_0 && std::find(before.begin(), before.end(), fd) == before.end()) {
            CHECK_EQUAL(send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
            ++written;
        }
    }
    CHECK_EQUAL(written, 1U);
    std::uint64_t word = 0;
    const auto receive_from = [&](Side& side, weft_ep* ep) {
        return side.outcome(
            CALL(weft_recv(side.worker, &word, 8, weft_ep_peer(ep), 0, WEFT_EXACT_TAG, nullptr)));
    };
    weft_ep* back = culprit.connect(victim.address());
    CHECK_ERROR(receive_from(victim, bad), WEFT_ERR_PEER_LOST, reason);
    CHECK_EQUAL(victim.logged(reason).size(), 1U);
    CHECK_ERROR(receive_from(culprit, back), WEFT_ERR_PEER_LOST, "");
    exercise(victim, good, bystander);
}

} // namespace

WEFT_TEST(stray_clients_are_dropped_while_a_real_peer_connects) {
    Side server(
        {.settings = {{"HANDSHAKE_TIMEOUT", "500ms"}, {"TRANSPORTS", "tcp"}, {"LOG", "info"}}});
    const std::vector<std::byte> hello =
        framed(wire::Type::hello, wire::Hello{wire::magic, wire::version, {1}, {2}});
    const std::vector<std::vector<std::byte>> greetings = {
        raw("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
        noise(4096, 1),
        {hello.begin(), hello.begin() + 20},
        {},
        hello,
        framed(wire::Type::hello, wire::Hello{wire::magic, wire::version + 1, {}, {}}),
        framed(wire::Type::proof, wire::Credentials{}),
        framed(wire::Type::look_up, wire::LookUp{}),
        raw(wire::Header{wire::Type::hello, 0, UINT32_MAX}),
        raw(wire::Header{wire::Type::descriptors, 0, 0}),
    };
    std::list<RawSocket> strays;
    for (const std::uint16_t port : {port_in(server.address()), listen(server)}) {
        for (const std::vector<std::byte>& greeting : greetings) {
            strays.emplace_back(RawSocket::dial(port)).send(greeting);
        }
    }
    Side client;
    weft_ep* ep = client.connect(server.address());
    exercise(client, ep, server);
    CHECK(used_only(client, "tcp"));

    for (const RawSocket& stray : strays) {
        wait_until([&] { return stray.has_ended(); }, "a stray client to be dropped");
    }
    wait_until([&] { return server.logged("from 127.0.0.1:").size() >= strays.size(); }, "the log");
    CHECK(server.logged("took too long").size() >= 4);
    CHECK_EQUAL(server.logged("for another context").size(), 1U);
    CHECK_EQUAL(server.logged("speaks version").size(), 2U);
    exercise(client, ep, server);
}

WEFT_TEST(a_silent_crowd_neither_keeps_a_peer_out_nor_grows_without_bound) {
    Side server({.settings = {{"HANDSHAKE_TIMEOUT", "86400s"},
                              {"MAX_CHANNELS", "64"},
                              {"TRANSPORTS", "tcp"}}});
    std::list<RawSocket> crowd;
    while (crowd.size() < 200) {
        crowd.push_back(RawSocket::dial(port_in(server.address())));
    }
    Side client;
    exercise(client, client.connect(server.address()), server);
    CHECK(connections(false).size() <= crowd.size() + 64);
}

WEFT_TEST(a_recorded_handshake_shows_no_secret_and_cannot_be_replayed) {
    Side server;
    Side client;
    const std::uint16_t port = listen(server);
    const RawSocket relay = RawSocket::bound(true);
    begin_visit(client, relay.port());
    const RawSocket from_client = relay.accept();
    const RawSocket to_server = RawSocket::dial(port);
    const auto pass = [&](const RawSocket& from, const RawSocket& to, std::size_t length) {
        std::vector<std::byte> frame = from.receive(sizeof(wire::Header) + length);
        to.send(frame);
        for (const WorkerAddress& address : {server.address(), client.address()}) {
            const Secret hidden = std::bit_cast<PackedAddress>(address).secret;
            CHECK(std::ranges::search(frame, bytes_of(hidden)).empty());
        }
        return frame;
    };
    const auto hello = pass(from_client, to_server, sizeof(wire::Hello));
    const auto challenge = pass(to_server, from_client, sizeof(wire::Challenge));
    const auto proof = pass(from_client, to_server, sizeof(wire::Credentials));
    pass(to_server, from_client, sizeof(wire::Credentials));
    client.expect(WEFT_OP_CONNECT);

    const RawSocket false_client = RawSocket::dial(port);
    false_client.send(hello);
    CHECK(false_client.receive(challenge.size()) != challenge);
    false_client.send(proof);
    wait_until([&] { return !server.logged("does not know").empty(); }, "the log");
    wait_until([&] { return false_client.has_ended(); }, "the false client to be dropped");

    begin_visit(client, relay.port());
    const RawSocket false_server = relay.accept();
    false_server.send(challenge);
    CHECK_ERROR(client.next(), WEFT_ERR_ACCESS_DENIED, "does not know");
}

WEFT_TEST(a_server_that_is_not_weft_fails_the_connection) {
    Side client;
    const RawSocket server = RawSocket::bound(true);
    begin_visit(client, server.port());
    const RawSocket caller = server.accept();
    caller.send(raw("HTTP/1.1 400 Bad Request\r\n\r\n"));
    CHECK_ERROR(client.next(), WEFT_ERR_PROTOCOL, "malformed");
}

WEFT_TEST(a_malformed_frame_on_a_stream_costs_that_peer_alone) {
    using tcp::Frame;
    const Network network;
    const char* unsound = "malformed frame over tcp";
    check_dropped_alone(network, true, noise(100, 3), unsound);
    check_dropped_alone(network, true, raw(Frame{Frame::message, 1, max_message_header + 1, 0, 0}),
                        unsound);
    check_dropped_alone(network, true, raw(Frame{Frame::message, 1, 0, tcp::max_payload + 1, 0}),
                        unsound);
    check_dropped_alone(network, true, raw(Frame{Frame::message, 1, 0, 0, 1}), unsound);
    check_dropped_alone(network, true, raw(Frame{Frame::bulk, 1, 0, 0, 0}), unsound);
    check_dropped_alone(network, true, raw(Frame{Frame::message, 255, 0, 0, 0}),
                        "malformed message");
    check_dropped_alone(network, true, raw(Frame{Frame::bulk, 255, 0, UINT32_MAX, UINT32_MAX}),
                        "malformed bulk");
}

WEFT_TEST(a_malformed_frame_on_a_channel_costs_that_peer_alone) {
    const Network network;
    check_dropped_alone(network, false, noise(100, 4), "malformed frame");
    check_dropped_alone(network, false, framed(wire::Type::joined, 'x'), "malformed word");
    check_dropped_alone(network, false, framed(wire::Type::hello, wire::Hello{}),
                        "malformed frame");
}

} // namespace weft::test
