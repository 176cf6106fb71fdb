#!/usr/bin/env bash
# The tarball of `make dist` is whole, and builds by itself.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

release=$(configured distdir)
tree=$scratch/$release
unset WEFT_MODULE_PATH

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

# configure_in FOLDER ARGUMENT...
configure_in() { mkdir -p "$tree/$1" && (cd "$tree/$1" && ../configure "${@:2}"); }

builds_and_installs() {
    local flags=(CXX="$(configured CXX)" CXXFLAGS=-O0)
    # With the flags of the main build, ccache has most objects already.
    if [[ ${flags[0]} == *ccache* ]]; then
        flags[1]=CXXFLAGS=$(configured CXXFLAGS)
        [[ $(configured WARNING_FLAGS) != *-Werror* ]] || flags+=(--enable-werror)
    fi
    exits_with 0 configure_in build --prefix="$scratch/prefix" --without-cuda "${flags[@]}"
    contains "$stdout" "no (--without-cuda)"
    make -C "$tree/build" -s -j"$(nproc)" install
    rm -r "$tree/build" # What is installed must not lean on it.
    equal "$(find prefix -iname '*cuda*.so*')" ""
}

moves_data() {
    PKG_CONFIG_PATH=$scratch/prefix/lib/pkgconfig make -C "$tree/docs/examples" put_get
    contains "$(timeout 60 "$tree/docs/examples/put_get")" "read back: Hello through Weft"
    need_tools
    contains "$(timeout 60 prefix/bin/weft-perf put_bw --size 1M --iters 4 --verify)" verified
    exits_with 1 timeout 60 prefix/bin/weft-perf put_bw --size 8 --mem cuda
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
check "the tarball builds and installs out of tree, without CUDA" builds_and_installs
check "what it installed moves data" moves_data
check "--with-cuda fails without a toolkit" refuses cuda --with-cuda="$scratch/nowhere"
check "--with-check fails without Check" refuses_missing_check
check "--with-tools fails without CLI11" refuses_missing_tools
finish
