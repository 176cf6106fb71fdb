#!/usr/bin/env bash
# What `make install` lays down, used as someone else's program would use it.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

# Staged under DESTDIR, so it is used away from its prefix, as a moved installation is.
stage=$scratch/stage
bin=$stage$(configured bindir)
lib=$stage$(configured libdir)
include=$stage$(configured includedir)
examples=$stage$(configured docdir)/examples
read -r -a cc <<<"$(configured CC)"
read -r -a cxx <<<"$(configured CXX)"
strict='-Wall -Wextra -Wpedantic -Werror'

unset WEFT_MODULE_PATH
export PKG_CONFIG_PATH=$lib/pkgconfig
[[ $(configured prefix) != /usr ]] || export PKG_CONFIG_SYSROOT_DIR=$stage

layout() {
    local file
    make -C "$TEST_BUILD_DIR" install DESTDIR="$stage"
    for file in "$lib"/{libweft.so,pkgconfig/weft.pc} "$include"/weft/{weft.h,weft.hpp,transport.hpp}; do
        [[ -f $file ]] || fail "$file is missing"
    done
    diff -r "$TEST_SOURCE_DIR/src/include/weft" "$include/weft"
    equal "$(pkg-config --modversion weft)" "$(configured PACKAGE_VERSION)"
    equal "$(realpath "$(pkg-config --variable=libdir weft)")" "$(realpath "$lib")"
}

tools_run() {
    need_tools
    contains "$("$bin/weft-info" --version)" "$(configured PACKAGE_VERSION)"
    contains "$("$bin/weft-perf" put_bw --size 64K --iters 10 --verify)" verified
    equal "$(find "$bin" -type f -not -name 'weft-*')" ""
}

# Even if another release lies at the prefix for which they were built.
own_library_comes_first() {
    local file count=0
    while read -r file; do
        readelf -d "$file" 2>/dev/null | grep 'NEEDED.*libweft\.so' || continue
        contains "$(readelf -d "$file" | grep PATH)" "[\$ORIGIN"
        equal "$(realpath "$(ldd "$file" | awk '/libweft\.so/ { print $3 }')")" \
            "$(realpath "$lib/libweft.so")"
        count=$((count + 1))
    done < <(find "$bin" "$lib" -type f)
    ((count > 0))
}

provider_is_found() {
    local variables
    built_with OFI || skip "the provider is not built"
    equal "$(exported "$lib/libfabric/libweft-fi.so")" fi_prov_ini
    need_program mpirun.openmpi
    variables=$(env -u FI_PROVIDER_PATH "$bin/weft-mpirun" --launcher mpirun.openmpi --show)
    contains "$variables" "FI_PROVIDER_PATH=$(realpath "$lib")/libfabric "
}

plugin_exports_its_tables() {
    equal "$(exported "$lib/libnccl-net-weft.so" | xargs)" "ncclCollNetPlugin_v10 ncclNetPlugin_v10"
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
        grep -q "calling init: $(realpath "$lib")/weft/${module##*/}" <<<"$stderr" || fail "$module was not loaded"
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

# build_transport FOLDER COMPILER: it is on WEFT_MODULE_PATH afterwards.
build_transport() {
    need_tools
    : 2>/dev/null <>/proc/self/mem || skip "/proc/self/mem cannot be opened here"
    [[ -d $1 ]] || cp -R "$examples/transport" "$1"
    make -C "$1" CXX="$2" CXXFLAGS="$strict"
    export WEFT_MODULE_PATH=$scratch/$1
}

# verdict_on_procmem: its row in the ranking of a long put.
verdict_on_procmem() {
    timeout 60 "$bin/weft-info" --explain put --size 1M --json |
        grep '"protocol":"zcopy","transport":"procmem"'
}

transport_is_ranked() {
    build_transport transport "${cxx[*]}"
    equal "$(exported transport/libweft-procmem.so | grep -v '^_Z')" weft_module_info
    contains "$("$bin/weft-info" --config)" WEFT_PROCMEM_BANDWIDTH
    contains "$(WEFT_PROCMEM_BANDWIDTH=1000G verdict_on_procmem)" '"chosen":true'
}

transport_loses_to_a_faster_one() {
    build_transport transport "${cxx[*]}"
    exits_with 0 timeout 60 "$bin/weft-info" --explain put --json
    grep -q '"cma".*"usable":true' <<<"$stdout" || skip "cma does not work here"
    contains "$(verdict_on_procmem)" 'slower than zcopy over cma'
}

# transport_moves_data FOLDER COMPILER
transport_moves_data() {
    local test
    need_program "${2%% *}"
    build_transport "$@"
    for test in put_bw get_bw; do
        WEFT_TRANSPORTS=^cma exits_with 0 timeout 60 "$bin/weft-perf" $test --size 8,1M --iters 4 \
            --verify --json
        equal "$(grep -c '"transport":"procmem".*"verified":true' <<<"$stdout")" 2
    done
}

transport_conforms() {
    built_with CHECK || skip "the suites are not built"
    build_transport transport "${cxx[*]}"
    exits_with 0 "$TEST_BUILD_DIR/test/weft-test-conformance" procmem_
    contains "$stdout" "procmem_puts_and_gets_between_all_its_kinds ("
}

transport_installs() {
    build_transport transport "${cxx[*]}"
    unset WEFT_MODULE_PATH
    make -C transport install
    contains "$("$bin/weft-info")" procmem
}

uninstall_leaves_nothing() {
    local foreign=$lib/weft/libweft-procmem.so
    [[ -f $lib/libweft.so ]]
    install -D /dev/null "$foreign"
    make -C "$TEST_BUILD_DIR" uninstall DESTDIR="$stage"
    equal "$(find "$stage" -not -type d)" "$foreign"
    rm "$foreign"
    make -C "$TEST_BUILD_DIR" uninstall DESTDIR="$stage"
    equal "$(cd "$stage$(configured prefix)" && find . -mindepth 1 -iname '*weft*')" ""
}

check "make install lays down the library, every header and weft.pc" layout
check "the installed tools run" tools_run
check "the tools and plug-ins find the libweft beside them" own_library_comes_first
check "libweft exports the declared calls, each with a version, and nothing else" exports_are_the_api
check "the provider exports one symbol, and weft-mpirun finds it" provider_is_found
check "the NCCL plug-in exports its two tables" plugin_exports_its_tables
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
check "the example transport builds on the installed headers, and wins if it is fastest" \
    transport_is_ranked
check "at its true cost it is ranked below cma" transport_loses_to_a_faster_one
check "the selector uses it where there is no cma" transport_moves_data transport "${cxx[*]}"
check "it works when Clang has built it" transport_moves_data transport-clang clang++
check "it passes the conformance suite" transport_conforms
check "once installed, it is found among Weft's modules" transport_installs
check "make uninstall leaves no file or folder of Weft's, and spares another's" uninstall_leaves_nothing
finish
