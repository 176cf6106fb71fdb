#!/usr/bin/env bash
# The shared suites over the checking provider's efa fabric, under the system's libfabric.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

use_checker efa
export CHECKER_SEED=${CHECKER_SEED:-2}
{
    conformance
    core_api ^passers_by # The checker has a socket for each address, and here they all stay.
    on_gpu suite weft-test-conformance ofi_puts_and_gets
    on_gpu suite weft-test-api gpu_each_forced_protocol
    echo "# Without a descriptor to sleep on"
    CHECKER_NO_WAIT_FD=1 suite weft-test-conformance ofi_wakes_a_sleeper ofi_runs_out_of_room
} | joined
