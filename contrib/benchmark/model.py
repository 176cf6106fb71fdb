"""What a row of the benchmark is, and what comes of running one."""

import statistics
from dataclasses import dataclass, field
from typing import Optional

WEFT = "Weft"
UCX = "UCX"
RAW = "Raw"
OWN = "Own"  # Open MPI or NCCL, on its own transports.
ONE = "One"  # Weft again, with one entry in the queue that the row fills, or with one peer.

UNSTEADY = 1.5  # A contender's fastest repeat over its slowest.


@dataclass(frozen=True)
class Metric:
    key: str  # In weft-perf's JSON.
    unit: str
    lower_is_better: bool = False


BANDWIDTH = Metric("bandwidth_gb_s", "GB/s")
RATE = Metric("rate_m_s", "M/s")
LATENCY = Metric("latency_us", "us", lower_is_better=True)


@dataclass(frozen=True)
class Target:
    """A multiple of another contender's figure, or, without one, a figure of its own."""

    value: float
    of: Optional[str] = None


@dataclass(frozen=True)
class UcxTest:
    name: str
    iterations: int  # ucx_perftest cannot run by time. These should take some tenths of a second.


@dataclass(frozen=True)
class RawLoop:
    program: str
    case: str


@dataclass(frozen=True)
class Row:
    """One piece of work. Every contender takes its size, window and memory from here."""

    name: str
    title: str
    test: str
    size: int
    window: int
    memory: tuple[str, str]  # Local and remote, by weft-perf's names.
    metric: Metric
    target: Target
    weft_flags: tuple[str, ...] = ()
    weft_settings: tuple[tuple[str, str], ...] = ()  # They win over the environment.
    over_tcp: bool = False  # Otherwise each library takes its best path within the host.
    queue: Optional[tuple[str, int]] = None  # Which of weft-perf's queues to fill, and how far.
    through_mpi: bool = False  # Both libraries run beneath Open MPI, in contrib/raw/mpi.c.
    through_nccl: bool = False  # In contrib/raw/nccl.py.
    at_scale: bool = False  # The test is a case of contrib/scale.cpp, and the size its count.
    ucx: Optional[UcxTest] = None
    raw: Optional[RawLoop] = None

    @property
    def needs_gpu(self) -> bool:
        return not set(self.memory) <= {"host", "shared"}


@dataclass(frozen=True)
class Sample:
    figure: float
    path: str = ""  # Weft's transport and protocol.


@dataclass
class Outcome:
    row: Row
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # Why a contender cannot run here.
    failed: dict[str, str] = field(default_factory=dict)  # Why one that should have run did not.

    def median(self, contender: str) -> Optional[float]:
        samples = self.samples.get(contender)
        return statistics.median(sample.figure for sample in samples) if samples else None

    @property
    def ratio(self) -> Optional[float]:
        ours = self.median(WEFT)
        theirs = self.median(self.row.target.of) if self.row.target.of else None
        return ours / theirs if ours is not None and theirs else None

    def figures(self, contender: str) -> list[float]:
        return [sample.figure for sample in self.samples[contender]]

    def is_unsteady(self, contender: str) -> bool:
        return max(self.figures(contender)) > UNSTEADY * min(self.figures(contender))

    def meets(self, ours: float, theirs: float = 1) -> bool:
        bound = self.row.target.value * theirs
        return ours <= bound if self.row.metric.lower_is_better else ours >= bound

    @property
    def verdict(self) -> str:
        """Where a machine has two speeds, two medians may each come from another. So an unsteady
        row is unclear unless three quarters of its repeats, each by itself, say the same."""
        rival = self.row.target.of
        reached = self.ratio if rival else self.median(WEFT)
        if reached is None:
            return "failed" if self.failed else "skipped"
        met = self.meets(reached)
        names = [WEFT, rival] if rival else [WEFT]
        repeats = [self.meets(*figures) for figures in zip(*map(self.figures, names))]
        if any(map(self.is_unsteady, names)) and repeats.count(met) < 0.75 * len(repeats):
            return "unclear"
        return "met" if met else "missed"

    @property
    def path(self) -> str:
        return ", ".join(sorted({sample.path for sample in self.samples.get(WEFT, [])}))
