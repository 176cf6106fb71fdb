"""The rows of the benchmark, with their targets."""

from dataclasses import replace

from .model import BANDWIDTH, LATENCY, ONE, OWN, RATE, RAW, UCX
from .model import Metric, RawLoop, Row, Target, UcxTest

KIB = 1 << 10
MIB = 1 << 20

GPU_TO_GPU = ("cuda", "cuda")
HOST_TO_HOST = ("host", "host")

UCX_WINDOW = 32  # What ucx_perftest gives its streams by default.


def size_text(size: int) -> str:
    unit, word = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= KIB else (1, "B")
    return f"{size // unit} {word}"


def tagged(path: str, size: int, metric: Metric, of_ucx: float, ucx_iterations: int) -> Row:
    """Tagged messages over "shm" or "tcp", or between "cuda" buffers; a ping-pong or a stream."""
    test = "tag_lat" if metric == LATENCY else "tag_bw"
    labels = {LATENCY: ("lat", ", one way"), RATE: ("rate", ", rate"), BANDWIDTH: ("bw", "")}
    kind, words = labels[metric]
    short_size = size_text(size).replace(" ", "").rstrip("iB").lower()
    return Row(
        name=f"{path}-tag-{kind}-{short_size}",
        title=f"{path} tag, {size_text(size)}{words}",
        test=test,
        size=size,
        window=1 if metric == LATENCY else UCX_WINDOW,
        memory=GPU_TO_GPU if path == "cuda" else HOST_TO_HOST,
        metric=metric,
        target=Target(of_ucx, of=UCX),
        over_tcp=path == "tcp",
        ucx=UcxTest(test, ucx_iterations),
    )


def through_mpi(size: int, metric: Metric, of_ucx: float) -> Row:
    row = tagged("mpi", size, metric, of_ucx, ucx_iterations=0)
    title = row.title.replace("mpi tag", "MPI")
    return replace(row, name=row.name.replace("-tag", ""), title=title, through_mpi=True, ucx=None)


def allreduce(name: str, size: int, of_own: float) -> Row:
    """A sum of floats between two ranks, beside Open MPI's."""
    return Row(
        name=name,
        title=f"allreduce, {size_text(size)}",
        test="allreduce",
        size=size,
        window=1,
        memory=HOST_TO_HOST,
        metric=LATENCY,
        target=Target(of_own, of=OWN),
    )


def tcp_stream(operation: str, ucx_test: str) -> Row:
    return Row(
        name=f"tcp-{operation}-bw-1m",
        title=f"tcp {operation}, 1 MiB",
        test=f"{operation}_bw",
        size=MIB,
        window=UCX_WINDOW,
        memory=HOST_TO_HOST,
        metric=BANDWIDTH,
        target=Target(0.85, of=RAW),
        over_tcp=True,
        ucx=UcxTest(ucx_test, 400),
        raw=RawLoop("weft-raw-tcp", "stream"),
    )


def matching(queue: str, title: str) -> Row:
    """In one process, where no time between cores hides what matching costs."""
    return Row(
        name=f"match-{queue}",
        title=f"matching among 10,000 {title}",
        test="tag_lat",
        size=8,
        window=1,
        memory=HOST_TO_HOST,
        metric=LATENCY,
        target=Target(2, of=ONE),
        weft_flags=("--same-process",),
        queue=(queue, 10_000),
    )


def at_scale(name: str, title: str, case: tuple[str, int], key: str, target: Target) -> Row:
    units = {"time_ms": "ms", "resident_mib": "MiB", "bytes_each": "B", "shared_kib": "KiB"}
    units |= {"poll_ns": "ns", "latency_us": "us", "waiting_percent": "%"}
    return Row(
        name=f"scale-{name}",
        title=title,
        test=case[0],
        size=case[1],
        window=1,
        memory=HOST_TO_HOST,
        metric=Metric(key, units[key], lower_is_better=True),
        target=target,
        at_scale=True,
    )


