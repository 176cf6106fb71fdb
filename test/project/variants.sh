#!/usr/bin/env bash
# Weft builds with Clang, and with each optional dependency off by itself. These take many minutes.
# shellcheck source=builds.sh
source "$TEST_SOURCE_DIR/test/project/builds.sh"

# One architecture is enough, and CUDA 12 and 13 both have this one.
quick_flags+=(--with-cuda-arch=90)

builds_with_clang() {
    need_whole_run
    need_program clang++
    unpack_release
    configure_in clang --prefix="$scratch/clang" "${quick_flags[@]}" --enable-werror \
        CC=clang CXX="$(grep -o '^ccache ' <<<"$compiler" || true)clang++" {C,CXX}FLAGS=-O0
    # What the main build precompiles is for its own compiler.
    unset CCACHE_PREFIX
    make_in clang check-short
    make_in clang install
    runs_examples "$scratch/clang"
}

# builds_without NAME FILE: the file is one that the dependency would have brought.
builds_without() {
    local folder=shared
    need_whole_run
    unpack_release
    # Only CUDA changes how a source is compiled, so the others share objects, and link anew.
    [[ $1 != cuda ]] || folder=without-cuda
    exits_with 0 configure_in "$folder" --prefix="$scratch/prefix" "--without-$1" "${quick_flags[@]}"
    contains "$stdout" "no (--without-$1)"
    rm -rf prefix
    find "$tree/$folder" \( -name '*.la' -o -name 'weft-*' -not -type d \) -delete
    make_in "$folder" everything
    make_in "$folder" install
    equal "$(find prefix "$tree/$folder" -name "$2")" ""
    runs_examples "$scratch/prefix"
}

check "Clang builds it without a warning, and the short check and the examples pass" builds_with_clang
check "it builds without CUDA" builds_without cuda libweft-cuda.la
check "it builds without libibverbs" builds_without verbs libweft-verbs.la
check "it builds without libfabric" builds_without ofi libweft-ofi.la
check "it builds without the tools' libraries" builds_without tools weft-perf
check "it builds without Check" builds_without check weft-test-unit
finish
