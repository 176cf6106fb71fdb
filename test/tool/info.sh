#!/usr/bin/env bash
# weft-info as a user meets it: its reports, its JSON and its exit statuses.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

machines=$TEST_SOURCE_DIR/test/topology/machines

info() { "$TEST_BUILD_DIR/weft-info" "$@"; }
on() { WEFT_TOPOLOGY_FILE=$machines/$1.xml info "${@:2}"; }

# pick CONDITION FIELD...: those fields of each JSON line that meets the Python condition.
pick() {
    python3 -c '
import json, sys
for row in map(json.loads, sys.stdin):
    if eval(sys.argv[1], {}, row):
        print(*(row[field] for field in sys.argv[2:]))' "$@"
}

squeezed() { tr -s ' '; }

default_report_shows_transports() {
    exits_with 0 info
    contains "$stdout" "TRANSPORT"
    contains "$stdout" "GB/s"
    equal "$stderr" ""
    equal "$(info --json | pick 'transport == "shm" and "shared" in remote_memory' available)" True
}

excluded_transport_is_missing_with_the_reason() {
    export WEFT_TRANSPORTS=^shm
    contains "$(info | sed -n '/^MISSING/,$p' | grep '^shm')" WEFT_TRANSPORTS
    contains "$(info --json | pick 'transport == "shm" and not available' missing)" WEFT_TRANSPORTS
}

config_shows_values_and_sources() {
    echo WEFT_P2P_LEVEL=PXB >weft.conf
    export WEFT_STRICT=y WEFT_CONFIG_FILE=weft.conf
    contains "$(info --config | squeezed)" "WEFT_STRICT=y (set by the environment; yes/no, default no)"
    equal "$(info --config --json | pick 'name == "WEFT_P2P_LEVEL"' value source default)" \
        "PXB file SYS"
}

settings_page_has_every_setting_and_no_value() {
    local name
    info --config --markdown >page.md
    for name in $(info --config --json | pick True name); do
        contains "$(<page.md)" "| \`$name\` |"
    done
    # Four cells in each row, although choices are written with bars.
    equal "$(sed -n 's/\\|//g; /^|/s/[^|]//gp' page.md | sort -u)" "|||||"
    WEFT_STRICT=y info --config --markdown | cmp - page.md
}

injected_machine_has_its_matrix() {
    equal "$(on pci-8gpu --topology | sed -n '/^DISTANCE/,/mlx5_0/p' | squeezed)" "\
DISTANCE GPU0 GPU1 GPU2 GPU3 GPU4 GPU5 GPU6 GPU7
GPU0 LOC PIX PXB PHB SYS SYS SYS SYS
GPU1 PIX LOC PXB PHB SYS SYS SYS SYS
GPU2 PXB PXB LOC PHB SYS SYS SYS SYS
GPU3 PHB PHB PHB LOC SYS SYS SYS SYS
GPU4 SYS SYS SYS SYS LOC NVL PHB PHB
GPU5 SYS SYS SYS SYS NVL LOC PHB PHB
GPU6 SYS SYS SYS SYS PHB PHB LOC NVL
GPU7 SYS SYS SYS SYS PHB PHB NVL LOC
ib0,mlx5_0 PIX PIX PXB PHB SYS SYS SYS SYS"
}

injected_machine_has_its_tree() {
    exits_with 0 on pci-8gpu --topology
    contains "$stdout" "CPU: Intel, x86_64, 2 packages, 2 NUMA nodes"
    contains "$stdout" $'\n|     |     `- PCI switch '
    contains "$(squeezed <<<"$stdout")" "GPU2 0000:18:00.0 31.5 GB/s NVIDIA A100 80GB PCIe, 80 GiB"
    contains "$(squeezed <<<"$stdout")" "GPU4 0000:83:00.0 1 15.8 GB/s 300 GB/s GPU-0"
}

