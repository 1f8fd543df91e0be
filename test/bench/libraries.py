"""The libraries that are compared: how each is built for, set up and started."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from rows import APPLICATIONS, Program

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build" / "bench"

WEFT = "Weft"
FLOOR = "Floor"
PEERS = {"openmpi": "Open MPI", "mpich": "MPICH", "mvapich": "MVAPICH", "intel": "Intel MPI"}

Settings = Mapping[str, str]

UCX_SHM = {"UCX_TLS": "self,sm"}
UCX_COPY = {"UCX_TLS": "self,posix"}
UCX_TCP = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "eth0"}
OMPI_OB1 = {
    "OMPI_MCA_mtl": "^ofi",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_osc": "^ucx",
}
OMPI_UCX = {
    "OMPI_MCA_mtl": "^ofi",
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_osc": "sm,ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
}
CH4_UCX = {"MPIR_CVAR_CH4_NETMOD": "ucx"}
CH4_OFI_TCP = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}
CH4_NODE = {
    "shm": CH4_UCX | UCX_SHM,
    "ucx-copy": CH4_UCX | UCX_COPY | {"MPIR_CVAR_NOLOCAL": "1"},
}
INTEL_TCP = {"I_MPI_FABRICS": "shm:ofi", "I_MPI_HYDRA_IFACE": "eth0"}

# Otherwise the peers' large temporary buffers are mapped and faulted in anew by every call.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}

# In each row, a peer's figure is that of its fastest configuration there.
ON_ONE_NODE: Mapping[str, Mapping[str, Settings]] = {
    "openmpi": {
        "sm": OMPI_OB1,
        "sm-copy": OMPI_OB1
        | {
            "OMPI_MCA_smsc": "^cma",
            "OMPI_MCA_btl_sm_eager_limit": "32768",
            "OMPI_MCA_btl_sm_fbox_size": "32768",
        },
        "ucx": OMPI_UCX | UCX_SHM,
        "ucx-copy": OMPI_UCX | UCX_COPY,
    },
    "mpich": CH4_NODE
    | {"ofi": {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "shm", "MPIR_CVAR_NOLOCAL": "1"}},
    "mvapich": CH4_NODE | {"shm-copy": CH4_UCX | UCX_SHM | {"MPIR_CVAR_CH4_CMA_ENABLE": "0"}},
    "intel": {
        "shm": {"I_MPI_FABRICS": "shm"},
        "shm-avx2": {"I_MPI_FABRICS": "shm", "I_MPI_SHM": "bdw_avx2"},
    },
}
# With more ranks than cores, a peer is told to give up its core while it waits. MPICH and MVAPICH
# take milliseconds for a barrier even so, and are left out.
CROWDED: Mapping[str, Settings] = {
    "openmpi": {"OMPI_MCA_mpi_yield_when_idle": "1"},
    "intel": {"I_MPI_PIN": "0", "I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"},
}
OVER_TCP: Mapping[str, Mapping[str, Settings]] = {
    "openmpi": {
        "tcp": OMPI_OB1 | {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "eth0"},
        "ucx": OMPI_UCX | UCX_TCP,
    },
    "mpich": {"ofi": CH4_OFI_TCP, "ucx": CH4_UCX | UCX_TCP},
    "mvapich": {"ofi": CH4_OFI_TCP, "ucx": CH4_UCX | UCX_TCP},
    "intel": {"ofi": INTEL_TCP | {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}},
}


@dataclass(frozen=True, eq=False)
class Setup:
    """One library in one configuration."""

    column: str
    configuration: str
    kind: str
    prefix: Path
    launcher: Sequence[str]
    settings: Settings
    ranks: int = 2

    @property
    def name(self) -> str:
        return f"{self.column} {self.configuration}".strip()

    def environment(self) -> dict[str, str]:
        environment = {**os.environ, **self.settings}
        if self.kind not in ("floor", "openmpi"):
            environment["LD_LIBRARY_PATH"] = f"{sonames(self.prefix)}:{self.prefix / 'lib'}"
        return environment

    def worker(self, program: Program) -> Path:
        """All libraries of MPICH's binary interface run the very same file."""
        if self.kind == "floor":
            return compiled("floors", ["cc"], ["floors.c", "trial.c"], [])
        sources = ["worker.c", "trial.c", "messages.c", "collectives.c", "one_sided.c"]
        sources += ["datatypes.c", "applications.c"]
        sources += [f"../../examples/{name}.c" for name in APPLICATIONS]
        link = ["-lm", "-Wl,--allow-multiple-definition"]  # the first main, the worker's, counts
        if self.kind == "weft" and program.standard_abi:
            wrapper = [str(self.prefix / "bin" / "mpicc"), "-mpi-abi"]
            return compiled(f"worker-abi-{flat(self.prefix)}", wrapper, sources, link)
        name = "openmpi" if self.kind == "openmpi" else "mpich"
        prefix = peer_prefix(name)
        search = "-rpath" if name == "openmpi" else "-rpath-link"
        link += [f"-L{prefix}/lib", f"-Wl,{search},{prefix}/lib", "-lmpi"]
        return compiled(f"worker-{name}", ["cc", f"-I{prefix}/include"], sources, link)


