# shellcheck shell=bash
# What the tests of weft-perf share.
# shellcheck source=../../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

rma_tests=(put_lat put_bw get_lat get_bw bidir_bw scatter_bw)
# All that take any size.
all_tests=("${rma_tests[@]}" tag_lat tag_bw am_lat am_bw)

perf() { timeout 300 "$TEST_BUILD_DIR/weft-perf" "$@"; }

# column KEY: that key's value in each JSON line of $stdout, with spaces between them.
column() { grep -o -E "\"$1\":[^,}]*" <<<"$stdout" | cut -d : -f 2 | tr -d '"' | xargs; }

# verifies ROWS ARGUMENT...: the run succeeds, with so many verified rows.
verifies() {
    exits_with 0 perf --verify --json --time 1ms "${@:2}"
    equal "$(grep -c '"verified":true' <<<"$stdout")" "$1"
}

# these_verify "TEST..." ARGUMENT...
these_verify() {
    local test window
    for test in $1; do
        [[ $test == *_lat ]] && window=1 || window=5
        verifies 5 "$test" --size 1,7,4097,100001,3000001 --window "$window" "${@:2}"
    done
}

# every_test_verifies ARGUMENT...
every_test_verifies() {
    these_verify "${all_tests[*]}" "$@"
    verifies 2 fadd_lat --size 4,8 "$@"
}

# takes_path TRANSPORT ARGUMENT...
takes_path() {
    verifies 1 --size 1M --window 4 "${@:2}"
    equal "$(column transport)" "$1"
}

# with_fault FAULT STATUS ARGUMENT...: runs weft-perf with a fault of faults.cpp.
with_fault() {
    exits_with "$2" timeout 300 env TEST_FAULT="$1" \
        LD_PRELOAD="$TEST_BUILD_DIR/test/tool/perf/.libs/faults.so" "$TEST_BUILD_DIR/weft-perf" "${@:3}"
}
