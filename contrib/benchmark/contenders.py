"""How Weft, UCX and the raw loops each turn a row into one figure."""

import json
import os
import shutil
import socket
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Optional

from .model import BANDWIDTH, LATENCY, ONE, RATE, RAW, UCX, WEFT, Row, Sample
from .process import Failure, Process, run


class Unavailable(Exception):
    """This machine lacks something that a contender needs for a row."""


@dataclass(frozen=True)
class Setup:
    programs: Path  # A build folder, or a folder that holds the programs themselves.
    ucx_prefix: Optional[Path]
    cpus: tuple[int, int]  # For the side that starts the operations, and for its peer.
    milliseconds: int
    timeout: float

    def find(self, name: str) -> str:
        for path in (self.programs / name, self.programs / "contrib" / name):
            if path.is_file():
                return str(path)
        raise Unavailable(f"{name} is not in {self.programs}")

    def environment(self, **defaults: str) -> dict[str, str]:
        """What the user has set wins. All see one GPU: UCX would give its peer the second."""
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        return {**defaults, **os.environ, "CUDA_VISIBLE_DEVICES": gpu}

    def environment_for_weft(self) -> dict[str, str]:
        modules = self.programs / "module" / ".libs"  # Where a build keeps them.
        return self.environment(**({"WEFT_MODULE_PATH": str(modules)} if modules.is_dir() else {}))


class Contender(ABC):
    name: str

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def takes_part(self, row: Row) -> bool:
        """Whether the row has work for this contender."""

    @abstractmethod
    def measure(self, row: Row) -> Sample:
        """One repeat. Raises Unavailable or Failure."""

    def close(self) -> None:
        """Ends whatever was kept between repeats."""


def json_field(line: str, key: str) -> str:
    try:
        return str(json.loads(line)[key])
    except (ValueError, KeyError, TypeError):
        raise Failure(f"there is no {key} in {line!r}") from None


class Weft(Contender):
    name = WEFT

    def takes_part(self, row: Row) -> bool:
        return not (row.through_mpi or row.through_nccl or row.at_scale)

    def measure(self, row: Row) -> Sample:
        if row.needs_gpu and self._why_no_gpu:
            raise Unavailable(self._why_no_gpu)
        line = self.perf(
            row.test,
            f"--size={row.size}",
            f"--window={row.window}",
            f"--mem={','.join(row.memory)}",
            f"--cpus={self.setup.cpus[0]},{self.setup.cpus[1]}",
            f"--time={self.setup.milliseconds}ms",
            "--json",
            *row.weft_flags,
            *([f"--{row.queue[0]}={row.queue[1]}"] if row.queue else []),
            **dict(row.weft_settings),
            **({"WEFT_TRANSPORTS": "tcp"} if row.over_tcp else {}),
        )
        path = f"{json_field(line, 'transport')} {json_field(line, 'protocol')}"
        return Sample(float(json_field(line, row.metric.key)), path)

    def perf(self, *arguments: str, **settings: str) -> str:
        command = [self.setup.find("weft-perf"), *arguments]
        return run(command, {**self.setup.environment_for_weft(), **settings}, self.setup.timeout)

    @cached_property
    def _why_no_gpu(self) -> Optional[str]:
        try:
            self.perf("put_bw", "--mem=cuda", "--same-process", "--size=8", "--iters=1")
        except Failure as failure:
            return f"no usable GPU ({failure})"
        return None


class WeftWithOne(Weft):
    name = ONE

    def takes_part(self, row: Row) -> bool:
        return row.queue is not None

    def measure(self, row: Row) -> Sample:
        assert row.queue is not None
        return super().measure(replace(row, queue=(row.queue[0], 1)))


class WeftAtScale(Contender):
    name = WEFT

    def takes_part(self, row: Row) -> bool:
        return row.at_scale

    def measure(self, row: Row) -> Sample:
        setup = self.setup
        numbers = map(str, (row.size, setup.milliseconds, *setup.cpus))
        command = [setup.find("weft-scale"), row.test, *numbers]
        line = run(command, setup.environment_for_weft(), setup.timeout)
        return Sample(float(json_field(line, row.metric.key)))


class WeftWithOnePeer(WeftAtScale):
    name = ONE

    def takes_part(self, row: Row) -> bool:
        return row.at_scale and row.target.of == ONE

    def measure(self, row: Row) -> Sample:
        return super().measure(replace(row, size=1))


