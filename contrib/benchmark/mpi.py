"""The MPI rows: one program under one Open MPI, which runs on Weft, on UCX or on its own."""

import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from .contenders import Contender, Setup, Ucx, Unavailable, json_field
from .model import OWN, UCX, WEFT, Row, Sample
from .process import run

SOURCE = Path(__file__).resolve().parents[1] / "raw" / "mpi.c"


class OpenMpi:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._folder = tempfile.TemporaryDirectory()

    @staticmethod
    def find(name: str) -> str:
        path = shutil.which(f"{name}.openmpi") or shutil.which(name)
        if path is None:
            raise Unavailable(f"Open MPI's {name} is not on PATH")
        return path

    @cached_property
    def version(self) -> str:
        command = [self.find("mpirun"), "--version"]
        words = run(command, self.setup.environment(), self.setup.timeout)
        if "Open MPI" not in words and "OpenRTE" not in words:
            raise Unavailable("the mpirun on PATH is not Open MPI's")
        return "Open MPI " + words.splitlines()[0].split()[-1]

    @cached_property
    def _program(self) -> str:
        program = f"{self._folder.name}/weft-raw-mpi"
        command = [self.find("mpicc"), "-O2", "-o", program, str(SOURCE)]
        run(command, self.setup.environment(), self.setup.timeout)
        return program

    def measure(self, row: Row, launcher: list[str], environment: dict[str, str]) -> Sample:
        path = self.version
        flags = ["--allow-run-as-root", "--mca", "oob_tcp_if_include", "lo", "--bind-to", "none"]
        # On a machine that it takes for oversubscribed, Open MPI would yield in each poll.
        flags += ["--oversubscribe", "--mca", "mpi_yield_when_idle", "0", "-n", "2"]
        work = [row.test, row.size, row.window, self.setup.milliseconds, *self.setup.cpus]
        command = [*launcher, *flags, self._program, *map(str, work)]
        output = run(command, environment, self.setup.timeout)
        line = next((line for line in output.splitlines() if line.startswith("{")), output)
        return Sample(float(json_field(line, row.metric.key)), path)


class OnOpenMpi(Contender):
    def __init__(self, mpi: OpenMpi) -> None:
        super().__init__(mpi.setup)
        self.mpi = mpi

    def takes_part(self, row: Row) -> bool:
        return row.through_mpi


class MpiOnWeft(OnOpenMpi):
    name = WEFT

    def measure(self, row: Row) -> Sample:
        launcher = [self.setup.find("weft-mpirun"), "--launcher", self.mpi.find("mpirun")]
        return self.mpi.measure(row, launcher, self.setup.environment_for_weft())


class MpiOnUcx(OnOpenMpi):
    name = UCX

    def __init__(self, mpi: OpenMpi, ucx: Ucx) -> None:
        super().__init__(mpi)
        self._ucx = ucx

    def measure(self, row: Row) -> Sample:
        environment = self.setup.environment(UCX_TLS="self,sm", UCX_WARN_UNUSED_ENV_VARS="n")
        # The UCX that the heading names, in place of the one that Open MPI was built with.
        libraries = str(Path(self._ucx.find("ucx_info")).parents[1] / "lib")
        others = environment.get("LD_LIBRARY_PATH")
        environment["LD_LIBRARY_PATH"] = f"{libraries}:{others}" if others else libraries
        choice = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any", "btl": "self"}
        flags = [word for item in choice.items() for word in ("--mca", *item)]
        return self.mpi.measure(row, [self.mpi.find("mpirun"), *flags], environment)


class MpiOnItsOwn(OnOpenMpi):
    name = OWN

    def takes_part(self, row: Row) -> bool:
        return row.target.of == OWN and not row.through_nccl

    def measure(self, row: Row) -> Sample:
        # Version 5 still knows its shared memory by this name.
        flags = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
        return self.mpi.measure(row, [self.mpi.find("mpirun"), *flags], self.setup.environment())
