#!/usr/bin/env bash
# Runs the fuzz targets, or those that the arguments name: each for its own small number of inputs,
# from a fixed seed. With TEST_FUZZ_SECONDS, each runs for that long from a random seed, and goes on
# from its last run's inputs. An input that fails is kept in asan/fuzz/. TEST_BUILD_DIR names the
# build (./build), in which `make check` has been run.
TEST_SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TEST_BUILD_DIR=$(cd "${TEST_BUILD_DIR:-build}" && pwd) || exit
export TEST_SOURCE_DIR TEST_BUILD_DIR
# shellcheck source=../asan/common.sh
source "$TEST_SOURCE_DIR/test/asan/common.sh"

kept=$checked/fuzz

# fuzz TARGET RUNS
fuzz() {
    # Pointers and secrets differ from run to run, so the values that are compared must not steer.
    local inputs=$scratch/$1 length=(-seed=1 -use_cmp=0 "-runs=$2")
    if [[ -v TEST_FUZZ_SECONDS ]]; then
        inputs=$kept/$1
        length=("-max_total_time=$TEST_FUZZ_SECONDS")
    fi
    mkdir -p "$inputs" "$kept"
    "$checked/weft-fuzz" "$1" --seed "$inputs"
    # Leaks are looked for once, at the end: a search after each input would take most of the time.
    if ! "$checked/weft-fuzz" "$1" "${length[@]}" -max_len=1024 -timeout=120 -detect_leaks=0 \
        -malloc_limit_mb=2000000000 -print_funcs=0 "-artifact_prefix=$kept/$1-" "$inputs" 2>log; then
        sed -E 's/ \(BuildId.*//' log | grep -E -A 22 -m 1 'ERROR|runtime error|Assertion' ||
            tail -n 22 log
        fail "$(grep -E '^(Base64|artifact_prefix)' log)"
    fi
    grep -q '^reached [1-9]' log
    equal "$(grep '^reached 0 ' log)" ""
    sed -n -E "s/^Done (.*)/# $1: \\1/p" log >figures
}

for line in $("$checked/weft-fuzz" --list | tr ' ' :); do
    if (($# == 0)) || [[ " $* " == *" ${line%:*} "* ]]; then
        check "fuzzed: ${line%:*}" fuzz "${line%:*}" "${line#*:}"
        [[ ! -e $scratch/figures ]] || { cat "$scratch/figures" && rm "$scratch/figures"; }
    fi
done
((tests_run > 0)) || fail "no such target"
finish
