"""A token's job is skipped by the files on its owner's machine, which the schedd cannot see."""

import os

import pytest

from support import people

JOB = """
    executable = job.sh
    skip_if_dataflow = true
    transfer_output_files = result
    output = out
    log = job.log
    queue
"""


@pytest.mark.parametrize(("age", "result", "events"), [(3, "old", "000 046 005"), (1, "new", "000 001 005")])
def test_a_skipped_job_leaves_its_output_as_it_is(lab, age, result, events, tmp_path):
    ann = lab.person(tmp_path / "ann", people.ANN)
    ann.write("job.sh", "#!/bin/sh\necho new | tee result\n")
    ann.write("result", "old\n")
    ann.write("out", "old\n")
    os.utime(ann.work / "job.sh", (2, 2))
    os.utime(ann.work / "result", (age, age))
    cluster = ann.submit(JOB)
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    assert (ann.read("result"), ann.read("out"), ann.events()) == ([result], [result], events)
    assert ann.finish(cluster, "JobStatus ExitCode") == ["4 0"]


def test_a_noop_job_has_nothing_to_fetch(lab, ann):
    cluster = ann.submit("shell = echo ran\noutput = out\nrequirements = false\nlog = job.log\nqueue")
    ann.run("condor_qedit", cluster, "IsNoopJob", "true")
    ann.run("condor_wait", "job.log")
    ann.run("condor_transfer_data", cluster)
    assert (ann.read("out"), ann.events(), ann.finish(cluster)) == (None, "000 005", ["4"])
