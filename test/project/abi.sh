#!/usr/bin/env bash
# libweft keeps the ABI of its baseline, and contrib/abi tells a break from growth.
# shellcheck source=tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

command -v abidiff >/dev/null || skip_all "libabigail is not installed"
[[ $(getconf LONG_BIT) == 64 ]] || skip_all "the baseline is for 64-bit machines"

abi=$TEST_SOURCE_DIR/contrib/abi
baseline=$TEST_SOURCE_DIR/src/api/libweft.abi
library=$TEST_BUILD_DIR/.libs/libweft.so

describes_every_call_with_types() {
    "$abi" renew "$library" --baseline before.abi
    equal "$(sed -n "s/.*<function-decl name='\(weft_[a-z0-9_]*\)'.*/\1/p" before.abi | sort)" \
        "$({ echo weft_abi_constants && calls; } | sort)"
    grep -q "<class-decl name='weft_op_params' size-in-bits=" before.abi
    equal "$(grep -h -E "='[^']*/" before.abi "$baseline" || true)" ""
}

is_the_same_with() {
    need_program "$1"
    CC=$1 exits_with 0 "$abi" check "$library" --baseline before.abi
    contains "$stdout" "is the baseline's"
}

calls() { nm -D --defined-only --with-symbol-versions "$library" | sed -n 's/.* \(weft_.*\)@@.*/\1/p'; }

# imitate SONAME VERSION CALL...: the next verdict is on a library with these.
imitate() {
    printf 'void %s(void) {}\n' "${@:3}" >imitation.c
    echo "$2 { global: weft_*; local: *; };" >imitation.map
    cc -shared -fPIC -Wl,-soname,"$1",--version-script=imitation.map imitation.c -o imitation.so
    library=imitation.so
}

# change_headers SED-SCRIPT...: makes a copy of the headers, which each script must change.
change_headers() {
    local script before
    rm -rf include
    cp -R "$TEST_SOURCE_DIR/src/include" include
    chmod -R u+w include
    for script in "$@"; do
        before=$(cat include/weft/*.h)
        sed -i -E "$script" include/weft/*.h
        [[ $(cat include/weft/*.h) != "$before" ]] || fail "$script changes no header"
    done
}

# verdict STATUS TEXT [SED-SCRIPT...]
verdict() {
    change_headers "${@:3}"
    exits_with "$1" "$abi" check "$library" --headers include --baseline before.abi
    contains "$stdout" "$2"
}

breaks() {
    verdict 1 "$@"
    contains "$stdout" "is incompatible"
}

grows() { verdict 0 "has grown compatibly" "$@"; }

append_to() { echo "s/^\\} $1;/$2; &/"; }

removed_call() {
    # shellcheck disable=SC2046 # One word for each call.
    imitate libweft.so.0 WEFT_1.0 $(calls | grep -v -x weft_put)
    breaks "weft_put("
}

added_call() {
    # shellcheck disable=SC2046
    imitate libweft.so.0 WEFT_1.0 $(calls) weft_novelty
    grows 's/^WEFT_API weft_status weft_put\(/WEFT_API int weft_novelty(int a); &/'
}

# renamed SONAME VERSION TEXT
renamed() {
    # shellcheck disable=SC2046
    imitate "$1" "$2" $(calls)
    breaks "$3"
}

# with_sample FIELDS COMMAND...: the baseline has a struct of these fields, which weft_put takes.
with_sample() {
    local sample="s/^WEFT_API weft_status weft_put\\(/typedef struct weft_sample { $1;\\n} weft_sample;\\n&weft_sample* a, /"
    mkdir -p sample
    cd sample
    change_headers "$sample"
    "$abi" renew "$library" --headers include --baseline before.abi
    "${@:2}" "$sample" "$(append_to weft_sample 'uint32_t more')"
}

field=$(append_to weft_region_params 'uint64_t more')
flag='s/^\} weft_op;/& enum { WEFT_NOVELTY = 8 };/'

check "the ABI is compatible with the baseline" "$abi" check "$library"
check "a description has every call, with types and without paths" describes_every_call_with_types
check "GCC gives the same description" is_the_same_with gcc
check "Clang gives the same description" is_the_same_with clang
check "an added call is growth" added_call
check "an added flag is growth" grows "$flag"
check "a field appended to a sized struct is growth" grows "$field"
check "a field appended to an element of a sized array is growth" \
    grows "$(append_to weft_segment 'uint64_t more')"
check "a removed call is a break" removed_call
check "another symbol version is a break" renamed libweft.so.0 WEFT_9.0 "Removed function"
check "another soname is a break" renamed libweft.so.9 WEFT_1.0 SONAME
check "another parameter is a break" breaks weft_put 's/weft_status weft_put\(/&int a, /'
check "an inserted field is a break" \
    breaks weft_worker_params '/struct weft_worker_params \{/,/\}/ s/struct_size;/& uint64_t more;/'
check "a field of another type is a break, beside an appended one too" \
    breaks weft_region_params "$field" '/struct weft_region_params \{/,/\}/ s/uint32_t flags;/float flags;/'
check "a field in a struct's padding is a break" \
    with_sample 'uint32_t struct_size; void* a; uint32_t b' breaks weft_sample
check "a field appended to a struct without a size is a break" \
    with_sample 'uint32_t a' breaks weft_sample
check "another value of a flag is a break, beside a new flag too" \
    breaks "WEFT_MORE was" "$flag" 's/(WEFT_MORE +=) [^,]*/\1 0/'
check "a removed flag is a break" breaks WEFT_MORE "$flag" '/WEFT_MORE +=/d'
check "another value of a limit is a break" \
    breaks WEFT_ADDRESS_SIZE 's/(define WEFT_ADDRESS_SIZE) .*/\1 65/'
finish
