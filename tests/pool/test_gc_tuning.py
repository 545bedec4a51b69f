"""A daemon's large heap is kept out of full collections, and nothing stays frozen for good."""

import subprocess
import sys
import textwrap


def run(body):
    """In a process of its own, since the collector's state is the whole process's."""
    head = "import asyncio, gc, weakref\n"
    head += "from condorlet.pool.daemons.gc_tuning import Freezer, short_collections\n"
    subprocess.run([sys.executable, "-c", head + textwrap.dedent(body)], check=True)


def test_collections_walk_a_bounded_part_of_a_growing_heap_until_the_daemon_stops():
    run("""
        async def main():
            async with short_collections():
                jobs = [[] for _ in range(1_500_000)]
                assert len(gc.get_objects()) < 400_000
            assert gc.get_freeze_count() == 0 and not gc.callbacks

        asyncio.run(main())
    """)


def test_a_cycle_that_died_frozen_is_collected_once_the_heap_has_shrunk():
    run("""
        class Claim: ...

        freezer, claim = Freezer(), Claim()
        gc.callbacks.append(freezer.after_collection)
        claim.itself, alive = claim, weakref.ref(claim)
        jobs = [[] for _ in range(700_000)]
        del claim
        gc.collect()
        freezer.review()
        assert alive()
        del jobs
        freezer.review()
        assert not alive()
    """)
