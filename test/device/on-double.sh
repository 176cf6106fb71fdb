#!/bin/bash
# Channels with GPU memory, on the double of the CUDA driver; threads of the host stand for kernels.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-channel" _on_ gpu_the_ "$@"
