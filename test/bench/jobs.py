"""Jobs that stay alive, asleep, and time a kernel whenever they are asked to."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from libraries import BUILD, PEERS, Setup, two_cores
from rows import Program, Row

PATIENCE_SECONDS = 15
BOARD_BYTES = 8192


class JobError(Exception):
    """A job ended, hung, or found wrong data."""


@dataclass(frozen=True)
class Sample:
    """A cost, and the time that a cache line took between the cores just before and after it."""

    cost: float
    lines_ns: tuple[float, ...] = ()


def start(setup: Setup, command: Sequence[str | Path], output: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*setup.launcher, *command],
        env=setup.environment(),
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )


def stop(process: subprocess.Popen[bytes]) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)


def gist(output: str) -> str:
    return " | ".join([line for line in output.splitlines() if line.strip("-= ")][:3])[:300]


def run_to_end(setup: Setup, command: Sequence[str | Path]) -> tuple[float, str]:
    """The nanoseconds that a whole job took, and what it printed."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter_ns()
        process = start(setup, command, log.fileno())
        ending = os.pidfd_open(process.pid)  # Popen.wait with a time limit would poll
        try:
            select.select([ending], [], [], PATIENCE_SECONDS)
            took = time.perf_counter_ns() - began
        finally:
            os.close(ending)
            stop(process)
        log.seek(0)
        if process.returncode != 0:
            raise JobError(f"status {process.returncode}: {gist(log.read())}")
        return took, log.read()


class Job:
    def __init__(self, setup: Setup, program: Program) -> None:
        self.setup = setup
        self.program = program
        self.resident_bytes = 0
        self.version = ""
        self.start()

    def start(self) -> None:
        worker = self.setup.worker(self.program)
        self.folder = tempfile.TemporaryDirectory(dir=BUILD, prefix="job-")
        folder = Path(self.folder.name)
        (folder / "board").write_bytes(bytes(BOARD_BYTES))
        self.pipes = []
        for name in ("answers", *(f"orders{rank}" for rank in range(self.setup.ranks))):
            os.mkfifo(folder / name)
            self.pipes.append(os.open(folder / name, os.O_RDWR))
        level = "multiple" if self.program.threaded else "single"
        arguments = [] if self.setup.kind == "floor" else [level]
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = start(
                self.setup, [worker, *arguments, folder, *two_cores()], log.fileno()
            )
        self.greeted = False

    def answer(self) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not select.select(self.pipes[:1], [], [], 0.25)[0]:
            said = self.log.read_text(errors="replace")
            ended = self.process.poll() is not None or "benchmark: rank" in said
            if ended or time.monotonic() > deadline:
                stop(self.process)
                raise JobError(f"{'ended' if ended else 'hung'}: {gist(said)}")
        return os.read(self.pipes[0], 4096).decode()

    def wait_until_ready(self) -> None:
        if self.greeted:
            return
        resident, *version = self.answer().split()
        self.resident_bytes, self.version = int(resident), " ".join(version)
        expected = PEERS.get(self.setup.kind, self.setup.kind).split()[0]
        if not self.version.lower().startswith(expected.lower()):
            raise SystemExit(f"benchmark: {self.setup.name} was answered by '{self.version}'")
        self.greeted = True

    def sample(self, kernel: str, row: Row, nanoseconds: float) -> Sample:
        if self.process.poll() is not None:
            self.close()
            self.start()
        self.wait_until_ready()
        for pipe in self.pipes[1:]:
            os.write(pipe, f"{kernel} {row.variant} {row.size} {nanoseconds}\n".encode())
        cost, *lines_ns = map(float, self.answer().split())
        return Sample(cost, tuple(filter(None, lines_ns)))

    def hang_up(self) -> None:
        while self.pipes:
            os.close(self.pipes.pop())

    def close(self) -> None:
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        stop(self.process)
        self.folder.cleanup()
