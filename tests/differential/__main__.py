"""Records the cases on HTCondor, or lists how the simulated pool differs. See docs/contributing.md."""

import argparse
import fnmatch
import os
import signal
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path[:1] = [str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "benchmarks")]

from differential import cases, comparing, known, playing  # noqa: E402

from condorlet.testing import PoolWarning  # noqa: E402

# The negotiator gives a partitionable slot to one submitter in each cycle, so there are many.
# The longer intervals let so many jobs run at once on a small machine.
_FOR_HTCONDOR = """
SLOT_TYPE_1 = 1/16
SLOT_TYPE_1_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = 16
UPDATE_INTERVAL = 5
SHADOW.PERIODIC_EXPR_INTERVAL = 3
STARTER_UPDATE_INTERVAL = 4
STARTER_INITIAL_UPDATE_INTERVAL = 2
"""


def record(sites, arguments):
    from pools import HTCondor

    signal.signal(signal.SIGINT, signal.default_int_handler)  # if it is ignored here, the jobs ignore it too
    for site in [*sites] * arguments.takes:
        with (
            HTCondor(site[0].config + _FOR_HTCONDOR, nodes=1) as pool,
            ThreadPoolExecutor(len(site)) as threads,
        ):
            os.environ.update(pool.env, XDG_CACHE_HOME=str(pool.home / "cache"))
            sys.stdout.buffer.write(playing.packed(site, threads.map(playing.on_htcondor, site)))
            sys.stdout.buffer.flush()
        print(f"Recorded {site[0].name} to {site[-1].name}.", file=sys.stderr)


def _both_sides(sites, recording):
    for site in sites:
        if recorded := [case for case in site if recording[playing.describe(case)]]:
            for case, ours in zip(recorded, playing.on_simulated(recorded), strict=True):
                yield case, recording[playing.describe(case)], ours


def compare(sites, arguments):
    recording, by_kind, compared = playing.load(arguments.recording), defaultdict(list), 0
    for case, takes, ours in _both_sides(sites, recording):
        compared += 1
        found = comparing.differences(takes, ours)
        for kind, values in found.items():
            is_wanted = arguments.known or not known.account_for(kind, playing.describe(case))
            if is_wanted and fnmatch.fnmatch(kind, arguments.kind):
                by_kind[kind].append((case.name, *values))
    for kind, found in sorted(by_kind.items()):
        print(f"{kind} ({len(found)}): {' '.join(name for name, *_ in found[:8])}")
        examples = {repr(values): (name, *values) for name, *values in reversed(found)}
        for name, theirs, ours in sorted(examples.values())[: arguments.examples]:
            if kind.startswith("text of") and len(theirs) == len(ours):
                theirs, ours = next(pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1])
            print(f"    {name:6} HTCondor: {theirs!r}\n           ours:     {ours!r}")
    print(f"{compared} cases have a recording. They show {len(by_kind)} kinds of difference.")


def show(sites, arguments):
    for case, takes, ours in _both_sides(sites, playing.load(arguments.recording)):
        print(f"# {case.name}\n{playing.describe(case).removeprefix(cases.BASE)}")
        for label, account in (("HTCondor", takes[0]), ("ours", ours)):
            print(f"\n# {label}\n{account.get('error') or account['log']}")
            for name, text in sorted(account.get("ad", {}).items()) if arguments.ads else ():
                print(f"{name} = {text}")
        for kind, (theirs, mine) in comparing.differences(takes, ours).items():
            print(f"{kind}\n    HTCondor: {theirs!r}\n    ours:     {mine!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verb", choices=("record", "compare", "show"))
    parser.add_argument("names", nargs="*", default=["*"], help="cases, such as 3.17 or '3.*'")
    parser.add_argument("--seed", type=int, default=cases.SEED)
    parser.add_argument("--recording", type=Path, default=playing.RECORDING, help="what to compare with")
    parser.add_argument("--kind", default="*", help="compare: only these kinds, such as 'ad Num*'")
    parser.add_argument("--examples", type=int, default=1, help="compare: how many to print for each kind")
    parser.add_argument("--known", action="store_true", help="compare: also those in known.py")
    parser.add_argument("--ads", action="store_true", help="show: print both ads too")
    parser.add_argument("--takes", type=int, default=1, help="record: how often to play each case")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", PoolWarning)
    sites = (
        [case for case in site if any(fnmatch.fnmatch(case.name, name) for name in arguments.names)]
        for site in cases.generate(arguments.seed)
    )
    {"record": record, "compare": compare, "show": show}[arguments.verb](filter(None, sites), arguments)


main()
