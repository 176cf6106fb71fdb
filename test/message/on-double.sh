#!/bin/bash
# This folder's GPU tests, on the double of the CUDA driver.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-message" gpu "$@"
