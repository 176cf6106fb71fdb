#!/bin/bash
# Channels with GPU memory, on the double of the CUDA driver; threads of the host stand for kernels.
# shellcheck source=../project/tap.sh
source "${0%/*}/../project/tap.sh"

use_the_drivers_double
{
    suite weft-test-channel _on_ gpu_the_ "$@"
    echo "# With the proxy's copies fused"
    WEFT_PROXY_FUSE=y suite weft-test-channel ones_and_twos_on_ipc every_thread_signals_on_ipc
} | joined