topology_json_has_cpu_gpus_and_links() {
    on nvswitch-8gpu --topology --json >machine.json
    equal "$(pick 'type == "cpu"' kind numa_nodes <machine.json)" "AMD 4"
    equal "$(pick 'type == "gpu" and index == 7' nvlink_gb_s numa_node <machine.json)" "400.0 3"
    equal "$(pick 'type == "link" and distance == "NVL"' to <machine.json | wc -l)" 56
    equal "$(pick 'type == "node" and kind == "adapter"' name <machine.json | head -n 1)" ib0,mlx5_0
}

dump_can_be_injected() {
    exits_with 0 info --topology --xml here.xml
    equal "$stdout" ""
    equal "$(WEFT_TOPOLOGY_FILE=here.xml info --topology --json)" "$(info --topology --json)"
    on nvswitch-8gpu --topology --xml >there.xml
    equal "$(WEFT_TOPOLOGY_FILE=there.xml info --topology --json)" \
        "$(on nvswitch-8gpu --topology --json)"
}

explain_ranks_every_candidate() {
    exits_with 0 info --explain put --mem host,shared --size 64kb
    contains "$stdout" "put of 64 KiB: host memory here to shared memory"
    contains "$(grep -w chosen <<<"$stdout")" shm
    equal "$stderr" ""

    info --explain GET --mem shared --json >ranking.json
    equal "$(pick chosen op size transport direct note <ranking.json)" "get 1048576 shm True None"
    equal "$(pick 'not chosen and not reason' protocol <ranking.json)" ""
    pick usable predicted_us <ranking.json | sort -g -c
    contains "$(pick 'transport == "self"' usable predicted_us <ranking.json)" "False None"
}

chosen_candidate_wins_at_the_size_asked() {
    local size
    for size in 0 1 4097 16M 1T; do
        equal "$(info --explain put --size $size --json | pick 'chosen and any(map(lambda one, size=size:
            one["from"] <= size and (one["to"] is None or size <= one["to"]), wins))' op)" put
    done
}

transports_setting_changes_the_choice() {
    WEFT_TRANSPORTS=^shm info --explain put --mem shared --json >without.json
    contains "$(pick 'transport == "shm"' reason <without.json)" WEFT_TRANSPORTS
    equal "$(pick 'chosen and transport == "shm"' op <without.json)" ""
    equal "$(WEFT_TRANSPORTS=shm info --explain put --json | pick chosen transport direct)" \
        "shm False"
}

messages_are_explained() {
    local op
    for op in send am; do
        equal "$(info --explain $op --size 8 --json | pick chosen op protocol transport note)" \
            "$op eager shm None"
        equal "$(WEFT_TRANSPORTS=tcp info --explain $op --json | pick chosen transport)" tcp
    done
    WEFT_RNDV_THRESHOLD=1000 info --explain send --size 1K --json >forced.json
    equal "$(pick 'chosen and protocol != "eager" and wins[0]["from"] == 1000' op <forced.json)" send
    # Eager cannot take the size that is asked about, and has its range all the same.
    equal "$(pick 'protocol == "eager" and wins' usable wins <forced.json)" "False [{'from': 0, 'to': 999}]"
    contains "$(WEFT_RNDV_THRESHOLD=1000 info --explain send | squeezed)" "up to 999 B eager shm"
}

atomics_are_explained() {
    equal "$(info --explain atomic --mem shared --json | pick chosen size transport direct)" \
        "8 shm True"
    equal "$(info --explain atomic --size 4 --json | pick chosen size direct)" "4 False"
    refused "4 or 8" --explain atomic --size 1K
}

no_path_is_an_answer_too() {
    WEFT_TRANSPORTS=self exits_with 0 info --explain put
    contains "$stdout" "No path can do this."
    contains "$stdout" WEFT_TRANSPORTS
}

memory_that_cannot_be_had_is_explained_by_kind() {
    CUDA_VISIBLE_DEVICES='' exits_with 0 info --explain put --mem host,cuda
    contains "$stdout" "by kinds of memory alone, since no cuda memory was allocated"
    contains "$stdout" PROTOCOL
    contains "$(CUDA_VISIBLE_DEVICES='' info --explain get --mem pinned --json | pick True note)" \
        "no pinned memory"
}

