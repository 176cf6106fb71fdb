#!/bin/bash
# The collectives on GPU memory, on the double of the CUDA driver.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-collective" gpu_ "$@"
