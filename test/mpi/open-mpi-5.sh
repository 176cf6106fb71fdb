#!/usr/bin/env bash
# Open MPI 5 on Weft.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/mpi/common.sh"

[[ $TEST_MPI_NETWORK == own ]] ||
    skip_all "Open MPI 5's launcher does not keep to loopback, and no network namespace can be made"
prefix=${TEST_OPEN_MPI_5:-$XDG_CACHE_HOME/weft/openmpi-5}
use_mpi "$prefix/bin/mpirun" "$prefix/bin/mpicc" --map-by :oversubscribe --bind-to none

# Open MPI leaves GPU buffers to a provider that has FI_HMEM, and otherwise copies them to the host.
its_cuda_support_uses_fi_hmem() {
    use_the_drivers_double
    [[ -e $prefix/lib/openmpi/mca_accelerator_cuda.so ]] || skip "this Open MPI has no CUDA support"
    $(configured CC) -shared -fPIC -o extras.so "$TEST_SOURCE_DIR/test/mpi/driver_extras.c" \
        "$TEST_BUILD_DIR/test/cuda/double/.libs/libcuda.so.1"
    launcher_arguments+=(-x LD_PRELOAD="$PWD/extras.so" --mca opal_cuda_support 1
        --mca accelerator cuda)
    passes 2 shm halo gpu-datatypes
    contains "$stdout" "passed a_column_of_a_gpu_matrix"
    at_least "$(carried cuda_ipc 'read|write')" 1000000
}

for_each_layout windows_are_native "messages, collectives and windows" \
    point-to-point datatypes collectives windows last-words
check_threads windows
check "a killed rank fails its peer's calls" survives_a_kill --enable-recovery
if wants_all; then
    check_ofi
    check_gpus
fi
check "its CUDA support hands GPU buffers over through FI_HMEM" its_cuda_support_uses_fi_hmem
finish
