#!/usr/bin/env bash
# weft-perf --listen and --connect: two programs that are started apart, on loopback.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

export WEFT_SECRET=a-secret-for-this-test

# listen ARGUMENT...: starts the remote side, and sets $listener and $place.
listen() {
    start_server listener.out "$TEST_BUILD_DIR/weft-perf" --listen 127.0.0.1:0 "$@"
    listener=$server
}

# listener_ends_with STATUS
listener_ends_with() {
    local status=0
    has_ended "$listener"
    wait "$listener" || status=$?
    trap - EXIT
    ((status == $1)) || fail "the listener's status is $status: $(<listener.out)"
}

# every_test_meets TRANSPORT
every_test_meets() {
    local test sizes
    for test in "${all_tests[@]}" fadd_lat; do
        [[ $test == fadd_lat ]] && sizes=4,8 || sizes=7,300001
        listen
        WEFT_TRANSPORTS=$1 verifies 2 "$test" --connect "$place" --size "$sizes" --window 1
        equal "$(column transport)" "$1 $1"
        listener_ends_with 0
    done
}

flags_go_to_either_side() {
    listen tag_bw --verify --size 4K
    exits_with 0 perf --connect "$place" --size 4K --iters 9 --json
    equal "$(column test) $(column size) $(column iterations) $(column verified)" "tag_bw 4096 9 true"
    listener_ends_with 0
}

flags_must_agree() {
    listen tag_bw
    exits_with 2 perf am_bw --connect "$place"
    contains "$stderr" "TEST is 'am_bw' here and 'tag_bw' at the peer"
    listener_ends_with 2
    contains "$(<listener.out)" "TEST is 'tag_bw' here and 'am_bw' at the peer"
}

wrong_secret_leaves_the_listener_waiting() {
    listen
    WEFT_SECRET=another-secret exits_with 1 perf tag_lat --size 8 --connect "$place"
    contains "$stderr" secret
    verifies 1 tag_lat --size 8 --connect "$place"
    listener_ends_with 0
}

secret_is_required() {
    WEFT_SECRET='' exits_with 1 perf --listen 127.0.0.1:0
    contains "$stderr" WEFT_SECRET
}

# failure_is_told_by_both LISTENERS-FLAG CLIENTS-FLAG
failure_is_told_by_both() {
    (($(nproc --all) < 1000)) || skip "this machine has a CPU 1023"
    listen "$1"
    exits_with 1 perf tag_bw --size 8 "$2" --connect "$place"
    listener_ends_with 1
    contains "$stderr" "cannot run on CPU 1023"
    contains "$(<listener.out)" "cannot run on CPU 1023"
    equal "$(cat listener.out - <<<"$stderr" | grep -c 'in the peer process')" 1
}

listener_outlives_no_client() {
    listen
    rm -f rows # The client may start so late that the last test's would be taken for its own.
    "$TEST_BUILD_DIR/weft-perf" "$1" --size 4K --iters 1000000000000 --connect "$place" >rows &
    local client=$!
    trap 'kill -KILL "$listener" "$client" 2>/dev/null || true' EXIT
    await_line rows Bandwidth
    kill -KILL "$client"
    listener_ends_with 1
    contains "$(<listener.out)" peer
}

check "every test verifies through shm" every_test_meets shm
check "every test verifies through tcp" every_test_meets tcp
check "the test and its flags may be given to either side" flags_go_to_either_side
check "flags that differ are a usage error on both sides" flags_must_agree
check "a wrong secret is refused, and the listener goes on" wrong_secret_leaves_the_listener_waiting
check "a secret is required" secret_is_required
check "the listener's failure is told by both" failure_is_told_by_both --cpus=1023 --json
check "the client's failure is told by both" failure_is_told_by_both --json --cpus=1023
check "a client that dies in a stream is an error" listener_outlives_no_client tag_bw
check "a client that dies under puts is an error" listener_outlives_no_client put_bw
finish
