"""What the benchmark measures."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum

KIB = 1 << 10
MIB = 1 << 20
UNSIZED = ("barrier", "communicator", "deep_queue", "application")
APPLICATIONS = ("stencil", "conjugate_gradient", "transpose", "sample_sort", "task_farm")


class Unit(Enum):
    NANOSECONDS = "ns"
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
    THREADED_STANDARD_ABI = "threaded-standard-abi"

    @property
    def threaded(self) -> bool:
        return "threaded" in self.value

    @property
    def standard_abi(self) -> bool:
        return "standard-abi" in self.value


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
    ranks: int = 2

    @property
    def name(self) -> str:
        return f"{self.family}: {self.label}"

    def shown(self, cost: float) -> float:
        """A cost, which is nanoseconds for one operation or bytes of memory, in the row's unit."""
        return {
            Unit.NANOSECONDS: cost,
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
            label if kernel in UNSIZED else f"{label} {size_text(size)}".strip(),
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
        *sized("deep queues", "1024 posted", "deep_queue", [8 * 1024], "posted"),
        *sized("deep queues", "1024 unexpected", "deep_queue", [8 * 1024], "unexpected"),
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


def drawn_sizes() -> list[int]:
    """One size from each of twelve equal parts of a logarithmic scale, so none is a round one."""
    draw = random.Random(1)
    return [int(2 ** (2 * (part + draw.random()))) for part in range(12)]


def applications() -> list[Row]:
    return [
        row
        for name in APPLICATIONS
        for row in sized("applications", name.replace("_", " "), "application", [0], name)
    ]


def harder_cases() -> list[Row]:
    rows = [
        *sized("drawn sizes", "latency", "latency", drawn_sizes()),
        *bandwidths("buffers", "bandwidth", 256 * MIB),
        *sized("buffers", "misaligned,", "misaligned", [KIB, 64 * KIB, MIB]),
        *sized("buffers", "cold,", "cold", [4 * KIB, 256 * KIB]),
        *sized("nested types", "records,", "records", [KIB, 256 * KIB]),
        *sized("nested types", "a cube's face,", "face", [64 * KIB]),
        *sized("nested types", "used once, a block of", "indexed_life", [8 * KIB]),
        *sized("uneven", "allgatherv", "uneven", [64 * KIB], "allgatherv"),
        *sized("uneven", "alltoallv", "uneven", [64 * KIB], "alltoallv"),
        *sized("subcommunicators", "allreduce", "split_allreduce", [8, 64 * KIB]),
        *sized("overlap", "send", "overlap", [16 * KIB, MIB]),
        *sized("overlap", "allreduce", "overlap", [256 * KIB], "allreduce"),
    ]
    for kernel in (
        *("int_sum", "short_min", "long_prod", "byte_bxor", "bool_land", "float_max"),
        *("long_double_sum", "complex_prod", "double_maxloc", "own_operation"),
    ):
        rows += sized("reductions", f"{kernel.replace('_', ' ')},", kernel, [16 * KIB])
    return rows + applications()


def again(family: str, program: Program, names: Iterable[str]) -> list[Row]:
    """Rows of other families, in another program."""
    known = {row.name: row for row in CORE + other_collectives() + one_sided()}
    return [
        replace(known[name], family=family, label=name.replace(":", ","), program=program)
        for name in names
    ]


def crowded(ranks: int) -> list[Row]:
    rows = [
        *sized("crowded", "exchange", "exchange", [KIB]),
        *sized("crowded", "barrier", "barrier", [0]),
        *sized("crowded", "bcast", "bcast", [64 * KIB]),
        *sized("crowded", "allreduce", "allreduce", [8, 256 * KIB]),
        *sized("crowded", "alltoall", "alltoall", [4 * KIB]),
        *sized("crowded", "allreduce in halves", "split_allreduce", [8]),
        *sized("crowded", "sample sort", "application", [0], "sample_sort"),
    ]
    return [replace(row, label=f"{ranks} ranks, {row.label}", ranks=ranks) for row in rows]


ONE_OF_EACH = (
    "latency: 8 B",
    "rate: 8 B",
    "collectives: allreduce 8 B",
    "bandwidth: 64 KiB",
    "wildcards: receive 8 B",
    "deep queues: 1024 posted",
    "strided: 8 B blocks, 1 KiB",
    "collectives: alltoall 64 KiB",
    "communicators: dup",
    "nonblocking: allreduce 8 B",
    "persistent: bcast 8 B",
    "neighbourhood: alltoall 8 B",
    "one-sided: allocated, put 8 B",
)
LAUNCH = Row("launch", "2 ranks", Unit.MILLISECONDS, "launch")
MEMORY = Row("memory", "an idle rank", Unit.MEGABYTES, "memory")

CORE = [*messages(), *collectives(), LAUNCH]
NODE = [
    *CORE,
    *other_collectives(),
    *one_sided(),
    *harder_cases(),
    *again("threads", Program.THREADED, ONE_OF_EACH),
    *(
        replace(row, program=Program.THREADED)
        for row in sized("threads", "two a rank, latency", "two_threads", [8])
    ),
    *again("standard ABI", Program.STANDARD_ABI, ONE_OF_EACH),
    *again("standard ABI, threads", Program.THREADED_STANDARD_ABI, ONE_OF_EACH[:3]),
    MEMORY,
]
CROWDED = [row for ranks in (3, 8, 16) for row in crowded(ranks)]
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
        *sized("tcp", "exchange", "exchange", [16 * KIB]),
        *sized("tcp", "8 B blocks,", "strided", [64 * KIB], "blocks_of_8"),
        *sized("tcp", "bcast", "bcast", [64 * KIB]),
        *sized("tcp", "alltoall", "alltoall", [64 * KIB]),
        *sized("tcp", "iallreduce", "allreduce", [8], "nonblocking"),
        *sized("tcp", "dup", "communicator", [0], "dup"),
        *sized("tcp", "stencil", "application", [0], "stencil"),
        replace(LAUNCH, family="tcp", label="launch"),
    )
]
RAILS = [replace(row, floors=()) for row in bandwidths("rails", "bandwidth", 4 * MIB)]
