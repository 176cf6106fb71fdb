#!/usr/bin/env bash
# The shared suites over the tcp provider of the system's libfabric, on loopback.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

export WEFT_OFI_PROVIDER=tcp
{
    conformance
    core_api ^an_idle_wait_sleeps ^the_descriptor_rings_whatever
    for name in an_idle_wait_sleeps_until_its_timeout the_descriptor_rings_whatever_other_threads_do; do
        echo "ok 0 - $name # SKIP tcp;ofi_rxm cannot wake a worker; over-tcp-2.sh runs it"
    done
    on_gpu suite weft-test-api gpu_each_forced_protocol
    suite weft-test-channel ones_and_twos changing_data
    ! built_with CUDA || suite weft-test-kernels
} | joined
