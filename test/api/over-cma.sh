#!/bin/bash
# The API's tests of put and get on host memory, with cma alone. It carries no messages.
export WEFT_TRANSPORTS=cma WEFT_CMA_PERMIT_PEERS=y
exec "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" ^gpu all_sizes a_batch_mixes a_fence_orders \
    injected_source a_bad_key a_stale_key rights_are_kept deregistration death_in_the_middle_of_transfers \
    death_fails_each after_fork "$@"
