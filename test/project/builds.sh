# shellcheck shell=bash
# For the tests that build Weft anew. A build is quick where ccache has the main build's objects,
# which takes the same flags, and a build folder right below the sources.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

unset WEFT_MODULE_PATH
release=$(configured distdir)
tree=$scratch/$release

compiler=$(configured CXX)
quick_flags=(CXXFLAGS=-O0)
if [[ $compiler == *ccache* ]]; then
    quick_flags=(CXXFLAGS="$(configured CXXFLAGS)" CFLAGS="$(configured CFLAGS)")
    [[ $(configured WARNING_FLAGS) != *-Werror* ]] || quick_flags+=(--enable-werror)
fi
quick_flags+=(CXX="$compiler" CPPFLAGS="$(configured CPPFLAGS)" --disable-tsan)

need_whole_run() { [[ ${TEST_WHOLE-} == 1 ]] || skip "it runs with TEST_WHOLE=1"; }

can_make_release() { built_with CHECK && built_with TOOLS; }
no_release="a release is made with Check and the tools"

# Lays down $tree, as the tarball would, and leaves the main build's folder alone.
unpack_release() {
    can_make_release || skip "$no_release"
    [[ -d $tree ]] || make -s -C "$TEST_BUILD_DIR" distdir distdir="$tree"
}

# configure_in FOLDER ARGUMENT...: below $tree.
configure_in() { mkdir -p "$tree/$1" && (cd "$tree/$1" && ../configure "${@:2}"); }

make_in() { make -s -j"$(nproc)" -C "$tree/$1" "${@:2}"; }

# runs_examples PREFIX [LIBDIR]
runs_examples() {
    bash "$TEST_SOURCE_DIR/test/project/run-examples.sh" "$1/bin" "${2:-$1/lib}" "$1/share/doc/weft"
}

# cmake_builds_example PREFIX
cmake_builds_example() {
    need_program cmake
    mkdir -p project
    cat >project/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.10)
project(example C)
find_package(Weft 0.1 REQUIRED)
add_executable(put_get $1/share/doc/weft/examples/put_get.c)
target_link_libraries(put_get Weft::weft)
END
    cmake -S project -B project/built -D CMAKE_PREFIX_PATH="$1"
    cmake --build project/built
    contains "$(ldd project/built/put_get)" "libweft.so.0 => $(realpath "$1")/"
    contains "$(timeout 60 project/built/put_get)" "The target received: Hello through Weft"
}
