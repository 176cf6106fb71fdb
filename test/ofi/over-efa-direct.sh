#!/usr/bin/env bash
# The shared suites over the checking provider's efa-direct fabric, under libfabric 2 if it is here.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

use_checker efa-direct
api=core_api
if [[ -e $TEST_LIBFABRIC_2 ]]; then
    use_libfabric_2
    api=whole_api
else
    echo "# libfabric 2 is missing, so only a part of the API suite runs, and no dmabuf is used"
fi
{
    conformance
    "$api"
    channels
    on_gpu suite weft-test-channel changing_data packets_need
    on_gpu suite weft-test-conformance ofi_puts_and_gets
} | joined
