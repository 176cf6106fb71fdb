"""The rows of the benchmark, with their targets."""

from .model import BANDWIDTH, RATE, RAW, UCX, RawLoop, Row, Target, UcxTest

KIB = 1 << 10
MIB = 1 << 20

GPU_TO_GPU = ("cuda", "cuda")


def host_copy(host_kind: str, to_gpu: bool, size: int, target: float) -> Row:
    """A copy between host and GPU in one process; one at a time, as cudaMemcpy makes them."""
    case = f"{host_kind}-to-cuda" if to_gpu else f"cuda-to-{host_kind}"
    title = f"{host_kind} host to cuda" if to_gpu else f"cuda to {host_kind} host"
    return Row(
        name=case,
        title=f"{title}, {size // MIB} MiB",
        test="put_bw" if to_gpu else "get_bw",
        size=size,
        window=1,
        memory=("pinned" if host_kind == "pinned" else "host", "cuda"),
        metric=BANDWIDTH,
        target=Target(target, of=RAW),
        weft_flags=("--same-process", *(["--register"] if host_kind == "registered" else [])),
        raw=RawLoop("weft-raw-cuda", case),
    )


ROWS = (
    Row(
        name="host-put",
        title="put, 1 MiB, shared memory",
        test="put_bw",
        size=MIB,
        window=32,
        memory=("shared", "shared"),
        metric=BANDWIDTH,
        target=Target(0.9, of=RAW),
        ucx=UcxTest("ucp_put_bw", 3000),
        raw=RawLoop("weft-raw-host", "memcpy"),
    ),
    Row(
        name="cuda-put-rate",
        title="put, 4 KiB, cuda, rate",
        test="put_bw",
        size=4 * KIB,
        window=4096,
        memory=GPU_TO_GPU,
        metric=RATE,
        target=Target(50, of=UCX),
        ucx=UcxTest("ucp_put_bw", 32768),
    ),
    Row(
        name="cuda-get-rate",
        title="get, 4 KiB, cuda, rate",
        test="get_bw",
        size=4 * KIB,
        window=4096,
        memory=GPU_TO_GPU,
        metric=RATE,
        target=Target(50, of=UCX),
        ucx=UcxTest("ucp_get", 16384),
    ),
    Row(
        name="cuda-scatter",
        title="4,096 scattered puts of 32 KiB, cuda",
        test="scatter_bw",
        size=32 * KIB,
        window=4096,
        memory=GPU_TO_GPU,
        metric=BANDWIDTH,
        target=Target(500),
    ),
    Row(
        name="cuda-put-large",
        title="put, 256 MiB, cuda",
        test="put_bw",
        size=256 * MIB,
        window=32,
        memory=GPU_TO_GPU,
        metric=BANDWIDTH,
        target=Target(0.97, of=UCX),
        ucx=UcxTest("ucp_put_bw", 1500),
        raw=RawLoop("weft-raw-cuda", "cuda-to-cuda"),
    ),
    host_copy("pinned", to_gpu=True, size=64 * MIB, target=0.95),
    host_copy("pinned", to_gpu=False, size=64 * MIB, target=0.95),
    host_copy("registered", to_gpu=True, size=64 * MIB, target=0.95),
    host_copy("registered", to_gpu=False, size=64 * MIB, target=0.95),
    host_copy("pageable", to_gpu=True, size=256 * MIB, target=2),
)
