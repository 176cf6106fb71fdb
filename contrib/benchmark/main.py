"""The command line, and the order in which the contenders take their turns."""

import argparse
import json
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

from . import machine, network, plot
from .contenders import Contender, Raw, Setup, Ucx, Unavailable, Weft, WeftWithOne
from .contenders import WeftAtScale, WeftWithOnePeer
from .model import UCX, WEFT, Outcome, Row
from .mpi import MpiOnItsOwn, MpiOnUcx, MpiOnWeft, OpenMpi
from .nccl import NcclOnItsOwn, NcclOnWeft
from .process import Failure
from .report import Table, as_json, target_text
from .rows import ROWS
from .sweeps import SWEEPS, Sweep

DESCRIPTION = """\
Runs Weft, UCX and raw loops side by side, on the same CPUs, sizes, windows and kinds of memory.
They take turns, and each figure is the median of its repeats. GB is 10^9 bytes.
The exit status is 1 if a run failed; a missed target or a skipped row is only reported."""

LEAST_REPEATS = 5

# In the spellings that Weft's settings take.
MILLISECONDS_IN = {
    spelling: milliseconds
    for spellings, milliseconds in (
        ("ns", 1e-6),
        ("us usec", 1e-3),
        ("ms msec", 1),
        ("s sec second seconds", 1000),
        ("m min minute minutes", 60_000),
        ("h hour hours", 3_600_000),
    )
    for spelling in spellings.split()
}

Named = TypeVar("Named", Row, Sweep)


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return int(text)

    return number


def duration(text: str) -> int:
    """In whole milliseconds."""
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]+)", text.strip().lower())
    if parts is None or parts[2] not in MILLISECONDS_IN:
        form = "a number with a unit, such as 100ms or 40s"
        raise argparse.ArgumentTypeError(f"it takes {form}, not '{text}'")
    milliseconds = float(parts[1]) * MILLISECONDS_IN[parts[2]]
    if not 1 <= milliseconds <= MILLISECONDS_IN["h"]:
        raise argparse.ArgumentTypeError(f"it takes from 1ms to 1h, not '{text}'")
    return round(milliseconds)


def cpu_pair(text: str) -> tuple[int, int]:
    first, second = text.split(",")
    return int(first), int(second)


def chosen(everything: Sequence[Named], text: str, what: str) -> list[Named]:
    patterns = text.split(",")
    for pattern in patterns:
        if not any(fnmatch(each.name, pattern) for each in everything):
            raise argparse.ArgumentTypeError(f"no {what} is named {pattern} (see --help)")
    return [each for each in everything if any(fnmatch(each.name, one) for one in patterns)]


