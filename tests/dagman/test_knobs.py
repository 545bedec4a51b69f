"""The DAGMAN_* knobs, and what condor_submit_dag writes. The values are those of HTCondor 25.14."""

import re

import pytest

from condorlet.classad import ClassAd
from condorlet.dagman.node_jobs import NodeJobs
from condorlet.dagman.state import DagState
from condorlet.dagman.submission import prepare_dag
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.lang.dag.loading import load_dag
from condorlet.lang.dag.options import options_from
from condorlet.testing import Exit, Pool, PoolWarning, Runs
from support.dags import chain, file_of, jobs, statuses, write

HOUR = [Runs(hours=1)]
LIMITS = ("DAGMan_MaxIdle", "DAGMan_MaxPreScripts", "DAGMan_MaxPostScripts")
SITE = "DAGMAN_MAX_JOBS_IDLE = 50\nDAGMAN_MAX_POST_SCRIPTS = 0\n"


def limits(run, site):
    with Pool(engine="simulated", config=site) as pool:
        files = {"own": "DAGMAN_MAX_PRE_SCRIPTS = 30"}
        ad = run(jobs("A") + "CONFIG own", files=files, pool=pool, maxidle=70, maxpost=40).manager.ad
        return [ad[name] for name in LIMITS]


def test_the_site_s_limits_cap_flags_and_the_dag_s_config(run):
    with pytest.warns(PoolWarning, match="-maxidle 70 is capped at 50"):
        assert limits(run, SITE) == [50, 20, 40]
    assert limits(run, SITE + "DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING = true") == [70, 30, 40]


def test_maxidle_counts_only_the_jobs_that_are_in_the_queue(run):
    files = {"many.sub": "executable = x\nrequirements = false\nmax_materialize = 1\nqueue 9"}
    dag = run("JOB M many.sub\n" + chain(2), files=files, maxidle=3)
    assert statuses(dag) == {"M": "queued", "n0": "done", "n1": "done"}
    assert (dag.manager.ad["DAG_JobsIdle"], dag.manager.ad["DAG_JobsSubmitted"]) == (1, 3)


def test_nodes_inherit_the_manager_s_attributes_through_sub_dags(run):
    config = "DAGMAN_INHERIT_ATTRS = Colour, Sum, Absent\nDAGMAN_INHERIT_ATTRS_PREFIX = Top"
    text = 'SUBDAG EXTERNAL S in.dag\nSET_JOB_ATTR Colour = "red"\nSET_JOB_ATTR Sum = 1 + 2\nCONFIG own'
    ad = run(text, files={"own": config, "in.dag": jobs("X")}).nodes["S+X"].jobs[0].ad
    assert (ad["TopColour"], ad["TopSum"], "TopAbsent" in ad) == ("red", 3, False)
    assert (ad["JobBatchName"], ad["JobBatchId"]) == ("flow.dag+1", "1.0")


def test_nodes_have_htcondor_s_attributes_and_no_others(run):
    config = (
        "DAGMAN_NODE_RECORD_INFO = retry\nDAGMAN_DEFAULT_NODE_LOG = @(DAG_DIR)/@(NODE_NAME).@(CLUSTER).log"
    )
    dag = run(chain(2) + "RETRY n1 1\nCONFIG own", {"n1": [Exit(1), Exit(0)]}, {"own": config})
    parent, first, second = (job.ad for node in dag.nodes.values() for job in node.jobs)
    usual = {"DAGManJobId", "DAGManNodesLog", "DAGManNodesMask", "DAGNodeName", "DAGParentNodeNames"}
    assert [{name for name in ad if "DAG" in name} - usual for ad in (first, second)] == [
        set(),
        {"DAGManNodeRetry"},
    ]
    assert (parent["KeepClaimIdle"], "KeepClaimIdle" in first) == (20, False)
    assert first["DAGManNodesLog"] == str(file_of(dag, "lock").with_name("undef.1.log"))


def test_a_dag_that_runs_again_spares_the_jobs_of_one_that_shares_its_log(run, sim, tmp_path):
    text = jobs("A") + "CONFIG own"
    run(text, files={"own": "DAGMAN_DEFAULT_NODE_LOG = all.log", "other.dag": text})
    other = sim.submit_dag(tmp_path / "other.dag", outcomes={"A": HOUR})
    assert (run(text).exit_code, statuses(other)) == (0, {"A": "queued"})


