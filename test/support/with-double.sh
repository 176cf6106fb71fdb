#!/bin/bash
# Runs a command on the double of the CUDA driver, if this build has one.
set -eu
build=${TEST_BUILD_DIR:-$PWD}
unset CUDA_VISIBLE_DEVICES
export LD_LIBRARY_PATH=$build/test/cuda/double/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
exec "$@"
