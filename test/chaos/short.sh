#!/usr/bin/env bash
# The tests of single faults, and a few rounds of chaos in each setting that needs no guest.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

chaos() { CHAOS_SEED=$2 CHAOS_ROUNDS=$3 "$TEST_SOURCE_DIR/test/chaos/run" "$1"; }

{
    suite weft-test-chaos recovery exhaustion
    if built_with CUDA; then
        (use_the_drivers_double && suite weft-test-chaos gpu_an_export)
    else
        echo "ok 0 - exports of GPU memory # SKIP this build has no CUDA"
    fi
    chaos default 1 8
    chaos tcp 11 5
    chaos hosts 21 5
    chaos gpu 31 3
} | joined
