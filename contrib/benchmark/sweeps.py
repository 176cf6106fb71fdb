"""Latency and bandwidth against size: one row for each point of a plot."""

from dataclasses import dataclass, replace

from .model import BANDWIDTH, LATENCY, Metric, Row
from .rows import MIB, UCX_WINDOW, tagged

# Mostly off the powers of two, where a cliff would hide behind a threshold.
SIZES = (1, 24, 100, 700, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 5_000_000, 30_000_000)
LARGEST = 256 * MIB


@dataclass(frozen=True)
class Sweep:
    path: str
    metric: Metric
    # Roughly what UCX takes, by which its iterations are chosen.
    ucx_us: float
    ucx_gb_s: float

    @property
    def name(self) -> str:
        return f"{self.path}-{'latency' if self.metric == LATENCY else 'bandwidth'}"

    @property
    def title(self) -> str:
        what = "one way" if self.metric == LATENCY else "in a stream"
        return f"Tagged messages, {self.path}, {what}"

    def rows(self, milliseconds: int) -> list[Row]:
        return [self._row(size, milliseconds) for size in (*SIZES, LARGEST)]

    def _row(self, size: int, milliseconds: int) -> Row:
        window = 1 if self.metric == LATENCY else max(2, min(UCX_WINDOW, 64 * MIB // size))
        iterations = milliseconds * 1000 / (self.ucx_us + size / 1000 / self.ucx_gb_s)
        row = tagged(self.path, size, self.metric, 1, max(int(iterations), 2 * window))
        title = f"{self.name}, {size:,} B"
        return replace(row, name=f"{self.name}-{size}", title=title, window=window)


SWEEPS = tuple(
    Sweep(path, metric, ucx_us, ucx_gb_s)
    for path, ucx_us, ucx_gb_s in (("shm", 0.3, 5), ("tcp", 12, 1), ("cuda", 150, 500))
    for metric in (LATENCY, BANDWIDTH)
)
