// What the verbs module decides and says without a device: ports, GIDs, partitions, probes, errors.
#include "support/harness.hpp"
#include "transport/verbs/choices.hpp"
#include "transport/verbs/errors.hpp"
#include "transport/verbs/port_history.hpp"

#include <arpa/inet.h>

#include <set>

using namespace weft;
using namespace weft::verbs;
using namespace std::chrono_literals;

namespace {

constexpr ibv_gid_type v1 = IBV_GID_TYPE_ROCE_V1;
constexpr ibv_gid_type v2 = IBV_GID_TYPE_ROCE_V2;

const PortName first{"mlx5_1", 1};
const PortName second{"mlx5_10", 1};

GidEntry entry(std::uint32_t index, ibv_gid_type type, const char* address) {
    GidEntry made{index, type, {}};
    CHECK(inet_pton(AF_INET6, address, made.gid.data()) == 1);
    return made;
}

std::vector<GidEntry> usual_table() {
    return {entry(0, v1, "fe80::1"),         entry(1, v2, "fe80::1"),
            entry(2, v1, "::ffff:10.1.0.7"), entry(3, v2, "::ffff:10.1.0.7"),
            entry(4, v1, "::ffff:10.2.0.7"), entry(5, v2, "::ffff:10.2.0.7"),
            entry(7, v2, "2001:db8::7")};
}

/// As in a container, or after an interface has been configured again.
std::vector<GidEntry> table_with_holes() {
    return {entry(0, v1, "::"),
            entry(1, v2, "::"),
            entry(2, v2, "fe80::2"),
            entry(3, v2, "::ffff:169.254.3.3"),
            entry(4, v2, "2001:db8::8"),
            entry(10, v1, "::ffff:10.1.0.8"),
            entry(11, v2, "::ffff:10.1.0.8")};
}

GidChoice chosen(const PortName& port, const std::vector<GidEntry>& table, const char* setting) {
    const Result<GidChoice> choice = choose_gid(port, table, setting);
    CHECK_EQUAL(std::string(choice.status().message()), "");
    return *choice;
}

std::string ports(const char* setting) {
    const std::vector<PortName> present = {first, {"mlx5_1", 2}, second};
    const Result<PortChoice> choice = choose_ports(present, setting);
    std::string names = choice.status().message();
    for (const PortName& port : choice.ok() ? choice->ports : std::vector<PortName>()) {
        names += port.text() + ' ';
    }
    return names;
}

} // namespace

WEFT_TEST(each_port_gets_its_own_routable_v2_gid) {
    const GidChoice usual = chosen(first, usual_table(), "auto");
    CHECK(usual.entry.index == 3 && usual.fabric == Fabric::roce_v2_ipv4);
    CHECK_CONTAINS(usual.reason, "routable RoCE v2");
    CHECK_EQUAL(gid_text(usual.entry.gid), "10.1.0.7");
    CHECK_EQUAL(chosen(second, table_with_holes(), "AUTO").entry.index, 11U);
}

WEFT_TEST(a_worse_gid_is_taken_with_the_reason) {
    std::vector<GidEntry> table = table_with_holes();
    table.pop_back();
    CHECK(chosen(first, table, "auto").fabric == Fabric::roce_v2_ipv6);
    table.erase(table.begin() + 4);
    CHECK_EQUAL(chosen(first, table, "auto").entry.index, 2U);
    CHECK_CONTAINS(chosen(first, table, "auto").reason, "link-local");
    table.erase(table.begin() + 2, table.begin() + 4);
    CHECK(chosen(first, table, "auto").fabric == Fabric::roce_v1);
    CHECK_CONTAINS(chosen(first, table, "auto").reason, "no RoCE v2");
    table.pop_back();
    CHECK_CONTAINS(choose_gid(first, table, "auto").status().message(),
                   "mlx5_1:1 has no GID (give its network interface an IP address)");
}

WEFT_TEST(infiniband_takes_its_first_gid_that_has_a_guid) {
    const GidChoice choice = chosen(
        first, {entry(0, IBV_GID_TYPE_IB, "fe80::"), entry(1, IBV_GID_TYPE_IB, "fe80::9")}, "auto");
    CHECK(choice.entry.index == 1 && choice.fabric == Fabric::infiniband);
}

