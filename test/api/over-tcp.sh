#!/bin/bash
# The API's tests with tcp alone, over loopback. network/api-between-hosts.sh has those on GPU memory.
export WEFT_TRANSPORTS=tcp
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-api" \
    ^gpu_ ^past_4_gib_of_shared '~past_4_gib_of' "$@"
