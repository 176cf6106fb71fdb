#!/usr/bin/env bash
# weft-perf --verify on host memory: it passes on every path, and fails when data goes wrong.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

only_through() {
    local test
    WEFT_TRANSPORTS=$1 every_test_verifies --mem host
    for test in put_bw tag_bw am_bw; do
        WEFT_TRANSPORTS=$1 takes_path "$1" "$test"
    done
}

only_through_cma() {
    WEFT_TRANSPORTS=cma perf put_bw --size 8 --iters 1 2>why || {
        grep -q -i -E 'ptrace|not permitted' why || fail "$(<why)"
        skip "this system does not let processes read each other's memory"
    }
    export WEFT_TRANSPORTS=cma # It carries no messages.
    these_verify "${rma_tests[*]}"
    takes_path cma put_bw
}

# catches FAULT TEST MESSAGE [ARGUMENT...]
catches() {
    with_fault "$1" 1 "$2" --verify --json --size 1000 --window 8 --iters 40 "${@:4}"
    contains "$stderr" "wrong data after $2 of 1000 B: "
    contains "$stderr" "$3"
    equal "$stdout" ""
}

# With --iters 2, the fourth message is the timed run's last.
catches_a_bad_ping() {
    with_fault shifted 1 "$1" --verify --size 1000 --iters 2
    contains "$stderr" "wrong data after $1"
}

catches_a_lost_addition() {
    with_fault lost 1 fadd_lat --verify --iters 9 --same-process
    contains "$stderr" "the last fetch saw 7 additions, not 8"
}

empty_messages_verify() {
    local test
    for test in tag_lat tag_bw am_lat am_bw; do
        verifies 1 "$test" --size 0
    done
}

verifies_in_a_crowd() {
    verifies 2 tag_lat --size 8,1M --posted 10000 --unexpected 10000
    verifies 2 tag_bw --size 8,1M --posted 10000 --unexpected 10000 --window 4 --same-process
}

sends_counted() {
    WEFT_STATS=y perf tag_lat --same-process --size 8 --iters 1 "$@" 2>&1 |
        awk '/^weft stats:.* operation=send / { for (i = 1; i <= NF; i++) if (sub(/^count=/, "", $i)) n += $i }
            END { print n }'
}

queues_are_filled() {
    equal "$(($(sends_counted --unexpected 1000) - $(sends_counted)))" 1000
    with_fault few 1 tag_lat --size 8 --posted 101
    contains "$stderr" "only 100 receives could be posted"
}

stats_files_are_json() {
    need_program python3
    WEFT_STATS=y WEFT_STATS_DIR=stats perf tag_lat --size 8 --iters 10 2>printed
    local in_files
    in_files=$(python3 -c '
import json, sys
files = [json.load(open(name)) for name in sys.argv[1:]]
print(len({file["pid"] for file in files}), all(file["closed"] for file in files),
      sum(counter["count"] for file in files for counter in file["counters"]))' stats/*)
    equal "$in_files" "2 True $(grep -o ' count=[0-9]*' printed | awk -F = '{ n += $2 } END { print n }')"
}

protocol_is_reported() {
    local protocol
    export WEFT_RNDV_THRESHOLD=1000 WEFT_RUNT_SIZE=0
    for protocol in read write stream; do
        WEFT_RNDV_PROTOCOL=$protocol verifies 2 tag_bw --size 8,1024 --mem shared --register
        equal "$(column protocol)" "eager $protocol"
    done
}

catches_stale_data() {
    TEST_FAULT_AFTER=8 catches stale put_bw "the byte at offset 0 of slot 0 never arrived"
}

passes_without_a_fault() {
    with_fault none 0 put_bw --verify --json --size 1000 --window 8 --iters 40
    equal "$(column verified)" true
}

tells_of_a_failed_operation() {
    with_fault refused 1 put_bw --size 8 --iters 100
    contains "$stderr" key
}

for memory in host shared; do
    for test in put_bw get_bw tag_bw; do
        check "$test verifies 8:16M on $memory memory" verifies 22 "$test" --size 8:16M --mem "$memory"
    done
done
for memory in host shared host,shared shared,host; do
    check "every test verifies odd sizes on $memory" every_test_verifies --mem "$memory"
done
check "every test verifies with --register" every_test_verifies --register
check "every test verifies with --polled" every_test_verifies --polled
check "every test verifies with --same-process" every_test_verifies --same-process
check "empty operations verify" verifies 1 put_bw --size 0
check "empty messages verify" empty_messages_verify
check "messages verify among others that never match" verifies_in_a_crowd
check "--posted and --unexpected fill the queues" queues_are_filled
check "the files of WEFT_STATS_DIR agree with WEFT_STATS" stats_files_are_json
check "the protocol's column names what moved the bytes" protocol_is_reported
check "a scatter of 4,096 segments verifies" verifies 1 scatter_bw --size 333 --window 4096
check "shared memory is reported as shm" takes_path shm put_bw --mem shared
check "one process is reported as self" takes_path self get_bw --same-process
check "WEFT_TRANSPORTS=shm verifies, and is reported" only_through shm
check "WEFT_TRANSPORTS=tcp verifies, and is reported" only_through tcp
check "WEFT_TRANSPORTS=cma verifies, and is reported" only_through_cma

check "the faults' library is harmless without a fault" passes_without_a_fault
check "a lost last byte is caught" catches short put_bw "offset 999 of slot 3 never arrived"
check "a lost operation is caught" catches lost put_bw "offset 0 of slot 3 never arrived"
check "a byte past the end is caught" catches long put_bw "guard byte at offset 1000 of slot 3"
check "a byte before the start is caught" catches early put_bw "guard byte at offset 1279 of slot 2"
check "misplaced data is caught" catches shifted put_bw "of slot 3 is 0x"
check "data left from an earlier round is caught" catches_stale_data
check "a bad get is caught" catches short get_bw "offset 999 of slot 3 never arrived"
check "a bad put of bidir_bw is caught" catches short bidir_bw "offset 999 of slot 3 never arrived"
check "a bad segment is caught" catches long scatter_bw "guard byte at offset 1000"
check "a bad put within one process is caught" catches lost put_bw "never arrived" --same-process
check "a bad message is caught" catches short tag_bw "offset 999 of slot 3 never arrived"
check "a bad active message is caught" catches short am_bw "offset 999 of slot 3 never arrived"
check "a bad message of a ping-pong is caught" catches_a_bad_ping tag_lat
check "a lost addition is caught" catches_a_lost_addition
check "a failed operation is an error" tells_of_a_failed_operation
finish
