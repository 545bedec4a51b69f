"""Measures condorlet, beside HTCondor where the same work applies, and prints Markdown tables.

Run it on an otherwise idle machine, with `make bench`. Each part runs in a process of its own.
"""

import argparse
import importlib
import json
import os
import platform
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pools

HERE = Path(__file__).resolve().parent
CONDORLET, HTCONDOR = "condorlet", "htcondor"


class Part(NamedTuple):
    """The function of the part's name, in `module`, is given a scale and yields labels with figures."""

    module: str
    title: str
    minutes: float
    """Roughly, on two cores, both sides together."""

    @property
    def side_by_side(self) -> bool:
        return self.module == "side_by_side"


PARTS = {
    "start": Part("side_by_side", "Cold start and idle memory", 0.3),
    "latency": Part("side_by_side", "Single jobs", 2),
    "throughput": Part("side_by_side", "Many short jobs", 1.7),
    "wide": Part("side_by_side", "Many running jobs", 0.8),
    "deep": Part("side_by_side", "A long queue", 3),
    "workflow": Part("side_by_side", "A command for each job, and jobs with files", 1.7),
    "dag": Part("side_by_side", "A DAG", 0.9),
    "peers": Part("peers", "Short jobs beside xargs and HyperQueue", 0.3),
    "kit": Part("kit", "The testing kit", 0.5),
    "floors": Part("floors", "What Python, Ray and the kernel cost", 0.6),
    "idle": Part("floors", "CPU of an idle pool of two nodes", 0.6),
    "queue": Part("growth", "A queue that grows tenfold", 1.5),
    "stalls": Part("growth", "Small work beside large work", 1.5),
    "nodes": Part("growth", "Many real nodes", 0.8),
    "churn": Part("growth", "Before and after many jobs", 5),
    "simulated": Part("in_process", "Many simulated nodes", 1),
    "month": Part("month", "A job in a simulated month on 100 nodes", 6),
    "negotiation": Part("in_process", "A negotiation cycle", 0.4),
    "matching": Part("in_process", "One match, warm, in the best round", 1),
    "dags": Part("dags", "DAGs that grow a hundredfold", 4),
    "confinement": Part("confinement", "What confinement adds to a job", 0.3),
    "transfer": Part("transfer", "File transfer on loopback", 0.7),
}


class Skipped(Exception):
    """This machine lacks what the measurement needs."""


def measure(name: str, side: str, scale: float) -> tuple[dict[str, float], bool]:
    """The figures that the part gave, and whether it came to its end."""
    command = ["run.py", name, "--child", side, "--scale", str(scale)]
    python = htcondor_python() if side == HTCONDOR else [sys.executable]
    environ = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run([*python, *command], cwd=HERE, env=environ, stdout=subprocess.PIPE)
    return dict(map(json.loads, done.stdout.splitlines())), done.returncode == 0


def htcondor_python() -> list[str]:
    """The command for a Python that has HTCondor's daemons on its PATH, and a user that they accept."""
    if pools.htcondor_prefix() and os.geteuid() != 0:
        return [sys.executable]
    chroot = str(HERE / "with-htcondor")
    ready = subprocess.run([chroot, "--prepare"], stdout=subprocess.PIPE, text=True)
    if ready.returncode:
        raise Skipped(
            "HTCondor was not measured. That takes condor_master on PATH and a user other than root, "
            f"or else a chroot, which {ready.stdout.strip() or 'could not be made'}."
        )
    return [chroot, "python3"]


def htcondor_version() -> str:
    program = "import pools; print(pools.htcondor_version())"
    return subprocess.check_output([*htcondor_python(), "-c", program], cwd=HERE, text=True).strip()


def shown(value: float) -> str:
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.3g}"


