"""Turns a submit file's text into ads, with no pool."""

import itertools

from condorlet.lang.config import from_text
from condorlet.lang.submit import read_submit
from support import submit_cases

NOW = 1_800_000_000


def describe(source, folder, config="", environ=submit_cases.ENVIRON, **options):
    options.setdefault("name", "job.sub" if isinstance(source, str) else "")
    config = from_text(submit_cases.CONFIG + config)
    return read_submit(
        source, config, cwd=folder, environ=environ, owner=submit_cases.OWNER, now=NOW, **options
    )


def jobs_in(description):
    return [job for cluster in description.clusters(itertools.count(1).__next__) for job in cluster.jobs]