def parse_arguments() -> argparse.Namespace:
    width = max(len(row.name) for row in ROWS)
    listing = "".join(f"\n  {row.name:{width}}  {row.title}: {target_text(row)}" for row in ROWS)
    parser = argparse.ArgumentParser(
        prog="contrib/bench",
        description=DESCRIPTION,
        epilog=f"rows:{listing}\n\nsweeps:\n  {', '.join(sweep.name for sweep in SWEEPS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    build = Path(__file__).resolve().parents[2] / "build"
    add = parser.add_argument
    add("--only", default="*", metavar="NAMES", help="such as host-put,'*cuda*'")
    add("--sweep", type=Path, metavar="DIR", help="run sweeps in place of rows, and plot them there")
    add("--bin", type=Path, default=build, metavar="DIR", help="where weft-perf and weft-raw-* are")
    add("--ucx", type=Path, metavar="DIR", help="UCX's prefix (default: search PATH)")
    add("--cpus", type=cpu_pair, metavar="A,B", help="default: two neighbouring cores")
    add("--repeats", type=at_least(LEAST_REPEATS), default=LEAST_REPEATS, metavar="N")
    add("--time", type=duration, default="200ms", metavar="DURATION", help="of a repeat (200ms)")
    add("--timeout", type=duration, default="20s", metavar="DURATION", help="for one run (20s)")
    add("--json", type=Path, metavar="FILE", help="also write every sample there")
    arguments = parser.parse_args()
    try:
        if arguments.sweep:
            arguments.sweeps = chosen(SWEEPS, arguments.only, "sweep")
            arguments.rows = [row for each in arguments.sweeps for row in each.rows(arguments.time)]
            arguments.sweep.mkdir(parents=True, exist_ok=True)
        else:
            arguments.sweeps, arguments.rows = [], chosen(ROWS, arguments.only, "row")
    except (argparse.ArgumentTypeError, OSError) as error:
        parser.error(str(error))
    return arguments


def run_row(row: Row, contenders: Sequence[Contender], repeats: int) -> Outcome:
    """The order turns round after each repeat, so that a drifting machine favours nobody."""
    outcome = Outcome(row)
    order = [contender for contender in contenders if contender.takes_part(row)]
    for _ in range(repeats):
        for contender in list(order):
            try:
                sample = contender.measure(row)
            except (Unavailable, Failure) as error:
                reasons = outcome.failed if isinstance(error, Failure) else outcome.skipped
                reasons[contender.name] = str(error)
                if contender.name == WEFT:
                    outcome.samples.clear()
                    return outcome
                outcome.samples.pop(contender.name, None)  # Too few for a median.
                order.remove(contender)
            else:
                outcome.samples.setdefault(contender.name, []).append(sample)
        order.reverse()
    return outcome


def write_plot(sweep: Sweep, outcomes: Sequence[Outcome], folder: Path) -> None:
    own = [outcome for outcome in outcomes if outcome.row.name.startswith(sweep.name)]
    series = {
        name: points
        for name in (WEFT, UCX)
        if (points := [(each.row.size, figure) for each in own if (figure := each.median(name))])
    }
    if series:
        (folder / f"{sweep.name}.svg").write_text(plot.draw(sweep.title, sweep.metric.unit, series))


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the children are stopped.
    cpus = arguments.cpus or machine.default_cpus()
    timeout = arguments.timeout / 1000
    setup = Setup(arguments.bin.resolve(), arguments.ucx, cpus, arguments.time, timeout)
    weft, ucx = Weft(setup), Ucx(setup)
    mpi = OpenMpi(setup)
    contenders = [weft, ucx, Raw(setup), WeftWithOne(setup), MpiOnWeft(mpi), MpiOnUcx(mpi, ucx)]
    contenders += [MpiOnItsOwn(mpi), NcclOnWeft(setup), NcclOnItsOwn(setup)]
    contenders += [WeftAtScale(setup), WeftWithOnePeer(setup)]
    try:
        setup.find("weft-perf")
    except Unavailable as error:
        sys.exit(f"contrib/bench: {error}; run contrib/dev build, or see --bin")

    started = time.monotonic()
    facts = machine.describe(weft, ucx)
    facts["Network"] = (
        "loopback, in a namespace of its own"
        if network.isolate()
        else "the host's loopback; each ucx_perftest server briefly listens on every interface"
    )
    facts["Method"] = f"median of {arguments.repeats} repeats, on CPUs {cpus[0]} and {cpus[1]}"
    print("".join(f"- {name}: {fact}\n" for name, fact in facts.items()))
    table = Table(arguments.rows)
    outcomes: list[Outcome] = []
    try:
        for row in arguments.rows:
            outcomes.append(run_row(row, contenders, arguments.repeats))
            table.add(outcomes[-1])
            if arguments.json:  # After each row, so that a run that is cut short leaves its part.
                document = {"machine": facts, "rows": [as_json(each) for each in outcomes]}
                arguments.json.write_text(json.dumps(document, indent=1) + "\n")
    finally:
        for contender in contenders:
            contender.close()
        for sweep in arguments.sweeps:
            write_plot(sweep, outcomes, arguments.sweep)

    totals = Counter(outcome.verdict for outcome in outcomes)
    verdicts = ("met", "missed", "unclear", "failed", "skipped")
    summary = ", ".join(f"{totals[word]} {word}" for word in verdicts)
    print(f"\n{summary}, in {time.monotonic() - started:.0f} s")
    return 1 if any(outcome.failed for outcome in outcomes) else 0
