#!/usr/bin/env bash
# weft-info --calibrate and --audit, as a user runs them. No test depends on how fast a path is.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

(($(nproc) > 1)) || skip_all "timing needs two CPUs"
unset WEFT_CALIBRATION
export XDG_CACHE_HOME=$scratch/cache WEFT_SECRET=a-secret-for-this-test

info() { timeout 300 "$TEST_BUILD_DIR/weft-info" "$@"; }

# over_rows EXPRESSION: its value in Python, where `rows` are the JSON lines of the input.
over_rows() { python3 -c "import json, sys; rows = list(map(json.loads, sys.stdin)); print($1)"; }

is_measured() { info --explain "$@" --json | over_rows "rows[0]['measured']"; }

later_programs_choose_what_was_fastest() {
    local operation size
    equal "$(is_measured send)" False
    exits_with 0 info --calibrate --time 1s --json
    contains "$stderr" "Timing "
    [[ -f $(over_rows "rows[0]['file']" <<<"$stdout") ]]
    for operation in send put get; do
        equal "$(is_measured "$operation") $(is_measured "$operation" --mem shared)" "True True"
    done
    for size in 8192 65536; do
        equal "$(info --explain send --stream --size "$size" --json | over_rows "rows[0]['protocol']")" \
            "$(over_rows "min((row['interval_us'], row['protocol']) for row in rows
                if (row['op'], row['size']) == ('send', $size)
                and (row['size'], row['protocol']) != (8192, 'pipelined'))[1]" <<<"$stdout")"
    done
    contains "$(info --explain send)" "from this machine's calibration"
    equal "$(WEFT_CALIBRATION=off is_measured send)" False
    equal "$(WEFT_TRANSPORTS=tcp is_measured send)" False
    exits_with 0 "$TEST_BUILD_DIR/weft-perf" tag_bw --size 8,5000,70000,3M --verify --time 1ms
    equal "$stderr" ""
}

paths_on_a_gpu_are_timed() {
    local operation
    "$1"
    export WEFT_CALIBRATION=gpu
    rm -f gpu
    exits_with 0 info --calibrate --time 1ms --json
    [[ $stderr != *"could not be timed"* ]]
    equal "$(over_rows "*sorted({row['protocol'] for row in rows
        if (row['op'], row['remote_memory']) == ('send', 'cuda')})" <<<"$stdout")" \
        "bounce eager pipelined read stream write"
    for operation in send "send --stream" put get; do
        # shellcheck disable=SC2086 # It may have a flag.
        equal "$(is_measured $operation --mem cuda) $(is_measured $operation --mem cuda-vmm)" "True False"
    done
    exits_with 0 "$TEST_BUILD_DIR/weft-perf" tag_bw --mem cuda --size 8,70000,3M --verify --time 1ms
    equal "$stderr" ""
}

# Gives the paths of each situation in a file times by which they win in turn.
let_paths_take_turns() {
    python3 - "$1" <<'END'
import sys
lines, turn = [], 0
for line in open(sys.argv[1]).read().splitlines():
    word = line.split(" ")[0]
    if word in ("weft-calibration", "hardware", "drivers", "situation", "path"):
        lines.append(line.strip())
    if word == "path":
        turn += 1
        for step, size in enumerate((8, 4096, 65536, 1 << 20)):
            time = size * (1 + (step + turn) % 2)
            lines.append(f"{size} {time} {time}")
digest = 0x811C9DC5
for byte in "".join(line + "\n" for line in lines).encode():
    digest = (digest ^ byte) * 0x01000193 % 2**32
print(*lines, f"end {digest:08x}", sep="\n", file=open(sys.argv[1], "w"))
END
}

every_range_of_a_path_is_shown() {
    local size protocol question=(--explain put --mem shared --polled --json)
    export WEFT_CALIBRATION=turns WEFT_TRANSPORTS=shm
    exits_with 0 info --calibrate --time 1ms
    let_paths_take_turns turns
    exits_with 0 info "${question[@]}"
    equal "$(over_rows "[len(row['wins']) for row in rows if row['wins']]" <<<"$stdout")" "[2, 2]"
    over_rows "*(f\"{end} {row['protocol']}\" for row in rows for one in row['wins']
        for end in one.values() if end), sep='\n'" <<<"$stdout" >ends
    while read -r size protocol; do
        equal "$(info "${question[@]}" --size "$size" | over_rows "rows[0]['protocol']")" "$protocol"
    done <ends
}

