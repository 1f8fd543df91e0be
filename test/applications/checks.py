"""Known answers from libraries that conda-forge built for MPICH. Every rank runs this:

checks.py NAME...         checks the answers, and that the MPI library is the one in $EXPECTED_MPI
checks.py --time NAME...  also prints the shortest time of each one's central operation
"""

import ctypes
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

numpy: Any = import_module("numpy")
MPI: Any = import_module("mpi4py.MPI")
world = MPI.COMM_WORLD
rank: int = world.rank
size: int = world.size

# Each check returns the operation that is worth timing.
Operation = Callable[[], object]


def expect(condition: object, what: str) -> None:
    if not condition:
        print(f"rank {rank}: wrong {what}", file=sys.stderr, flush=True)
        world.Abort(1)


def load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(f"{sys.prefix}/lib/{name}", mode=ctypes.RTLD_GLOBAL)


def mpi4py() -> Operation:
    expect(world.allgather({"rank": rank}) == [{"rank": i} for i in range(size)], "objects")
    cells = numpy.zeros(1, dtype="q")
    window = MPI.Win.Create(cells, comm=world)
    window.Fence()
    window.Accumulate(numpy.array([rank + 1]), 0)
    window.Fence()
    window.Free()
    expect(rank != 0 or cells[0] == size * (size + 1) // 2, "sum in a window")

    word = numpy.array([rank])

    def thousand_round_trips() -> None:
        for _ in range(1000 if rank < 2 <= size else 0):
            if rank == 0:
                world.Send(word, 1)
            world.Recv(word, 1 - rank)
            if rank == 1:
                world.Send(word, 0)

    thousand_round_trips()
    expect(rank >= 2 or word[0] == 0, "message")
    return thousand_round_trips


def h5py() -> Operation:
    """Ranks write interleaved columns collectively, and each reads the file without MPI."""
    library: Any = import_module("h5py")
    whole = numpy.arange(512 * 256 * size, dtype="d").reshape(512, -1)
    with library.File("columns.h5", "w", driver="mpio", comm=world) as file:
        data = file.create_dataset("data", whole.shape, dtype="d")
        with data.collective:
            data[:, rank::size] = whole[:, rank::size]
        with data.collective:
            expect((data[rank::size, :] == whole[rank::size, :]).all(), "rows")
    with library.File("columns.h5", "r", locking=False) as file:
        expect((file["data"][...] == whole).all(), "file")
    return lambda: None


def interleaved() -> Operation:
    """Each rank writes 8 MiB in blocks of 64 bytes."""
    whole = numpy.arange(size << 20, dtype="d").reshape(-1, size, 8)
    mine = whole[:, rank].copy()
    file = MPI.File.Open(world, "blocks", MPI.MODE_RDWR | MPI.MODE_CREATE)
    view = MPI.DOUBLE.Create_vector(len(mine), 8, 8 * size).Commit()
    file.Set_view(64 * rank, MPI.DOUBLE, view)
    file.Write_at_all(0, mine)
    world.Barrier()
    expect((numpy.fromfile("blocks") == whole.ravel()).all(), "file")
    return lambda: file.Write_at_all(0, mine)


def fftw() -> Operation:
    """A distributed transform of 256 x 256 points, against numpy's."""
    ctypes.CDLL(os.environ["EXPECTED_MPI"], mode=ctypes.RTLD_GLOBAL)
    serial, library = load("libfftw3.so.3"), load("libfftw3_mpi.so.3")
    side, comm = ctypes.c_ssize_t(256), ctypes.c_int(world.handle)
    rows, first = ctypes.c_ssize_t(), ctypes.c_ssize_t()
    library.fftw_mpi_init()
    room = library.fftw_mpi_local_size_2d(side, side, comm, ctypes.byref(rows), ctypes.byref(first))
    given, result = numpy.zeros((2, room), dtype="D")
    library.fftw_mpi_plan_dft_2d.restype = ctypes.c_void_p
    forward, estimate = -1, 64
    arrays = (ctypes.c_void_p(array.ctypes.data) for array in (given, result))
    plan = library.fftw_mpi_plan_dft_2d(side, side, *arrays, comm, forward, estimate)

    def transform() -> object:
        serial.fftw_execute(ctypes.c_void_p(plan))
        return given, result  # which the plan points into

    whole = numpy.random.default_rng(1).random((256, 256))
    mine = slice(first.value, first.value + rows.value)
    given[: rows.value * 256] = whole[mine].ravel()
    transform()
    expected = numpy.fft.fft2(whole)[mine].ravel()
    expect(numpy.allclose(result[: len(expected)], expected), "transform")
    return transform


def parmetis() -> Operation:
    """Two cliques that one edge joins, dealt out in turn, must be cut at that edge."""
    count = 16 * size
    neighbors = [
        [j for j in range(count) if i != j and (i % 2 == j % 2 or i + j == 1)]
        for i in range(16 * rank, 16 * rank + 16)
    ]

    def ints(*values: int) -> Any:
        return (ctypes.c_int32 * len(values))(*values)

    starts = numpy.cumsum([0] + [len(each) for each in neighbors])
    cut, parts = ints(0), ints(*[0] * 16)
    load("libmetis.so")
    status = load("libparmetis.so").ParMETIS_V3_PartKway(
        *(ints(*range(0, count + 1, 16)), ints(*starts), ints(*numpy.concatenate(neighbors))),
        *(None, None, ints(0), ints(0), ints(1), ints(2)),  # no weights, and two parts
        *((ctypes.c_float * 2)(0.5, 0.5), (ctypes.c_float * 1)(1.05), ints(0, 0, 0)),
        *(cut, parts, ints(world.handle)),
    )
    expect(status == 1 and cut[0] == 1 and parts[0] != parts[1], f"cut of {cut[0]} edges")
    return lambda: None


def solve_poisson(method: str, preconditioner: str, side: int) -> Operation:
    petsc: Any = import_module("petsc4py.PETSc")
    matrix = petsc.Mat().createAIJ(side * side, nnz=(5, 4), comm=world)
    for row in range(*matrix.getOwnershipRange()):
        matrix[row, row] = 4
        for other in (row - side, row - 1, row + 1, row + side):
            if 0 <= other < side * side and (
                other // side == row // side or (other - row) % side == 0
            ):
                matrix[row, other] = -1
    matrix.assemble()
    answer, right_side = matrix.createVecs()
    answer.array[:] = numpy.sin(numpy.arange(*answer.getOwnershipRange()))
    matrix.mult(answer, right_side)

    solver = petsc.KSP().create(world)
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-12)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")
    found = answer.duplicate()
    solver.solve(right_side, found)
    expect(solver.getConvergedReason() > 0 and (found - answer).norm() < 1e-6, "solution")
    return lambda: solver.solve(right_side, found)


