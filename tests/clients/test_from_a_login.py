"""Dask and Snakemake, unpatched, for someone who has only a login. The worker shares no disk with them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.access import USER, Person

EXAMPLES = Path(__file__).parents[2] / "examples"
SNAKEFILE = """
rule count:
    input: "words.txt"
    output: "count.txt"
    resources: getenv="PATH", job_wrapper="wrapper.sh"
    shell: "wc -w < {input} > {output}"

rule words:
    input: "text.txt"
    output: "words.txt"
    resources: getenv="PATH", job_wrapper="wrapper.sh"
    shell: "cat {input} {input} > {output}"
"""


@pytest.fixture
def ann(head, tmp_path):
    head.join("alpha", "FILESYSTEM_DOMAIN = elsewhere")
    person = Person(tmp_path / "ann")
    person.login(head.authority().issue("ann", USER).text)
    yield person
    person.out("condorlet", "logout")


def python(person, *arguments):
    """What it prints, in a shell that has had `condorlet env`."""
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    script = f'{person.out("condorlet", "env")}\nexec python "$@"'
    done = subprocess.run(
        ["bash", "-c", script, "bash", *arguments],
        cwd=person.home,
        env=person.env | {"PATH": programs},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_dask_computes_and_its_workers_logs_arrive(head, ann):
    shutil.copy(EXAMPLES / "dask/squares.py", ann.home)
    assert python(ann, "squares.py").splitlines() == ["workers: 2", "sum of squares: 328350", "workers: 0"]
    for cluster in (1, 2):
        head.finish(cluster)
        assert "Registered to" in (ann.home / f"logs/worker-{cluster}.0.err").read_text()


def test_snakemake_passes_one_rules_output_to_the_next(head, ann):
    (ann.home / "Snakefile").write_text(SNAKEFILE)
    # With no shared disk, the executor otherwise sends the bare interpreter, on HTCondor too.
    (ann.home / "wrapper.sh").write_text('#!/bin/sh\nHOME=$PWD exec python -m snakemake "$@"\n')
    (ann.home / "wrapper.sh").chmod(0o755)
    (ann.home / "text.txt").write_text("one two three\n")
    flags = "--executor htcondor --jobs 2 --shared-fs-usage none --seconds-between-status-checks 1"
    python(ann, "-m", "snakemake", *flags.split())
    assert (ann.home / "count.txt").read_text() == "6\n"
    assert head.finish(1, "JobStatus ExitCode") == head.finish(2, "JobStatus ExitCode") == ["4 0"]
