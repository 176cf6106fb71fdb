#!/usr/bin/env bash
# Open MPI on Weft's verbs transport, on Soft-RoCE in the guest, where this script runs again.

# No namespace: the guest has a network of its own, and its first run downloads a kernel.
export TEST_MPI_NETWORK=guest
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/mpi/common.sh"

if [[ ${1-} == --in-guest ]]; then
    launcher=mpirun.openmpi launcher_arguments=(--oversubscribe --bind-to none)
    program=${SCRATCH:?}/mpi-test patience=600
    # Emulation is slow, and slower on a busy host.
    export WEFT_VERBS_PROBE_TIMEOUT=20s WEFT_HANDSHAKE_TIMEOUT=30s FI_PROVIDER=weft
    passes "$2" verbs "${@:3}"
    exit
fi

vm=$TEST_SOURCE_DIR/contrib/rdma-vm
built_with VERBS || skip_all "the verbs module is not built"
why_not=$("$vm" --prepare 2>&1) || skip_all "${why_not//$'\n'/ }"
use_mpi mpirun.openmpi mpicc.openmpi

# in_guest RANKS PART...
in_guest() {
    cd "$TEST_BUILD_DIR"
    RDMA_VM_SCRATCH=$scratch RDMA_VM_TIMEOUT=${RDMA_VM_TIMEOUT:-900} "$vm" env PATH="$PATH" \
        HOME=/run TEST_SOURCE_DIR="$TEST_SOURCE_DIR" TEST_BUILD_DIR="$TEST_BUILD_DIR" \
        bash -e "$TEST_SOURCE_DIR/test/mpi/over-verbs.sh" --in-guest "$@"
}

if wants_all; then
    check "messages, collectives and windows over verbs" in_guest 2 \
        point-to-point datatypes collectives windows
else
    check "datatypes and collectives over verbs" in_guest 2 datatypes collectives
fi
finish
