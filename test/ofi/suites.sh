# shellcheck shell=bash
# Runs the suites that all transports share over ofi, as one stream of TAP. Scripts source this.
# shellcheck source=../project/tap.sh
source "$TEST_SOURCE_DIR/test/project/tap.sh"

export WEFT_OFI_PROBE_TIMEOUT=3s TEST_BRIEF=1 # The machine may be busy, and the providers are slow.
export WEFT_TRANSPORTS=ofi WEFT_TCP_INTERFACES=lo WEFT_MODULE_PATH=$TEST_BUILD_DIR/module/.libs

# Where contrib/dev puts it.
export TEST_LIBFABRIC_2=${TEST_LIBFABRIC_2:-${XDG_CACHE_HOME:-$HOME/.cache}/weft/libfabric-2/lib/libfabric.so.1}

# It needs the libibverbs that came with it, and the verbs module would load the system's first.
use_libfabric_2() {
    local verbs=${TEST_LIBFABRIC_2%/*}/libibverbs.so.1
    export WEFT_OFI_LIBRARY=$TEST_LIBFABRIC_2
    [[ ! -e $verbs ]] || export LD_PRELOAD=$verbs
}

built_with OFI || skip_all "the ofi module is not built"

conformance() { suite weft-test-conformance ofi_; }

whole_api() {
    suite weft-test-api ^gpu_ ^4_gib ^killed_processes "$@"
    echo "ok 0 - gpu_, 4_gib, killed_processes # SKIP they need a GPU, or take too long over ofi"
}

# Debian's libfabric takes a third of a second to start in each process, so it gets the tests that
# lean most on the provider, unless TEST_WHOLE is set.
core_api() {
    if [[ -v TEST_WHOLE ]]; then
        whole_api "$@"
        return
    fi
    suite weft-test-api ^gpu_ all_sizes_between a_batch_mixes no_flag_passes a_stale_key \
        death_in_the_middle a_target_outlives closing_does_not_wait after_fork \
        a_sleeper_sees a_notification_comes messages_of_any_size_and_kind_between "$@"
}

# Channels through the proxy, with threads of the host as their callers.
channels() { suite weft-test-channel _on_forced; }

use_checker() {
    export FI_PROVIDER_PATH=$TEST_BUILD_DIR/test/ofi/checker/.libs
    export WEFT_OFI_PROVIDER=efa WEFT_OFI_FABRIC=$1 WEFT_GDR_LEVEL=SYS
}

# on_gpu COMMAND...: on the double of the CUDA driver.
on_gpu() {
    if built_with CUDA; then
        LD_LIBRARY_PATH=$TEST_BUILD_DIR/test/cuda/double/.libs "$@"
    else
        echo "ok 0 - $* on GPU memory # SKIP the CUDA module is not built"
    fi
}
