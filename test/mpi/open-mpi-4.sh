#!/usr/bin/env bash
# Debian's Open MPI 4.1 on Weft, with the programs that Debian builds on it.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/mpi/common.sh"

use_mpi mpirun.openmpi mpicc.openmpi --oversubscribe --bind-to none

# on_either TRANSPORT COMMAND...: runs a program of two ranks, and checks that Weft carried its data.
on_either() {
    [[ $1 == shm ]] || export WEFT_TRANSPORTS=self,$1
    WEFT_STATS=y exits_with 0 on_weft 2 "${@:2}"
    at_least "$(carried "$1" send)" 1000000
}

netpipe_finds_no_damage() {
    need_program NPopenmpi
    on_either "$1" NPopenmpi -i -n 5 -u 4194304 -o netpipe.out
    at_least "$(grep -c 'Integrity check passed' <<<"$stdout$stderr")" 38
    equal "$(grep -c -i 'failed' <<<"$stdout$stderr" || true)" 0
}

hpcc_succeeds() {
    need_program hpcc
    # Of each line it reads only the beginning.
    printf '%s\n' '' '' HPL.out 8 1 400 1 40 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
        '' 0 0 0 0 >hpccinf.txt
    rm -f hpccoutf.txt
    on_either "$1" hpcc
    contains "$(<hpccoutf.txt)" Success=1
    equal "$(grep -c -E 'FAILED|^MPIRandomAccess(_LCG)?_Errors=[^0]' hpccoutf.txt || true)" 0
}

thermodynamics() { sed -n '/^ *Step /,/^Loop time/p' <<<"$stdout" | sed '$d'; }

lammps_agrees_with_open_mpis_own_transport() {
    local expected
    need_program lmp
    printf '%s\n' 'lattice fcc 0.8442' 'region box block 0 8 0 8 0 8' 'create_box 1 box' \
        'create_atoms 1 box' 'mass 1 1.0' 'velocity all create 3.0 4711 loop geom' \
        'pair_style lj/cut 2.5' 'pair_coeff 1 1 1.0 1.0' 'fix 1 all nve' 'thermo 20' \
        'thermo_modify format float %.15g' 'run 200' >melt.in
    export OMP_NUM_THREADS=1
    exits_with 0 timeout -k 5 "$patience" "$launcher" "${launcher_arguments[@]}" --mca pml ob1 \
        --mca btl self,vader -n 2 lmp -log none -in melt.in
    expected=$(thermodynamics)
    equal "$(wc -l <<<"$expected")" 12
    on_either "$1" lmp -log none -in melt.in
    equal "$(thermodynamics)" "$expected"
}

tells_when_weft_is_passed_over() {
    exits_with 0 on_weft 2 --mca pml ob1 --mca btl self,vader "$program" datatypes
    contains "$stderr" "Weft was not selected"
}

# The launcher's daemon on another "host" starts with an empty environment.
settings_reach_ranks_on_other_hosts() {
    # shellcheck disable=SC2016 # The agent expands it.
    printf '%s\n' '#!/bin/sh' 'shift' 'exec env -i PATH="$PATH" TMPDIR="$TMPDIR" sh -c "$*"' >agent
    chmod +x agent
    WEFT_SPIN_TIME='7 us' exits_with 0 on_weft 1 --mca plm_rsh_agent "$PWD/agent" --host elsewhere \
        printenv WEFT_SPIN_TIME OMPI_MCA_pml : -n 1 --host elsewhere printenv WEFT_SPIN_TIME OMPI_MCA_mtl
    equal "$(sort <<<"$stdout" | paste -s -d ,)" "7 us,7 us,cm,ofi"
}

for_each_layout passes "messages, collectives and windows" \
    point-to-point datatypes collectives windows last-words
check_threads datatypes
check "a killed rank fails its peer's calls" survives_a_kill --enable-recovery
check_ofi
check_gpus
check "weft-mpirun tells when an argument passes Weft over" tells_when_weft_is_passed_over
check "weft-mpirun passes settings to each program on other hosts" settings_reach_ranks_on_other_hosts

for transport in shm $(! wants_all || echo tcp); do
    check "NetPIPE's integrity mode passes over $transport" netpipe_finds_no_damage "$transport"
    if wants_all; then
        check "HPCC succeeds over $transport" hpcc_succeeds "$transport"
        check "LAMMPS gives the same output over $transport" \
            lammps_agrees_with_open_mpis_own_transport "$transport"
    else
        check "HPCC and LAMMPS" skip "they run with TEST_MPI_ALL=y"
    fi
done
finish