def scale_rows() -> tuple[Row, ...]:
    start, unused, quiet = ("start", 1), ("endpoints", 100_000), ("peers", 100)
    near_one = Target(1.3, of=ONE)
    return (
        at_scale("start-time", "context and worker, time", start, "time_ms", Target(20)),
        at_scale("start-memory", "context and worker, resident", start, "resident_mib", Target(8)),
        at_scale("unused-memory", "an unused endpoint", unused, "bytes_each", Target(256)),
        at_scale("unused-time", "100,000 unused endpoints", unused, "time_ms", Target(1000)),
        at_scale("peer-memory", "a local peer, shared", ("peers", 1), "shared_kib", Target(1024)),
        at_scale("poll", "idle poll with 100 peers", quiet, "poll_ns", near_one),
        at_scale("latency", "8 B, one way, with 100 peers", quiet, "latency_us", near_one),
        at_scale("waiter", "a waiter's share of a core", quiet, "waiting_percent", Target(1)),
    )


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


def kernel_settings(path: str) -> tuple[tuple[str, str], ...]:
    """For "direct", "proxy", or "fused": the proxy with Weft's copy kernel."""
    return (
        ("WEFT_DEVICE_PATH", "auto" if path == "direct" else "proxy"),
        ("WEFT_PROXY_FUSE", "y" if path == "fused" else "n"),
    )


def kernel_signal(path: str) -> Row:
    """weft-perf reports half of the round trip, whose target is 6 us."""
    return Row(
        name=f"kernel-signal-{path}",
        title=f"kernel's signal to a host peer, {path}, half a round trip",
        test="device_put_lat",
        size=0,
        window=1,
        memory=("cuda", "shared"),
        metric=LATENCY,
        target=Target(3),
        weft_settings=kernel_settings(path),
    )


def kernel_puts(path: str, remote: str) -> Row:
    return Row(
        name=f"kernel-rate-{path}-{remote}",
        title=f"1,024 threads' scattered puts of 8 B to {remote}, {path}",
        test="device_put_rate",
        size=8,
        window=1024,
        memory=("cuda", remote),
        metric=RATE,
        target=Target(10),
        weft_settings=kernel_settings(path),
    )


ROWS = (
    tagged("shm", 8, LATENCY, of_ucx=0.9, ucx_iterations=700_000),
    tagged("shm", 8, RATE, of_ucx=1.5, ucx_iterations=4_000_000),
    tagged("shm", 64 * KIB, BANDWIDTH, of_ucx=1.7, ucx_iterations=30_000),
    tagged("shm", MIB, BANDWIDTH, of_ucx=1.7, ucx_iterations=2000),
    tagged("shm", 16 * MIB, BANDWIDTH, of_ucx=1.6, ucx_iterations=100),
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
    replace(
        tagged("tcp", 8, LATENCY, of_ucx=0.9, ucx_iterations=15_000),
        raw=RawLoop("weft-raw-tcp", "ping-pong"),
    ),
    tagged("tcp", 8, RATE, of_ucx=10, ucx_iterations=50_000),
    tcp_stream("tag", "tag_bw"),
    tcp_stream("put", "ucp_put_bw"),
    tcp_stream("get", "ucp_get"),
    through_mpi(8, LATENCY, of_ucx=1.05),
    through_mpi(MIB, BANDWIDTH, of_ucx=1.5),
    allreduce("allreduce-8", 8, of_own=1),
    allreduce("allreduce-16m", 16 * MIB, of_own=0.769),  # 1.3 times as fast.
    matching("posted", "posted receives"),
    matching("unexpected", "unexpected messages"),
    *scale_rows(),
    *(
        tagged("cuda", size, LATENCY, of_ucx=1 / 6, ucx_iterations=1000)
        for size in (8, 4 * KIB, 16 * KIB, 64 * KIB)
    ),
    tagged("cuda", MIB, LATENCY, of_ucx=1 / 2, ucx_iterations=1000),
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
    kernel_signal("direct"),
    kernel_signal("proxy"),
    kernel_puts("direct", "cuda"),
    kernel_puts("proxy", "shared"),
    kernel_puts("proxy", "cuda"),
    kernel_puts("fused", "cuda"),
    Row(
        name="kernel-put-large",
        title="a grid's direct put, 256 MiB",
        test="device_put_rate",
        size=256 * MIB,
        window=1,
        memory=GPU_TO_GPU,
        metric=BANDWIDTH,
        target=Target(0.9, of=RAW),
        weft_settings=kernel_settings("direct"),
        raw=RawLoop("weft-raw-cuda", "cuda-to-cuda"),
    ),
    replace(
        allreduce("nccl-allreduce-64m", 64 * MIB, of_own=1),
        title="NCCL's allreduce over tcp, 64 MiB",
        memory=GPU_TO_GPU,
        through_nccl=True,
    ),
)
