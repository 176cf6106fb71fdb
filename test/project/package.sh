#!/usr/bin/env bash
# The Debian packages build, and work when they are unpacked under a scratch root.
# shellcheck source=builds.sh
source "$TEST_SOURCE_DIR/test/project/builds.sh"

[[ ${TEST_WHOLE-} == 1 ]] || skip_all "it runs with TEST_WHOLE=1"
command -v dh >/dev/null || skip_all "debhelper is not installed"
can_make_release || skip_all "$no_release"
dpkg-checkbuilddeps "$TEST_SOURCE_DIR/contrib/debian/control" 2>"$scratch/missing" ||
    skip_all "$(<"$scratch/missing")"

usr=$scratch/root/usr
lib=$usr/lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
export PKG_CONFIG_SYSROOT_DIR=$scratch/root
# debhelper builds with a home folder of its own.
[[ $compiler != *ccache* ]] || CCACHE_DIR=$(ccache --get-config cache_dir)
export CCACHE_DIR

# build_packages FOLDER ARGUMENT...
build_packages() {
    unpack_release
    tar -c -f - "$release" | gzip -1 >"$release.tar.gz"
    mkdir "$1"
    (cd "$1" && env -u PKG_CONFIG_SYSROOT_DIR "$tree/contrib/deb" "../$release.tar.gz" "${@:2}")
}

# unpack FOLDER PATTERN
unpack() {
    local package
    rm -rf root
    # shellcheck disable=SC2231 # The pattern is to be expanded.
    for package in "$1"/$2_*.deb; do
        dpkg-deb --extract "$package" root
    done
}

builds_quickly() {
    DEB_BUILD_OPTIONS="nocheck nostrip parallel=$(nproc)" \
        DEB_CONFIGURE_EXTRA_FLAGS="--enable-dependency-tracking ${quick_flags[*]@Q}" \
        build_packages quick --build=binary
}

depends() { dpkg-deb --field quick/"$1"_*.deb Depends; }

dependencies_are_split() {
    local package
    contains "$(depends libweft0)" libhwloc
    equal "$(depends libweft0 | grep -E 'verbs|fabric|cuda' || true)" ""
    contains "$(depends weft-modules)" libibverbs1
    for package in libweft-dev weft-{modules,adapters,tools}; do
        contains "$(depends "$package")" "libweft0 (= $(configured PACKAGE_VERSION)-1)"
    done
}

library_is_enough() {
    unpack quick 'libweft*'
    dpkg-deb --extract quick/weft-doc_*.deb root
    runs_examples "$usr" "$lib"
}

# everything_works FOLDER
everything_works() {
    unpack "$1" '*'
    runs_examples "$usr" "$lib"
    LD_DEBUG=files exits_with 0 "$usr/bin/weft-info"
    contains "$stderr" "calling init: $(realpath "$lib")/weft/libweft-verbs.so"
    exits_with 1 timeout 60 "$usr/bin/weft-perf" put_bw --size 8 --mem cuda
    equal "$(find root -name '*.la' -o -name '*cuda*.so*')" ""
}

mpirun_finds_the_provider() {
    need_program mpirun.openmpi
    contains "$(env -u FI_PROVIDER_PATH "$usr/bin/weft-mpirun" --launcher mpirun.openmpi --show)" \
        "FI_PROVIDER_PATH=$(realpath "$lib")/libfabric "
}

builds_as_debian_does() {
    build_packages whole
    [[ -f $(echo whole/weft_*.dsc) && -f $(echo whole/libweft0-dbgsym_*deb) ]]
    everything_works whole
    need_program lintian
    lintian --allow-root --fail-on error whole/*.changes
}

check "the packages build" builds_quickly
check "only the modules depend on the libraries of hardware" dependencies_are_split
check "the examples run with the library's packages alone" library_is_enough
check "with all packages, the tools run and the modules load" everything_works quick
check "CMake finds the packages" cmake_builds_example "$usr"
check "weft-mpirun finds the provider in the architecture's folder" mpirun_finds_the_provider
check "they build with Debian's own flags and tests, and lintian finds no error" builds_as_debian_does
finish
