#!/usr/bin/env bash
# weft-mpirun, with a double for the launcher.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

if ! built_with OFI; then
    echo "1..0 # SKIP the provider is not built"
    exit 0
fi
unset FI_PROVIDER FI_PROVIDER_PATH
export HOME=$scratch
PATH=$scratch:$TEST_BUILD_DIR:$PATH

# launcher_is VERSION [SCRIPT]
launcher_is() {
    # shellcheck disable=SC2016 # The double expands it.
    printf '%s\n' '#!/bin/sh' "[ \"\$1\" != --version ] || exec echo '$1'" \
        "${2:-echo >>\"\$FI_WEFT_RECEIPT\"}" >mpirun
    chmod +x mpirun
}

recognises_each_mpi() {
    launcher_is 'mpirun (Open MPI) 4.1.6'
    contains "$(weft-mpirun --show)" "OMPI_MCA_mtl_ofi_provider_include=weft"
    launcher_is 'mpiexec (OpenRTE) 4.1.4'
    contains "$(weft-mpirun --show)" "OMPI_MCA_osc=pt2pt"
    launcher_is 'mpirun (Open MPI) 5.0.11'
    contains "$(weft-mpirun --show)" "OMPI_MCA_opal_common_ofi_provider_include=weft"
    launcher_is 'HYDRA build details: --with-device=ch4:ucx,ofi'
    contains "$(weft-mpirun --show)" "MPIR_CVAR_NOLOCAL=1"
    contains "$(FI_PROVIDER=efa weft-mpirun --show)" "FI_PROVIDER=weft "
    contains "$(FI_PROVIDER=tcp,weft weft-mpirun --show)" "FI_PROVIDER=tcp,weft "
}

refuses_what_cannot_run_on_weft() {
    launcher_is 'HYDRA build details: --with-device=ch4:ucx --with-ofi'
    exits_with 1 weft-mpirun -n 2 program
    contains "$stderr" "it was built with --with-device=ch4:ucx,"
    launcher_is 'Some other MPI 3'
    exits_with 1 weft-mpirun -n 2 program
    contains "$stderr" "its --version says: Some other MPI 3"
    exits_with 1 weft-mpirun --launcher ./absent -n 2 program
    contains "$stderr" "there is no program ./absent"
    exits_with 2 weft-mpirun
    exits_with 2 weft-mpirun --launcher
    contains "$(weft-mpirun --help)" --show
    contains "$(weft-mpirun --launcher ./absent --help)" --show
    equal "$(weft-mpirun --version)" "weft-mpirun $(configured PACKAGE_VERSION)"
    launcher_is HYDRA
    exits_with 1 sh -c 'weft-mpirun --show >/dev/full'
    contains "$stderr" "cannot write to standard output"
}

shows_a_line_that_does_the_same() {
    local line awkward="it's a \$b"
    # shellcheck disable=SC2016 # The double expands it.
    launcher_is 'mpirun (Open MPI) 4.1.6' 'printf "[%s]" "$WEFT_CONFIG_FILE" "$FI_PROVIDER" "$@"'
    line=$(WEFT_CONFIG_FILE=$awkward WEFT_SECRET=hush FI_PROVIDER=tcp weft-mpirun --show -n 2 "$awkward" '')
    [[ $line != *hush* ]] || fail "the secret is in $line"
    exits_with 0 sh -c "$line"
    contains "$stdout" "[$awkward][weft,tcp][-x][FI_PROVIDER_PATH]"
    contains "$stdout" "[-x][WEFT_CONFIG_FILE]"
    contains "$stdout" "[-n][2][$awkward][]"
    equal "$(FI_PROVIDER_PATH=/other sh -c "$(FI_PROVIDER_PATH=/other weft-mpirun --show); printenv FI_PROVIDER_PATH")" \
        "$(realpath "$TEST_BUILD_DIR")/provider/.libs:/other"
}

passes_input_and_status_through() {
    # shellcheck disable=SC2016 # The double expands it.
    launcher_is HYDRA 'echo >>"$FI_WEFT_RECEIPT"; cat; exit 7'
    exits_with 7 weft-mpirun program <<<"for the first rank"
    equal "$stdout|$stderr" "for the first rank|"
    launcher_is HYDRA 'exit 0'
    exits_with 0 weft-mpirun program
    contains "$stderr" "Weft was not selected"
    equal "$(find . -name '.weft-mpirun-*')" ""
}

passes_signals_on() {
    local job status=0
    # shellcheck disable=SC2016 # The double expands it.
    launcher_is HYDRA 'trap "exit 5" TERM; echo ready; for _ in $(seq 300); do sleep 0.1; done'
    rm -f output
    weft-mpirun program >output 2>&1 &
    job=$!
    await_line output ready
    kill -TERM "$job"
    wait "$job" || status=$?
    equal "$status $(<output)" "5 ready"
}

check "it recognises each MPI" recognises_each_mpi
check "it refuses what cannot run on Weft, and wrong flags" refuses_what_cannot_run_on_weft
check "--show prints a line that does the same, without the secret" shows_a_line_that_does_the_same
check "it passes input and status through, and tells if Weft was not selected" \
    passes_input_and_status_through
check "it passes signals on" passes_signals_on
finish
