#!/usr/bin/env bash
# weft-perf's flags, output and exit statuses.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

help_is_whole() {
    local word
    exits_with 0 perf --help
    for word in "${all_tests[@]}" fadd_lat device_put_lat device_put_rate --listen --size --mem --iters --window --cpus --verify --json Examples; do
        contains "$stdout" "$word"
    done
}

# refuses PART-OF-THE-MESSAGE ARGUMENT...
refuses() {
    exits_with 2 perf "${@:2}"
    contains "$stderr" "$1"
    equal "$stdout" ""
}

sizes_are_listed() {
    exits_with 0 perf put_bw --json --iters 1 --size 4K,0:4,3,1KiB:5000
    equal "$(column size)" "4096 0 1 2 4 3 1024 2048 4096 5000"
}

rotating_needs_its_memory() {
    exits_with 0 perf tag_bw --json --size 8,100K --rotate 1M --iters 100
    equal "$(column iterations)" "100 100"
    exits_with 1 perf put_bw --size 8 --rotate 1T --iters 1
    contains "$stderr" "cannot allocate 1.0 TiB"
}

windows_follow_size_and_flags() {
    exits_with 0 perf put_bw --json --time 1ms --size 8,1M,64M
    equal "$(column window)" "4096 64 2"
    exits_with 0 perf put_bw --json --size 8 --window 7 --iters 100
    equal "$(column window) $(column iterations)" "7 100"
    exits_with 0 perf scatter_bw --json --size 8 --window 7 --iters 2
    equal "$(column window) $(column iterations)" "7 2"
}

json_is_consistent() {
    need_program python3
    perf "$1" --json --size 4K --iters 50 | python3 -c '
import json, math, sys
(row,) = map(json.loads, sys.stdin)
keys = "test size latency_us bandwidth_gb_s rate_m_s transport protocol verified".split()
assert list(row)[:8] == keys, row
assert (row["test"], row["size"], row["verified"]) == (sys.argv[1], 4096, False), row
assert row["transport"] not in ("", "none") and row["protocol"] not in ("", "none"), row
assert math.isclose(row["latency_us"] * row["rate_m_s"], 1), row
assert math.isclose(row["bandwidth_gb_s"], row["rate_m_s"] * 4096 / 1000), row
' "$1"
}

table_is_aligned() {
    exits_with 0 perf put_lat --mem shared --size 8,4K,1M --iters 10 --verify
    contains "$stdout" "half a round trip"
    contains "$stdout" " 4 KiB "
    equal "$(grep -c 'GB/s .* shm .* verified$' <<<"$stdout")" 3
    equal "$(awk '/verified/ { print index($0, " shm ") }' <<<"$stdout" | sort -u | wc -l)" 1
}

says_what_a_latency_is() {
    exits_with 0 perf put_lat --same-process --size 8 --iters 10
    contains "$stdout" "a put and its flush"
}

names_a_bad_setting() {
    WEFT_STRICT=perhaps exits_with 1 perf put_bw --size 8
    contains "$stderr" WEFT_STRICT
    equal "$(wc -l <<<"$stderr")" 1
}

names_the_peers_failure() {
    (($(nproc --all) < 1000)) || skip "this machine has a CPU 1023"
    exits_with 1 perf put_bw --size 8 --cpus "$(first_cpu),1023"
    contains "$stderr" "in the peer process: cannot run on CPU 1023"
}

refuses_too_much_memory() {
    exits_with 1 perf put_bw --size 1T --window 1000 --verify
    contains "$stderr" "cannot allocate"
}

first_cpu() { sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status; }

shares_one_cpu() {
    local test
    for test in put_lat put_bw get_bw bidir_bw tag_lat am_bw; do
        WEFT_TRANSPORTS=shm verifies 2 "$test" --size 8,64K --cpus "$(first_cpu),$(first_cpu)"
    done
}

# Starts a run that would take hours, and sets $runner and $peer once it is under way.
start_long_run() {
    rm -f rows
    mkfifo rows
    "$TEST_BUILD_DIR/weft-perf" "$@" --size 4K --iters 1000000000000 >rows 2>errors &
    runner=$!
    trap 'kill -KILL "$runner" 2>/dev/null || true' EXIT
    exec {rows}<rows
    read -r -t 60 -u "$rows" _
    peer=$(grep -l -x "PPid:.$runner" /proc/[0-9]*/status 2>/dev/null | cut -d / -f 3 || true)
    [[ -n $peer ]]
}