def flat(path: Path) -> str:
    return "-".join(path.parts[1:])


@cache
def peer_prefix(name: str) -> Path:
    return Path(subprocess.check_output([HERE.parent / "peers", name], text=True).strip())


@cache
def sonames(prefix: Path) -> Path:
    """A folder in which this library answers to the names that the programs ask for."""
    folder = BUILD / "sonames" / flat(prefix)
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("libmpi.so.12", "libmpi.so.0"):
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(prefix / "lib" / "libmpi.so")
    return folder


def compiled(name: str, compiler: list[str], sources: list[str], link: list[str]) -> Path:
    program = BUILD / name
    newest = max(path.stat().st_mtime for path in [*HERE.glob("*.h"), *(HERE / s for s in sources)])
    if not program.exists() or program.stat().st_mtime < newest:
        BUILD.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}"]
        subprocess.run([*compiler, *flags, *sources, "-o", program, *link], cwd=HERE, check=True)
    return program


def weft(column: str, prefix: Path, rails: str | None = None) -> Setup:
    """Weft with its default settings: on one node, or on two that are joined by `rails`."""
    launcher = [str(prefix / "bin" / "mpirun"), "-n", "2"]
    if rails is None:
        return Setup(column, "", "weft", prefix, launcher, {})
    launcher += ["--host", "node1,node2"]
    return Setup(column, "", "weft", prefix, launcher, {"WEFT_RAILS": rails})


def peer(name: str, across_nodes: bool) -> list[Setup]:
    prefix = peer_prefix(name)
    launcher = [str(prefix / "bin" / "mpiexec"), "-n", "2"]
    common = dict(KEEP_FREED_MEMORY)
    if name == "openmpi":
        launcher += ["--allow-run-as-root", "--bind-to", "core"]
        launcher += ["--host", "node1,node2"] if across_nodes else ["--host", "localhost:2"]
    else:
        launcher += ["-hosts", "node1,node2", "-ppn", "1"] if across_nodes else ["-iface", "lo"]
        if name == "intel":
            common |= {"I_MPI_ROOT": str(prefix), "FI_PROVIDER_PATH": str(prefix / "lib")}
        else:
            launcher += ["-bind-to", "core"]
    return [
        Setup(PEERS[name], configuration, name, prefix, launcher, {**common, **settings})
        for configuration, settings in (OVER_TCP if across_nodes else ON_ONE_NODE)[name].items()
    ]


def two_cores() -> list[str]:
    """The first two CPUs that are allowed and are not threads of one core."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(), cpu)
    if len(cores) < 2:
        raise SystemExit("benchmark: two cores are needed")
    return [str(cpu) for cpu in cores.values()][:2]


def crowd(setup: Setup, ranks: int) -> Setup:
    """A one-node setup with more ranks, which share the two cores unbound."""
    words = {"2": str(ranks), "localhost:2": f"localhost:{ranks}", "core": "none"}
    launcher = [
        "taskset",
        "-c",
        ",".join(two_cores()),
        *(words.get(word, word) for word in setup.launcher),
    ]
    settings = {**setup.settings, **CROWDED.get(setup.kind, {})}
    return replace(setup, launcher=launcher, settings=settings, ranks=ranks)


def floor() -> Setup:
    return Setup(FLOOR, "", "floor", BUILD, [], {})