WEFT_TEST(the_setting_names_an_index_or_a_subnet_for_each_port) {
    const auto index = [](const PortName& port, const char* setting) {
        return chosen(port, usual_table(), setting).entry.index;
    };
    CHECK_EQUAL(index(first, "2"), 2U);
    CHECK_EQUAL(index(first, "10.2.0.0/16"), 5U);
    CHECK_EQUAL(index(first, "10.2.0.0/14"), 3U);
    CHECK_EQUAL(index(first, "2001:db8::/32"), 7U);
    CHECK_EQUAL(index(first, "mlx5_1 = 5, 1"), 5U);
    CHECK_EQUAL(index(second, "mlx5_1=5,1"), 1U);
    CHECK_EQUAL(index(second, "mlx5_1=5"), 3U);
    CHECK_EQUAL(index(second, "mlx5_10:2=5,mlx5_10:1=4"), 4U);
    CHECK_CONTAINS(chosen(first, usual_table(), "2").reason, "WEFT_VERBS_GID");
}

WEFT_TEST(a_wrong_gid_setting_is_named) {
    const auto complaint = [](const char* setting) {
        return std::string(choose_gid(first, table_with_holes(), setting).status().message());
    };
    for (const char* absent : {"1", "6", "10.9.0.0/16"}) {
        CHECK_CONTAINS(complaint(absent), "mlx5_1:1 has no such GID");
        CHECK_CONTAINS(complaint(absent), "11 (10.1.0.8, RoCE v2 over IPv4)");
    }
    for (const char* garbled : {"three", "-1", "10.1.0.0/33", "10.1/8", "mlx5_1=", "::/"}) {
        CHECK_CONTAINS(complaint(garbled), "is not auto, an index or a subnet");
    }
}

WEFT_TEST(devices_match_exactly_and_come_in_the_order_named) {
    CHECK_EQUAL(ports("All"), "mlx5_1:1 mlx5_1:2 mlx5_10:1 ");
    CHECK_EQUAL(ports("mlx5_1"), "mlx5_1:1 mlx5_1:2 ");
    CHECK_EQUAL(ports("mlx5_10, mlx5_1:2,mlx5_1"), "mlx5_10:1 mlx5_1:2 mlx5_1:1 ");
    CHECK_EQUAL(ports("^mlx5_1,absent"), "mlx5_10:1 ");
    CHECK_CONTAINS(ports("mlx5"), "there is no device 'mlx5'; this host has mlx5_1:1, mlx5_1:2");
    CHECK_CONTAINS(ports("^mlx5_1,mlx5_10"), "leaves no device");
}

WEFT_TEST(a_partition_key_is_found_with_full_membership_first) {
    const std::vector<std::uint16_t> table = {0xffff, 0x0002, 0x8002, 0x0003, 0};
    CHECK_EQUAL(*choose_pkey(first, table, "auto"), 0);
    CHECK_EQUAL(*choose_pkey(first, table, "2"), 2);
    CHECK_EQUAL(*choose_pkey(first, table, "0x8003"), 3);
    CHECK_CONTAINS(choose_pkey(first, table, "0x8004").status().message(), "not in that partition");
    for (const char* garbled : {"0x8000", "0x18002", "blue"}) {
        CHECK_CONTAINS(choose_pkey(first, table, garbled).status().message(), "is not auto or");
    }
}

WEFT_TEST(link_speeds_and_timeouts_are_decoded) {
    CHECK_EQUAL(link_gigabits(2, 32), 100.0);  // 4X EDR
    CHECK_EQUAL(link_gigabits(16, 64), 100.0); // 2X HDR
    CHECK_EQUAL(link_gigabits(2, 128), 400.0); // 4X NDR
    CHECK_EQUAL(link_gigabits(3, 32), 0.0);
    CHECK_EQUAL(timeout_exponent(67ms), 14);
    CHECK_EQUAL(timeout_exponent(68ms), 15);
    CHECK_EQUAL(timeout_exponent(0ms), 1);
}

