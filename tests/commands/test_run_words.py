"""What `condorlet run` passes to a file, and what it passes on of it."""

import contextlib

import pytest

from support.following import Reader


@pytest.fixture
def reader(tmp_path, ray_host):
    with contextlib.closing(Reader(tmp_path, lambda: ray_host)) as reader:
        yield reader


def test_a_macro_from_the_command_line_reaches_the_job(reader):
    reader.write("job.sub", "shell = echo $(word)\noutput = said\nqueue\n")
    reader.follow("condorlet run job.sub word=red --nodes 1")
    assert (reader.folder / "said").read_text() == "red\n"


def test_the_warnings_of_a_dag_and_of_its_nodes_files_are_each_given_once(reader):
    reader.write("job.sub", "shell = true\nnice_user = true\naccounting_group = g\nqueue\n")
    reader.write("flow.dag", "JOB a job.sub\nJOB b job.sub\nMAXJOBS unused 1\n")
    done = reader.run("condorlet run flow.dag --nodes 1")
    assert done.returncode == 0
    assert (done.stderr.count("nice_user is ignored"), done.stderr.count('category "unused"')) == (1, 1)
