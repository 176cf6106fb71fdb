#!/usr/bin/env bash
# weft-perf --verify on host memory: it passes on every path, and fails when data goes wrong.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

only_through() {
    WEFT_TRANSPORTS=$1 every_test_verifies --mem host
    WEFT_TRANSPORTS=$1 takes_path "$1" put_bw
}

only_through_cma() {
    WEFT_TRANSPORTS=cma perf put_bw --size 8 --iters 1 2>why || {
        grep -q -i -E 'ptrace|not permitted' why || fail "$(<why)"
        skip "this system does not let processes read each other's memory"
    }
    only_through cma
}

# catches FAULT TEST MESSAGE [ARGUMENT...]
catches() {
    with_fault "$1" 1 "$2" --verify --json --size 1000 --window 8 --iters 40 "${@:4}"
    contains "$stderr" "wrong data after $2 of 1000 B: "
    contains "$stderr" "$3"
    equal "$stdout" ""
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
    for test in put_bw get_bw; do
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
check "a scatter of 4,096 segments verifies" verifies 1 scatter_bw --size 333 --window 4096
check "shared memory is reported as shm" takes_path shm put_bw --mem shared
check "one process is reported as self" takes_path self get_bw --same-process
check "WEFT_TRANSPORTS=shm verifies, and is reported" only_through shm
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
check "a failed operation is an error" tells_of_a_failed_operation
finish
