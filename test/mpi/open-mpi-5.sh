#!/usr/bin/env bash
# Open MPI 5 on Weft.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/mpi/common.sh"

[[ $TEST_MPI_NETWORK == own ]] ||
    skip_all "Open MPI 5's launcher does not keep to loopback, and no network namespace can be made"
prefix=${TEST_OPEN_MPI_5:-$XDG_CACHE_HOME/weft/openmpi-5}
use_mpi "$prefix/bin/mpirun" "$prefix/bin/mpicc" --map-by :oversubscribe --bind-to none

for_each_layout windows_are_native "messages, collectives and windows" \
    point-to-point datatypes collectives windows last-words
for_each_layout passes "MPI_THREAD_MULTIPLE" threads windows
check "a killed rank fails its peer's calls" survives_a_kill --enable-recovery
common_checks
finish
