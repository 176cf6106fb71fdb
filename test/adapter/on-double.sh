#!/bin/bash
# The tests of adapters, on the double of the CUDA driver if the build has one.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-adapter" "$@"
