#!/bin/bash
# The API's tests with tcp alone, over loopback.
export WEFT_TRANSPORTS=tcp
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" \
    ^gpu_past_4_gib ^gpu_a_message_past_4_gib ^past_4_gib_of_shared "$@"
