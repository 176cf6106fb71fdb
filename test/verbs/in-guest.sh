#!/usr/bin/env bash
# What runs in the guest. It prints several TAP streams, which guest.sh joins. Arguments name parts.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

export WEFT_MODULE_PATH=$TEST_BUILD_DIR/module/.libs WEFT_TCP_INTERFACES=lo
# Emulation is slow, and slower on a busy host.
export TEST_BRIEF=1 CK_TIMEOUT_MULTIPLIER=4 WEFT_VERBS_PROBE_TIMEOUT=20s WEFT_HANDSHAKE_TIMEOUT=30s

part_conformance() {
    export WEFT_VERBS_DEVICES=rxe0
    suite weft-test-conformance verbs_
    echo "# Again with a read behind every put, nothing inline, and the least credit"
    WEFT_VERBS_READ_BACK=all WEFT_VERBS_INLINE_SIZE=0 WEFT_VERBS_WINDOW=4 \
        suite weft-test-conformance verbs_notifies verbs_fails_only verbs_lets_a_receiver
    echo "# Again as on a fabric with classes of service and adaptive routing"
    WEFT_VERBS_SERVICE_LEVEL=3 WEFT_VERBS_TRAFFIC_CLASS=96 WEFT_VERBS_AR_THRESHOLD=1 \
        suite weft-test-conformance verbs_notifies
}

part_api() {
    export WEFT_TRANSPORTS=verbs
    WEFT_VERBS_DEVICES=rxe0 suite weft-test-api ^gpu_ '~a_flood_of' '~in_the_middle_of_a_message' \
        '~threads_post_and_wait' '~threads_exchange_active' '~credit_for_messages_wakes'
    echo "# Again on two rails, those that move enough to be striped"
    suite weft-test-api ^gpu_ all_sizes_between explain no_flag_passes a_signal_shows \
        each_forced_protocol messages_of_any_size_and_kind_between
}

part_channels() {
    WEFT_TRANSPORTS=verbs suite weft-test-channel changing_data packets_need killed nothing_lands
}

part_collectives() {
    WEFT_TRANSPORTS=verbs WEFT_VERBS_DEVICES=rxe0 suite weft-test-collective every_reduction a_dead_rank \
        '~among_5' '~among_8'
}

part_field() {
    export WEFT_TRANSPORTS=verbs
    WEFT_VERBS_DEVICES=rxe0 suite weft-test-field each_transport_reports address_that_recurs
    TEST_STRIPES=1 suite weft-test-field each_transport_completes_batches
    WEFT_VERBS_DEVICES=rxe0 suite weft-test-chaos each_large_allocation_of_first_operations \
        a_module_that
}

part_fabric() {
    suite weft-test-verbs ^over_ofi
    tc qdisc del dev rail1 root 2>/dev/null
    ip link set rail0 up
    ip link set rail1 up
}

info() {
    need_tools
    exits_with 0 env "$@" "$TEST_BUILD_DIR/weft-info"
    stdout=$(tr -s ' \n' ' ' <<<"$stdout") # Its table wraps.
}

info_describes_each_port() {
    info
    contains "$stdout" "RoCE v2 over IPv4 in software"
    contains "$stdout" "2.5 Gb/s, MTU 4096, messages up to"
    contains "$stdout" "GID 1 is 192.0.2.1 (the first routable RoCE v2 address)"
    contains "$stdout" "counters: "
    contains "$stdout" "sent_pkts "
    info WEFT_VERBS_GID=rxe1=0
    contains "$stdout" "GID 1 is 192.0.2.1"
    contains "$stdout" "GID 0 is fe80::"
}

check_moves_data_on_each_port() {
    need_tools
    trap 'ip link set rail1 up' EXIT
    ip link set rail1 down
    ulimit -S -l 60000
    WEFT_TRANSPORTS=verbs WEFT_VERBS_DEVICES=rxe0,rxe1 exits_with 0 "$TEST_BUILD_DIR/weft-info" --check
    stdout=$(tr -s ' \n' ' ' <<<"$stdout")
    contains "$stdout" "ok verbs/rxe0:1 moved verified data from host to host memory, between two"
    contains "$stdout" "warning verbs/rxe1:1 port rxe1:1 is down"
    contains "$stdout" "warning locked memory"
}

info_names_what_is_wrong() {
    info WEFT_VERBS_DEVICES=rxe
    contains "$stdout" "there is no device 'rxe'; this host has rxe0:1, rxe1:1"
    info WEFT_VERBS_PKEY=0x8002
    contains "$stdout" "rxe0:1 is not in that partition"
    trap 'ip link set rail1 up' EXIT
    ip link set rail1 down
    info WEFT_VERBS_DEVICES=rxe0,rxe1
    contains "$stdout" "GID 1 is 192.0.2.1"
    contains "$stdout" "port rxe1:1 is down (check its cable"
}

# The other "node" is this one with the other device.
two_nodes_runs() {
    need_tools
    printf '%s\n' '#!/bin/sh' 'shift' 'WEFT_VERBS_DEVICES=rxe1 exec sh -c "$*"' >shell
    chmod +x shell
    exits_with 0 env WEFT_VERBS_DEVICES=rxe0 "$TEST_SOURCE_DIR/contrib/two-nodes" \
        --build-dir "$TEST_BUILD_DIR" --shell "$PWD/shell" --quick verbs 127.0.0.1
    contains "$stdout" "All passed"
}

part_tools() {
    check "weft-info describes each port and its GID" info_describes_each_port
    check "weft-info names an absent device, a wrong partition and a port that is down" \
        info_names_what_is_wrong
    check "contrib/two-nodes runs the suites and the benchmark" two_nodes_runs
    check "weft-info --check moves data on one port, and warns of the other" check_moves_data_on_each_port
}

(($# > 0)) || set -- conformance api channels collectives field tools fabric
for part; do
    started=$SECONDS
    ("part_$part")
    echo "# $part took $((SECONDS - started)) s"
done
