#!/usr/bin/env bash
# This folder's tests on each transport, on the double of the CUDA driver, with each kind of
# processor's estimates, and under other allocators. verbs/in-guest.sh runs them on verbs.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

over() {
    echo "# Over $1"
    WEFT_TRANSPORTS=$1 suite weft-test-field each_transport_ "${@:2}"
}

over_ofi() {
    built_with OFI || { echo "ok 0 - over ofi # SKIP the ofi module is not built" && return; }
    # Without the test of descriptors, of which the stand-in for EFA takes its own.
    FI_PROVIDER_PATH=$TEST_BUILD_DIR/test/ofi/checker/.libs WEFT_OFI_PROVIDER=efa \
        WEFT_OFI_PROBE_TIMEOUT=10s WEFT_HANDSHAKE_TIMEOUT=30s over ofi ^descriptor_limit
}

on_the_double() {
    built_with CUDA || { echo "ok 0 - on GPU memory # SKIP this build has no CUDA" && return; }
    echo "# On the double of the CUDA driver"
    (use_the_drivers_double && suite weft-test-field gpu_)
}

# as_on PROCESSOR MACHINE: the tests give up root's rights, so they inherit a readable copy.
as_on() {
    echo "# With the estimates for $1"
    install -m 644 "$TEST_SOURCE_DIR/test/topology/machines/$2.xml" "$scratch/machine.xml"
    WEFT_TOPOLOGY_FILE=/proc/self/fd/9 suite weft-test-field refused_later 9<"$scratch/machine.xml"
}

# under LIBRARY SYMBOL
under() {
    local why_not program=$TEST_BUILD_DIR/test/weft-test-field
    if [[ $(nm -D "$program") == *__[at]san_report* || $(ldd "$program") == *lib[at]san* ]]; then
        echo "ok 0 - under $1 # SKIP this build has a sanitizer's allocator"
    elif why_not=$(LD_PRELOAD=$1 env true 2>&1) && [[ -z $why_not ]]; then
        echo "# Under $1"
        LD_PRELOAD=$1 TEST_ALLOCATOR_SYMBOL=$2 "$program" allocate_and_free ||
            echo "not ok 0 - the test runs under $1"
    else
        echo "ok 0 - under $1 # SKIP it cannot be preloaded: ${why_not//$'\n'/ }"
    fi
}

{
    over shm
    WEFT_CMA_PERMIT_PEERS=y over cma ^batches ^wildcard
    over tcp
    over_ofi
    on_the_double
    as_on Intel guest-4gpu
    as_on AMD nvswitch-8gpu
    as_on Arm arm-sandbox-3gpu
    under libjemalloc.so.2 mallctl
    ASAN_OPTIONS=detect_leaks=0 under "$(c++ -print-file-name=libasan.so)" __asan_init
} | joined
