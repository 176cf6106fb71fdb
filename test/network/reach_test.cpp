// Finding the way to a peer: hosts, interfaces, address families, and the settings that steer them.
#include "network/network.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>

#include <fstream>

namespace weft::test {
namespace {

const Setup tcp_only{.settings = {{"TRANSPORTS", "tcp"}}};

/// Both ranks begin at once, and each gets the other's window.
void get_each_others(Rank& rank, weft_memory_kind kind = WEFT_MEMORY_SHARED) {
    const Window window = rank.window(kind, 100 * kib, rank.index());
    const weft_key key = rank.exchange(window.key);
    const Buffer copy(WEFT_MEMORY_HOST, window.size());
    rank.get(rank.ep(), copy.data(), copy.size(), key);
    copy.check_all(rank.other());
    rank.barrier();
}

void name_host(const std::string& name) {
    CHECK(unshare(CLONE_NEWUTS) == 0 && sethostname(name.data(), name.size()) == 0);
}

void check_refused(const char* name, const char* value, weft_status status, const char* part,
                   Where where = {}) {
    const weft_setting setting{name, value};
    const auto params = sized(weft_context_params{
        .settings = &setting, .setting_count = 1, .setting_size = sizeof setting});
    weft_context* context = nullptr;
    check_error(weft_context_create(&params, &context), status, part, where);
    CHECK_CONTAINS(weft_last_error(), name);
}

} // namespace

WEFT_TEST(hosts_with_one_name_get_tcp) {
    const Network network;
    run_processes(2, [](const Process& process) {
        name_host("node");
        Rank rank(process);
        get_each_others(rank);
        CHECK(used_only(rank, "tcp"));
        CHECK(rank.logged().empty());
        rank.finish();
    });
}

WEFT_TEST(neighbours_with_different_names_get_shm_and_no_connection) {
    const Network network;
    run_processes(2, [&](const Process& process) {
        network.enter(0);
        name_host("node" + show(process.index()));
        Rank rank(process);
        get_each_others(rank);
        CHECK(used_only(rank, "shm"));
        CHECK(connections(true).empty() && connections(false).empty());
        rank.finish();
    });
}

WEFT_TEST(containers_with_networks_of_their_own_get_tcp) {
    const Network network;
    run_processes(2, [](const Process& process) {
        enter_new_namespaces(CLONE_NEWPID | CLONE_NEWIPC);
        run_in_child([&] {
            CHECK_EQUAL(getpid(), 1);
            Rank rank(process);
            get_each_others(rank, WEFT_MEMORY_HOST);
            CHECK(used_only(rank, "tcp"));
            rank.finish();
        });
    });
}

WEFT_TEST(neighbours_and_a_worker_itself_use_loopback_when_tcp_is_forced) {
    Side one(tcp_only);
    Side other(tcp_only);
    exercise(one, one.connect(other.address()), other);
    CHECK_EQUAL(connections(true).size(), 2U);
    CHECK(connections(false).empty());
    exercise(one, one.connect(one.address()), one);
    CHECK(used_only(one, "tcp"));
}

WEFT_TEST(only_connections_within_a_host_leave_the_systems_congestion_control) {
    const Network network;
    for (const int other_host : {0, 1}) {
        Side one = network.side(0, tcp_only);
        Side other = network.side(other_host, tcp_only);
        exercise(one, one.connect(other.address()), other);
        std::string usual;
        CHECK(std::ifstream("/proc/sys/net/ipv4/tcp_congestion_control") >> usual);
        CHECK_EQUAL(connections(true).size(), 2U);
        for (const int fd : connections(true)) {
            std::array<char, 32> name{};
            socklen_t length = name.size() - 1;
            CHECK_EQUAL(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name.data(), &length), 0);
            CHECK_EQUAL(std::string(name.data()), other_host == 0 ? "reno" : usual);
        }
    }
}

WEFT_TEST(neighbours_need_no_network_at_all) {
    const Network network;
    network.ip(0, "link set lo down\naddress flush dev lo\nlink set eth1 down");
    for (const char* interfaces : {"all", "lo"}) {
        Side one = network.side(0, {.settings = {{"TCP_INTERFACES", interfaces}}});
        Side other = network.side(0, {.settings = {{"TCP_INTERFACES", interfaces}}});
        exercise(one, one.connect(other.address()), other);
    }
}

