#!/usr/bin/env bash
# The provider's tests: under the system's libfabric over shm and over tcp, under libfabric 2 with the
# same binaries, and on GPU memory.
# shellcheck source=../ofi/suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

unset WEFT_TRANSPORTS
export FI_PROVIDER_PATH=$TEST_BUILD_DIR/provider/.libs FI_PROVIDER=weft WEFT_LOG=off

# as LABEL COMMAND...: puts the label before the name of each test.
as() { "${@:2}" | sed -u -E "s/^((not )?ok [0-9]+( -)?) /\\1 $1: /"; }

{
    as shm suite weft-test-provider
    WEFT_TRANSPORTS=self,tcp as tcp suite weft-test-provider ^gpu_
    as double on_gpu suite weft-test-provider gpu_
    if [[ -e $TEST_LIBFABRIC_2 ]]; then
        LD_PRELOAD=$TEST_LIBFABRIC_2 as "libfabric 2" suite weft-test-provider ^gpu_
    else
        echo "ok 0 - under libfabric 2 # SKIP libfabric 2 is missing (contrib/dev test fetches it with micromamba)"
    fi
} | joined
