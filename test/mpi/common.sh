# shellcheck shell=bash
# What the tests of each MPI share. A script sources this, calls use_mpi, and then its checks.
#
# TEST_MPI_ALL=y runs every combination of ranks and transport, and the long programs.

# Launchers listen on every interface, and Open MPI 5's wants one besides loopback. So the script
# moves into a network namespace, whose only other link leads back into it.
if [[ -z ${TEST_MPI_NETWORK-} ]]; then
    export TEST_MPI_NETWORK=host
    network='ip link set lo up && ip link add near type veth peer name far &&
        ip address add 192.0.2.1/24 dev near && ip link set near up && ip link set far up'
    if PATH=$PATH:/usr/sbin:/sbin unshare -r -n sh -c "$network" 2>/dev/null; then
        TEST_MPI_NETWORK=own PATH=$PATH:/usr/sbin:/sbin exec unshare -r -n \
            sh -c "$network"' && exec bash "$@"' sh "$0" "$@"
    fi
fi

# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

skip_all() {
    echo "1..0 # SKIP $*"
    exit 0
}

built_with OFI || skip_all "the provider is not built"

unset FI_PROVIDER FI_PROVIDER_PATH WEFT_TRANSPORTS
export WEFT_TCP_INTERFACES=lo WEFT_MODULE_PATH=$TEST_BUILD_DIR/module/.libs
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_oob_tcp_if_include=lo
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
export HOME=$scratch TMPDIR=$scratch

weft_mpirun=$TEST_BUILD_DIR/weft-mpirun
program=$scratch/mpi-test
patience=120

wants_all() { [[ ${TEST_MPI_ALL-} == y ]]; }

# use_mpi LAUNCHER COMPILER LAUNCHER-ARGUMENT...
use_mpi() {
    local cc
    if ! command -v "$1" >/dev/null || ! command -v "$2" >/dev/null; then
        skip_all "$1 or $2 is missing (contrib/dev test installs the MPIs)"
    fi
    launcher=$1
    launcher_arguments=("${@:3}")
    cc=$(configured CC)
    check "the test program compiles" env OMPI_CC="$cc" MPICH_CC="$cc" "$2" -O1 -Wall -Werror \
        -o "$program" "$TEST_SOURCE_DIR"/test/mpi/program/*.c -pthread -ldl \
        -Wl,-rpath,"$(dirname "$(command -v "$2")")/../lib"
}

# on_weft RANKS COMMAND...
on_weft() {
    timeout -k 5 "$patience" "$weft_mpirun" --launcher "$launcher" "${launcher_arguments[@]}" -n "$@"
}

# carried TRANSPORT OPERATIONS: the bytes that the counters of all ranks show, in $stderr.
carried() {
    grep -E "^weft stats: .*operation=($2) .*transport=($1) " <<<"$stderr" |
        awk -F bytes= '{ sum += $2 } END { printf "%.0f\n", sum }'
}

at_least() { (($1 >= $2)) || fail "$1 is less than $2, in: $stderr"; }

# passes RANKS TRANSPORT PART...: the transport is one that WEFT_TRANSPORTS leaves as the best.
passes() {
    local ranks=$1 transport=$2 parts=" ${*:3} " name
    [[ $transport == shm ]] || export WEFT_TRANSPORTS=self,$transport
    WEFT_STATS=y exits_with 0 on_weft "$ranks" "$program" "${@:3}"
    for name in point-to-point:communicators_keep_apart datatypes:structs \
        collectives:on_parts_of_the_world windows:a_window_that_mpi_allocates \
        threads:threads_exchange_at_once halo:between_gpu_and_host_buffers; do
        [[ $parts != *" ${name%:*} "* ]] || contains "$stdout" "passed ${name#*:}"
    done
    equal "$(grep -o finalized <<<"$stdout" | wc -l)" "$ranks"
    equal "$(grep -v '^weft stats: ' <<<"$stderr" | grep -i weft || true)" ""
    equal "$(grep -o '^weft stats: pid=[0-9]*' <<<"$stderr" | sort -u | wc -l)" "$ranks"
    # In every_mode alone, each rank sends 12 times 2.5 MB to another. Any other part sends 1 MB.
    if [[ $parts == *" point-to-point "* ]]; then
        at_least "$(carried "$transport" 'send|get')" $((ranks * 30000000))
    else
        at_least "$(carried "$transport|cma" 'send|put|get')" $((ranks * 1000000))
    fi
    [[ $transport == shm ]] || equal "$(carried 'shm|cma' '[a-z]*')" 0
}

# windows_are_native RANKS TRANSPORT PART...
windows_are_native() {
    passes "$@"
    at_least "$(carried "$2|cma" put)" $(($1 * 1000000))
    at_least "$(carried "$2|cma" get)" $(($1 * 1000000))
    at_least "$(carried "$2" am)" 1000
}

# for_each_layout CHECK NAME PART...: by default, each number of ranks and each transport once.
for_each_layout() {
    local layout layouts=("2 shm" "4 tcp")
    ! wants_all || layouts+=("4 shm" "2 tcp")
    for layout in "${layouts[@]}"; do
        check "$2, on ${layout% *} ranks over ${layout#* }" "$1" "${layout% *}" "${layout#* }" "${@:3}"
    done
}

over_ofi() {
    export WEFT_OFI_PROVIDER=tcp
    passes 2 ofi point-to-point windows
}

over_the_stand_in_for_efa() {
    export FI_PROVIDER_PATH=$TEST_BUILD_DIR/test/ofi/checker/.libs
    export WEFT_OFI_PROVIDER=efa WEFT_OFI_FABRIC=efa-direct
    [[ -e $FI_PROVIDER_PATH/libchecker-fi.so ]] || skip "the stand-in is not built"
    passes 2 ofi point-to-point windows
}

halo_on_the_double() {
    use_the_drivers_double
    passes 2 shm halo
    at_least "$(carried cuda_ipc 'read|write')" 1000000
}

halo_on_a_gpu() {
    need_gpu
    passes 2 shm halo
}

# survives_a_kill LAUNCHER-ARGUMENT...: with those, and with a shell that outlives each rank, the
# launcher does not end the job by itself.
survives_a_kill() {
    local transports
    launcher_arguments+=("$@")
    for transports in all self,tcp; do
        # The ranks write to the file themselves: a launcher drops their last words as it aborts.
        : >output
        # shellcheck disable=SC2016 # The rank's shell expands it.
        WEFT_TRANSPORTS=$transports patience=30 on_weft 2 \
            sh -c '"$0" killed-peer >>"$1" 2>&1 || sleep 2' "$program" "$PWD/output" \
            >>output 2>&1 || true
        # MPICH ends the process for any error entry, whatever the error handler.
        grep -E 'the receive failed and the send failed|MPI_Wait\(.*\) failed' output ||
            fail "$(<output)"
        contains "$(<output)" "weft provider: lost peer"
    done
}

check_threads() {
    if wants_all; then
        for_each_layout passes MPI_THREAD_MULTIPLE threads "$@"
    else
        check "MPI_THREAD_MULTIPLE, on 2 ranks over shm" passes 2 shm threads "$@"
    fi
}

check_ofi() {
    check "it runs over Weft's ofi transport" over_ofi
    check "it runs over Weft's ofi transport and the stand-in for EFA" over_the_stand_in_for_efa
}

check_gpus() {
    check "a halo exchange works on the memory of the driver's double" halo_on_the_double
    check "a halo exchange works on a GPU" halo_on_a_gpu
}
