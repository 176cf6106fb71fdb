"""The NCCL row: one PyTorch program, on Weft's plug-in or on NCCL's own sockets."""

import importlib.util
import sys
from pathlib import Path

from .contenders import Contender, Unavailable, json_field
from .model import OWN, WEFT, Row, Sample
from .process import Failure, run

PROGRAM = Path(__file__).resolve().parents[1] / "raw" / "nccl.py"
PLUGIN = "libnccl-net-weft.so"
STARTING_SECONDS = 60


class OnNccl(Contender):
    def takes_part(self, row: Row) -> bool:
        return row.through_nccl

    def on_network(self, row: Row, network: str, environment: dict[str, str]) -> Sample:
        if importlib.util.find_spec("torch") is None:
            raise Unavailable("PyTorch is not installed")
        if not Path("/dev/nvidiactl").exists():
            raise Unavailable("there is no GPU")
        setup = self.setup
        command = [sys.executable, str(PROGRAM), "time", str(row.size), str(setup.milliseconds)]
        # With NCCL_NET it fails where it would else take another network in silence.
        environment = {**environment, "NCCL_NET": network}
        output = run(command, environment, setup.timeout + STARTING_SECONDS)
        line = next((line for line in output.splitlines() if line.startswith("{")), None)
        if line is None:
            raise Failure(f"there is no figure in {output!r}")
        return Sample(float(json_field(line, row.metric.key)), f"NCCL on {network}")


class NcclOnWeft(OnNccl):
    name = WEFT

    def measure(self, row: Row) -> Sample:
        programs = self.setup.programs
        usual = (programs / ".libs", programs.parent / "lib")
        folders = [path for path in usual if (path / PLUGIN).exists()]
        if not folders:
            raise Unavailable(f"{PLUGIN} is not beside {programs}")
        settings = {"NCCL_NET_PLUGIN": str(folders[0] / PLUGIN), "WEFT_TRANSPORTS": "tcp"}
        return self.on_network(row, "Weft", {**self.setup.environment_for_weft(), **settings})


class NcclOnItsOwn(OnNccl):
    name = OWN

    def measure(self, row: Row) -> Sample:
        environment = {**self.setup.environment(), "NCCL_NET_PLUGIN": "none"}
        return self.on_network(row, "Socket", environment)