gpu_memory_is_explained_for_real() {
    use_the_drivers_double
    equal "$(info --explain put --mem cuda --size 1G --json | pick chosen transport note)" \
        "cuda_ipc None"
    WEFT_TRANSPORTS=^cuda_ipc info --explain put --mem cuda --size 1G --json >without.json
    equal "$(pick chosen transport direct <without.json)" "shm False"
    equal "$({ info && info --explain get --mem cuda-vmm,cuda; } | awk 'length > 100')" ""
}

drivers_survey_reaches_the_topology_and_its_dump() {
    use_the_drivers_double
    info --topology --json >live.json
    equal "$(pick 'type == "gpu"' name <live.json | uniq -c | squeezed)" " 4 Test Double"
    equal "$(pick 'type == "link" and distance == "NVL"' to <live.json | xargs)" "GPU1 GPU0"
    info --topology --xml live.xml
    WEFT_TOPOLOGY_FILE=live.xml info --topology --json | cmp - live.json
    equal "$(on pci-8gpu --topology --json | pick 'type == "gpu"' index | wc -l)" 8
}

reports_fit_a_hundred_columns() {
    {
        info
        info --help
        info --config | grep -v '^WEFT_MODULE_PATH='
        on pci-8gpu --topology | sed 1d
        on nvswitch-8gpu --topology | sed 1d
        info --explain put
        info --explain send
        info --explain get --mem cuda-managed,cuda-managed --size 1023K
    } >all.txt
    equal "$(awk 'length > 100' all.txt)" ""
}

help_and_version() {
    exits_with 0 info --help
    contains "$stdout" "weft-info --explain put --mem cuda,cuda"
    contains "$stdout" cuda-pool
    exits_with 0 info --version
    [[ $stdout =~ ^weft-info\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

# refused PART ARGUMENT...
refused() {
    exits_with 2 info "${@:2}"
    contains "$stderr" "$1"
    equal "$stdout" ""
}

usage_errors_exit_with_2() {
    refused --frobnicate --frobnicate
    refused --topology --config --topology
    refused --explain --size 8
    refused --topology --xml
    refused --json --config --markdown --json
    refused --explain --explain
    refused "'fetch' is not an operation" --explain fetch
    refused flush --explain flush
    refused "'4X' is not a size" --explain put --size 4X
    refused "'gpu' is not a kind of memory" --explain put --mem host,gpu
}

errors_exit_with_1_and_are_told_once() {
    WEFT_STRICT=perhaps exits_with 1 info --explain put
    equal "$(grep -c WEFT_STRICT <<<"$stderr")" 1
    exits_with 1 on absent --topology
    contains "$stderr" absent.xml
    contains "$stderr" "No such file"
    exits_with 1 info --topology --xml no/such/folder.xml
    contains "$stderr" "cannot write no/such/folder.xml"
    WEFT_STRIKT=y exits_with 0 info --explain put
    equal "$(grep -c WEFT_STRIKT <<<"$stderr")" 1
}

with_python() {
    need_program python3
    "$@"
}

for name in default_report_shows_transports excluded_transport_is_missing_with_the_reason \
    config_shows_values_and_sources settings_page_has_every_setting_and_no_value \
    injected_machine_has_its_matrix injected_machine_has_its_tree \
    topology_json_has_cpu_gpus_and_links dump_can_be_injected explain_ranks_every_candidate \
    chosen_candidate_wins_at_the_size_asked transports_setting_changes_the_choice \
    messages_are_explained atomics_are_explained \
    no_path_is_an_answer_too memory_that_cannot_be_had_is_explained_by_kind \
    gpu_memory_is_explained_for_real drivers_survey_reaches_the_topology_and_its_dump \
    reports_fit_a_hundred_columns help_and_version usage_errors_exit_with_2 \
    errors_exit_with_1_and_are_told_once; do
    check "${name//_/ }" with_python "$name"
done
finish
