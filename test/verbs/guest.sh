#!/usr/bin/env bash
# The verbs transport on Soft-RoCE: boots the guest once, runs in-guest.sh, and numbers its results.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

vm=$TEST_SOURCE_DIR/contrib/rdma-vm
built_with VERBS || skip_all "the verbs module is not built"
why_not=$("$vm" --prepare 2>&1) || skip_all "${why_not//$'\n'/ }"

# A second processor makes the guest little faster, and takes one from the other tests.
RDMA_VM_CPUS=${RDMA_VM_CPUS:-1} RDMA_VM_TIMEOUT=${RDMA_VM_TIMEOUT:-1800} "$vm" env TEST_SOURCE_DIR="$TEST_SOURCE_DIR" \
    TEST_BUILD_DIR="$TEST_BUILD_DIR" ${TEST_WHOLE+TEST_WHOLE=1} \
    bash "$TEST_SOURCE_DIR/test/verbs/in-guest.sh" "$@" | joined
