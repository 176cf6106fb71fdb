#!/usr/bin/env bash
# Sources include the standard headers that they use.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

includes() {
    need_program python3
    python3 "$TEST_SOURCE_DIR/test/project/includes.py" "$1"
}

a_lack_is_found() {
    mkdir -p tree/src tree/test
    echo '#include <vector>' >tree/src/own.hpp
    printf '%s\n' '#include "own.hpp"' 'void f(std::vector<int> v) { std::ranges::sort(v); }' \
        >tree/test/new.cpp
    exits_with 1 includes tree
    equal "$stdout" "test/new.cpp lacks <algorithm>"
    echo '#include <algorithm>' >>tree/src/own.hpp
    includes tree
}

check "each source includes the standard headers that it uses" includes "$TEST_SOURCE_DIR"
check "a header that is lacking is found" a_lack_is_found
finish
