#!/usr/bin/env bash
# The shared suites over verbs;ofi_rxm, on Soft-RoCE in the guest, where this script runs again.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

if [[ ${1-} == --in-guest ]]; then
    # The rxm layer sizes its queue by FI_UNIVERSE_SIZE, and Soft-RoCE's are small.
    export WEFT_OFI_PROVIDER='verbs;ofi_rxm' WEFT_OFI_DEVICES=rxe0 FI_UNIVERSE_SIZE=16
    export FI_OFI_RXM_TX_SIZE=256 FI_OFI_RXM_RX_SIZE=256 FI_MR_CACHE_MAX_COUNT=0
    # Emulation is slow, and slower on a busy host.
    export TEST_BRIEF=1 CK_TIMEOUT_MULTIPLIER=4 WEFT_HANDSHAKE_TIMEOUT=30s
    export WEFT_OFI_PROBE_TIMEOUT=20s
    suite weft-test-conformance ofi_notifies
    suite weft-test-api notifications_wait_for_a_target a_notification_outlives '~notification'
    # Libfabric 2 starts sooner, but needs a setting under which those tests stall: see
    # docs/transports.md.
    if [[ -e $TEST_LIBFABRIC_2 ]]; then
        use_libfabric_2
        export FI_OFI_RXM_USE_SRX=1
    fi
    suite weft-test-conformance ofi_ ^fails_only_the_accesses ^ofi_notifies
    echo "ok 0 - ofi_fails_only_the_accesses_by_a_withdrawn_key # SKIP rxm drops the connection"
    core_api ^after_fork ^notifications_wait_for_a_target ^a_notification_outlives
    echo "ok 0 - after_fork # SKIP the verbs provider is of no use in a forked child"
    ! built_with VERBS || suite weft-test-verbs over_ofi
    exit
fi

vm=$TEST_SOURCE_DIR/contrib/rdma-vm
why_not=$("$vm" --prepare 2>&1) || skip_all "${why_not//$'\n'/ }"
[[ -v TEST_WHOLE ]] && seconds=3600 || seconds=1200
RDMA_VM_CPUS=${RDMA_VM_CPUS:-1} RDMA_VM_TIMEOUT=${RDMA_VM_TIMEOUT:-$seconds} "$vm" env TEST_SOURCE_DIR="$TEST_SOURCE_DIR" \
    TEST_BUILD_DIR="$TEST_BUILD_DIR" TEST_LIBFABRIC_2="$TEST_LIBFABRIC_2" ${TEST_WHOLE+TEST_WHOLE=1} \
    bash "$TEST_SOURCE_DIR/test/ofi/over-verbs.sh" --in-guest | joined