def table(columns: dict[str, dict[str, float]]) -> str:
    """With two columns of costs, a third gives the first as a multiple of the second."""
    compared = len(columns) == 2
    heads = [*columns, *["Advantage"] * compared]
    rows = [["", *heads], ["---", *["---:"] * len(heads)]]
    for label in dict.fromkeys(label for figures in columns.values() for label in figures):
        values = [figures.get(label) for figures in columns.values()]
        rows.append([label, *("" if value is None else shown(value) for value in values)])
        if compared:
            rows[-1].append(f"{shown(values[0] / values[1])}x" if all(v and v > 0 for v in values) else "")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def machine() -> str:
    import psutil

    import condorlet

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "")
    return (
        f"condorlet {condorlet.__version__} on Python {platform.python_version()}, "
        f"Linux {platform.release()}, {len(os.sched_getaffinity(0))} cores of {model or platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB. Load average at first: {os.getloadavg()[0]:.1f}."
    )


def medians(takes: list[dict[str, float]]) -> dict[str, float]:
    labels = dict.fromkeys(label for take in takes for label in take)
    return {label: statistics.median(take[label] for take in takes if label in take) for label in labels}


def report(names: list[str], only: str | None, scale: float, runs: int) -> bool:
    """Whether every part came to an end. One that fails does not cost the others."""
    terms = [f"Scale: {scale:g}."] * (scale != 1) + [f"Medians of {runs} runs."] * (runs > 1)
    print(machine(), *terms, flush=True)
    sides = {} if only == HTCONDOR else {CONDORLET: "condorlet"}
    complete = True
    if only != CONDORLET and any(PARTS[name].side_by_side for name in names):
        try:
            sides = {HTCONDOR: f"HTCondor {htcondor_version()}", **sides}
        except Skipped as reason:
            print(f"\n{reason}", flush=True)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"\nHTCondor could not be run: {error}", flush=True)
            complete = False
    for name in names:
        part = PARTS[name]
        if wanted := [side for side in sides if part.side_by_side or side == CONDORLET]:
            print(f"\n### {part.title}\n", flush=True)
        columns: dict[str, list[dict[str, float]]] = {}
        for side in wanted * runs:  # in turns, so that both meet the same machine
            try:
                figures, ended = measure(name, side, scale)
            except (OSError, ValueError, Skipped) as error:
                print(error, file=sys.stderr)
                figures, ended = {}, False
            if figures:
                columns.setdefault(sides[side] if part.side_by_side else "Measured", []).append(figures)
            if not ended:
                caveat = " Its figures up to then follow, and may be unchecked." * bool(figures)
                print(f"**This failed on {sides[side]}**; the cause is on stderr.{caveat}\n", flush=True)
                complete = False
        if columns:
            print(table({head: medians(takes) for head, takes in columns.items()}), flush=True)
    return complete


def child(name: str, side: str, scale: float) -> None:
    part = PARTS[name]
    kind = [pools.HTCondor if side == HTCONDOR else pools.Condorlet] if part.side_by_side else []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the part stops its pool
    # Whatever else this process or its children print goes to stderr, and so cannot spoil the figures.
    with os.fdopen(os.dup(1), "w") as figures:
        os.dup2(2, 1)
        for figure in getattr(importlib.import_module(part.module), name)(*kind, scale):
            print(json.dumps(figure), file=figures, flush=True)


def main() -> None:
    listing = (f"  {name:12} {part.title} ({part.minutes:g} min)" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies sizes and repeats, as in 0.01")
    parser.add_argument("--runs", type=int, default=1, help="run each part this often, and give the medians")
    parser.add_argument("--only", choices=[CONDORLET, HTCONDOR], help="measure one side")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; the parts are {', '.join(PARTS)}")
    if not 0 < options.scale <= 100:
        parser.error("the scale must be above 0, and 100 at most")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.child:
        child(options.names[0], options.child, options.scale)
    elif not report(options.names or list(PARTS), options.only, options.scale, options.runs):
        sys.exit(1)


if __name__ == "__main__":
    main()
