#!/bin/bash
# The collectives with tcp alone, over loopback.
export WEFT_TRANSPORTS=tcp
exec "${0%/*}/../support/with-double.sh" "${TEST_BUILD_DIR:-$PWD}/test/weft-test-collective" "$@"
