#!/usr/bin/env bash
# What `make install` lays down, used as someone else's program would use it.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

stage=$scratch/stage
bin=$stage$(configured bindir)
lib=$stage$(configured libdir)
include=$stage$(configured includedir)
examples=$stage$(configured docdir)/examples
read -r -a cc <<<"$(configured CC)"
read -r -a cxx <<<"$(configured CXX)"
strict='-Wall -Wextra -Wpedantic -Werror'

unset WEFT_MODULE_PATH
export LD_LIBRARY_PATH=$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PKG_CONFIG_PATH=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage

layout() {
    local file
    make -C "$TEST_BUILD_DIR" install DESTDIR="$stage"
    for file in "$lib"/{libweft.so,pkgconfig/weft.pc} "$include"/weft/{weft.h,weft.hpp,transport.hpp}; do
        [[ -f $file ]] || fail "$file is missing"
    done
    diff -r "$TEST_SOURCE_DIR/src/include/weft" "$include/weft"
    equal "$(pkg-config --modversion weft)" "$(configured PACKAGE_VERSION)"
}

tools_run() {
    need_tools
    contains "$("$bin/weft-info" --version)" "$(configured PACKAGE_VERSION)"
    contains "$("$bin/weft-perf" put_bw --size 64K --iters 10 --verify)" verified
    equal "$(find "$bin" -type f -not -name 'weft-*')" ""
}

provider_is_found() {
    local variables
    built_with OFI || skip "the provider is not built"
    equal "$(exported "$lib/libfabric/libweft-fi.so")" fi_prov_ini
    contains "$(env -u LD_LIBRARY_PATH ldd "$lib/libfabric/libweft-fi.so")" "libweft.so.0 => /"
    [[ ${lib%/lib} == "${bin%/bin}" ]] || skip "libdir is not beside bindir"
    need_program mpirun.openmpi
    variables=$(env -u FI_PROVIDER_PATH "$bin/weft-mpirun" --launcher mpirun.openmpi --show)
    contains "$variables" "FI_PROVIDER_PATH=$(realpath "$lib")/libfabric "
}

plugin_exports_its_tables() {
    equal "$(exported "$lib/libnccl-net-weft.so" | xargs)" "ncclCollNetPlugin_v10 ncclNetPlugin_v10"
    contains "$(env -u LD_LIBRARY_PATH ldd "$lib/libnccl-net-weft.so")" "libweft.so.0 => /"
}

