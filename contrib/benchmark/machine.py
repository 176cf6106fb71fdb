"""What the benchmark runs on: the CPUs to use, and the words that describe the machine."""

import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

from .contenders import Ucx, Unavailable, Weft
from .process import Failure, run


def default_cpus() -> tuple[int, int]:
    """Neighbours on different cores. CPU 0 comes last, since it tends to get the interrupts."""
    allowed = sorted(os.sched_getaffinity(0), key=lambda cpu: (cpu == 0, cpu))

    def core(cpu: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else str(cpu)

    first = allowed[0]
    return first, next((cpu for cpu in allowed if core(cpu) != core(first)), allowed[-1])


def describe(weft: Weft, ucx: Ucx) -> dict[str, str]:
    setup = weft.setup

    def output_of(*command: str) -> str:
        return run(command, os.environ, setup.timeout)

    def find(pattern: str, text: Callable[[], str]) -> str:
        try:
            found = re.search(pattern, text())
        except (Failure, Unavailable):
            return "none"
        return found.group(1) if found else "unknown"

    gpu = f"--id={setup.environment()['CUDA_VISIBLE_DEVICES']}"
    query = ("nvidia-smi", gpu, "--query-gpu=name,driver_version", "--format=csv,noheader")
    processor = find(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text)

    def explanation() -> str:
        command = [setup.find("weft-info"), "--explain", "send", "--json"]
        return run(command, setup.environment_for_weft(), setup.timeout)

    costs = {"true": "calibrated", "false": "estimated"}
    return {
        "CPU": f"{processor} ({platform.machine()}, {os.cpu_count()} CPUs)",
        "Kernel": platform.release(),
        "GPU and driver": find(r"(.+)", lambda: output_of(*query)),
        "Weft": find(r"(\d[\w.-]*)", lambda: weft.perf("--version")),
        "Weft's costs": costs.get(find(r'"measured":(\w+)', explanation), "unknown"),
        "UCX": find(r"version: (\S+)", lambda: output_of(ucx.find("ucx_info"), "-v")),
    }