two_programs_each_save_a_file() {
    export WEFT_TRANSPORTS=tcp
    WEFT_CALIBRATION=there start_server listener.out "$TEST_BUILD_DIR/weft-info" --calibrate \
        --listen 127.0.0.1:0
    WEFT_CALIBRATION=here exits_with 0 info --calibrate --time 1s --connect "$place"
    contains "$stdout" "eager over tcp"
    contains "$stdout" "Saved in here"
    has_ended "$server"
    wait "$server"
    cmp here there
    equal "$(WEFT_CALIBRATION=there is_measured send)" True
}

both_must_have_the_same_task() {
    start_server listener.out "$TEST_BUILD_DIR/weft-info" --audit --listen 127.0.0.1:0
    WEFT_CALIBRATION=missing exits_with 2 info --calibrate --connect "$place"
    [[ $stderr != *"is ignored"* ]]
    contains "$stderr" "the peer is not running weft-info --calibrate"
    has_ended "$server"
}

audit_compares_and_saves_nothing() {
    WEFT_CALIBRATION=audited/ WEFT_TRANSPORTS=shm exits_with 0 info --audit --time 1s --json
    equal "$(over_rows "*sorted({row['op'] for row in rows})" <<<"$stdout")" "get put send"
    equal "$(over_rows "{row['chosen'] for row in rows if (row['op'], row['size']) == ('send', 24)}" \
        <<<"$stdout")" "{'eager over shm'}"
    equal "$(over_rows "all(abs(row['ratio'] * row['fastest_us'] / row['chosen_us'] - 1) < 1e-9
        for row in rows)" <<<"$stdout")" True
    [[ ! -e audited ]]
}

a_bad_place_fails_before_the_timing() {
    echo "not Weft's" >notes
    WEFT_CALIBRATION=notes exits_with 1 info --calibrate
    contains "$stderr" "cannot save the calibration in notes"
    [[ $stderr != *Timing* ]]
    equal "$(<notes)" "not Weft's"
    WEFT_CALIBRATION=notes/file exits_with 1 info --calibrate
    [[ $stderr == *"Not a directory"* && $stderr != *Timing* ]]
}

one_cpu_is_refused() {
    local first
    need_program taskset
    first=$(python3 -c 'import os; print(min(os.sched_getaffinity(0)))')
    exits_with 1 timeout 300 taskset -c "$first" "$TEST_BUILD_DIR/weft-info" --calibrate
    contains "$stderr" "give them two"
}

bad_flags_and_settings_are_named() {
    exits_with 2 info --time 5s
    contains "$stderr" "--time is for --calibrate"
    exits_with 2 info --calibrate --audit
    exits_with 2 info --calibrate --time 0s
    exits_with 2 info --calibrate --time 20
    contains "$stderr" "such as 100ms or 40s"
    exits_with 2 info --explain put --stream
    WEFT_FORCE_TRANSPORT=shm/eth0 exits_with 1 info
    contains "$stderr" "WEFT_FORCE_TRANSPORT=shm/eth0: there is no such"
    WEFT_FORCE_PROTOCOL=fastest exits_with 1 info --calibrate
    equal "$(grep -c WEFT_FORCE_PROTOCOL <<<"$stderr")" 1
}

check "later programs choose what the calibration found fastest" later_programs_choose_what_was_fastest
check "paths on the driver's double are timed" paths_on_a_gpu_are_timed use_the_drivers_double
check "paths on a GPU are timed" paths_on_a_gpu_are_timed need_gpu
check "--explain shows every range in which a path wins" every_range_of_a_path_is_shown
check "--listen and --connect each save a file" two_programs_each_save_a_file
check "both programs must have the same task" both_must_have_the_same_task
check "--audit compares, and saves nothing" audit_compares_and_saves_nothing
check "a place that cannot be written fails before the timing" a_bad_place_fails_before_the_timing
check "one CPU is refused" one_cpu_is_refused
check "bad flags and settings are named" bad_flags_and_settings_are_named
finish
