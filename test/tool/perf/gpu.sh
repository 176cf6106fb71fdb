#!/usr/bin/env bash
# weft-perf on GPU memory: with the driver's double, and with a real GPU where there is one.
# shellcheck source=common.sh
source "$TEST_SOURCE_DIR/test/tool/perf/common.sh"

kinds=(host shared pinned cuda cuda-vmm cuda-pool cuda-managed)

on_double() {
    use_the_drivers_double
    "$@"
}

on_gpu() {
    need_gpu
    "$@"
}

# moves_between LOCAL REMOTE...
moves_between() {
    local remote test
    for remote in "${@:2}"; do
        for test in put_bw get_bw; do
            verifies 3 "$test" --mem "$1,$remote" --size 1,4097,3000001 --window 3
        done
    done
    # The API's tests take messages and atomics between every two kinds.
    for test in tag_bw am_bw; do
        verifies 3 "$test" --mem "$1,$remote" --size 1,4097,3000001 --window 3
    done
    verifies 2 fadd_lat --mem "$1,$remote" --size 4,8
}

works_without_pinning() {
    export WEFT_PIN_REGIONS=n
    these_verify "put_bw get_bw" --mem cuda,shared
    these_verify tag_lat --mem cuda
    [[ $(column protocol) != *bounce* ]]
}

put_latency_is_put_and_flush() {
    exits_with 0 perf put_lat --mem host,cuda:1 --size 8 --iters 5
    contains "$stdout" "remote cuda:1; latency is a put and its flush"
}

names_a_missing_device() {
    exits_with 1 perf put_bw --mem cuda,cuda:99 --size 8
    contains "$stderr" "in the peer process"
    contains "$stderr" 99
}

catches_a_lost_byte() {
    with_fault short 1 put_bw --mem cuda --verify --size 1000 --window 8 --iters 8
    contains "$stderr" "offset 999 of slot 3 never arrived"
}

fails_once_without_a_gpu() {
    CUDA_VISIBLE_DEVICES='' exits_with 1 perf put_bw --mem cuda --size 8
    equal "$(wc -l <<<"$stderr")" 1
    equal "$stdout" ""
}

# kernels_take PROTOCOL TRANSPORT ARGUMENT...
kernels_take() {
    verifies 4 device_put_rate --size 1,16,257,100001 --window 70 "${@:3}"
    equal "$(column protocol | xargs -n 1 | sort -u) $(column transport | xargs -n 1 | sort -u)" "$1 $2"
    verifies 4 device_put_lat --size 0,8,17,100001 "${@:3}"
}

kernels_verify() {
    kernels_take direct shm --mem cuda,shared
    kernels_take direct cuda_ipc --mem cuda
    kernels_take direct cuda_copy --mem cuda --same-process
    WEFT_DEVICE_PATH=proxy kernels_take proxy cuda_ipc --mem cuda
    WEFT_DEVICE_PATH=proxy WEFT_PROXY_FUSE=y kernels_take proxy cuda_ipc --mem cuda
    WEFT_TRANSPORTS=tcp kernels_take proxy tcp --mem cuda,host
}

kernels_fail_once_without_a_gpu() {
    local test
    for test in device_put_lat device_put_rate; do
        CUDA_VISIBLE_DEVICES='' exits_with 1 perf "$test" --size 8
        equal "$(wc -l <<<"$stderr")" 1
        contains "$stderr" "this test runs kernels"
    done
}

check "double: between GPUs with peer access" on_double moves_between cuda:0 cuda:1
check "double: between GPUs without peer access" on_double moves_between cuda:2 cuda:3
check "double: put_lat says that it flushes" on_double put_latency_is_put_and_flush
for where in double gpu; do
    for kind in "${kinds[@]}"; do
        check "$where: $kind to and from every kind" "on_$where" moves_between "$kind" "${kinds[@]}"
    done
    check "$where: it works without pinning regions" "on_$where" works_without_pinning
    check "$where: every test verifies on cuda" "on_$where" every_test_verifies --mem cuda
    check "$where: every test verifies between registered host memory and cuda" \
        "on_$where" every_test_verifies --mem host,cuda --same-process --register
    check "$where: put_bw verifies 8:16M" "on_$where" verifies 22 put_bw --mem cuda --size 8:16M --window 4
    check "$where: cuda_ipc is reported" "on_$where" takes_path cuda_ipc put_bw --mem cuda
    check "$where: cuda_copy is reported" \
        "on_$where" takes_path cuda_copy put_bw --mem pinned,cuda --same-process
    check "$where: a missing device is named" "on_$where" names_a_missing_device
    check "$where: a lost byte is caught" "on_$where" catches_a_lost_byte
done
check "GPU memory without a GPU is one error" fails_once_without_a_gpu
check "gpu: the tests with kernels verify on each path" on_gpu kernels_verify
check "a test with kernels without a GPU is one error" kernels_fail_once_without_a_gpu
finish
