#!/usr/bin/env bash
# The manual agrees with the programs.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

settings_page_is_current() {
    need_tools
    built_with CUDA || skip "docs/settings.md lists the CUDA module's settings, and this build has none"
    "$TEST_BUILD_DIR/weft-info" --config --markdown >settings.md
    diff "$TEST_SOURCE_DIR/docs/settings.md" settings.md ||
        fail "docs/settings.md is stale: run contrib/dev docs"
}

flags_are_documented() {
    local flag flags
    need_tools
    flags=$("$TEST_BUILD_DIR/$1" --help | grep -o -E -e '--[a-z-]+' | sort -u)
    contains "$flags" --json
    for flag in $flags; do
        grep -q -w -e "$flag" "$TEST_SOURCE_DIR/docs/tools.md" || fail "docs/tools.md lacks $flag"
    done
}

check "docs/settings.md is what weft-info prints" settings_page_is_current
check "docs/tools.md has every flag of weft-perf" flags_are_documented weft-perf
check "docs/tools.md has every flag of weft-info" flags_are_documented weft-info
finish
