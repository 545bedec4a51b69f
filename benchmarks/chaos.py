"""Runs the simulated pool under chaos for a range of seeds, or replays one. Exits with 1 if any fails.

python benchmarks/chaos.py 0 10000       seeds 0 to 9999
python benchmarks/chaos.py 4711 --trace  one seed, with every step, fault and message
"""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from support.chaos import Chaos
from support.chaos.checks import Broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--small", action="store_true", help="a smaller workload for each seed")
    parser.add_argument("--trace", action="store_true")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + 1 if arguments.stop is None else arguments.stop)
    failures, met = 0, Counter[str]()
    gc.freeze()  # each seed leaves much garbage, and the modules need not be searched for it
    for seed in seeds:
        chaos, failure = Chaos(seed, arguments.small), None
        try:
            chaos.run()
        except Broken as error:
            failures, failure = failures + 1, error
        met += chaos.met
        if arguments.trace:
            print(f"{chaos.site.nodes} nodes with:", chaos.site.config, *chaos.trace, sep="\n")
            for error in (failure, *(record.exc_info[1] for record in chaos.pool.log if record.exc_info)):
                if error:
                    traceback.print_exception(error)
        if failure:
            print(failure, flush=True)
        elif seed % 500 == 499:
            print(f"up to seed {seed}: {failures} failed", flush=True)
    if not arguments.trace:
        print(*(f"{count:9} {fault}" for fault, count in sorted(met.items())), sep="\n")
        print(f"{failures} of {len(seeds)} seeds failed, in {time.process_time():.0f} s of CPU")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
