"""The outcomes as a Markdown table that grows row by row, and as JSON."""

import math
from collections.abc import Sequence
from typing import Optional

from .model import ONE, OWN, RAW, UCX, WEFT, Outcome, Row


def three_digits(number: float) -> str:
    decimals = max(0, 2 - math.floor(math.log10(number))) if number > 0 else 0
    return f"{number:,.{decimals}f}"


def target_text(row: Row) -> str:
    target = row.target
    if target.of is None:
        text = f"{target.value:g} {row.metric.unit}"
    elif target.value <= 0.5:
        text = f"1/{1 / target.value:g} of {target.of}"
    else:
        text = f"{target.value:g}x {target.of}"
    return f"{text} or less" if row.metric.lower_is_better else text


def unsteadiness(outcome: Outcome) -> list[str]:
    told = []
    for name in filter(outcome.is_unsteady, outcome.samples):
        figures = outcome.figures(name)
        low, high = three_digits(min(figures)), three_digits(max(figures))
        told.append(f"{name} was unsteady: {low} to {high}")
    return told


def notes(outcome: Outcome) -> list[str]:
    failures = [f"{name} failed: {why}" for name, why in outcome.failed.items()]
    skips = [f"{name} was skipped: {why}" for name, why in outcome.skipped.items()]
    return failures + skips + unsteadiness(outcome)


class Table:
    TITLES = ("Case", WEFT, UCX, "Baseline", "Ratio", "Target", "Result", "Weft's path and notes")

    def __init__(self, rows: Sequence[Row]) -> None:
        title_width = max(len(row.title) for row in rows)
        target_width = max(len(target_text(row)) for row in rows)
        self._widths = (title_width, 10, 10, 10, 6, target_width, 7, 21)
        self._last_notes: list[str] = []
        self._print(self.TITLES)
        self._print(["-" * width for width in self._widths])

    def add(self, outcome: Outcome) -> None:
        row = outcome.row

        def shown(number: Optional[float], unit: str) -> str:
            return "" if number is None else three_digits(number) + unit

        names = (WEFT, UCX, next((name for name in (ONE, OWN) if name == row.target.of), RAW))
        figures = [shown(outcome.median(name), f" {row.metric.unit}") for name in names]
        told = notes(outcome)
        fresh = ["as above"] if told and told == self._last_notes else told
        self._last_notes = told
        remarks = "; ".join(filter(None, [outcome.path, *fresh])).replace("|", "\\|")
        ratio = shown(outcome.ratio, "x")
        self._print([row.title, *figures, ratio, target_text(row), outcome.verdict, remarks])

    def _print(self, cells: Sequence[str]) -> None:
        padded = (cell.ljust(width) for cell, width in zip(cells, self._widths))
        print("| " + " | ".join(padded) + " |", flush=True)


def as_json(outcome: Outcome) -> dict[str, object]:
    row = outcome.row
    return {
        "name": row.name,
        "title": row.title,
        "size": row.size,
        "window": row.window,
        "memory": row.memory,
        "unit": row.metric.unit,
        "medians": {name: outcome.median(name) for name in outcome.samples},
        "samples": {name: outcome.figures(name) for name in outcome.samples},
        "ratio": outcome.ratio,
        "target": {"value": row.target.value, "of": row.target.of},
        "result": outcome.verdict,
        "path": outcome.path,
        "notes": notes(outcome),
    }
