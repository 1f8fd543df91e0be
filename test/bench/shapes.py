"""Weft against itself: whether time grows smoothly with size, and no faster than the work."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from jobs import Job, Sample
from libraries import Setup, crowd
from measure import MOST_TRIES, Contest, Plan, Result, Takers, launch_time
from rows import KIB, MIB, Program, Row, Unit

SMALLER, LARGER = "Smaller", "Larger"
STEPS_AN_OCTAVE = 4

SWEEP = [
    Row("sweep", label, Unit.MICROSECONDS, kernel, size=grain)
    for label, kernel, grain in (
        ("latency", "latency", 1),
        ("stream", "stream", 1),
        ("exchange", "exchange", 8),
        ("bcast", "bcast", 8),
        ("allreduce", "allreduce", 8),
        ("alltoall", "alltoall", 8),
    )
]
GROWTH = [
    Row("growth", label, Unit.NANOSECONDS, kernel, variant, size)
    for label, kernel, variant, size in (
        ("a request, of 4,000 posted and of 40,000", "deep_queue", "posted", 8 * 4000),
        ("a message, of 4,000 unexpected and of 40,000", "deep_queue", "unexpected", 8 * 4000),
        ("a communicator, of 1,000 and of 10,000", "many_communicators", "plain", 1000),
        ("a datatype's block, of 10,000 and of 100,000", "indexed_life", "plain", 8 * 10000),
        ("a KiB, of 100 and of 1,000", "latency", "plain", 100 * KIB),
        ("a KiB, of 25,600 and of 256,000", "latency", "plain", 25600 * KIB),
    )
] + [Row("growth", "launch of a rank, of 4 and of 40", Unit.MILLISECONDS, "launch", ranks=4)]


def fine_sizes(grain: int) -> list[int]:
    """Switch points are mostly powers of two, so each comes with its neighbours."""
    powers = [1 << n for n in range(3, (4 * MIB).bit_length())]
    sizes = {
        power + step * power // STEPS_AN_OCTAVE
        for power in powers[:-1]
        for step in range(STEPS_AN_OCTAVE)
    }
    sizes |= {power + step for power in powers for step in (-grain, 0, grain)}
    return sorted(size for size in sizes if size > 0 and size % grain == 0)


def played(row: Row, takers: Takers, plan: Plan) -> Result:
    contest = Contest(row, plan)
    contest.play(takers, plan.rounds, MOST_TRIES * plan.rounds)
    return contest.result()


def sweep(rows: Sequence[Row], weft: Setup, plan: Plan) -> Iterator[Result]:
    """For each kernel, the size that is slowest against some larger one."""
    with closing(Job(weft, Program.PLAIN)) as job:
        for row in rows:
            takers: Takers = {
                str(size): (
                    str(size),
                    partial(job.sample, row.kernel, replace(row, size=size), plan.sample_ns),
                )
                for size in fine_sizes(row.size)
            }
            result = played(row, takers, plan)
            costs = result.costs
            pairs = [(a, b) for a in costs for b in costs if int(a) < int(b)]
            if pairs:
                smaller, larger = max(pairs, key=lambda pair: costs[pair[0]] / costs[pair[1]])
                result.row = replace(row, label=f"{row.label}, {smaller} B and {larger} B")
                result.costs = {SMALLER: costs[smaller], LARGER: costs[larger]}
            yield result


def unit_cost(job: Job, row: Row, factor: int, plan: Plan) -> Sample:
    if row.kernel == "launch":
        ranks = row.ranks * factor
        return Sample(launch_time(crowd(job.setup, ranks)).cost / ranks)
    sample = job.sample(row.kernel, replace(row, size=row.size * factor), plan.sample_ns)
    units = row.size * factor / KIB if row.kernel == "latency" else 1
    return replace(sample, cost=sample.cost / units)


def growth(rows: Sequence[Row], weft: Setup, plan: Plan) -> Iterator[Result]:
    with closing(Job(weft, Program.PLAIN)) as job:
        for row in rows:
            takers: Takers = {
                column: (column, partial(unit_cost, job, row, factor, plan))
                for column, factor in ((SMALLER, 1), (LARGER, 10))
            }
            yield played(row, takers, plan)
