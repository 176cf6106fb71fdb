#!/usr/bin/env bash
# The tarball of `make dist` is whole, and passes `make distcheck`.
# shellcheck source=builds.sh
source "$TEST_SOURCE_DIR/test/project/builds.sh"

can_make_release || skip_all "$no_release"

make_tarball() {
    make -C "$TEST_BUILD_DIR" dist
    tar -x -z -f "$TEST_BUILD_DIR/$release.tar.gz"
    rm "$TEST_BUILD_DIR/$release.tar.gz"
    [[ -x $tree/configure && -x $tree/contrib/dev ]]
}

holds_every_tracked_file() {
    local tracked
    [[ -e $TEST_SOURCE_DIR/.git ]] || skip "the source is not a Git checkout"
    need_program git
    tracked=$(git -C "$TEST_SOURCE_DIR" ls-files | grep -v -x .gitignore | sort)
    contains "$tracked" configure.ac
    equal "$(comm -23 <(echo "$tracked") <(cd "$tree" && find . -type f -printf '%P\n' | sort))" ""
}

# It builds from read-only sources, runs the short check, installs, runs the installed examples,
# uninstalls, does so again under DESTDIR, makes a tarball, and cleans up.
passes_distcheck() {
    local flags=(--without-cuda "${quick_flags[@]}")
    flags+=(CXX="$tree/test/project/one-level-up $compiler")
    configure_in build --without-cuda --disable-tsan
    make_in build distcheck DISTCHECK_CONFIGURE_FLAGS="${flags[*]@Q}" 2>&1 | tee distcheck.out
    grep -q '^PASS: test/weft-test-conformance' distcheck.out
    grep -q 'The initiator read back' distcheck.out
}

# refuses NAME ARGUMENT...
refuses() {
    exits_with 1 configure_in "without-$1" "${@:2}"
    contains "$stderr" "--with-$1 was given, but"
}

refuses_missing_check() {
    printf '#!/bin/sh\ncase "$*" in *"check >"*) exit 1 ;; esac\nexec pkg-config "$@"\n' >no-check
    chmod +x no-check
    refuses check --with-check PKG_CONFIG="$scratch/no-check"
}

refuses_missing_tools() {
    mkdir -p broken/CLI
    echo '#error not installed' >broken/CLI/Version.hpp
    refuses tools --with-tools CPPFLAGS="-I$scratch/broken"
}

check "make dist makes a tarball" make_tarball
check "the tarball holds every tracked file" holds_every_tracked_file
check "the tarball passes make distcheck, without CUDA" passes_distcheck
check "--with-cuda fails without a toolkit" refuses cuda --with-cuda="$scratch/nowhere"
check "--with-check fails without Check" refuses_missing_check
check "--with-tools fails without CLI11" refuses_missing_tools
finish
