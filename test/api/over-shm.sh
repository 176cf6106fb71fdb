#!/bin/bash
# The API's tests with shm alone, so that most transfers are emulated and GPU memory is staged.
export WEFT_TRANSPORTS=shm
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" \
    ^gpu_past_4_gib ^gpu_a_message_past_4_gib ^past_4_gib_of '~past_4_gib' "$@"
