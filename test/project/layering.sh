#!/usr/bin/env bash
# The source keeps to its layers; and each rule of layering.py finds a violation that is planted.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

rule() {
    need_program python3
    python3 "$TEST_SOURCE_DIR/test/project/layering.py" "$@"
}

# plant FILE LINE: a small tree in which that file has that line.
plant() {
    local file
    rm -rf tree
    for file in src/{include/weft/weft.h,base/log.hpp,core/worker.hpp,transport/shm/ring.hpp} "$1"; do
        mkdir -p "$(dirname "tree/$file")"
        echo '#include <stddef.h>' >"tree/$file"
    done
    echo "$2" >>"tree/$1"
}

# finds RULE FILE LINE
finds() {
    plant "$2" "$3"
    exits_with 1 rule "$1" tree
    contains "$stdout" "$2:2: "
}

# allows RULE FILE LINE
allows() {
    plant "$2" "$3"
    rule "$1" tree
}

order_can_fail() {
    finds order src/base/new.cpp '#include "core/worker.hpp"'
    finds order src/base/deep/new.cpp '#include "../../core/worker.hpp"'
    finds order src/include/weft/new.h '#  include <base/log.hpp>'
    finds order src/unheard_of/new.cpp '#include "base/log.hpp"'
    allows order src/core/new.cpp '#include "base/log.hpp"'
}

public_can_fail() {
    finds public src/tool/perf/new.cpp '#include "base/log.hpp"'
    finds public src/adapter/nccl/new.cpp '#include "core/worker.hpp"'
    finds public docs/examples/new.c '#include "../../src/base/log.hpp"'
    allows public docs/examples/new.c '#include <weft/weft.h>'
}

transports_can_fail() {
    finds transports src/select/new.cpp 'if (name == "cuda_ipc") {}'
    finds transports src/core/new.cpp "char quote = '\"'; auto list = \"shm,cma\";"
    finds transports src/core/new.cpp '#include "transport/shm/ring.hpp"'
    allows transports src/core/new.cpp 'auto word = "profile"; // Not "shm".'
    allows transports src/transport/shm/new.cpp 'auto name = "shm";'
}

cuda_can_fail() {
    finds cuda src/core/new.cpp '#include <cuda.h>'
    finds cuda src/base/new.hpp '#include <nvml.h>'
    finds cuda src/api/new.cpp '#include "transport/cuda_common/driver.hpp"'
    allows cuda src/transport/cuda_copy/new.cpp '#include <cuda_runtime.h>'
}

check "a folder includes only folders above it" rule order "$TEST_SOURCE_DIR"
check "an include from below is found" order_can_fail
check "tools and examples use the installed headers alone" rule public "$TEST_SOURCE_DIR"
check "a tool's use of an inner header is found" public_can_fail
check "no library code above the transports names one" rule transports "$TEST_SOURCE_DIR"
check "a transport's name is found" transports_can_fail
check "no library code above the transports includes CUDA" rule cuda "$TEST_SOURCE_DIR"
check "an include of CUDA is found" cuda_can_fail
finish
