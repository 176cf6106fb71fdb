#!/bin/bash
# Runs the threaded tests under ThreadSanitizer. Arguments are patterns, as for the program.
set -eu
program=${TEST_BUILD_DIR:-$PWD}/tsan/weft-test-threads

skip() {
    printf 'ok 1 - ThreadSanitizer # SKIP %s\n1..1\n' "$1"
    exit 0
}

[[ -x $program ]] || skip "configure found that it cannot run here, or was given --disable-tsan"

# Modules are not instrumented, and it cannot follow a child that starts threads after a fork.
unset WEFT_MODULE_PATH
export TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}"
export CK_TIMEOUT_MULTIPLIER=${CK_TIMEOUT_MULTIPLIER:-4}
exec "$program" '^fork' "$@"
