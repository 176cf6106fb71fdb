#!/bin/bash
# The plug-in's tables with tcp alone, and GPU memory from the double of the CUDA driver.
export WEFT_TRANSPORTS=tcp
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-nccl" "$@"
