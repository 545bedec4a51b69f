"""What a DAG asks for is done or refused, and what is only assumed is not told as a fact."""

import os
import re

import pytest

from condorlet.dagman.submission import prepare_dag
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.dag.options import options_from
from condorlet.testing import Exit, Runs
from support.dags import jobs, write


def prepare(folder, files, site="", **options):
    write(folder, files)
    options = options_from(["flow.dag"], {"dagman": "/bin/true", **options})
    return prepare_dag(options, from_text(site), cwd=folder, environ={})


def test_a_result_that_nobody_gave_is_told_as_an_assumption(run):
    text = jobs(*"ABC") + "SCRIPT POST A x\nSCRIPT POST B x"
    dag = run(text, {"A": [Exit(3)], "B": [Exit(0)], "B POST": [Exit(3)]})
    assert {name: node.why for name, node in dag.nodes.items()} == {
        "A": "its POST script was not run, and is assumed to exit with 3 since the job exited with 3",
        "B": "its POST script exited with 3",
        "C": "its job was not run, and is assumed to exit with 0",
    }


@pytest.mark.parametrize("line", ["DAGMAN_USE_OLD_FILE_PARSER = true", "DAGMAN_CONDOR_RM_EXE = /bin/true"])
def test_a_knob_that_we_lack_is_refused_in_the_dags_config_and_not_in_the_sites(tmp_path, line):
    files = {"flow.dag": jobs("A") + "CONFIG own", "own": f"DAGMAN_MUNGE_NODE_NAMES = True\n{line}"}
    with pytest.raises(InputError, match=f"^own:2: condorlet does not have {line}"):
        prepare(tmp_path, files)
    assert prepare(tmp_path, files | {"own": "DAGMAN_MUNGE_NODE_NAMES = True"}, site=line).graph.nodes


def test_a_rescue_file_that_names_a_missing_node_is_refused(tmp_path):
    files = {"flow.dag": jobs("A"), "flow.dag.rescue001": "DONE B"}
    with pytest.raises(InputError, match='no longer has a node "B"'):
        prepare(tmp_path, files)


def test_do_recurse_writes_the_submit_files_of_sub_dags(tmp_path):
    files = {"flow.dag": "SUBDAG EXTERNAL S s.dag DIR d", "d/s.dag": "SUBDAG EXTERNAL T t.dag"}
    prepare(tmp_path, files | {"d/t.dag": jobs("A")}, do_recurse=True)
    assert sorted(path.name for path in tmp_path.glob("d/*.sub")) == ["s.dag.condor.sub", "t.dag.condor.sub"]
    with pytest.raises(InputError, match="sub-DAG of itself"):
        prepare(tmp_path, {"d/t.dag": "SUBDAG EXTERNAL S s.dag"}, do_recurse=True, force=True)


def test_the_status_file_is_updated_with_no_change_and_each_picture_gets_a_file(run, sim, tmp_path):
    def stamp():
        return int(re.search(r"Timestamp = (\d+)", (tmp_path / "status").read_text())[1])

    text = jobs("A") + "NODE_STATUS_FILE status 60 ALWAYS-UPDATE\nDOT dot UPDATE DONT-OVERWRITE INCLUDE more"
    run(text, {"A": [Runs(minutes=10)]}, {"more": "rankdir=LR;\n", "dot.0": "mine"})
    sim.advance(minutes=3)
    before, pictures = stamp(), sorted(tmp_path.glob("dot*"))
    sim.advance(minutes=2)
    assert (stamp() - before, sorted(tmp_path.glob("dot*"))) == (120, pictures)
    sim.advance(minutes=10)
    texts = [path.read_text() for path in sorted(tmp_path.glob("dot*"))]
    assert texts[0] == "mine" and "rankdir=LR;" in texts[1] and "(Done)" in texts[-1]


@pytest.mark.parametrize(
    "folder", ["the \u201cbig\u201d\u00a0run", "caf\udce9", "a\nb", " $(x) \"q\" 'r' \\"]
)
def test_a_dag_runs_in_a_folder_of_any_name_and_its_files_keep_the_bytes(sim, tmp_path, folder):
    node = "n\udce9\u202fx"
    (home := tmp_path / folder).mkdir()
    (home / "s\udce9.sub").write_text("executable = x\nqueue")
    (home / "flow.dag").write_bytes(os.fsencode(f"JOB {node} s\udce9.sub\nSUBDAG EXTERNAL S\udce9 in.dag"))
    (home / "in.dag").write_bytes(b"JOB B s\xe9.sub")
    outcomes = {"S\udce9+B": [Exit(1)]}
    dag = sim.submit_dag(home / "flow.dag", outcomes=outcomes)
    assert {name: each.status for name, each in dag.nodes.items()} == {
        node: "done",
        "S\udce9": "failed",
        "S\udce9+B": "failed",
    }
    (job,) = dag.nodes[node].jobs
    files = os.path.dirname(job.ad["DAGManNodesLog"])
    for suffix in ("nodes.log", "dagman.out", "rescue001"):
        with open(f"{files}/flow.dag.{suffix}", "rb") as file:
            assert os.fsencode(node) in file.read()
    assert (job.ad["Iwd"], sim.submit_dag(home / "flow.dag", outcomes={}).exit_code) == (str(home), 0)
