#!/usr/bin/env bash
# MPICH 5 on Weft.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/mpi/common.sh"

prefix=${TEST_MPICH:-$XDG_CACHE_HOME/weft/mpich-5}
use_mpi "$prefix/bin/mpiexec" "$prefix/bin/mpicc" -launcher fork -hosts 127.0.0.1 -iface lo

with_its_own_keys() {
    export MPIR_CVAR_CH4_OFI_ENABLE_MR_{PROV_KEY,VIRT_ADDRESS,ALLOCATED}=0
    export WEFT_LOG=error # cma warns that it cannot read a region that spans all memory.
    windows_are_native 2 shm windows
}

for_each_layout windows_are_native "messages, collectives and windows" \
    point-to-point datatypes collectives windows last-words
check_threads windows
check "windows work with MPICH's own keys, and with offsets" with_its_own_keys
check "a killed rank fails its peer's calls" survives_a_kill -disable-auto-cleanup
check_ofi
check_gpus
finish