exported() { nm -D --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { print $3 }'; }

exports_are_the_api() {
    local declared
    equal "$(exported "$lib/libweft.so" | grep -v -E '^weft_[a-z0-9_]+@@?WEFT_[0-9.]+$' || true)" ""
    declared=$(cat "$include"/weft/*.h | tr '\n' ' ' | grep -o -P '(?<!define )WEFT_API [^;(]*\(' |
        grep -o -P '\w+(?=\($)' | sort -u)
    contains "$declared" weft_put
    diff <(echo "$declared") <(exported "$lib/libweft.so" | sed 's/@.*//' | sort -u)
}

no_cuda_in_libweft() {
    local needs
    needs=$(readelf -d "$lib/libweft.so" | grep NEEDED && nm -D --undefined-only "$lib/libweft.so")
    contains "$needs" libhwloc
    equal "$(grep -E 'libcuda|libnv| (cu[A-Z]|cuda|nvml)' <<<"$needs" || true)" ""
}

modules_load_from_the_prefix() {
    local module
    need_tools
    built_with CUDA || skip "this build has no modules"
    LD_DEBUG=files exits_with 0 "$bin/weft-info"
    for module in "$lib"/weft/*.so; do
        grep -q "calling init: $lib/weft/${module##*/}" <<<"$stderr" || fail "$module was not loaded"
    done
}

# headers_stand_alone PATTERN LANGUAGE STANDARD COMPILER...
headers_stand_alone() {
    local header headers
    headers=$(cd "$include" && find weft -name "$1")
    [[ -n $headers ]] || fail "no header is named $1"
    for header in $headers; do
        # Twice, for the include guard.
        printf '#include <%s>\n' "$header" "$header" |
            "${@:4}" -x "$2" -std="$3" -Wall -Wextra -Wpedantic -Werror -I"$include" -fsyntax-only -
    done
}

build_example() {
    mkdir -p examples
    cp -p -R "$examples"/* examples
    make -C examples CC="${cc[*]}" CXX="${cxx[*]}" CFLAGS="$strict" CXXFLAGS="$strict" "$1"
}

c_example() {
    build_example put_get
    exits_with 0 timeout 60 examples/put_get
    contains "$stdout" "The target received: Hello through Weft"
    contains "$stdout" "The initiator read back: Hello through Weft"
}

cmake_finds_a_moved_installation() {
    need_program cmake
    mkdir project
    cat >project/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.10)
project(example C)
find_package(Weft \${wanted} REQUIRED)
add_executable(put_get $examples/put_get.c)
target_link_libraries(put_get Weft::weft)
END
    exits_with 1 cmake -S project -B too-new -D Weft_DIR="$lib/cmake/Weft" -D wanted=999
    contains "$stderr" "version: $(configured PACKAGE_VERSION)"
    cmake -S project -B built -D CMAKE_PREFIX_PATH="$stage$(configured prefix)" -D wanted=0.1
    cmake --build built
    exits_with 0 env -u LD_LIBRARY_PATH timeout 60 built/put_get
    contains "$stdout" "The target received: Hello through Weft"
}

ping_pong_example() {
    build_example ping_pong
    exits_with 0 timeout 60 examples/ping_pong
    contains "$stdout" "The ball was hit 2000 times"
}

# serves_blocks MEMORY TRANSPORT: to one client after another.
serves_blocks() {
    local sequence
    export WEFT_SECRET=a-secret-for-this-test
    build_example block_server
    start_server server.out examples/block_server serve 127.0.0.1:0
    contains "$(<server.out)" "Serving $1 memory"
    exits_with 1 timeout 60 examples/block_server fetch "$place" 8
    contains "$stderr" "the server has no sequence 8"
    for sequence in 0 7; do
        exits_with 0 timeout 60 examples/block_server fetch "$place" $sequence
        contains "$stdout" "checked the 64 blocks of sequence $sequence"
        contains "$stdout" "64 x get through $2"
    done
    WEFT_TRANSPORTS=^shm,cma,cuda_ipc exits_with 0 timeout 60 examples/block_server fetch "$place" 3
    contains "$stdout" "x get through tcp"
}

serves_host_blocks() { CUDA_VISIBLE_DEVICES='' serves_blocks shared shm; }

serves_the_doubles_blocks() {
    use_the_drivers_double
    serves_blocks cuda cuda_ipc
}

serves_gpu_blocks() {
    need_gpu
    serves_blocks cuda cuda_ipc
}

cuda_examples_build() {
    local name
    need_program nvcc
    for name in put_get exchange loader; do
        build_example "${name}_cuda"
    done
}

# cuda_example_prints NAME COUNT PATTERN: so many lines of its output match.
cuda_example_prints() {
    local status=0
    need_program nvcc
    built_with CUDA || skip "this build has no CUDA"
    timeout 120 "examples/$1_cuda" >output 2>&1 || status=$?
    cat output
    if ((status == 77)); then
        grep "There is no GPU" output
        skip "there is no GPU"
    fi
    equal "$status" 0
    equal "$(grep -c "$3" output)" "$2"
}

exchange_example() {
    cuda_example_prints exchange 2 'found 1048576 of 1048576'
    WEFT_TRANSPORTS=tcp cuda_example_prints exchange 2 'found 1048576 of 1048576.*proxy over tcp'
}

loader_example() {
    cuda_example_prints loader 2 'direct over shm\|^32 of 32 batches'
    WEFT_TRANSPORTS=tcp cuda_example_prints loader 2 'proxy over tcp\|^32 of 32 batches'
}

uninstall_leaves_nothing() {
    [[ -f $lib/libweft.so ]]
    make -C "$TEST_BUILD_DIR" uninstall DESTDIR="$stage"
    equal "$(find "$stage" -not -type d)" ""
}

check "make install lays down the library, every header and weft.pc" layout
check "the installed tools run" tools_run
check "libweft exports the declared calls, each with a version, and nothing else" exports_are_the_api
check "the provider exports one symbol, and weft-mpirun finds it" provider_is_found
check "the NCCL plug-in exports its two tables, and finds libweft" plugin_exports_its_tables
check "libweft needs nothing of CUDA" no_cuda_in_libweft
check "modules load from the library's own folder" modules_load_from_the_prefix
check "each C header compiles alone as C99" headers_stand_alone '*.h' c c99 "${cc[@]}"
check "each C header compiles alone as C++" headers_stand_alone '*.h' c++ c++11 "${cxx[@]}"
check "each C++ header compiles alone" headers_stand_alone '*.hpp' c++ c++20 "${cxx[@]}"
check "device.cuh compiles alone for the host" headers_stand_alone device.cuh c++ c++17 "${cxx[@]}"
check "the C example builds through pkg-config, and runs" c_example
check "CMake finds the installation where it has been moved" cmake_finds_a_moved_installation
check "the ping-pong example runs" ping_pong_example
check "the block server hands out host memory without a GPU" serves_host_blocks
check "the block server hands out the memory of the driver's double" serves_the_doubles_blocks
check "the block server hands out GPU memory" serves_gpu_blocks
check "the CUDA examples build through pkg-config" cuda_examples_build
check "the CUDA example of put and get runs" cuda_example_prints put_get 2 ': 0 wrong words'
check "the kernels of the exchange example find each other's data" exchange_example
check "the loader example computes on the right batches" loader_example
check "make uninstall leaves no file" uninstall_leaves_nothing
finish
