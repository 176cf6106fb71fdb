#!/usr/bin/env bash
# The last commit installs from a Git URL, with no optional dependency, and works after a move.
# shellcheck source=builds.sh
source "$TEST_SOURCE_DIR/test/project/builds.sh"

[[ -e $TEST_SOURCE_DIR/.git ]] || skip_all "the source is not a Git checkout"
command -v git >/dev/null || skip_all "git is not installed"

installs_from_a_clone() {
    local name
    git clone --quiet --depth 1 "file://$TEST_SOURCE_DIR" "$tree"
    "$tree/autogen.sh"
    exits_with 0 configure_in build --prefix="$scratch/first" --libdir="$scratch/first/lib/deeper/" \
        --without-{cuda,verbs,ofi,tools,check} "${quick_flags[@]}"
    for name in cuda verbs ofi tools check; do
        contains "$stdout" "no (--without-$name)"
    done
    make_in build install
    equal "$(git -C "$tree" status --porcelain)" ""
    equal "$(find first -path '*/bin/*' -o -name 'libweft-*')" ""
}

makes_no_partial_tarball() {
    exits_with 2 make_in build dist
    contains "$stderr" "--with-check --with-tools"
}

works_after_a_move() {
    rm -r -f "$tree" # What is installed must not lean on it.
    mv first moved
    runs_examples "$scratch/moved" "$scratch/moved/lib/deeper"
}

check "a clone builds and installs with every optional dependency off" installs_from_a_clone
check "that build refuses to make a tarball, which would lack files" makes_no_partial_tarball
check "its examples run once the clone is gone and the prefix has moved" works_after_a_move
finish
