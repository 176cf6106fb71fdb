#!/usr/bin/env bash
# contrib/bench's arithmetic, order and handling of failure, with programs whose figures are fixed;
# and one row with the real programs.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

bench() {
    need_program python3
    python3 "$TEST_SOURCE_DIR/contrib/bench" --json report.json "$@"
}

# report EXPRESSION: its value in Python, where `rows` are those of the JSON report.
report() { python3 -c "import json; rows = json.load(open('report.json'))['rows']; print($1)"; }

# with_doubles STATUS ARGUMENT...
with_doubles() {
    local name
    rm -rf doubles calls
    mkdir doubles
    for name in weft-perf weft-raw-host weft-raw-cuda weft-raw-tcp ucx_perftest; do
        install "$TEST_SOURCE_DIR/test/project/bench_double.py" "doubles/$name"
    done
    exits_with "$1" bench --bin doubles --ucx doubles "${@:2}"
}

takes_medians_in_turning_order() {
    with_doubles 0 --only host-put
    equal "$(cut -d ' ' -f 1 calls | xargs)" \
        "weft ucx raw raw ucx weft weft ucx raw raw ucx weft weft ucx raw"
    equal "$(report "rows[0]['samples']['Weft']")" "[1.0, 900.0, 30.0, 20.0, 40.0]"
    equal "$(report "rows[0]['medians']")" "{'Weft': 30.0, 'UCX': 10.48576, 'Raw': 32.0}"
    # The medians meet the target, but two of the five repeats miss it.
    contains "$(tr -s ' ' <<<"$stdout")" "| 30.0 GB/s | 10.5 GB/s | 32.0 GB/s | 0.938x | 0.9x Raw | unclear |"
    equal "$(report "rows[0]['notes']")" "['Weft was unsteady: 1.00 to 900']"
}

gives_both_the_same_work() {
    with_doubles 0 --only cuda-get-rate --cpus 3,5 --time 1.5s
    contains "$(grep -m 1 ^weft calls)" "get_bw --size=4096 --window=4096 --mem=cuda,cuda --cpus=3,5 --time=1500ms"
    contains "$(grep -m 1 ^ucx calls)" "-t ucp_get -s 4096 -O 4096 -m cuda,cuda"
    contains "$(grep -m 1 ^ucx calls)" "-c 3 127.0.0.1"
    equal "$(report "round(rows[0]['ratio']), rows[0]['result']")" "200 met"
}

keeps_tcp_rows_to_tcp_on_loopback() {
    WEFT_TRANSPORTS=shm UCX_TLS=sm with_doubles 0 --only tcp-get-bw-1m
    contains "$(grep -m 1 ^weft calls)" WEFT_TRANSPORTS=tcp
    contains "$(grep -m 1 ^ucx calls)" "UCX_TLS=tcp UCX_NET_DEVICES=lo UCX_ALLOC_PRIO=heap"
}

keeps_kernel_rows_to_their_paths() {
    WEFT_DEVICE_PATH=auto with_doubles 0 --only kernel-signal-proxy
    contains "$(grep -m 1 ^weft calls)" "device_put_lat --size=0"
    contains "$(grep -m 1 ^weft calls)" WEFT_DEVICE_PATH=proxy
}

wants_latencies_low() {
    with_doubles 0 --only shm-tag-lat-8,cuda-tag-lat-1m
    equal "$(report "[(round(row['ratio'], 2), row['result']) for row in rows]")" \
        "[(0.73, 'met'), (0.73, 'missed')]"
}

compares_a_full_queue_with_one_entry() {
    with_doubles 0 --only 'match-*'
    equal "$(grep -c -w -e --posted=1 calls) $(grep -c -w -e --posted=10000 calls)" "5 5"
    equal "$(report "[(round(row['ratio']), row['result']) for row in rows]")" \
        "[(3, 'missed'), (1, 'met')]"
}

reports_a_miss() {
    with_doubles 0 --only cuda-scatter,pageable-to-cuda
    equal "$(report "[row['result'] for row in rows]")" "['missed', 'missed']"
}

goes_on_after_a_failure() {
    DOUBLE_FAULT=ucx-fails with_doubles 1 --only cuda-put-rate,cuda-scatter
    equal "$(report "[row['result'] for row in rows]")" "['failed', 'missed']"
    contains "$stdout" "UCX failed: ucx_perftest, exit status 3: UCX ERROR no such device"
}

