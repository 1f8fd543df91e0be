"""Times Weft beside Open MPI, MPICH, MVAPICH and Intel MPI. docs/performance.md has the method."""

import argparse
import math
import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import libraries
import report
import rows
import shapes
import suites
from libraries import BUILD, FLOOR, HERE, PEERS, ROOT, WEFT, Setup
from measure import Plan, Result, measure

MODES = {
    "node": rows.NODE,
    "crowded": rows.CROWDED,
    "tcp": rows.TCP,
    "rails": rows.RAILS,
    "suites": suites.ROWS,
    "sweep": shapes.SWEEP,
    "growth": shapes.GROWTH,
}
IN_CLUSTER = ("tcp", "rails")
RAIL_RATE = "2gbit"

Outcome = tuple[list[Result], dict[str, str]]


def peer_names(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if not set(names) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)}, or none")
    return names


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from error


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def span(text: str) -> tuple[float, float]:
    low, high = text.split("-")
    return float(low or 0), float(high or math.inf)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/bench/run", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", type=pattern, help="only rows that match one of these expressions")
    add("--mode", choices=[*MODES, "all"], default="node", help="default: node")
    add("--peers", type=peer_names, default=list(PEERS), help=f"some of {','.join(PEERS)}; or none")
    add("--weft", type=Path, action="append", help="its prefix (build/prefix); repeat to compare")
    add("--rounds", type=positive, help="samples behind each median")
    add("--launches", type=positive, help="jobs to spread them over")
    add("--line-ns", type=span, default=(0, math.inf), metavar="LOW-HIGH", help="core distance")
    add("--configurations", action="store_true", help="show each configuration of each peer")
    add("--list", action="store_true", help="only name the rows")
    add("--prepare", action="store_true", help="only install the peers and compile")
    add("--publish", action="store_true", help="run everything and rewrite the docs' figures")
    add("--in-cluster", choices=IN_CLUSTER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.publish and (options.patterns or len(options.peers) < len(PEERS)):
        parser.error("--publish takes all rows and all peers")
    options.weft = [prefix.resolve() for prefix in options.weft or [ROOT / "build" / "prefix"]]
    for prefix in options.weft:
        if not options.list and not (prefix / "bin" / "mpirun").exists():
            parser.error(f"Weft is not installed in {prefix}; run examples/run, or give --weft")
    return options


def chosen_rows(mode: str, options: argparse.Namespace) -> list[rows.Row]:
    patterns = options.patterns or [pattern("")]
    return [row for row in MODES[mode] if any(p.search(row.name) for p in patterns)]


def setups_of(mode: str, options: argparse.Namespace) -> list[Setup]:
    if mode == "rails":
        prefix = options.weft[0]
        return [
            libraries.weft(WEFT, prefix, "eth0,eth1"),
            libraries.weft(report.ONE_RAIL, prefix, "eth0"),
        ]
    setups = [
        libraries.weft(f"{WEFT} {n}" if n > 1 else WEFT, prefix, "eth0" if mode == "tcp" else None)
        for n, prefix in enumerate(options.weft, 1)
    ]
    if mode in ("sweep", "growth"):
        return setups[:1]
    for name in options.peers:
        if mode == "crowded":
            setups += libraries.peer(name, False)[:1] if name in libraries.CROWDED else []
        elif (mode, name) != ("suites", "openmpi"):
            setups += libraries.peer(name, mode == "tcp")
    return [*setups, libraries.floor()] if mode == "node" else setups


def limit_rails() -> None:
    for node in ("node1", "node2"):
        for link in ("eth0", "eth1"):
            shape = f"qdisc add dev {link} root tbf rate {RAIL_RATE} burst 128kb latency 20ms"
            path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
            subprocess.run(["tc", "-n", node, *shape.split()], env={"PATH": path}, check=True)


def results_of(
    mode: str, options: argparse.Namespace, versions: dict[str, str]
) -> Iterator[Result]:
    thorough = not options.patterns and mode in ("node", "tcp")
    plan = Plan(
        rounds=options.rounds or (7 if thorough else {"suites": 3, "sweep": 9}.get(mode, 5)),
        launches=options.launches or (3 if thorough else 1),
        sample_ns={"tcp": 8e6, "crowded": 10e6, "rails": 60e6, "sweep": 1e6}.get(mode, 2e6),
        lines_ns=options.line_ns,
        keep_all=options.configurations,
    )
    chosen, setups = chosen_rows(mode, options), setups_of(mode, options)
    if mode == "rails":
        limit_rails()
    if mode == "suites":
        yield from suites.confirm(chosen, setups, plan)
    elif mode in ("sweep", "growth"):
        yield from (shapes.sweep if mode == "sweep" else shapes.growth)(chosen, setups[0], plan)
    else:
        for ranks, alike in groupby(chosen, lambda row: row.ranks):
            jobs = [libraries.crowd(setup, ranks) if ranks > 2 else setup for setup in setups]
            yield from measure(list(alike), jobs, plan, versions)


def run_here(mode: str, options: argparse.Namespace) -> Outcome:
    pair = report.PAIRS.get(mode)
    columns = pair or list(dict.fromkeys(setup.column for setup in setups_of(mode, options)))
    print(report.text_line(report.heading(columns)), flush=True)
    versions: dict[str, str] = {}
    results = []
    for result in results_of(mode, options, versions):
        results.append(result)
        print(report.text_line(report.cells(result, columns, pair)), flush=True)
        if options.configurations:
            print(report.configurations_line(result))
    return results, versions


def run(mode: str, options: argparse.Namespace) -> Outcome:
    if mode not in IN_CLUSTER:
        return run_here(mode, options)
    inner = [sys.executable, str(HERE / "run"), *sys.argv[1:], "--in-cluster", mode]
    if subprocess.run([HERE.parent / "test-cluster", *inner], check=False).returncode != 0:
        raise SystemExit(f"benchmark: the {mode} rows could not be run in test/test-cluster")
    outcome: Outcome = pickle.loads((BUILD / f"{mode}.pickle").read_bytes())
    return outcome


def main() -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the jobs are stopped
    options = parse()
    if options.in_cluster:
        outcome = run_here(options.in_cluster, options)
        (BUILD / f"{options.in_cluster}.pickle").write_bytes(pickle.dumps(outcome))
        return 0
    modes = list(MODES) if options.publish or options.mode == "all" else [options.mode]
    modes = [mode for mode in modes if chosen_rows(mode, options)]
    if not modes:
        raise SystemExit("benchmark: no row matches; see --list and --mode")
    if options.list:
        print("\n".join(row.name for mode in modes for row in chosen_rows(mode, options)))
        return 0
    for mode in modes:
        for program in {row.program for row in chosen_rows(mode, options)}:
            for setup in setups_of(mode, options):
                setup.worker(program)
    if options.prepare:
        return 0

    results: dict[str, list[Result]] = {}
    versions: dict[str, str] = {}
    for mode in modes:
        results[mode], found = run(mode, options)
        versions |= found
        if options.publish:  # after each mode, so that a failure in a later one loses nothing
            report.publish(results, versions)
    everything = [result for mode in modes for result in results[mode]]
    if report.ratios(everything):
        print(f"\n{report.summary(everything)}")
    return int(any(set(result.failures) - {FLOOR, *PEERS.values()} for result in everything))
