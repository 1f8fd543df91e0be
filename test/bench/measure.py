"""Interleaved rounds, and the choice of the samples that can be compared."""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from jobs import Job, JobError, Sample, run_to_end
from libraries import FLOOR, PEERS, WEFT, Setup
from rows import MIB, Program, Row

SAME_DISTANCE = 1.6  # the widest ratio between line times that count as one placement of the cores
HOPELESS = 1.4  # a configuration this much slower than another of its peer is sampled no more
MOST_TRIES = 4  # rounds that may be run for each that is wanted
ROW_SECONDS = 10  # after which a row makes do with the samples that it has, in this launch

Takers = dict[str, tuple[str, Callable[[], Sample]]]  # by configuration: column, sampler


@dataclass(frozen=True)
class Plan:
    rounds: int
    launches: int
    sample_ns: float
    lines_ns: tuple[float, float]
    keep_all: bool


@dataclass
class Result:
    row: Row
    costs: dict[str, float]
    configurations: dict[str, float]
    failures: dict[str, str]
    line_ns: float | None

    @property
    def ratio(self) -> float | None:
        peers = [cost for column, cost in self.costs.items() if column in PEERS.values()]
        return min(peers) / self.costs[WEFT] if peers and WEFT in self.costs else None


@dataclass
class Entrant:
    column: str
    samples: list[Sample] = field(default_factory=list)
    failure: str = ""
    dropped: bool = False

    def within(self, low: float, high: float) -> list[Sample]:
        return [s for s in self.samples if all(low <= line <= high for line in s.lines_ns)]


class Contest:
    """The samples of one row, by the name of the configuration."""

    def __init__(self, row: Row, plan: Plan) -> None:
        self.row = row
        self.plan = plan
        self.entrants: dict[str, Entrant] = {}

    def running(self) -> dict[str, Entrant]:
        return {name: e for name, e in self.entrants.items() if not e.failure and not e.dropped}

    def comparable(self) -> dict[str, list[Sample]]:
        """The samples from that placement of the cores at which all entrants have the most."""
        running = self.running()
        least, most = self.plan.lines_ns
        lows = {min(s.lines_ns) // 1 for e in running.values() for s in e.samples if s.lines_ns}
        choices = [
            {name: e.within(low, min(low * SAME_DISTANCE, most)) for name, e in running.items()}
            for low in sorted(lows or {least})
            if low >= least
        ]

        def merit(choice: dict[str, list[Sample]]) -> tuple[int, int]:
            counts = [len(samples) for samples in choice.values()]
            return min(counts, default=0), sum(counts)

        return max(choices, key=merit, default={name: [] for name in running})

    def drop_hopeless(self) -> None:
        """Judges a configuration by its luckiest sample, against the medians of its siblings."""
        costs = {name: [s.cost for s in kept] for name, kept in self.comparable().items() if kept}
        margin = 1 if self.row.kernel == "launch" else HOPELESS  # those samples are slow to take
        for name, own in costs.items():
            column = self.entrants[name].column
            best = min(median(c) for n, c in costs.items() if self.entrants[n].column == column)
            if len(own) >= 2 and min(own) > margin * best:
                self.entrants[name].dropped = True

    def play(self, takers: Takers, wanted: int, most_rounds: int) -> None:
        """Takes rounds, each in a new order, until every entrant has `wanted` samples to compare."""
        for name, (column, _) in takers.items():
            self.entrants.setdefault(name, Entrant(column))
        deadline = time.monotonic() + ROW_SECONDS
        for _ in range(most_rounds):
            kept = self.comparable()
            enough = wanted if time.monotonic() < deadline else 1
            if all(len(samples) >= enough for samples in kept.values()):
                return
            for name in random.sample(list(kept), len(kept)):
                try:
                    self.entrants[name].samples.append(takers[name][1]())
                except JobError as error:
                    self.entrants[name].failure = str(error)
                    print(f"{name} failed in '{self.row.name}': {error}", file=sys.stderr)
            if not self.plan.keep_all:
                self.drop_hopeless()

    def result(self) -> Result:
        kept = self.comparable()
        medians = {name: median(s.cost for s in kept[name]) for name in kept if kept[name]}
        costs: dict[str, float] = {}
        for name, cost in medians.items():
            column = self.entrants[name].column
            costs[column] = min(cost, costs.get(column, cost))
        if len(medians) < len(kept):
            costs = {}  # a ratio without one of the peers would flatter Weft
        failures = {e.column: e.failure for e in self.entrants.values() if e.failure}
        lines = [line for samples in kept.values() for s in samples for line in s.lines_ns]
        return Result(self.row, costs, medians, failures, median(lines) if lines else None)


def launch_time(setup: Setup) -> Sample:
    return Sample(run_to_end(setup, [setup.worker(Program.PLAIN)])[0])


def resident(job: Job) -> Sample:
    job.wait_until_ready()
    return Sample(job.resident_bytes)


def takers_of(row: Row, jobs: Sequence[Job], plan: Plan) -> Takers:
    takers: Takers = {}
    for job in jobs:
        name, column = job.setup.name, job.setup.column
        if column == FLOOR:
            for kernel in row.floors:
                takers[f"{name} {kernel}"] = (
                    column,
                    partial(job.sample, kernel, row, plan.sample_ns),
                )
        elif row.kernel == "launch":
            takers[name] = column, partial(launch_time, job.setup)
        elif row.kernel == "memory":
            takers[name] = column, partial(resident, job)
        else:
            takers[name] = column, partial(job.sample, row.kernel, row, plan.sample_ns)
    return takers


def start_jobs(stack: ExitStack, setups: Sequence[Setup], program: Program) -> list[Job]:
    jobs = []
    for setup in setups:
        jobs.append(Job(setup, program))
        stack.callback(jobs[-1].close)
    for job in jobs:
        stack.callback(job.hang_up)
        with suppress(JobError):  # it is started again for each row, and reported there
            job.wait_until_ready()
    return jobs


def measure(
    rows: Sequence[Row], setups: Sequence[Setup], plan: Plan, versions: dict[str, str]
) -> Iterator[Result]:
    """Spreads a row's rounds over several launches, since each places its memory differently."""
    for program in Program:
        contests = [Contest(row, plan) for row in rows if row.program is program]
        for launch in range(1, plan.launches + 1) if contests else ():
            with ExitStack() as stack:
                jobs = start_jobs(stack, setups, program)
                versions.update({job.setup.column: job.version for job in jobs if job.version})
                for contest in contests:
                    rounds = plan.rounds if contest.row.size < 64 * MIB else min(plan.rounds, 3)
                    wanted = -(-rounds * launch // plan.launches)
                    contest.play(takers_of(contest.row, jobs, plan), wanted, MOST_TRIES * rounds)
                    if launch == plan.launches:
                        yield contest.result()
