#!/usr/bin/env bash
# The shared suites over the tcp provider of libfabric 2, on loopback, with the same binaries.
# shellcheck source=suites.sh
source "$TEST_SOURCE_DIR/test/ofi/suites.sh"

[[ -e $TEST_LIBFABRIC_2 ]] || skip_all "libfabric 2 is missing (contrib/dev test fetches it with micromamba)"
export WEFT_OFI_PROVIDER=tcp
use_libfabric_2
{
    conformance
    suite weft-test-chaos a_module_
    whole_api '~a_flood_of' '~in_the_middle_of_a_message'
    channels
} | joined
