// Connecting by host and port.
#include "network/network.hpp"

namespace weft::test {
namespace {

constexpr const char* secret = "a secret for this test alone";
const Setup with_secret{.settings = {{"SECRET", secret}}};
const Setup serving{.settings = {{"SECRET", secret}}, .worker_flags = WEFT_WORKER_PEER_EVENTS};

weft_listener* listen(const Side& server, const std::string& place, Where where = {}) {
    weft_listener* listener = nullptr;
    check_ok(weft_listener_create(server.worker, place.c_str(), nullptr, &listener), "listen",
             where);
    return listener;
}

std::string place_of(const weft_listener* listener, const std::string& host = "127.0.0.1") {
    return host + ':' + show(weft_listener_port(listener));
}

weft_ep* connect(const Side& client, const std::string& place, Where where = {}) {
    weft_ep* ep = nullptr;
    check_ok(weft_ep_connect(client.worker, place.c_str(), nullptr, &ep), "connect", where);
    return ep;
}

Entry try_connect(Side& client, const std::string& place, weft_connect_params params = {}) {
    params = sized(params);
    return client.outcome(CALL(weft_worker_connect(client.worker, place.c_str(), &params)));
}

/// The way back to the client that has just come.
weft_ep* welcome(Side& server, Where where = {}) {
    const weft_peer_id peer = server.expect(WEFT_OP_PEER_CONNECTED, nullptr, where).peer;
    weft_ep* ep = nullptr;
    CHECK_OK(weft_ep_create_for_peer(server.worker, peer, nullptr, &ep));
    return ep;
}

} // namespace

WEFT_TEST(a_local_client_gets_shared_memory) {
    run_processes(2, [](const Process& process) {
        Side side(process.index() == 0 ? serving : with_secret);
        Process self = process;
        self.idle = [&] { side.poll(); };
        const Window window = side.window(WEFT_MEMORY_SHARED, 4096, self.index());
        const weft_key key = self.exchange(window.key);
        const std::uint16_t port = self.exchange<std::uint16_t>(
            self.index() == 0 ? weft_listener_port(listen(side, ":0")) : 0);
        weft_ep* ep = self.index() == 0 ? welcome(side) : connect(side, "127.0.0.1:" + show(port));
        const Buffer copy(WEFT_MEMORY_HOST, window.size());
        side.get(ep, copy.data(), copy.size(), key);
        copy.check_all(self.other());
        CHECK(used_only(side, "shm"));
        CHECK(connections(true).empty());
        self.finish();
    });
}

WEFT_TEST(the_listeners_port_is_all_that_a_remote_client_needs) {
    const Network network;
    // Neither context listens where the other could reach it.
    Setup hidden = serving;
    hidden.settings.insert(hidden.settings.end(),
                           {{"TCP_INTERFACES", "lo"}, {"CHANNEL_IDLE_TIME", "5ms"}});
    Side server = network.side(0, hidden);
    weft_listener* listener = listen(server, "192.0.2.1:7000");
    CHECK_EQUAL(weft_listener_port(listener), 7000);
    hidden.worker_flags = 0;
    Side client = network.side(1, hidden);
    weft_ep* ep = connect(client, "192.0.2.1:7000");
    weft_ep* back = welcome(server);
    CHECK_OK(weft_listener_destroy(listener));

    client.poll_for(100ms);
    exercise(client, ep, server);
    exercise(server, back, client);
    CHECK(used_only(client, "tcp"));
    Side late = network.side(1, with_secret);
    CHECK_ERROR(try_connect(late, "192.0.2.1:7000"), WEFT_ERR_PEER_LOST, "Connection refused");
    network.enter(0);
    listen(server, "192.0.2.1:7000");
    CHECK_EQUAL(try_connect(late, "192.0.2.1:7000").status, WEFT_OK);
}

WEFT_TEST(a_connection_completes_on_its_queue_and_wakes_a_sleeper) {
    Side server(with_secret);
    Side client;
    const std::string place = place_of(listen(server, "127.0.0.1:0"));
    weft_cq* cq = nullptr;
    CHECK_OK(weft_cq_create(client.worker, nullptr, &cq));
    const auto params = sized(weft_connect_params{.secret = secret, .cq = cq, .context = &server});
    weft_peer_id first = 0;
    for (int round = 0; round < 2; ++round) {
        CHECK_OK(weft_worker_connect(client.worker, place.c_str(), &params));
        CHECK_ERROR(weft_cq_destroy(cq), WEFT_ERR_BUSY, "pending");
        weft_completion entry{};
        CHECK_EQUAL(weft_cq_wait(cq, &entry, 1, sizeof entry, -1), 1);
        CHECK(entry.op == WEFT_OP_CONNECT && entry.status == WEFT_OK && entry.context == &server);
        first = round == 0 ? entry.peer : first;
        CHECK_EQUAL(entry.peer, first);
    }
    CHECK_EQUAL(weft_ep_peer(client.connect(server.address())), first);
    CHECK_OK(weft_cq_destroy(cq));
    client.expect_nothing();
}

WEFT_TEST(each_listener_has_its_own_secret_and_worker) {
    Side server(serving);
    Side client(with_secret);
    weft_worker* second = nullptr;
    CHECK_OK(weft_worker_create(server.context, nullptr, &second));
    const auto params = sized(weft_listener_params{.secret = "another"});
    weft_listener* listener = nullptr;
    CHECK_OK(weft_listener_create(second, "127.0.0.1:0", &params, &listener));
    const std::string place = place_of(listener);

    const Entry refused = try_connect(client, place, {.flags = WEFT_CONNECT_WAIT});
    CHECK_ERROR(refused, WEFT_ERR_ACCESS_DENIED, "the secrets differ");
    CHECK(refused.text.find(secret) == std::string::npos);
    wait_until([&] { return !server.logged("the secrets differ").empty(); }, "the log");
    CHECK_EQUAL(try_connect(client, place, {.secret = "another"}).status, WEFT_OK);
    server.expect_nothing();

    // The port is free again once the worker has gone.
    const std::uint16_t port = weft_listener_port(listener);
    CHECK_OK(weft_worker_destroy(second));
    CHECK_EQUAL(weft_listener_port(listen(server, place)), port);
}

WEFT_TEST(a_client_may_wait_for_its_server_or_time_out) {
    const Network network;
    Side client(with_secret);
    CHECK_ERROR(try_connect(client, "127.0.0.1:7000"), WEFT_ERR_PEER_LOST, "127.0.0.1:7000");
    const auto start = std::chrono::steady_clock::now();
    CHECK_ERROR(
        try_connect(client, "127.0.0.1:7000", {.flags = WEFT_CONNECT_WAIT, .timeout_ms = 200}),
        WEFT_ERR_TIMED_OUT, "Connection refused");
    CHECK(since(start) >= 200ms);
    const RawSocket mute = RawSocket::bound(true, 7001);
    CHECK_ERROR(try_connect(client, "127.0.0.1:7001", {.timeout_ms = 100}), WEFT_ERR_TIMED_OUT,
                "no answer");

    const auto forever = sized(weft_connect_params{.flags = WEFT_CONNECT_WAIT, .timeout_ms = -1});
    CHECK_OK(weft_worker_connect(client.worker, "127.0.0.1:7000", &forever));
    CHECK_OK(
        weft_worker_connect(client.worker, "127.0.0.1:7001", &forever)); // It ends with the worker.
    client.expect_nothing(100ms);
    const Side server(with_secret);
    listen(server, ":7000");
    client.expect(WEFT_OP_CONNECT);
}

WEFT_TEST(hosts_are_found_by_name) {
    const Network network; // So that no question leaves the test.
    Side server(with_secret);
    Side client(with_secret);
    exercise(client, connect(client, place_of(listen(server, "localhost:0"), "localhost")), server);
    CHECK_ERROR(try_connect(client, "absent.invalid:7000"), WEFT_ERR_NOT_FOUND, "absent.invalid");
    weft_listener* listener = nullptr;
    CHECK_ERROR(weft_listener_create(server.worker, "absent.invalid:0", nullptr, &listener),
                WEFT_ERR_NOT_FOUND, "absent.invalid");
    CHECK_ERROR(weft_listener_create(server.worker, "192.0.2.77:0", nullptr, &listener),
                WEFT_ERR_NOT_FOUND, "192.0.2.77");
}

WEFT_TEST(a_listener_works_on_ipv6_loopback) {
    Side server(with_secret);
    Side client(with_secret);
    weft_listener* listener = nullptr;
    if (weft_listener_create(server.worker, "[::1]:0", nullptr, &listener) == WEFT_ERR_NOT_FOUND) {
        skip(weft_last_error());
    }
    exercise(client, connect(client, place_of(listener, "[::1]")), server);
}

WEFT_TEST(bad_places_secrets_and_handles_are_refused) {
    Side side(with_secret);
    const Side secretless;
    weft_listener* listener = nullptr;
    weft_ep* ep = nullptr;
    for (const char* place :
         {"", "7000", "node", "node:", "node:65536", "node:-1", "::1:7000", "[::1]"}) {
        set_subject(place);
        CHECK_ERROR(weft_listener_create(side.worker, place, nullptr, &listener),
                    WEFT_ERR_INVALID_ARGUMENT, "HOST:PORT");
        CHECK_ERROR(weft_ep_connect(side.worker, place, nullptr, &ep), WEFT_ERR_INVALID_ARGUMENT,
                    "HOST:PORT");
    }
    const std::string place = place_of(listen(side, "127.0.0.1:0"));
    CHECK_ERROR(weft_listener_create(side.worker, place.c_str(), nullptr, &listener), WEFT_ERR_BUSY,
                place);
    CHECK_ERROR(weft_worker_connect(side.worker, ":7000", nullptr), WEFT_ERR_INVALID_ARGUMENT,
                "host");
    CHECK_ERROR(weft_worker_connect(side.worker, "127.0.0.1:0", nullptr), WEFT_ERR_INVALID_ARGUMENT,
                "port");
    CHECK_ERROR(weft_worker_connect(side.worker, nullptr, nullptr), WEFT_ERR_INVALID_ARGUMENT,
                "place");
    CHECK_ERROR(try_connect(side, place, {.flags = 1U << 9U}), WEFT_ERR_INVALID_ARGUMENT, "flags");
    CHECK_ERROR(try_connect(side, place, {.secret = ""}), WEFT_ERR_INVALID_ARGUMENT, "no secret");
    CHECK_ERROR(try_connect(side, place, {.cq = secretless.cq()}), WEFT_ERR_INVALID_HANDLE, "");
    CHECK_ERROR(weft_listener_create(secretless.worker, "127.0.0.1:0", nullptr, &listener),
                WEFT_ERR_INVALID_ARGUMENT, "WEFT_SECRET");
    CHECK_ERROR(weft_listener_destroy(nullptr), WEFT_ERR_INVALID_HANDLE, "listener");
    CHECK_EQUAL(weft_listener_port(reinterpret_cast<weft_listener*>(side.worker)), 0);
    listener = listen(side, "127.0.0.1:0");
    run_in_child([&] { CHECK_ERROR(weft_listener_destroy(listener), WEFT_ERR_FORKED, "parent"); });
    side.expect_nothing();
}

WEFT_TEST(clients_come_and_go_and_leave_nothing_behind) {
    const Network network;
    constexpr int warm_up = 20;
    constexpr int rounds = 220;
    run_processes(2, [&](Process& process) {
        if (process.index() == 1) {
            process.barrier();
            for (int round = 0; round < rounds; ++round) {
                Side client = network.side(round % 2, with_secret);
                weft_ep* ep = connect(client, "192.0.2.1:7000");
                client.post(CALL(weft_send(ep, &round, sizeof round, 0, nullptr)));
                client.expect(WEFT_OP_SEND);
                process.receive<bool>(0);
            }
            return;
        }
        Side server(serving);
        listen(server, ":7000");
        const std::size_t descriptors = open_descriptors();
        std::size_t mappings = 0;
        std::size_t resident = 0;
        process.barrier();
        int connected = 0;
        int lost = 0;
        for (int round = 0; round < rounds || lost < rounds;) {
            int number = -1;
            const Entry entry = server.next();
            lost += entry.op == WEFT_OP_PEER_LOST ? 1 : 0;
            if (entry.op != WEFT_OP_PEER_CONNECTED) {
                continue;
            }
            ++connected;
            weft_cq* cq = nullptr;
            CHECK_OK(weft_cq_create(server.worker, nullptr, &cq));
            const auto params = sized(weft_op_params{.cq = cq});
            CHECK_OK(weft_recv(server.worker, &number, sizeof number, entry.peer, 0, 0, &params));
            server.expect(WEFT_OP_RECV, cq);
            CHECK_OK(weft_cq_destroy(cq));
            CHECK_EQUAL(number, round);
            process.send(1, true);
            if (++round == warm_up) {
                mappings = memory_mappings();
                resident = resident_bytes();
            }
        }
        CHECK_EQUAL(connected, rounds);
        server.poll_until([&] { return open_descriptors() == descriptors; },
                          "descriptors to close");
        CHECK(memory_mappings() <= mappings + 4);
        CHECK(resident_bytes() <= resident + mib);
    });
}

} // namespace weft::test
