#!/usr/bin/env bash
# NCCL itself, through PyTorch, on the plug-in. Two ranks share a GPU and pass for two hosts.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

export LD_LIBRARY_PATH=$TEST_BUILD_DIR/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export NCCL_NET_PLUGIN=weft NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,NET WEFT_STATS=y

need_nccl() {
    need_gpu
    python3 -c 'import importlib.util as u; assert u.find_spec("torch")' || skip "PyTorch is not installed"
}

gives_right_results() {
    timeout 100 stdbuf -oL python3 "$TEST_SOURCE_DIR/contrib/raw/nccl.py" check >log 2>&1 ||
        fail "$(<log)"
    equal "$(grep -c 'results are right' log)" 2
    grep -q 'Using network Weft' log || fail "NCCL did not take the plug-in"
}

# carried PATTERN [FILE]: at least 64 MiB, by the counters that match.
carried() {
    awk "/^weft stats:.* $1/"' { sub(/.*bytes=/, ""); n += $0 } END { exit n < 2 ^ 26 }' "${2:-log}" ||
        fail "too few bytes have $1: $(grep '^weft stats' "${2:-log}")"
}

through_the_net_table() {
    need_nccl
    WEFT_TRANSPORTS=$1 gives_right_results
    grep -q 'via NET/Weft' log
    carried "transport=$1"
}

through_collnet() {
    need_nccl
    NCCL_COLLNET_ENABLE=1 NCCL_ALGO=allreduce:collnetchain gives_right_results
    grep -q 'via COLLNET/Weft' log
    carried "operation=allreduce protocol=$1"
}

through_an_aggregator() {
    need_nccl
    need_tools
    export WEFT_SECRET=a-secret-for-this-test WEFT_TRANSPORTS=tcp
    start_server aggregator.out "$TEST_BUILD_DIR/weft-aggregator" --listen 127.0.0.1:0
    WEFT_AGGREGATORS=$place through_collnet offload
    kill "$server"
    wait "$server"
    carried operation=aggregate aggregator.out
}

check "NCCL's results are right over tcp" through_the_net_table tcp
check "NCCL's results are right over shm" through_the_net_table shm
check "CollNet's results are right with the ranks as aggregators" through_collnet hosted
check "CollNet's results are right with weft-aggregator" through_an_aggregator
finish
