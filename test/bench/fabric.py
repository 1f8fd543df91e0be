#!/usr/bin/env python3
"""Times a stream over rate-limited Soft-RoCE rails in test/rdma-vm: Weft, Open MPI and MPICH."""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import libraries
from libraries import BUILD, CH4_UCX, HERE, OMPI_UCX, PEERS, ROOT, WEFT

UCX_VERBS = {"UCX_TLS": "rc_verbs,ud_verbs,self", "UCX_IB_GID_INDEX": "1"}


@dataclass(frozen=True)
class Row:
    name: str
    megabits: tuple[int, int]  # 0 leaves a rail out
    with_peers: bool = True


ONE = Row("one of 32 Mb/s", (32, 0))
TWO = Row("two of 32 Mb/s", (32, 32))
SLOW = Row("one of 16 Mb/s", (16, 0), with_peers=False)
FAST = Row("one of 48 Mb/s", (0, 48), with_peers=False)
UNEVEN = Row("16 and 48 Mb/s", (16, 48))
ROWS = (ONE, TWO, SLOW, FAST, UNEVEN)


def program(name: str, prefix: Path) -> str:
    link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
    built = f"fabric-stream-{name}-{libraries.flat(prefix)}"
    return str(libraries.compiled(built, ["cc", f"-I{prefix}/include"], ["fabric_stream.c"], link))


def command(name: str, prefix: Path, row: Row) -> str:
    rails = ",".join(f"rxe{rail}:1" for rail, rate in enumerate(row.megabits) if rate)
    options = ["-n", "2", "--host", "node0,node1"]
    settings = {**UCX_VERBS, "UCX_NET_DEVICES": rails}
    if name == WEFT:
        settings = {"WEFT_RAILS": rails}
    elif name == "mpich":
        settings |= CH4_UCX
    else:
        settings |= OMPI_UCX
        options += ["--allow-run-as-root", *(word for key in settings for word in ("-x", key))]
    assignments = [f"{key}={value}" for key, value in settings.items()]
    launch = [str(prefix / "bin" / "mpiexec"), *options, program(name, prefix)]
    return shlex.join(["timeout", "120", "env", *assignments, *launch])


def script(prefixes: dict[str, Path]) -> str:
    lines = []
    for row in ROWS:
        for rail, rate in enumerate(row.megabits):
            limit = f"tbf rate {rate or 1}mbit burst 16kb limit 16mb"
            lines.append(f"/sbin/tc qdisc replace dev rail{rail} root {limit} || exit")
        for name, prefix in prefixes.items():
            if name == WEFT or row.with_peers:
                label = shlex.quote(f"{row.name}|{name}|")
                lines.append(f'echo {label}"$({command(name, prefix, row)} | grep ^rate)"')
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=ROOT / "build" / "prefix", help="its prefix")
    parser.add_argument("--no-peers", action="store_true", help="time Weft alone")
    options = parser.parse_args()
    prefixes = {WEFT: options.weft.resolve()}
    if not options.no_peers:
        prefixes |= {name: libraries.peer_prefix(name) for name in ("openmpi", "mpich")}
    bed = [str(HERE.parent / "rdma-vm"), "-n", "2", "-t", "1200", "bash", "-c", script(prefixes)]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        output = subprocess.check_output(bed, cwd=folder, text=True)
    found = re.findall(r"^(.*)\|(.*)\|rate (.*)$", output, re.MULTILINE)
    rates = {(row, name): float(rate) for row, name, rate in found}

    print(f"| Rails, MB/s | {' | '.join(PEERS.get(name, name) for name in prefixes)} |")
    print("|---" * (1 + len(prefixes)) + "|")
    for row in ROWS:
        cells = [
            f"{rates[key]:.2f}" if (key := (row.name, name)) in rates else "" for name in prefixes
        ]
        print(f"| {row.name} | {' | '.join(cells)} |")
    if len(found) < output.count("\n"):
        print("benchmark: some jobs failed", file=sys.stderr)
        return 1
    weft = {row: rates[row.name, WEFT] for row in ROWS}
    print(f"\nTwo equal rails give {weft[TWO] / weft[ONE]:.2f} times one.")
    print(f"Rails of 1:3 give {weft[UNEVEN] / (weft[SLOW] + weft[FAST]):.0%} of their sum.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
