"""Child processes that cannot hang the benchmark or outlive it."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path


class Failure(Exception):
    """A program that should have given a figure did not."""


class Process:
    """A program in a process group of its own. Every wait for it has a time limit."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name = Path(command[0]).name
        self._errors = tempfile.TemporaryFile()
        self._unread = b""
        try:
            self._child = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"cannot start {command[0]}: {error.strerror}") from error
        assert self._child.stdin and self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def stop(self) -> None:
        if self.running:
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        for file in (self._input, self._output, self._errors):
            file.close()

    def ask(self, request: str, seconds: float) -> str:
        """Sends a line, and returns the line that answers it."""
        deadline = time.monotonic() + seconds
        try:
            self._input.write(request.encode() + b"\n")
        except BrokenPipeError:
            pass  # Reading finds out why.
        while b"\n" not in self._unread:
            if not self._read_more(deadline, seconds):
                self.finish(seconds)
                raise Failure(f"{self.name} ended without an answer")
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def finish(self, seconds: float) -> str:
        """Waits for a successful end, and returns what it printed."""
        deadline = time.monotonic() + seconds
        while self._read_more(deadline, seconds):
            pass
        try:
            status = self._child.wait(max(deadline - time.monotonic(), 0.1))
        except subprocess.TimeoutExpired:
            raise self._too_slow(seconds) from None
        if status != 0:
            how = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
            raise Failure(f"{self.name}, {how}: {self._last_words()}")
        return self._unread.decode(errors="replace")

    def _read_more(self, deadline: float, seconds: float) -> bool:
        if not select.select([self._output], [], [], max(deadline - time.monotonic(), 0))[0]:
            raise self._too_slow(seconds)
        data = os.read(self._output.fileno(), 1 << 16)
        self._unread += data
        return bool(data)

    def _too_slow(self, seconds: float) -> Failure:
        return Failure(f"{self.name} did not finish within {seconds:g} s: {self._last_words()}")

    def _last_words(self) -> str:
        self._errors.seek(0)
        lines = (self._unread + b"\n" + self._errors.read()).decode(errors="replace").splitlines()
        # UCX logs to standard output, among its tables, and may follow with a backtrace.
        errors = [line for line in lines if "ERROR" in line or "Caught signal" in line]
        # A launcher closes with a stock paragraph, after the line that has the cause.
        said = [line for line in lines if line.strip("- ")]
        words = errors[:3] or (said if len(said) <= 6 else [*said[:3], "...", *said[-3:]])
        return " / ".join(" ".join(line.split()) for line in words) or "it printed nothing"


def run(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> str:
    with Process(command, environment) as process:
        return process.finish(seconds)
