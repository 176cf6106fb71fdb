#!/bin/bash
# The transport contract with GPU memory, on the double of the CUDA driver.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-conformance" \
    cuda_ all_its_kinds "$@"