def test_machine_attributes_are_recorded_in_the_ad_and_not_in_the_nodes_log(run):
    dag = run(jobs("A") + "CONFIG own", files={"own": "DAGMAN_RECORD_MACHINE_ATTRS = Machine"})
    ad = dag.nodes["A"].jobs[0].ad
    assert (ad["MachineAttrMachine0"], ad["JobAdInformationAttrs"]) == (
        "node1",
        "MachineAttrMachine0,DAGNodeName",
    )
    assert re.findall(r"(?m)^\d{3}", file_of(dag, "nodes.log").read_text()) == ["000", "001", "005"]


def test_a_sub_dag_s_own_submit_file_is_used_if_none_is_to_be_written(tmp_path):
    write(tmp_path, {"flow.dag": "SUBDAG EXTERNAL S in.dag\nCONFIG own", "in.dag": ""})
    write(
        tmp_path,
        {"own": "DAGMAN_GENERATE_SUBDAG_SUBMITS = false", "in.dag.condor.sub": "executable = x\nqueue 2"},
    )
    options = options_from(["flow.dag"], {})
    graph, config, settings = load_dag(options, from_text(""), tmp_path)
    nodes = NodeJobs(ClassAd({"Iwd": str(tmp_path), "Owner": "me"}), options, settings, config, {}, None)
    assert nodes.describe(DagState(graph, settings, {}), graph.nodes["S"], 0).cluster_sizes == [2]


def test_a_failed_job_can_be_queued_again_on_hold(run):
    files = {"own": "DAGMAN_PUT_FAILED_JOBS_ON_HOLD = true"}
    dag = run(jobs("A") + "RETRY A 1\nCONFIG own", {"A": [Exit(1), Exit(1), Exit(0)]}, files)
    assert [job.status for job in dag.nodes["A"].jobs] == ["completed", "completed", "held"]
    dag.nodes["A"].jobs[-1].release()
    assert dag.exit_code == 0


def test_jobs_that_are_submitted_on_hold_are_not_removed_as_too_many_holds(run):
    files = {"own": "DAGMAN_MAX_JOB_HOLDS = 2", "step.sub": "executable = x\nhold = true\nqueue 3"}
    assert [job.status for job in run(jobs("A") + "CONFIG own", files=files).nodes["A"].jobs] == ["held"] * 3


def test_a_delay_comes_before_each_submit(run, sim):
    dag = run(jobs(*"ABC") + "CONFIG own", {"ALL_NODES": HOUR}, {"own": "DAGMAN_SUBMIT_DELAY = 10"})
    sim.advance(minutes=1)
    began = dag.manager.ad["QDate"]
    assert [node.jobs[0].ad["QDate"] - began for node in dag.nodes.values()] == [10, 20, 30]


def written(folder, **options):
    write(folder, {"flow.dag": jobs("A") + "CONFIG own\nENV SET A=1", "own": ""})
    options = options_from(["flow.dag"], {"dagman": "/d", **options})
    text = prepare_dag(options, from_text(""), cwd=folder, environ={}).text
    return re.sub(r"\$CondorVersion.*' '\$", "V", text).splitlines()


def test_the_manager_s_submit_file_is_htcondor_s(tmp_path):
    lines = written(tmp_path, AlwaysRunPost=True, priority=4, insert_env="B=2", suppress_notification=True)
    assert lines[2:4] == ["universe    = scheduler", "executable  = /d"]
    assert lines[-3:] == [
        'arguments = "-f -l . -Lockfile flow.dag.lock -Dag flow.dag -AlwaysRunPost -CsdVersion V -Priority 4 '
        '-dagman /d -AutoRescue 1 -insert_env B=2 -insert_env A=1 -suppress_notification"',
        f'environment = "A=1 B=2 _CONDOR_DAGMAN_CONFIG_FILE={tmp_path}/own '
        '_CONDOR_DAGMAN_LOG=flow.dag.dagman.out _CONDOR_MAX_DAGMAN_LOG=0"',
        "queue",
    ]


def test_update_submit_keeps_the_earlier_limits(tmp_path):
    written(tmp_path, maxjobs=3, maxpre=2)
    assert (
        "-MaxIdle 7 -MaxJobs 3 -MaxPre 2 " in written(tmp_path, update_submit=True, maxjobs=5, maxidle=7)[-3]
    )


def test_two_places_to_start_from_are_refused():
    with pytest.raises(InputError, match="load_save cannot be given with -DoRescueFrom"):
        options_from(["f"], {"dorescuefrom": 1, "load_save": "s"})
