# shellcheck shell=bash
# For the scripts that use the build with AddressSanitizer and UBSan. They skip if there is none.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

if ! built_with ASAN; then
    printf 'ok 1 - AddressSanitizer # SKIP %s\n1..1\n' "$(configured ASAN_MISSING)"
    exit 0
fi

# shellcheck disable=SC2034 # For those scripts.
checked=$TEST_BUILD_DIR/${TEST_CHECKED_FOLDER:-asan}
export UBSAN_OPTIONS=print_stacktrace=1
# Clang looks for its own version's, and any will do.
if symbolizer=$(command -v llvm-symbolizer || command -v addr2line); then
    export ASAN_SYMBOLIZER_PATH=${ASAN_SYMBOLIZER_PATH:-$symbolizer}
fi
