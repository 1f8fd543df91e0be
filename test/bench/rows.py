"""What the benchmark measures."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

KIB = 1 << 10
MIB = 1 << 20


class Unit(Enum):
    MICROSECONDS = "µs"
    MILLISECONDS = "ms"
    MILLIONS_A_SECOND = "M/s"
    GIGABYTES_A_SECOND = "GB/s"
    MEGABYTES = "MB"


class Program(Enum):
    """Rows that share a program are measured in the same jobs."""

    PLAIN = "plain"
    THREADED = "threaded"
    STANDARD_ABI = "standard-abi"


@dataclass(frozen=True)
class Row:
    family: str
    label: str
    unit: Unit
    kernel: str = ""
    variant: str = "plain"
    size: int = 0
    floors: tuple[str, ...] = ()
    program: Program = Program.PLAIN

    @property
    def name(self) -> str:
        return f"{self.family}: {self.label}"

    def shown(self, cost: float) -> float:
        """A cost, which is nanoseconds for one operation or bytes of memory, in the row's unit."""
        return {
            Unit.MICROSECONDS: cost / 1e3,
            Unit.MILLISECONDS: cost / 1e6,
            Unit.MILLIONS_A_SECOND: 1e3 / cost,
            Unit.GIGABYTES_A_SECOND: self.size / cost,
            Unit.MEGABYTES: cost / 1e6,
        }[self.unit]


def size_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def floors_of(kernel: str, variant: str, size: int) -> tuple[str, ...]:
    """The kernels of floors.c that do the same work with no MPI."""
    copies = ("receiver_reads", "both_copy", "two_copies")
    if kernel == "latency":
        return ("one_line",) if size <= 32 else copies if size >= 64 * KIB else ()
    if kernel.endswith("stream") and kernel != "put_stream" and variant != "both_ways":
        return ("ring",) if size <= 32 else copies if size >= 4 * MIB else ()
    if kernel in ("put", "get") and variant == "allocated" and size >= 64 * KIB:
        return ("both_copy_mapped",)
    return ()


def sized(
    family: str,
    label: str,
    kernel: str,
    sizes: Iterable[int],
    variant: str = "plain",
    unit: Unit = Unit.MICROSECONDS,
) -> list[Row]:
    return [
        Row(
            family,
            label
            if kernel in ("barrier", "communicator")
            else f"{label} {size_text(size)}".strip(),
            unit,
            kernel,
            variant,
            size,
            floors_of(kernel, variant, size),
        )
        for size in sizes
    ]


def rates(family: str, label: str, kernel: str, *sizes: int, variant: str = "plain") -> list[Row]:
    return sized(family, label, kernel, sizes, variant, Unit.MILLIONS_A_SECOND)


def bandwidths(family: str, label: str, *sizes: int, variant: str = "plain") -> list[Row]:
    return sized(family, label, "stream", sizes, variant, Unit.GIGABYTES_A_SECOND)


def messages() -> list[Row]:
    small = (0, 1, 8, 32, 100, 256, KIB, 4 * KIB, 5001, 16 * KIB)
    large = (64 * KIB, 100003, 256 * KIB, MIB, 4 * MIB, 64 * MIB)
    return [
        *sized("latency", "", "latency", small + large),
        *sized("latency", "synchronous", "special_latency", [8], "synchronous"),
        *rates("rate", "", "stream", 0, 8, 64, 256, 1001),
        *rates("rate", "blocking", "blocking_stream", 8),
        *rates("rate", "persistent", "persistent_stream", 8),
        *rates("rate", "both ways", "stream", 8, variant="both_ways"),
        *bandwidths("bandwidth", "", 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, 1000003),
        *bandwidths("bandwidth", "", 4 * MIB, 16 * MIB, 64 * MIB),
        *bandwidths("bandwidth", "both ways", 16 * KIB, MIB, variant="both_ways"),
        *sized("exchange", "", "exchange", [8, KIB, 16 * KIB, 256 * KIB, 4 * MIB]),
        *sized("wildcards", "receive", "special_latency", [8], "wildcard"),
        *sized("wildcards", "probe, receive", "special_latency", [8], "probe"),
        *rates("wildcards", "rate", "stream", 8, variant="wildcard"),
        *sized("deep queues", "1024 posted,", "deep_queue", [8], "posted"),
        *sized("deep queues", "1024 unexpected,", "deep_queue", [8], "unexpected"),
        *sized("strided", "8 B blocks,", "strided", [KIB, 64 * KIB, MIB], "blocks_of_8"),
        *sized("strided", "128 B blocks,", "strided", [64 * KIB, MIB], "blocks_of_128"),
    ]


