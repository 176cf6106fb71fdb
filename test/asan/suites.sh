#!/usr/bin/env bash
# Runs the suites under AddressSanitizer, UBSan and LeakSanitizer. Arguments choose among the groups
# at the end. The tests that are costly in such a build run only if TEST_WHOLE is set.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/asan/common.sh"

double=$TEST_BUILD_DIR/test/cuda/double/.libs
built_with CUDA || double=
has_ofi=$(built_with OFI && echo yes)
unset WEFT_TRANSPORTS CUDA_VISIBLE_DEVICES
export TEST_BUILD_DIR=$checked WEFT_MODULE_PATH=$checked/module/.libs TEST_BRIEF=1
export CK_TIMEOUT_MULTIPLIER=${CK_TIMEOUT_MULTIPLIER:-6}
# Into files, so that a report counts even if its process was meant to die.
export ASAN_OPTIONS="log_path=$scratch/report:allocator_may_return_null=1:${ASAN_OPTIONS:-}"

# These count mappings or resident memory, which the sanitizer's allocator adds to; or fork amid
# threads or enter a PID namespace, where leaks cannot be told; or would take minutes.
unfit=(^leaves_the_process ^leave_nothing ^memory_does_not ^next_to_nothing ^fork ^containers
    ^4_gib ^flood ^neither_allocates)

take_reports() {
    cat "$scratch"/report.* 2>/dev/null | sed -n -E '/ERROR: |runtime error: /,$p'
    rm -f "$scratch"/report.*
}

# run LABEL SUITE PATTERN... [-- PATTERN...]: TEST_WHOLE drops the patterns after the dashes.
run() {
    local patterns=" ${*:3}" reports
    [[ ! -v TEST_WHOLE ]] || patterns=${patterns%% -- *}
    read -r -a words <<<"${patterns/ -- / }"
    suite "weft-test-$2" "${unfit[@]}" "${words[@]}" |
        sed -u -E "s/^((not )?ok [0-9]+ -) /\\1 $1: /"
    reports=$(take_reports)
    if [[ -n $reports ]]; then
        echo "not ok 0 - $1: the sanitizers report nothing"
        head -n 60 <<<"$reports" | sed 's/^/# /'
    else
        echo "ok 0 - $1: the sanitizers report nothing"
    fi
}

# planted TEST REPORT
planted() {
    if ! "$checked/test/weft-test-planted" "$1" >/dev/null && [[ $(take_reports) == *"$2"* ]]; then
        echo "ok 0 - a planted fault is reported: $1"
    else
        echo "not ok 0 - a planted fault is reported: $1"
    fi
}

group_planted() {
    planted overflow heap-buffer-overflow
    planted undefined 'runtime error: negation'
    planted leak 'detected memory leaks'
}

group_parts() {
    run unit unit -- ^address_ ^agrees_with_a_search ^random_pieces ^half_a_million ^rounding_mode
    # hwloc's own reader of XML leaks when it fails.
    run topology topology ^refused_without_libxml
    run topology topology-api
    run conformance conformance ^gpu ^cuda ^ofi ^verbs -- ^delivers_messages
    run message message ^gpu_ -- ^fuzzed
    run limits limits -- ^for_ever ^64_mib
}

group_api() {
    run api api ^gpu -- ^eight_ranks ^a_stopped ^in_the_middle_of_a_message ^threads_ ^wakes_a_sender \
        ^by_each_protocol ^different_calibrations ^refuses_the_copy_later ^an_injected_message \
        ^no_wake_up ^passers_by
    WEFT_TRANSPORTS=tcp run tcp api ^gpu -- all_sizes_between a_batch_mixes death_in_the_middle \
        messages_of_any_size_and_kind_between
    run network network -- ^timeout ^never_answers ^full_buffers ^descriptor_limit ^connect_at_once
}

group_above() {
    run collective collective ^gpu -- among_3 disagree a_dead_ aggregator
    run channel channel ^gpu_ -- _on_mixed
    run nccl nccl
}

group_cuda() {
    if [[ -z $double ]]; then
        echo "ok 0 - the CUDA module # SKIP this build has no CUDA"
        return
    fi
    local -x LD_LIBRARY_PATH=$double
    # The double does not free the streams of a context that is reset.
    run cuda cuda ^without_a_driver ^a_reset_gpu -- ^sizes_around ^any_number_of_helpers
    run "GPU memory" api ${TEST_WHOLE+gpu_} -- gpu_death_scenarios gpu_region_scenarios \
        gpu_a_batch_mixes gpu_a_threshold gpu_a_worker_closes gpu_a_long_put gpu_atomics_reach
}

group_libfabric() {
    if [[ -z $has_ofi ]]; then
        echo "ok 0 - the ofi module and the provider # SKIP this build has no libfabric"
        return
    fi
    FI_PROVIDER_PATH=$checked/provider/.libs FI_PROVIDER=weft WEFT_LOG=off \
        run provider provider ^gpu_ -- ^injected_messages_leave
    WEFT_TRANSPORTS=ofi WEFT_OFI_PROVIDER=tcp WEFT_OFI_PROBE_TIMEOUT=20s \
        run ofi api ^gpu -- a_batch_mixes messages_cross_in_both a_stale_key
}

(($# > 0)) || set -- planted parts api above cuda libfabric
for group in "$@"; do
    "group_$group" || echo "not ok 0 - the group $group runs"
done | joined
