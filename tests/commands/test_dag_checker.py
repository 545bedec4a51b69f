"""condor_dag_checker. The statistics, the lines at fault and the exit statuses are HTCondor 25.14's."""

import json

import pytest

from support.pools import clean_environment, run_in_process

FILES = {
    "ok.dag": "".join(f"JOB {name} a.sub\n" for name in "ABCD")
    + "SUBDAG EXTERNAL S cycle.dag\nSPLICE P splice.dag\nFINAL F missing.sub\nSERVICE V bad.sub\n"
    + "PARENT A B CHILD C D\nPARENT D CHILD P\nPARENT A CHILD S\n"
    + "SCRIPT PRE A nope.sh x\nSCRIPT POST A /bin/sh x y\n",
    "splice.dag": "".join(f"JOB {name} a.sub\n" for name in "XYZW") + "PARENT X Y CHILD Z W\n",
    "bad.dag": "JOB A a.sub\nJOB A a.sub\nJOBB C c\nRETRY Q 3\nPARENT A CHILD Z\nRETRY A x\nCONFIG no.conf\n"
    "REJECT\nINCLUDE no.dag\n",
    "cycle.dag": "JOB R a.sub\nJOB A a.sub\nJOB B a.sub\n"
    "PARENT R CHILD A\nPARENT A CHILD B\nPARENT B CHILD A\n",
    "a.sub": "executable = /bin/true\nqueue\n",
    "bad.sub": "executable = /bin/true\nrequest_memory = 1 +\nqueue\n",
}


@pytest.fixture
def checker(tmp_path):
    def run(line, **more):
        for name, text in (FILES | {f"{name}.dag": text for name, text in more.items()}).items():
            (tmp_path / name).write_text(text)
        environ = clean_environment() | {"XDG_STATE_HOME": str(tmp_path)}
        return run_in_process(["condor_dag_checker", *line.split()], tmp_path, environ)

    return run


def faults(done):
    (result,) = json.loads(done.stdout)
    assert done.returncode == int("Errors" in result)
    return sorted((each["SourceLine"], each.get("DagCommand")) for each in result.get("Errors", []))


def test_a_good_dag_gets_no_word(checker):
    done = checker("ok.dag")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_statistics(checker):
    assert checker("-Stat ok.dag").stdout == (
        '=== ok.dag statistics ===\nFinalNode = "F"\nGraphHeight = 6\nGraphWidth = 2\nNumArcs = 11\n'
        "NumJoinNodes = 1\nNumNodes = 9\nNumServiceNodes = 1\nNumSplices = 1\nNumSubDAGs = 1\n"
        "TotalNodes = 13\nWidthByDepth = { 2,2,2,2,1,2 }\n\n"
    )
    (result,) = json.loads(checker("-json -NoJoinNodes ok.dag").stdout)
    assert (result["TotalNodes"], result["NumArcs"], result["WidthByDepth"]) == (11, 11, [2, 3, 2, 2])


def test_every_bad_line_is_listed(checker):
    keywords = ["JOB", None, "RETRY", "PARENT", "RETRY", "CONFIG", None, "INCLUDE"]
    assert faults(checker("-json bad.dag")) == list(enumerate(keywords, 2))
    assert checker("bad.dag").stdout.startswith(
        "Detected 8 issues in bad.dag:\n\t* bad.dag:2 Failed to parse JOB command: "
    )


def test_a_cycle_is_shown_from_a_first_node(checker):
    done = checker("ok.dag cycle.dag")
    expected = "Detected 1 issue in cycle.dag:\n\t* cycle.dag:0 Cycle detected: R -> A -> B -> A\n\n"
    assert (done.returncode, done.stdout) == (1, expected)
    assert "No initial nodes discovered" in checker("x.dag", x="JOB A a.sub\nPARENT A CHILD A\n").stdout


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-strict", []),
        ("-checkjdl", [(8, "SERVICE")]),
        ("-checkjdl -strict", [(7, "FINAL"), (8, "SERVICE")]),
        ("-checkscripts", [(12, "SCRIPT")]),
        ("-CheckExternalFiles", [(5, "SUBDAG"), (8, "SERVICE"), (12, "SCRIPT")]),
    ],
)
def test_other_files_are_checked_on_request(checker, flags, expected):
    assert faults(checker(f"-json {flags} ok.dag")) == expected


def test_a_mistake_in_an_inline_description_names_its_own_line(checker):
    done = checker("-checkjdl x.dag", x="\nJOB A {\n  executable = /bin/true\n  request_memory = 1 +\n}\n")
    assert "x.dag:2 Failed to parse JOB command: x.dag:4>" in done.stdout


def test_usedagdir_finds_files_beside_the_dag(checker, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/x.dag").write_text("INCLUDE y.dag\n")
    (tmp_path / "in/y.dag").write_text("JOB A ../a.sub\n")
    assert checker("in/x.dag").returncode == 1
    assert checker("-usedagdir -checkjdl -strict in/x.dag").returncode == 0


def test_no_command_in_a_dags_files_is_run(checker, tmp_path):
    (tmp_path / "x.conf").write_text(f"include command : touch {tmp_path}/ran\n")
    (tmp_path / "x.sub").write_text(f"executable = /bin/true\nqueue x from touch {tmp_path}/ran |\n")
    assert checker("-checkjdl x.dag", x="JOB A x.sub\nCONFIG x.conf\n").returncode == 0
    assert not (tmp_path / "ran").exists()


def test_no_file_makes_the_check_run_away(checker):
    assert "sub-DAG of itself" in checker("-checksubdags x.dag", x="SUBDAG EXTERNAL A x.dag\n").stdout
    assert "ends here, after 100 mistakes" in checker("x.dag", x="RETRY A 1\n" * 5000).stdout
    chain = "".join(f"JOB n{n} a.sub\n" + f"PARENT n{n - 1} CHILD n{n}\n" * bool(n) for n in range(3000))
    assert "GraphHeight = 3000\n" in checker("-stat x.dag", x=chain).stdout


@pytest.mark.parametrize(
    ("line", "status"), [("no.dag", 1), ("", 2), ("-json -stat ok.dag", 2), ("-x ok.dag", 2)]
)
def test_exit_status(checker, line, status):
    assert checker(line).returncode == status
