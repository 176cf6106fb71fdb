#!/usr/bin/env bash
# The shared suites over the tcp provider of the system's libfabric, on loopback.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

export WEFT_OFI_PROVIDER=tcp
{
    conformance
    core_api ^gpu_
    suite weft-test-channel ones_and_twos changing_data
    ! built_with CUDA || suite weft-test-kernels
} | joined