def collectives() -> list[Row]:
    rows = sized("collectives", "barrier", "barrier", [0])
    for call in ("bcast", "reduce", "allreduce", "allgather", "alltoall"):
        rows += sized("collectives", call, call, [8, 4 * KIB, 64 * KIB, MIB])
    for call in (
        *("gather", "gatherv", "scatter", "scatterv", "allgatherv", "alltoallv", "alltoallw"),
        *("reduce_scatter", "reduce_scatter_block", "scan", "exscan"),
    ):
        rows += sized("collectives", call, call, [8, 256 * KIB])
    for way in ("dup", "split", "create"):
        rows += sized("communicators", way, "communicator", [0], way)
    return rows


def other_collectives() -> list[Row]:
    rows = []
    for form in ("nonblocking", "persistent"):
        rows += sized(form, "barrier", "barrier", [0], form)
        for call in ("bcast", "allreduce", "alltoall"):
            rows += sized(form, call, call, [8, 256 * KIB], form)
    for call in ("allgather", "alltoall"):
        rows += sized("neighbourhood", call, f"neighbor_{call}", [8, 256 * KIB])
    return rows + sized("neighbourhood", "ialltoall", "neighbor_alltoall", [8], "nonblocking")


def one_sided() -> list[Row]:
    rows = []
    for kind in ("allocated", "created"):
        for label, kernel, sizes in (
            ("put", "put", [8, 64 * KIB, 4 * MIB]),
            ("get", "get", [8, 64 * KIB]),
            ("accumulate", "accumulate", [8, 64 * KIB]),
            ("fetch_and_op", "fetch_and_op", [8]),
            ("compare_and_swap", "compare_and_swap", [8]),
            ("lock, put", "lock_put", [8]),
            ("fence, put", "fence_put", [8]),
            ("post, start, put", "post_start_put", [8]),
            ("make, use, free", "window_life", [4 * KIB]),
        ):
            rows += sized("one-sided", f"{kind}, {label}", kernel, sizes, kind)
        rows += rates("one-sided", f"{kind}, put rate", "put_stream", 8, variant=kind)
    return rows


def essentials(family: str, program: Program) -> list[Row]:
    rows = [
        *sized(family, "latency", "latency", [8, 64 * KIB]),
        *rates(family, "rate", "stream", 8),
        *sized(family, "allreduce", "allreduce", [8]),
    ]
    if program is Program.THREADED:
        rows += sized(family, "two threads a rank,", "two_threads", [8])
    return [replace(row, program=program) for row in rows]


LAUNCH = Row("launch", "2 ranks", Unit.MILLISECONDS, "launch")
MEMORY = Row("memory", "an idle rank", Unit.MEGABYTES, "memory")

CORE = [*messages(), *collectives(), LAUNCH]
NODE = [
    *CORE,
    *other_collectives(),
    *one_sided(),
    *essentials("threads", Program.THREADED),
    *essentials("standard ABI", Program.STANDARD_ABI),
    MEMORY,
]
TCP = [
    replace(row, floors=())
    for row in (
        *sized("tcp", "latency", "latency", [8, KIB, 16 * KIB, 256 * KIB]),
        *rates("tcp", "rate", "stream", 8, 256),
        *bandwidths("tcp", "bandwidth", 64 * KIB, MIB, 16 * MIB),
        *sized("tcp", "barrier", "barrier", [0]),
        *sized("tcp", "allreduce", "allreduce", [8, MIB]),
        *sized("tcp", "put", "put", [8, MIB], "allocated"),
        *sized("tcp", "fetch_and_op", "fetch_and_op", [8], "allocated"),
        replace(LAUNCH, family="tcp", label="launch"),
    )
]
RAILS = [replace(row, floors=()) for row in bandwidths("rails", "bandwidth", 4 * MIB)]
