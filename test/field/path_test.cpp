// Paths that look right and are not, or that are refused when they had been proved.
#include "field/field.hpp"
#include "network/network.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <csignal>

namespace weft::test {
namespace {

/// Rank 0 works on rank 1's memory by cma. Then rank 1 forbids that, as a process does when it
/// changes its user or guards its secrets, and `afterwards` runs on rank 0.
void lose_the_right_to_trace(
    Setup setup, std::size_t size,
    const std::function<void(Rank&, const Buffer&, weft_key)>& afterwards) {
    need_transport("cma");
    need_transport("shm");
    setup.settings.emplace_back("CMA_PERMIT_PEERS", "y");
    run_processes(2, [&](const Process& process) {
        if (getuid() == 0 && (setgid(65534) != 0 || setuid(65534) != 0)) {
            skip("cannot give up the rights of root");
        }
        CHECK(prctl(PR_SET_DUMPABLE, 1) == 0);
        Rank rank(process, setup);
        const Window window = rank.window(WEFT_MEMORY_HOST, size, 0);
        const weft_key key = rank.exchange(window.key);
        if (rank.index() == 0) {
            round_trip(rank, rank.ep(), key, size, 1);
            if (!used_only(rank, "cma")) {
                skip("this system does not let one process trace another");
            }
        }
        rank.barrier();
        CHECK(rank.index() == 0 || prctl(PR_SET_DUMPABLE, 0) == 0);
        rank.barrier();
        if (rank.index() == 0) {
            afterwards(rank, window, key);
        }
        rank.barrier();
    });
}

/// With the same address on both hosts.
void add_bridge(const Network& network, const std::string& name) {
    const std::string commands = "link add " + name + " type veth peer name inside\n" +
                                 "address add 172.17.0.1/16 dev " + name +
                                 "\nlink set inside up\nlink set " + name + " up";
    network.ip(0, commands);
    network.ip(1, commands);
}

Descriptor socket_to(int own, int type) {
    sockaddr_un name{};
    socklen_t length = sizeof name;
    auto* address = reinterpret_cast<sockaddr*>(&name);
    Descriptor made(socket(AF_UNIX, type, 0));
    CHECK(getsockname(own, address, &length) == 0 && connect(made.get(), address, length) == 0);
    return made;
}

} // namespace

WEFT_TEST(puts_and_gets_move_to_the_next_path_when_theirs_is_refused_later) {
    // The longer is more than one call takes, so it waits in line.
    for (const std::size_t size : {100 * kib, 16 * mib + 1}) {
        for (const bool get_first : {true, false}) {
            lose_the_right_to_trace({}, size, [&](Rank& rank, const Buffer& local, weft_key key) {
                if (get_first) {
                    rank.get(rank.ep(), local.data(), size, key);
                    local.check_all(1);
                }
                round_trip(rank, rank.ep(), key, size, 2);
                CHECK_EQUAL(rank.counted({.operation = "get", .protocol = "emulated"}).bytes,
                            (get_first ? 2 : 1) * size);
                // What meets the refusal goes in messages. Rank 1 may read a later put instead,
                // which wins on some processors, so variants.sh runs this as on each kind.
                const Way next = chosen(rank, rank.ep(), local.data(), key, size);
                CHECK(!next.direct());
                const std::string way = get_first ? next.protocol : "emulated";
                CHECK_EQUAL(rank.counted({.operation = "put", .protocol = way}).bytes, size);
                CHECK_EQUAL(rank.logged().size(), 1U);
                CHECK_CONTAINS(rank.logged()[0], "cma cannot be used: this process may not trace");
                // The refused path is not tried again.
                const std::uint64_t tried = rank.counted({.transport = "cma"}).count;
                round_trip(rank, rank.ep(), key);
                CHECK_EQUAL(rank.counted({.transport = "cma"}).count, tried);
            });
        }
    }
}

WEFT_TEST(a_path_that_is_refused_later_is_an_error_if_strict_or_if_it_was_the_last) {
    const auto check = [](const Setup& setup, weft_status first, weft_status later) {
        lose_the_right_to_trace(setup, 64, [&](Rank& rank, const Buffer& local, weft_key key) {
            for (const weft_status expected : {first, later}) {
                CHECK_ERROR(rank.outcome(CALL(weft_get(rank.ep(), local.data(), 64, key, 0, {}))),
                            expected, "may not trace");
            }
            local.check_all(0);
        });
    };
    check({.settings = {{"STRICT", "y"}}}, WEFT_ERR_SLOW_PATH, WEFT_ERR_SLOW_PATH);
    check({.settings = {{"TRANSPORTS", "cma"}}}, WEFT_ERR_ACCESS_DENIED, WEFT_ERR_ACCESS_DENIED);
}

WEFT_TEST(a_death_that_the_choice_of_a_path_meets_first_is_a_loss_and_no_fall) {
    need_transport("cma");
    for (const char* transports : {"cma", "cma,shm"}) {
        const Setup setup{
            .settings = {{"TRANSPORTS", transports}, {"STRICT", "y"}, {"CMA_PERMIT_PEERS", "y"}}};
        run_ranks(2, setup, [](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
            const weft_key key = rank.exchange(window.key);
            rank.prepare(rank.ep(), {key});
            if (rank.explain(rank.ep(), {.key = key, .length = 64})[0].transport != "cma") {
                skip("this system does not let one process trace another");
            }
            rank.barrier();
            if (rank.index() == 1) {
                // Without fork's handlers, so that the child keeps wire-up from noticing anything.
                const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
                CHECK(child >= 0);
                if (child == 0) {
                    sleep(default_seconds);
                    _exit(0);
                }
                rank.send(0, child);
                rank.await_death();
            }
            const auto child = rank.receive<pid_t>(1);
            rank.kill(1);
            const Entry entry =
                rank.outcome(CALL(weft_get(rank.ep(), window.data(), 64, key, 0, nullptr)));
            CHECK(::kill(child, SIGKILL) == 0);
            CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "has ended");
        });
    }
}

