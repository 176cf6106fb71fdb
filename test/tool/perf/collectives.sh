#!/usr/bin/env bash
# What the tools do for collectives: weft-perf allreduce, weft-aggregator and weft-info --explain.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

aggregator=$TEST_BUILD_DIR/weft-aggregator

any_number_of_ranks_verifies() {
    local ranks
    for ranks in 1 2 3 5; do
        verifies 3 allreduce --ranks $ranks --size 0,8,1000004
        equal "$(column ranks)" "$ranks $ranks $ranks"
    done
}

each_type_and_reduction_verifies() {
    local type reduction
    for type in int8 uint8 int32 uint32 int64 uint64 half bfloat16 float double; do
        for reduction in sum product min max; do
            verifies 1 allreduce --type $type --reduce $reduction --size 40K --window 3
        done
    done
}

gpu_memory_verifies() {
    use_the_drivers_double
    verifies 2 allreduce --mem cuda,host --ranks 3 --size 8,3M
}

bad_flags_are_refused() {
    exits_with 2 perf allreduce --size 6
    contains "$stderr" "no multiple"
    exits_with 2 perf allreduce --type quad
    contains "$stderr" bfloat16
    exits_with 2 perf allreduce --ranks 0
    exits_with 2 "$aggregator"
    contains "$stderr" --listen
    exits_with 1 env -u WEFT_SECRET "$aggregator" --listen 127.0.0.1:0
    contains "$stderr" WEFT_SECRET
}

an_aggregator_serves_until_it_is_told_to_end() {
    local ranks
    export WEFT_SECRET=a-secret-for-this-test WEFT_COLLECTIVE_ALGORITHM=offload
    start_server aggregator.out env WEFT_STATS=y "$aggregator" --listen 127.0.0.1:0
    for ranks in 2 3; do
        WEFT_AGGREGATORS=$place verifies 1 allreduce --ranks $ranks --size 1M
        equal "$(column protocol)" offload
    done
    kill "$server"
    wait "$server"
    contains "$(<aggregator.out)" operation=aggregate
    WEFT_AGGREGATORS=$place exits_with 1 perf allreduce --size 8
    contains "$stderr" "aggregator $place"
}

algorithms_are_explained() {
    exits_with 0 "$TEST_BUILD_DIR/weft-info" --explain allreduce --ranks 3 --size 8
    contains "$(grep -w chosen <<<"$stdout")" doubling
    contains "$stdout" "3 ranks"
    WEFT_COLLECTIVE_ALGORITHM=ring exits_with 0 "$TEST_BUILD_DIR/weft-info" --explain broadcast
    contains "$(grep -w chosen <<<"$stdout")" ring
}

check "allreduce verifies among any number of ranks" any_number_of_ranks_verifies
check "allreduce verifies with each type and reduction" each_type_and_reduction_verifies
check "allreduce verifies on the memory of the driver's double" gpu_memory_verifies
check "bad flags are refused" bad_flags_are_refused
check "an aggregator serves until it is told to end" an_aggregator_serves_until_it_is_told_to_end
check "weft-info explains the choice of algorithm" algorithms_are_explained
finish