WEFT_TEST(two_sides_that_connect_at_once_share_one_stream) {
    const Network network;
    run_processes(2, [](const Process& process) {
        for (int round = 0; round < 30; ++round) {
            Rank rank(process);
            rank.quiet_barrier();
            rank.prepare(rank.ep());
            get_each_others(rank);
            CHECK_EQUAL(connections(true).size(), 1U);
            CHECK(rank.logged().empty());
            rank.quiet_barrier();
        }
    });
}

WEFT_TEST(a_bridge_with_the_same_address_on_both_hosts_is_passed_over) {
    const Network network;
    for (const int host : {0, 1}) {
        network.ip(host, "link add docker0 type veth peer name inside\n"
                         "address add 172.17.0.1/16 dev docker0\n"
                         "link set inside up\nlink set docker0 up");
    }
    // With one port on both, whoever dials the bridge reaches itself.
    for (const char* interfaces : {"", "docker0,eth1"}) {
        const Setup setup{.settings = {{"TCP_INTERFACES", interfaces},
                                       {"TCP_PORTS", *interfaces == '\0' ? "" : "7000"},
                                       {"LOG", "debug"}}};
        Side one = network.side(0, setup);
        Side other = network.side(1, setup);
        exercise(one, one.connect(other.address()), other);
        CHECK_EQUAL(one.logged(" at 192.0.2.2:").size(), 1U);
    }
}

WEFT_TEST(places_that_are_silent_refuse_or_are_anothers_do_not_hold_up_the_right_one) {
    const Network network;
    network.ip(0, "neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth1");
    network.ip(1, "address add 192.0.2.3/24 dev eth1\n"
                  "link add eth2 type veth peer name eth3\n"
                  "address add 192.0.2.4/32 dev eth2\nlink set eth2 up\n"
                  "address add 192.0.2.5/32 dev eth3\nlink set eth3 up");
    const Side stranger =
        network.side(1, {.settings = {{"TCP_INTERFACES", "eth2"}, {"TCP_PORTS", "7001"}}});
    Side callee = network.side(
        1, {.settings = {{"TCP_INTERFACES", "eth1"},
                         {"TCP_PORTS", "7002"},
                         {"TCP_ADVERTISE", "192.0.2.9, 198.51.100.1, 192.0.2.5, 192.0.2.3"}}});
    // The timeout is a day, so waiting for the silent one would fail the test.
    Side caller = network.side(0, {.settings = {{"PEER_TIMEOUT", "86400s"}, {"LOG", "debug"}}});
    exercise(caller, caller.connect(callee.address()), callee);
    CHECK_EQUAL(caller.logged(" at 192.0.2.3:7002").size(), 1U);

    const Side misled = network.side(
        1, {.settings = {{"TCP_ADVERTISE", "198.51.100.1, 192.0.2.4:7001, 192.0.2.5"}}});
    weft_ep* ep = caller.connect(misled.address());
    const Entry entry = caller.outcome(CALL(weft_ep_prepare(ep, nullptr, 0, nullptr)));
    CHECK_ERROR(entry, WEFT_ERR_PEER_LOST, "198.51.100.1:7001: Network is unreachable");
    CHECK_CONTAINS(entry.text,
                   "192.0.2.4:7001: it refused the connection: the call is for another");
    CHECK_CONTAINS(entry.text, "192.0.2.5:7001: Connection refused");
}

WEFT_TEST(hosts_with_only_ipv6_connect) {
    const Network network;
    if (access("/proc/net/if_inet6", F_OK) != 0) {
        skip("the kernel has no IPv6");
    }
    for (const int host : {0, 1}) {
        network.ip(host, "address del 192.0.2." + show(host + 1) + "/24 dev eth1\n" +
                             "address add 2001:db8::" + show(host + 1) + "/64 dev eth1 nodad");
    }
    for (const char* interfaces : {"all", "eth1"}) {
        const Setup setup{.settings = {{"TCP_INTERFACES", interfaces}, {"LOG", "debug"}}};
        Side one = network.side(0, setup);
        Side other = network.side(1, setup);
        exercise(one, one.connect(other.address()), other);
        CHECK_EQUAL(one.logged(" at [2001:db8::2]:").size(), 1U);
    }
}