CHECKS: dict[str, Callable[[], Operation]] = {
    "mpi4py": mpi4py,
    "h5py": h5py,
    "interleaved": interleaved,
    "fftw": fftw,
    "parmetis": parmetis,
    "petsc": lambda: solve_poisson("cg", "jacobi", 64),
    "hypre": lambda: solve_poisson("cg", "hypre", 64),
    "mumps": lambda: solve_poisson("preonly", "lu", 64),
}


def shortest_time(operation: Operation) -> float:
    times = []
    for _ in range(10):
        world.Barrier()
        start = MPI.Wtime()
        operation()
        times.append(world.allreduce(MPI.Wtime() - start, MPI.MAX))
    return float(min(times))


def main(arguments: list[str]) -> None:
    for name in arguments:
        if name == "--time":
            continue
        operation = CHECKS[name]()
        report = f"{shortest_time(operation) * 1e3:.4f}" if "--time" in arguments else "ok"
        if rank == 0:
            print(name, report, flush=True)
    mapped = {Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    folders = {each.parent for each in mapped if each.name.startswith(("libmpi.", "libmpifort."))}
    expect(folders == {Path(os.environ["EXPECTED_MPI"]).resolve().parent}, f"MPI, in {folders}")


if __name__ == "__main__":
    main(sys.argv[1:])
