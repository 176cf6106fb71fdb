#!/bin/bash
# The API's GPU tests, on the double of the CUDA driver.
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" gpu \
    ^a_message_past_4_gib '~past_4_gib' "$@"