WEFT_TEST(channels_close_when_idle_unless_the_peer_cannot_be_called) {
    const Network network;
    for (const bool callable : {true, false}) {
        const Setup setup{.settings = {{"CHANNEL_IDLE_TIME", "20ms"}}};
        Setup hidden = setup;
        hidden.settings.emplace_back("TCP_ADVERTISE", callable ? "" : ":9");
        Side one = network.side(0, hidden);
        Side other = network.side(1, setup);
        exercise(one, one.connect(other.address()), other);
        one.poll_for(200ms);
        one.poll_until([&] { return connections(false).size() == (callable ? 0 : 2); },
                       "the channels to settle");
        exercise(other, other.connect(one.address()), one);
        CHECK(one.logged().empty() && other.logged().empty());
    }
}

WEFT_TEST(interfaces_are_matched_exactly) {
    const Network network;
    network.ip(1, "link add eth10 type veth peer name eth11\n"
                  "address add 198.51.100.2/24 dev eth10\nlink set eth10 up");
    network.ip(0, "route add 198.51.100.0/24 dev eth1");
    const std::pair<const char*, const char*> cases[] = {{"eth1", "192.0.2.2"},
                                                         {"eth10", "198.51.100.2"},
                                                         {"^eth1", "198.51.100.2"},
                                                         {"^eth10, absent", "192.0.2.2"},
                                                         {"eth10,eth1", "198.51.100.2"}};
    for (const auto& [interfaces, ip] : cases) {
        set_subject(interfaces);
        Side caller = network.side(0, {.settings = {{"LOG", "debug"}}});
        Side callee = network.side(1, {.settings = {{"TCP_INTERFACES", interfaces}}});
        exercise(caller, caller.connect(callee.address()), callee);
        CHECK_EQUAL(caller.logged(std::string(" at ") + ip + ':').size(), 1U);
    }

    // It does not listen on the others either.
    Side caller = network.side(0);
    const Side callee = network.side(
        1, {.settings = {{"TCP_INTERFACES", "eth10"}, {"TCP_ADVERTISE", "192.0.2.2"}}});
    weft_ep* ep = caller.connect(callee.address());
    CHECK_ERROR(caller.outcome(CALL(weft_ep_prepare(ep, nullptr, 0, nullptr))), WEFT_ERR_PEER_LOST,
                "Connection refused");

    check_refused("TCP_INTERFACES", "eth", WEFT_ERR_INVALID_SETTING, "no interface 'eth'");
    check_refused("TCP_INTERFACES", "eth1,eht10", WEFT_ERR_INVALID_SETTING, "did you mean eth10?");
    check_refused("TCP_INTERFACES", "eth11", WEFT_ERR_INVALID_SETTING, "eth11 is down");
    network.ip(1, "link set eth11 up");
    check_refused("TCP_INTERFACES", "eth11", WEFT_ERR_INVALID_SETTING, "has no IP address");
}

WEFT_TEST(each_context_takes_a_port_of_the_range) {
    const Network network;
    const RawSocket taken = RawSocket::bound(true, 7001);
    const Setup setup{.settings = {{"TCP_PORTS", " 7000 - 7002 "}}};
    const Side one(setup);
    {
        const Side other(setup);
        CHECK_EQUAL(std::min(port_in(one.address()), port_in(other.address())), 7000);
        CHECK_EQUAL(std::max(port_in(one.address()), port_in(other.address())), 7002);
        check_refused("TCP_PORTS", "7000-7002", WEFT_ERR_LIMIT, "every port is in use");
    }
    const Side successor(setup);
    CHECK_EQUAL(port_in(one.address()) + port_in(successor.address()), 7000 + 7002);
}

WEFT_TEST(bad_network_settings_fail_by_name) {
    for (const char* ports : {"0", "65536", "7002-7000", "7000-", "-7000", "http", "1,2"}) {
        check_refused("TCP_PORTS", ports, WEFT_ERR_INVALID_SETTING, "a range such as");
    }
    for (const char* place : {"node7", "node7:7000", "192.0.2.1:0", "192.0.2", "[::1"}) {
        check_refused("TCP_ADVERTISE", place, WEFT_ERR_INVALID_SETTING, "is not an IP address");
    }
    check_refused("TCP_ADVERTISE", "192.0.2.1:1,:2", WEFT_ERR_INVALID_SETTING, "one port only");
    check_refused("TCP_ADVERTISE", "2001:db8::1,2001:db8::2,2001:db8::3", WEFT_ERR_INVALID_SETTING,
                  "has room for");
    check_refused("PEER_TIMEOUT", "1ms", WEFT_ERR_INVALID_SETTING, "1ms");
}

} // namespace weft::test
