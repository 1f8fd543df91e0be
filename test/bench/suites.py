"""The same comparison by OSU's and IMB's prebuilt programs, which know nothing of Weft."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobs import Job, JobError, Sample, run_to_end
from libraries import BUILD, Setup, floor, peer_prefix, sonames
from measure import Contest, Plan, Result, Takers
from rows import KIB, MIB, Program, Row, Unit, size_text


@dataclass(frozen=True)
class Run:
    """One program; each row's kernel names a table of its output, and its size a line."""

    peer: str
    path: str
    arguments: Sequence[str]
    rows: Sequence[Row]

    def program(self) -> Path:
        """A copy, which the RPATH of the original cannot lead back to its own library."""
        copy = BUILD / "suites" / "bin" / Path(self.path).name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not copy.exists():
            shutil.copy(peer_prefix(self.peer) / self.path, copy)
        return copy


def osu(path: str, unit: Unit, sizes: Sequence[int], iterations: int) -> Run:
    name = Path(path).name
    rows = [Row("OSU", f"{name} {size_text(size)}", unit, size=size) for size in sizes]
    arguments = ["-m", f"{sizes[0]}:{sizes[-1]}", "-i", str(iterations), "-x", "50"]
    return Run("mvapich", f"libexec/osu-micro-benchmarks/mpi/{path}", arguments, rows)


def imb(*tables: str) -> Run:
    rows = [
        Row("IMB", f"{table} {size_text(size)}", Unit.MICROSECONDS, table, size=size)
        for table in tables
        for size in (8, 4 * KIB, MIB)
    ]
    return Run("intel", "bin/IMB-MPI1", ["-msglog", "3:20", "-iter", "1000,10", *tables], rows)


RUNS = [
    osu("pt2pt/osu_latency", Unit.MICROSECONDS, [8, 4 * KIB, 64 * KIB], 2000),
    osu("pt2pt/osu_bw", Unit.MILLIONS_A_SECOND, [8], 2000),
    osu("pt2pt/osu_bw", Unit.GIGABYTES_A_SECOND, [64 * KIB, MIB], 20),
    osu("collective/osu_allreduce", Unit.MICROSECONDS, [8, 64 * KIB], 1000),
    imb("PingPong", "Sendrecv", "Bcast", "Allreduce", "Alltoall"),
]
ROWS = [row for run in RUNS for row in run.rows]


def cost_in(output: str, row: Row) -> float:
    table = output.partition(f"# Benchmarking {row.kernel} ")[2] if row.kernel else output
    line = re.search(rf"^ *{row.size} +(.*)", table, re.MULTILINE)
    if line is None:
        raise JobError(f"no line for {row.size} bytes")
    figures = [float(word) for word in line[1].split()]
    if row.kernel == "PingPong":
        return figures[1] * 1e3
    if row.kernel:
        return figures[2] * 1e3  # the slowest rank's time
    return figures[0] * 1e3 if row.unit is Unit.MICROSECONDS else row.size * 1e3 / figures[0]


def check_library(setup: Setup, program: Path) -> None:
    found = subprocess.check_output(["ldd", program], env=setup.environment(), text=True)
    if f"=> {sonames(setup.prefix)}/libmpi.so" not in found:
        raise SystemExit(f"benchmark: {program} would not load {setup.name}:\n{found}")


class Outputs:
    """Runs a program when a row wants one more sample than there are outputs so far."""

    def __init__(self, run: Run, setup: Setup, probe: Job) -> None:
        check_library(setup, run.program())
        self.job = partial(run_to_end, setup, [run.program(), *run.arguments])
        self.probe = partial(probe.sample, "one_line", run.rows[0], 1e5)
        self.outputs: list[tuple[str, tuple[float, ...]]] = []
        self.used: dict[Row, int] = {}

    def sample(self, row: Row) -> Sample:
        index = self.used[row] = self.used.get(row, -1) + 1
        if index == len(self.outputs):
            before, output, after = self.probe(), self.job()[1], self.probe()
            self.outputs.append((output, (before.lines_ns[-1], after.lines_ns[0])))
        output, lines_ns = self.outputs[index]
        return Sample(cost_in(output, row), lines_ns)


def confirm(rows: Sequence[Row], setups: Sequence[Setup], plan: Plan) -> Iterator[Result]:
    with closing(Job(floor(), Program.PLAIN)) as probe:
        for run in RUNS:
            contests = [Contest(row, plan) for row in run.rows if row in rows]
            outputs = {setup: Outputs(run, setup, probe) for setup in setups if contests}
            for _ in range(2 * plan.rounds):
                for contest in contests:
                    takers: Takers = {
                        setup.name: (setup.column, partial(its.sample, contest.row))
                        for setup, its in outputs.items()
                    }
                    contest.play(takers, plan.rounds, 1)
            yield from (contest.result() for contest in contests)