WEFT_TEST(whatever_needs_a_message_lane_says_why_there_is_none) {
    need_transport("shm");
    for (const int limited : {0, 1}) {
        run_ranks(2, {.settings = {{"TRANSPORTS", "shm,cma"}}}, [&](Rank& rank) {
            const Window window = rank.window(WEFT_MEMORY_HOST, mib, 0);
            const weft_key key = rank.exchange(window.key);
            if (rank.index() == limited) {
                set_limit(RLIMIT_FSIZE, 64 * kib); // Less than a ring.
            }
            rank.barrier();
            weft_ep* ep = rank.ep();
            const auto notifying = with_flags(WEFT_IMMEDIATE);
            // The first is posted before the connection is made, and the second after.
            const Side::Call receive =
                CALL(weft_recv(rank.worker, window.data(), 8, weft_ep_peer(ep), 0, 0, nullptr));
            for (const Side::Call& call : std::initializer_list<Side::Call>{
                     receive, receive, CALL(weft_send(ep, window.data(), 8, 0, nullptr)),
                     CALL(weft_send(ep, window.data(), mib, 0, nullptr)),
                     CALL(weft_am_send(ep, 0, nullptr, 0, window.data(), 8, nullptr)),
                     CALL(fetch_add(ep, 1, nullptr, key)),
                     CALL(weft_put(ep, window.data(), 8, key, 0, &notifying))}) {
                const Entry entry = rank.outcome(call);
                CHECK_ERROR(entry, WEFT_ERR_NO_PATH, "the file size limit is 64 KiB");
                CHECK_CONTAINS(entry.text, "WEFT_TRANSPORTS=shm,cma");
            }
            CHECK(std::ranges::any_of(rank.explain(ep, {.op = WEFT_OP_SEND}), [](const Way& way) {
                return (way.flags & WEFT_CANDIDATE_OBSTRUCTED) != 0 && way.transport == "shm";
            }));
            rank.barrier();
        });
    }
}

WEFT_TEST(a_bridge_that_is_listed_first_delays_no_connection) {
    const Network network;
    const std::string hosts = std::getenv("TEST_RANK_NETNS");
    // The name of the second does not give it away.
    for (const std::string bridge : {"docker0", "local0"}) {
        set_subject(bridge);
        // Interfaces are listed in the order of their making.
        network.ip(0, "link del eth1");
        add_bridge(network, bridge);
        network.ip(1, "link add eth1 index 90 type veth peer name eth1 index 91 netns " +
                          hosts.substr(0, hosts.find(',')));
        for (const int host : {0, 1}) {
            network.ip(host,
                       "address add 192.0.2." + show(host + 1) + "/24 dev eth1\nlink set eth1 up");
        }
        check_in_time(2s, [](Stopwatch& watch) {
            run_ranks(2, [&](Rank& rank) {
                const Window window = rank.window(WEFT_MEMORY_HOST, 64, 0);
                const weft_key key = rank.exchange(window.key);
                if (rank.index() == 0) {
                    watch.start();
                    round_trip(rank, rank.ep(), key);
                    watch.stop();
                    CHECK(used_only(rank, "tcp"));
                }
                rank.barrier();
            });
        });
        for (const int host : {0, 1}) {
            network.ip(host, "link del " + bridge);
        }
    }
}

WEFT_TEST(stray_clients_of_the_unix_socket_are_dropped_while_a_neighbour_connects) {
    Side server({.settings = {{"HANDSHAKE_TIMEOUT", "500ms"}}});
    const std::vector<int> listeners = unix_sockets(SOCK_STREAM, true);
    CHECK_EQUAL(listeners.size(), 1U);
    std::string noise(4096, '\0');
    write_pattern(noise.data(), noise.size(), 1);
    std::vector<Descriptor> strays;
    for (const std::string& greeting :
         {std::string("GET / HTTP/1.1\r\n\r\n"), noise, noise.substr(0, 3), std::string()}) {
        strays.push_back(socket_to(listeners[0], SOCK_STREAM));
        // Unless it has been dropped already.
        CHECK(send(strays.back().get(), greeting.data(), greeting.size(), MSG_NOSIGNAL) >= 0 ||
              errno == EPIPE);
    }
    Side client;
    weft_ep* ep = client.connect(server.address());
    exercise(client, ep, server);
    for (const Descriptor& stray : strays) {
        const auto has_ended = [&] {
            const ssize_t count = recv(stray.get(), noise.data(), noise.size(), MSG_DONTWAIT);
            return count == 0 || (count < 0 && errno != EAGAIN);
        };
        wait_until(has_ended, "a stray client to be dropped");
    }
    exercise(client, ep, server);
}

} // namespace weft::test