class Ucx(Contender):
    name = UCX

    # ucx_perftest allocates its "host" memory through UCX, in a form that its peer maps,
    # unless UCX_ALLOC_PRIO sends it to the heap.
    MEMORY = {"host": "host", "shared": "host", "cuda": "cuda", "cuda-managed": "cuda-managed"}
    # The column of its final line, and the factor to our unit. Its MB is 2^20 bytes.
    COLUMNS = {
        BANDWIDTH: ("overall_bw", 2**20 / 1e9),
        RATE: ("overall_mr", 1e-6),
        LATENCY: ("overall_lat", 1.0),
    }

    def takes_part(self, row: Row) -> bool:
        return row.ucx is not None

    def find(self, name: str) -> str:
        prefix = self.setup.ucx_prefix
        path = shutil.which(name, path=f"{prefix}/bin:{prefix}" if prefix else None)
        if path is None:
            raise Unavailable(f"{name} is not in {prefix or 'PATH (see --ucx)'}")
        return path

    def measure(self, row: Row) -> Sample:
        port = free_port()
        command = [self.find("ucx_perftest"), "-p", str(port), *self._test_arguments(row)]
        environment = self.setup.environment(
            UCX_NET_DEVICES="lo",
            UCX_TLS="self,sm,tcp,cuda_copy,cuda_ipc" if row.needs_gpu else "self,sm",
            # Without this, UCX emulates a get on a GPU that has no NVLink.
            UCX_CUDA_IPC_ENABLE_GET_ZCOPY="on",
            UCX_WARN_UNUSED_ENV_VARS="n",
            **({"UCX_ALLOC_PRIO": "heap"} if row.memory == ("host", "host") else {}),
        )
        if row.over_tcp:
            environment["UCX_TLS"] = "tcp"
        client_cpu, server_cpu = map(str, self.setup.cpus)
        with Process([*command, "-c", server_cpu], environment) as server:
            self._await_listening(server, port)
            try:
                client = [*command, "-c", client_cpu, "127.0.0.1"]
                output = run(client, environment, self.setup.timeout)
            except Failure:
                if not server.running:
                    server.finish(1)  # If it failed, that is the cause.
                raise
            server.finish(self.setup.timeout)  # Its clean-up would disturb the next run.
        column, factor = self.COLUMNS[row.metric]
        return Sample(final_figure(output, column) * factor)

    def _test_arguments(self, row: Row) -> list[str]:
        assert row.ucx is not None
        if not set(row.memory) <= self.MEMORY.keys():
            raise Unavailable(f"ucx_perftest cannot use {' and '.join(row.memory)} memory")
        # In a get test too, its "send" memory is the buffer of the side that posts.
        memory = ",".join(self.MEMORY[kind] for kind in row.memory)
        options = {
            "-t": row.ucx.name,
            "-s": row.size,
            "-O": row.window,
            "-m": memory,
            "-n": row.ucx.iterations,
            "-w": max(row.ucx.iterations // 5, row.window),
        }
        return [str(word) for option in options.items() for word in option] + ["-f", "-v"]

    def _await_listening(self, server: Process, port: int) -> None:
        # It serves its first connection only, so connecting is no way to ask.
        deadline = time.monotonic() + self.setup.timeout
        while not is_listening(port):
            if not server.running or time.monotonic() > deadline:
                server.finish(0.1)
                raise Failure("ucx_perftest's server ended before it listened")
            time.sleep(0.005)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    listening = "0A"
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(entry[1].endswith(f":{port:04X}") and entry[3] == listening for entry in sockets)


def final_figure(output: str, column: str) -> float:
    """Reads the table of `ucx_perftest -f -v`, which may have log lines in it."""
    titles: list[str] = []
    for line in output.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if column in cells:
            titles = cells
        elif len(cells) == len(titles) and cells[0].isdigit():
            return float(cells[titles.index(column)])
    raise Failure(f"ucx_perftest printed no {column}: {' '.join(output.split())[-300:]}")


class Raw(Contender):
    """Each program stays between repeats, asleep, which saves starting CUDA every time."""

    name = RAW

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._running: dict[str, Process] = {}

    def takes_part(self, row: Row) -> bool:
        return row.raw is not None

    def measure(self, row: Row) -> Sample:
        assert row.raw is not None
        program = row.raw.program
        if program not in self._running:
            command = [self.setup.find(program), *map(str, self.setup.cpus)]
            self._running[program] = Process(command, self.setup.environment())
        try:
            request = f"{row.raw.case} {row.size} {self.setup.milliseconds}"
            line = self._running[program].ask(request, self.setup.timeout)
        except Failure:
            self._running.pop(program).stop()
            raise
        return Sample(float(json_field(line, row.metric.key)))

    def close(self) -> None:
        while self._running:
            self._running.popitem()[1].stop()