dead_peer_is_an_error() {
    local status=0
    start_long_run "$@"
    kill -KILL "$peer"
    has_ended "$runner"
    wait "$runner" || status=$?
    trap - EXIT
    equal "$status" 1
    contains "$(<errors)" "the peer process was killed"
}

peer_ends_with_the_runner() {
    start_long_run put_bw
    kill -KILL "$runner"
    has_ended "$peer"
}

pins_only_the_measuring_thread() {
    (($(nproc) > 1)) || skip "there is only one CPU"
    start_long_run put_bw --cpus "$(first_cpu),$(first_cpu)"
    local process
    for process in "$runner" "$peer"; do
        equal "$(grep -l -x "Cpus_allowed_list:.$(first_cpu)" "/proc/$process"/task/*/status)" \
            "/proc/$process/task/$process/status"
    done
}

check "--help has every test and flag" help_is_whole
check "no test is a usage error" refuses "no test is named"
check "an unknown test is a usage error" refuses "'put' is not a test (choose from put_lat" put
check "an unknown flag is a usage error" refuses --fast put_bw --fast
for size in 4Q '' '8,' -1 8:4 1:2:4 2T; do
    check "--size '$size' is a usage error" refuses size put_bw --size "$size"
done
check "an unknown kind of memory is a usage error" refuses "not a kind of memory" put_bw --mem gpu
check "three kinds of memory are a usage error" refuses "one or two" put_bw --mem host,host,host
check "a device for host memory is a usage error" refuses "take a device" put_bw --mem host:1
check "a device that is no number is a usage error" refuses "a device is" put_bw --mem cuda:x
check "--iters 0 is a usage error" refuses --iters put_bw --iters 0
check "--iters with --time is a usage error" refuses --time put_bw --iters 1 --time 1ms
check "--time without a unit is a usage error" refuses "such as 100ms" put_bw --time 100
check "a negative window is a usage error" refuses --window put_bw --window=-1
check "a window for a latency is a usage error" refuses --window get_lat --window 2
check "one CPU for two processes is a usage error" refuses --cpus put_bw --cpus 0
check "an empty ping-pong is a usage error" refuses "cannot be 0" put_lat --size 0
check "an atomic of 16 bytes is a usage error" refuses "4 or 8" fadd_lat --size 16
check "--posted for a put is a usage error" refuses "for tag_lat and tag_bw" put_bw --posted 1
check "a flag that is given twice is a usage error" refuses --size put_bw --size 8 --size 4K
check "--listen with --connect is a usage error" \
    refuses excludes put_bw --listen 127.0.0.1:0 --connect 127.0.0.1:0
check "a listener finds a wrong flag before it waits" refuses size --listen 127.0.0.1:0 --size 4Q
check "--size takes lists and ranges" sizes_are_listed
check "--rotate takes as much memory as it is told" rotating_needs_its_memory
check "--rotate beyond any memory is a usage error" refuses --rotate put_bw --rotate 1000000T
check "--rotate for a latency is a usage error" refuses --rotate tag_lat --rotate 1M
check "--rotate with --verify is a usage error" refuses --rotate put_bw --rotate 1M --verify
check "the window follows the size and the flags" windows_follow_size_and_flags
for test in "${all_tests[@]}"; do
    check "$test --json has the keys, and figures that agree" json_is_consistent "$test"
done
check "the table is aligned, in human units" table_is_aligned
check "the heading says what a latency is" says_what_a_latency_is
check "a bad setting is an error, told once" names_a_bad_setting
check "the peer's failure is told" names_the_peers_failure
check "too much memory is an error" refuses_too_much_memory
check "both sides can share one CPU" shares_one_cpu
check "--cpus pins the measuring threads alone" pins_only_the_measuring_thread
check "a peer that dies in a stream is an error" dead_peer_is_an_error put_bw --mem shared
check "a peer that dies in a ping-pong is an error" dead_peer_is_an_error put_lat --mem shared
check "a peer that dies under gets is an error" dead_peer_is_an_error get_bw
check "a peer that dies under messages is an error" dead_peer_is_an_error tag_bw
check "a peer that dies between messages is an error" dead_peer_is_an_error am_lat
check "the peer ends with weft-perf" peer_ends_with_the_runner
finish
