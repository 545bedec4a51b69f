"""Reads the histories that people have. Each form is turned into job ads, and `needs` reads those."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from condorlet.analysis.replay.history import ad_files, logs, needs, pool_folders, tables
from condorlet.analysis.replay.jobs import History
from condorlet.classad import ClassAd
from condorlet.errors import InputError, Place

_EVENT = re.compile(r"(?m)^\d{3} \(\d+\.-?\d+\.-?\d+\) \d")


def read_history(path: Path | str, attributes: Collection[str] = (), by: str | None = None) -> History:
    """The history in a file, a pool's folder, or "-". Jobs keep those of the `attributes` that they have.

    Each job's category is its value of the attribute `by`.
    """
    name, names = str(path), frozenset(map(str.lower, attributes))
    ads: Iterable[ClassAd]
    if os.path.isdir(path):
        ads = pool_folders.ads_in(Path(path))
    elif _EVENT.search(text := ad_files.read_file(name), 0, 1 << 16):
        ads = logs.ads_in(text, name)
    elif ad_files.has_ads(text):
        ads = ad_files.ads_in(text, name, needs.READ | names | {(by or "").lower()})
    else:
        ads, by = tables.ads_in(text, name), by and tables.attribute_of(by)
    history = needs.history_of(ads, name, names, by)
    if not history.jobs:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in history.left_out.most_common())
        raise InputError(
            Place(name), "it has no job that can be replayed", reasons and f"Left out: {reasons}."
        )
    if by is not None and all(job.category == "undefined" for job in history.jobs):
        raise InputError(
            Place(name),
            f"none of its jobs has an attribute or a column called {by}",
            "Name a table's heading, or an attribute that condor_history -long shows. A user log has none.",
        )
    return history
