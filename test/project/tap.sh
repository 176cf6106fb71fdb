# shellcheck shell=bash
# TAP for test scripts, which source this. A test is a function; any command that fails ends it.
#
#     check "the name of the test" function argument...
#     finish

set -uo pipefail
: "${TEST_SOURCE_DIR:?run this through make check}" "${TEST_BUILD_DIR:?}"
# A make that a test starts has nothing to do with the one that started the test.
unset MAKEFLAGS MFLAGS MAKELEVEL

scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
tests_run=0
tests_failed=0

check() {
    local name=$1 status
    shift
    tests_run=$((tests_run + 1))
    rm -f "$scratch/.skipped"
    # Not within `if` or `||`, where the shell would ignore -e.
    (
        set -eE
        trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $?: $BASH_COMMAND" >&2' ERR
        cd "$scratch"
        "$@"
    ) >"$scratch/.output" 2>&1 </dev/null
    status=$?
    if [[ -f $scratch/.skipped ]]; then
        echo "ok $tests_run - $name # SKIP $(<"$scratch/.skipped")"
    elif ((status == 0)); then
        echo "ok $tests_run - $name"
    else
        tests_failed=$((tests_failed + 1))
        echo "not ok $tests_run - $name"
        tail -n 30 "$scratch/.output" | sed 's/^/# /'
    fi
}

finish() {
    echo "1..$tests_run"
    ((tests_failed == 0))
}

skip() {
    echo "$*" >"$scratch/.skipped"
    exit 0
}

fail() {
    echo "$*" >&2
    exit 1
}

skip_all() {
    echo "1..0 # SKIP $*"
    exit 0
}

# suite PROGRAM [PATTERN...]: a program that dies, or finds no test, fails too.
suite() {
    "$TEST_BUILD_DIR/test/$1" "${@:2}" | tee "$scratch/.suite"
    if ((PIPESTATUS[0] != 0)) || ! grep -q '^ok' "$scratch/.suite"; then
        grep -q '^not ok' "$scratch/.suite" || echo "not ok 0 - $* runs to its end"
    fi
}

# Numbers the results of several suites as one, line by line.
joined() {
    local line count=0
    while IFS= read -r line; do
        if [[ $line =~ ^((not )?ok)\ [0-9]*(.*) ]]; then
            echo "${BASH_REMATCH[1]} $((++count))${BASH_REMATCH[3]}"
        elif [[ $line != 1..* ]]; then
            printf '%s\n' "$line"
        fi
    done
    echo "1..$count"
}

# equal ACTUAL EXPECTED
equal() { [[ $1 == "$2" ]] || fail "'$1' is not '$2'"; }

# contains TEXT PART
contains() { [[ $1 == *"$2"* ]] || fail "'$1' lacks '$2'"; }

# exits_with STATUS COMMAND...: leaves what the command printed in $stdout and $stderr.
exits_with() {
    local expected=$1 status=0
    shift
    "$@" >"$scratch/.stdout" 2>"$scratch/.stderr" || status=$?
    stdout=$(<"$scratch/.stdout")
    stderr=$(<"$scratch/.stderr")
    ((status == expected)) || fail "$*: status $status, not $expected"$'\n'"$stdout"$'\n'"$stderr"
}

# await_line FILE PATTERN
await_line() {
    local _
    for _ in {1..1200}; do
        ! grep -q -s -e "$2" "$1" || return 0
        sleep 0.05
    done
    fail "$1 has no line with '$2': $(<"$1")"
}

has_ended() {
    local _
    for _ in {1..600}; do
        grep -q '^State:.[^Z]' "/proc/$1/status" 2>/dev/null || return 0
        sleep 0.05
    done
    fail "process $1 is still there"
}

# start_server FILE COMMAND...: for one that prints "on port N" once it listens on 127.0.0.1. Its
# output goes to the file. Sets $server, which is killed when the test ends, and $place.
start_server() {
    rm -f "$1"
    "${@:2}" >"$1" 2>&1 &
    server=$!
    trap 'kill -KILL "$server" 2>/dev/null || true' EXIT
    await_line "$1" 'on port [0-9]'
    # shellcheck disable=SC2034 # For the caller.
    place=127.0.0.1:$(sed -n 's/.*on port //p' "$1")
}

# use_the_drivers_double: for the rest of this test, there are the double's GPUs.
use_the_drivers_double() {
    built_with CUDA || skip "this build has no CUDA"
    unset CUDA_VISIBLE_DEVICES
    export LD_LIBRARY_PATH=$TEST_BUILD_DIR/test/cuda/double/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# configured NAME: the value of one of the build's make variables.
configured() { make -s -C "$TEST_BUILD_DIR" "print-$1"; }

# built_with NAME: whether configure found CUDA, TOOLS and so on.
built_with() { grep -q -F "S[\"HAVE_$1_TRUE\"]=\"\"" "$TEST_BUILD_DIR/config.status"; }

need_tools() { built_with TOOLS || skip "the tools are not built"; }

need_gpu() {
    built_with CUDA || skip "this build has no CUDA"
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "there is no GPU"
}

need_program() { command -v "$1" >/dev/null || skip "$1 is not installed"; }