ends_a_run_that_hangs() {
    DOUBLE_FAULT=raw-hangs with_doubles 1 --only pinned-to-cuda --timeout 3s
    contains "$stdout" "Raw failed: weft-raw-cuda did not finish within 3 s"
}

skips_without_a_gpu() {
    DOUBLE_FAULT=no-gpu with_doubles 0 --only 'cuda-*-rate'
    equal "$(report "[row['result'] for row in rows]")" "['skipped', 'skipped']"
    contains "$stdout" "no usable GPU"
}

refuses_bad_flags() {
    exits_with 2 bench --only no-such-row
    contains "$stderr" "no row is named no-such-row"
    exits_with 2 bench --repeats 4
    exits_with 2 bench --time 100
    contains "$stderr" "such as 100ms"
    exits_with 2 bench --timeout 0s
}

plots_a_sweep() {
    DOUBLE_FAULT=no-gpu with_doubles 0 --sweep plots --only cuda-latency
    equal "$(ls plots)" ""
    exits_with 2 bench --sweep plots --only host-put
    contains "$stderr" "no sweep is named host-put"
    with_doubles 0 --sweep plots --only shm-latency --ucx nowhere
    equal "$(report "rows[0]['size'], rows[-1]['size']")" "1 268435456"
    equal "$(python3 -c 'from xml.etree import ElementTree as tree
dots = tree.parse("plots/shm-latency.svg").findall(".//{*}g[@id=\"Weft\"]/{*}circle")
print(len(dots), dots[0].get("cx"), dots[-1].get("cx"), dots[0][0].text)')" \
        "$(report "len(rows), '70.0 610.0 Weft, 1 B: %.4g us' % rows[0]['medians']['Weft']")"
}

runs_the_real_programs() {
    need_tools
    exits_with 0 bench --bin "$TEST_BUILD_DIR" --ucx nowhere --time 1ms \
        --only host-put,tcp-tag-lat-8,tcp-put-bw-1m
    equal "$(report "*(len(row['samples'][name]) for row in rows for name in ('Weft', 'Raw'))")" \
        "5 5 5 5 5 5"
    equal "$(report "*(row['path'].split()[0] for row in rows)")" "shm tcp tcp"
    contains "$stdout" "UCX was skipped: ucx_perftest is not in nowhere"
}

runs_the_scale_rows() {
    need_tools
    exits_with 0 bench --bin "$TEST_BUILD_DIR" --time 1ms --timeout 200s \
        --only scale-start-time,scale-unused-memory,scale-peer-memory,scale-poll
    equal "$(report "*(name for row in rows for name, figure in row['medians'].items() if figure > 0)")" \
        "Weft Weft Weft Weft One"
}

runs_open_mpi_on_weft() {
    need_tools
    need_program mpicc.openmpi
    built_with OFI || skip "the provider is not built"
    exits_with 0 bench --bin "$TEST_BUILD_DIR" --ucx nowhere --time 1ms --only mpi-bw-1m
    equal "$(report "len(rows[0]['samples']['Weft']), rows[0]['path'][:8]")" "5 Open MPI"
    contains "$stdout" "UCX was skipped: ucx_info is not in nowhere"
}

compares_an_allreduce_with_open_mpis() {
    need_tools
    need_program mpicc.openmpi
    exits_with 0 bench --bin "$TEST_BUILD_DIR" --time 1ms --only allreduce-8
    equal "$(report "*(len(rows[0]['samples'][name]) for name in ('Weft', 'Own'))")" "5 5"
}

check "it compares an allreduce with Open MPI's own" compares_an_allreduce_with_open_mpis
check "it takes medians, converts UCX's units and turns the order" takes_medians_in_turning_order
check "it keeps the tcp rows to tcp, on loopback" keeps_tcp_rows_to_tcp_on_loopback
check "it keeps the kernel rows to their paths" keeps_kernel_rows_to_their_paths
check "it wants latencies below their targets" wants_latencies_low
check "it compares a full queue with one entry" compares_a_full_queue_with_one_entry
check "it gives Weft and UCX the same work" gives_both_the_same_work
check "it reports a missed target" reports_a_miss
check "it says why a row failed, and goes on" goes_on_after_a_failure
check "it ends a run that hangs" ends_a_run_that_hangs
check "it skips GPU rows without a GPU" skips_without_a_gpu
check "it plots a sweep" plots_a_sweep
check "it refuses bad flags" refuses_bad_flags
check "it runs weft-perf and the raw loops" runs_the_real_programs
check "it runs the memory and scale rows" runs_the_scale_rows
check "it runs Open MPI on Weft" runs_open_mpi_on_weft
finish
