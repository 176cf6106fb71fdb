#!/usr/bin/env bash
# weft-info --check on this machine, and with things broken.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

run=(timeout 300 "$TEST_BUILD_DIR/weft-info" --check)

# found SUBJECT: the verdicts and texts about it in the JSON of $stdout.
found() {
    python3 -c '
import json, sys
for row in map(json.loads, sys.stdin):
    if row["subject"].split("/")[0] == sys.argv[1]:
        print(row["verdict"] + ": " + row["text"])' "$1" <<<"$stdout"
}

# with_fault FAULT STATUS: a fault of perf/faults.cpp.
with_fault() {
    exits_with "$2" env TEST_FAULT="$1" LD_PRELOAD="$TEST_BUILD_DIR/test/tool/perf/.libs/faults.so" \
        "${run[@]}" --json
}

each_transport_moves_data() {
    WEFT_TRANSPORTS=self,shm,tcp exits_with 0 "${run[@]}" --json
    equal "$(found self)" "ok: moved verified data from host to host memory, within a process"
    equal "$(found shm)" "ok: moved verified data from host to shared memory, between two processes"
    equal "$(found tcp)" "ok: moved verified data from host to host memory, between two processes"
    contains "$(found cma)" "note: left out by WEFT_TRANSPORTS"
    equal "$stderr" ""
}

gpu_transports_move_gpu_memory() {
    use_the_drivers_double
    WEFT_TRANSPORTS=shm,cuda_copy,cuda_ipc exits_with 0 "${run[@]}" --json
    equal "$(found cuda_copy)" "ok: moved verified data from cuda to cuda memory, within a process"
    equal "$(found cuda_ipc)" "ok: moved verified data from cuda to cuda memory, between two processes"
    equal "$(found GPUs)" ""
}

a_driver_older_than_the_toolkit_is_a_warning() {
    use_the_drivers_double
    CUDA_DOUBLE_PREDATES_TOOLKIT=1 WEFT_TRANSPORTS=shm,cuda_ipc exits_with 0 "${run[@]}" --json
    [[ $(found cuda_ipc) == "warning: moved verified data"*"the driver as new as the toolkit"* ]]
}

a_lack_of_gpudirect_is_told() {
    use_the_drivers_double
    built_with OFI || skip "the ofi module is not built"
    export WEFT_TRANSPORTS=ofi,cuda_copy WEFT_OFI_PROBE_TIMEOUT=20s
    WEFT_OFI_PROVIDER=tcp exits_with 0 "${run[@]}" --json
    contains "$(found ofi)" "note: it offers no GPUDirect RDMA"
    FI_PROVIDER_PATH=$TEST_BUILD_DIR/test/ofi/checker/.libs WEFT_OFI_PROVIDER=efa WEFT_GDR_LEVEL=LOC \
        exits_with 0 "${run[@]}" --json
    [[ $(found ofi) == *"warning: "*WEFT_GDR_LEVEL* ]]
}

a_module_of_another_release_is_refused() {
    mkdir other
    echo 'unsigned info[16] = {999}; void* weft_module_info(void) { return info; }' |
        $(configured CC) -x c -shared -fPIC -o other/libweft-future.so -
    WEFT_TRANSPORTS=shm WEFT_MODULE_PATH=other exits_with 0 "${run[@]}" --json
    contains "$(found future)" "built for version 999 of the module interface"
}

gpus_out_of_reach_are_a_warning() {
    WEFT_TOPOLOGY_FILE=$TEST_SOURCE_DIR/test/topology/machines/pci-8gpu.xml WEFT_TRANSPORTS=shm \
        exits_with 0 "${run[@]}" --json
    contains "$(found GPUs)" "warning: this machine has 8, and no transport reaches them"
}

denied_cma_is_a_warning() {
    WEFT_TRANSPORTS=shm,cma with_fault untraceable 0
    contains "$(found cma)" "warning: this process may not trace the peer ("
}

wrong_data_fails_and_the_rest_goes_on() {
    WEFT_TRANSPORTS=self,shm with_fault short 1
    contains "$(found self)" "failure: wrong data"
    contains "$(found shm)" "failure: in the peer process: wrong data"
}

a_crash_is_a_failure() {
    WEFT_TRANSPORTS=shm with_fault fatal 1
    contains "$(found shm)" "failure: its process was killed"
}

limits_modules_and_settings_get_advice() {
    mkdir modules
    echo "no library" >modules/libweft-broken.so
    ulimit -S -n 200
    WEFT_TRANSPORTS=shm WEFT_STRIKT=y WEFT_MODULE_PATH=modules exits_with 0 "${run[@]}" --json
    contains "$(found descriptors)" "warning: a process may have 200 open"
    contains "$(found broken)" "warning: cannot load modules/libweft-broken.so"
    contains "$(found start-up)" "WEFT_STRIKT"
}

a_bad_setting_fails_once() {
    WEFT_STRICT=perhaps exits_with 1 "${run[@]}"
    equal "$(grep -c WEFT_STRICT <<<"$stdout")" 1
    contains "$stdout" "Failures: 1. Warnings: 0."
    exits_with 2 "${run[@]}" --topology
}

for name in each_transport_moves_data gpu_transports_move_gpu_memory \
    a_driver_older_than_the_toolkit_is_a_warning a_lack_of_gpudirect_is_told \
    a_module_of_another_release_is_refused gpus_out_of_reach_are_a_warning denied_cma_is_a_warning wrong_data_fails_and_the_rest_goes_on \
    a_crash_is_a_failure limits_modules_and_settings_get_advice a_bad_setting_fails_once; do
    check "${name//_/ }" "$name"
done
finish