WEFT_TEST(silence_shortens_the_probes_of_a_port_and_never_rules_them_out) {
    constexpr Duration timeout = 1600ms;
    const PortAddress port{.lid = 7};
    const Instant start = Clock::now();
    PortHistory history;
    history.stayed_silent(port, start);
    CHECK(history.patience(port, timeout, start) == timeout);
    for (int count = 0; count < 100; ++count) {
        history.stayed_silent(port, start);
        CHECK(history.patience(port, timeout, start) == 100ms);
    }
    CHECK(history.patience({.lid = 8}, timeout, start) == timeout);
    CHECK(history.patience(port, timeout, start + 11s) == timeout);
}

WEFT_TEST(only_a_port_without_a_route_that_has_never_answered_is_set_aside) {
    constexpr Duration timeout = 1s;
    const PortAddress port{.lid = 7};
    const Instant start = Clock::now();
    PortHistory history;
    history.had_no_route(port, start);
    CHECK(history.patience(port, timeout, start + 9s) == Duration::zero());
    CHECK(history.patience(port, timeout, start + 11s) == timeout);
    history.answered(port);
    history.had_no_route(port, start + 12s);
    history.stayed_silent(port, start + 12s);
    history.stayed_silent(port, start + 12s);
    CHECK(history.patience(port, timeout, start + 12s) == timeout);
}

WEFT_TEST(each_completion_status_is_told_truly) {
    struct Row {
        ibv_wc_status status;
        weft_status code;
        const char* words;
    };
    const Row rows[] = {
        {IBV_WC_LOC_LEN_ERR, WEFT_ERR_PROTOCOL, "longer than"},
        {IBV_WC_LOC_PROT_ERR, WEFT_ERR_DEVICE, "local buffer"},
        {IBV_WC_WR_FLUSH_ERR, WEFT_ERR_DEVICE, "had failed before"},
        {IBV_WC_REM_INV_REQ_ERR, WEFT_ERR_PROTOCOL, "request invalid"},
        {IBV_WC_REM_ACCESS_ERR, WEFT_ERR_INVALID_KEY, "refused the key"},
        {IBV_WC_REM_OP_ERR, WEFT_ERR_DEVICE, "the peer's adapter failed"},
        {IBV_WC_RETRY_EXC_ERR, WEFT_ERR_PEER_LOST, "no acknowledgement"},
        {IBV_WC_RNR_RETRY_EXC_ERR, WEFT_ERR_LIMIT, "no receive buffer"},
        {IBV_WC_FATAL_ERR, WEFT_ERR_DEVICE, "this adapter has failed"},
    };
    for (const Row& row : rows) {
        const Status error = completion_error(row.status, 0, "mlx5_1:1", "LID 7");
        CHECK_EQUAL(error.code(), row.code);
        CHECK_CONTAINS(error.message(), row.words);
    }
    std::set<std::string> names;
    for (int status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE; ++status) {
        const Status error =
            completion_error(static_cast<ibv_wc_status>(status), 129, "mlx5_1:1", "LID 7");
        const std::string text = error.message();
        CHECK(error.failed() && text.find("unknown") == std::string::npos);
        CHECK_CONTAINS(text, "from mlx5_1:1 to LID 7");
        CHECK_CONTAINS(text, "vendor error 129");
        CHECK(names.insert(text.substr(text.rfind(", "))).second);
    }
}

WEFT_TEST(a_port_that_is_down_comes_with_its_remedy) {
    ibv_port_attr port{};
    port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    port.state = IBV_PORT_ACTIVE;
    CHECK(port_error(port, "mlx5_1:1").ok());
    port.state = IBV_PORT_INIT;
    CHECK_CONTAINS(port_error(port, "mlx5_1:1").message(), "start a subnet manager");
    port.state = IBV_PORT_DOWN;
    CHECK_CONTAINS(port_error(port, "mlx5_1:1").message(), "mlx5_1:1 is down (check its cable");
    port.link_layer = IBV_LINK_LAYER_ETHERNET;
    CHECK_CONTAINS(port_error(port, "mlx5_1:1").message(), "ip link");
}
