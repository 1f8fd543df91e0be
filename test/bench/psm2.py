#!/usr/bin/env python3
"""Times Weft's psm2 path beside bare libpsm2 and Intel MPI, in test/psm2-bed. Needs root."""

import argparse
import math
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import libraries
import report
import rows
from libraries import BUILD, FLOOR, HERE, ROOT, WEFT, Setup
from measure import Plan, measure
from rows import KIB, MIB, Program

ROWS = [
    replace(row, floors=(f"bare_{row.kernel}",))
    for row in (
        *rows.sized("psm2", "latency", "latency", [8, KIB, 64 * KIB, MIB]),
        *rows.rates("psm2", "rate", "stream", 8),
        *rows.bandwidths("psm2", "bandwidth", 4 * KIB, 64 * KIB, MIB, 16 * MIB),
    )
]


@dataclass(frozen=True, eq=False)
class Bare(Setup):
    def worker(self, program: Program) -> Path:
        return libraries.compiled("psm2_bare", ["cc"], ["psm2_bare.c", "trial.c"], ["-lpsm2"])


def intel_mpi() -> Setup:
    """The one peer that is built with PSM2. It wants to see an active port in the real sysfs."""
    if not Path("/run/cluster").is_dir():
        raise SystemExit("benchmark: --in-bed is for use inside test/psm2-bed")
    subprocess.run(["mount", "-t", "tmpfs", "none", "/sys/class"], check=True)
    unit = Path("/sys/class/infiniband/hfi1_0")
    (unit / "ports" / "1").mkdir(parents=True)
    (unit / "ports" / "1" / "state").write_text("4: ACTIVE\n")
    for name in ("nctxts", "nfreectxts"):
        (unit / name).write_text("16\n")
    usual = libraries.peer("intel", across_nodes=False)[0]
    psm2 = {"I_MPI_FABRICS": "ofi", "FI_PROVIDER": "psm2", "PSM2_MULTI_EP": "1"}
    return replace(usual, configuration="psm2", settings={**usual.settings, **psm2})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only rows with this in their name")
    parser.add_argument("--weft", type=Path, default=ROOT / "build" / "prefix", help="its prefix")
    parser.add_argument("--rounds", type=int, default=15, help="samples behind each median")
    parser.add_argument("--in-bed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.in_bed:
        libraries.peer_prefix("intel")  # the test bed has no network to install it from
        os.execv(HERE.parent / "psm2-bed", ["psm2-bed", sys.executable, *sys.argv, "--in-bed"])

    setups = [
        replace(libraries.weft(WEFT, options.weft.resolve()), settings={"WEFT_TRANSPORTS": "psm2"}),
        Bare(FLOOR, "", "floor", BUILD, [], {}),
        intel_mpi(),
    ]
    plan = Plan(options.rounds, launches=3, sample_ns=2e6, lines_ns=(0, math.inf), keep_all=False)
    columns = [setup.column for setup in setups]
    names = ["libpsm2" if column == FLOOR else column for column in columns]
    print(report.text_line(["Row", "Unit", *names, "Of bare", "Line, ns"]))
    failed = False
    for result in measure([row for row in ROWS if options.pattern in row.name], setups, plan, {}):
        *figures, _, line = report.cells(result, columns)
        costs = result.costs
        complete = WEFT in costs and FLOOR in costs
        share = f"{costs[FLOOR] / costs[WEFT]:.0%}" if complete else ""
        print(report.text_line([*figures, share, line]), flush=True)
        failed |= not complete
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
