#!/bin/bash
# Runs the CUDA module's tests on the driver's double. Arguments are patterns, as for the program.
set -eu
build=${TEST_BUILD_DIR:-$PWD}
unset CUDA_VISIBLE_DEVICES
export LD_LIBRARY_PATH=$build/test/cuda/double/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
exec "$build/test/weft-test-cuda" '^without_a_driver' "$@"
