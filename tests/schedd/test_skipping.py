"""Jobs that end without running (noop_job, skip_if_dataflow, TimerRemove), and the order of the rest."""

import os

import pytest

from condorlet.testing import Exit, Pool, PoolWarning, Runs

pytestmark = [
    pytest.mark.condor_pool(engine="simulated"),
    pytest.mark.filterwarnings("ignore:.*so the job runs"),
]


def submit(pool, lines, cwd=None, outcome=Exit(7)):  # noqa: B008
    (job,) = pool.submit(f"executable = x\n{lines}\nqueue", outcomes=[outcome], cwd=cwd)
    return job


def codes(log):
    return [line[:3] for line in log.read_text().splitlines() if line[3:5] == " (" and line[:3] != "040"]


@pytest.mark.parametrize(
    ("lines", "logged"),
    [
        ("noop_job = true", "return value 0"),
        ("+IsNoopJob = ProcId == 0\nhold = true\non_exit_remove = false", "return value 0"),
        ("noop_job = true\nnoop_job_exit_signal = 9\nuniverse = scheduler", "signal 9"),
        ("noop_job = true\nnoop_job_exit_signal = 9\nnoop_job_exit_code = 3", "return value 3"),
    ],
)
def test_an_edit_makes_a_noop_job_that_completes_without_a_slot(condor_pool, tmp_path, lines, logged):
    job = submit(condor_pool, f"{lines}\nlog = log\nhold = true", tmp_path)
    assert job.status == "held"
    job.edit(IsNoopJob="ProcId == 0")
    assert (job.status, job.attempts, "ExitCode" in job.ad) == ("completed", [], False)
    assert job.ad["CompletionDate"] >= job.ad["QDate"]
    assert codes(tmp_path / "log") == ["000", "005"]
    assert f"({logged})" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("line", ["noop_job = true", "+IsNoopJob = true"])
def test_a_submit_makes_no_noop_job(condor_pool, line):
    with pytest.warns(PoolWarning, match="ignored, as in HTCondor 25.14"):
        (job,) = condor_pool.submit(f"executable = x\n{line}\nqueue", outcomes=[Runs(hours=1, then=Exit(7))])
    condor_pool.kill("schedd")
    condor_pool.advance(hours=2)
    assert job.ad["ExitCode"] == 7


def test_the_edit_is_evaluated_once(condor_pool):
    job = submit(condor_pool, "requirements = false\n+Go = false")
    job.edit(IsNoopJob="Go")
    job.edit(Go=True)
    assert job.status == "idle"


def test_the_site_s_periodic_vacate_never_fires():
    config = (
        "SYSTEM_PERIODIC_VACATE = true\nSYSTEM_PERIODIC_VACATE_NAMES = A\nSYSTEM_PERIODIC_VACATE_A = true"
    )
    with pytest.warns(PoolWarning, match="HTCondor 25.14 never applies it"):
        pool = Pool(engine="simulated", config=config)
    with pool:
        (job,) = pool.submit({"executable": "x"}, outcomes=[Runs(hours=1)])
        pool.advance(hours=2)
        assert [attempt.ending for attempt in job.attempts] == ["completed"]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ("noop_job = true", "exited with 0"),
        ("noop_job = true\nnoop_job_exit_code = 3", "exited with 3"),
        ("noop_job = true\nnoop_job_exit_signal = 9", "died of signal 9"),
        ("noop_job = false\nnoop_job_exit_code = 3", "exited with 7"),
    ],
)
def test_a_dag_takes_a_noop_job_s_result_to_be_that_in_its_log(condor_pool, lines, why):
    dag = condor_pool.submit_dag(
        f"JOB A {{\nexecutable = x\n{lines}\nhold = true\n}}", outcomes={"A": [Exit(7)]}
    )
    (job,) = dag.nodes["A"].jobs
    job.edit(IsNoopJob=job.ad["IsNoopJob"])
    if job.status == "held":
        job.release()
    assert why in dag.nodes["A"].why


@pytest.mark.parametrize(
    ("oldest_first", "is_skipped"),
    [
        ("x in stdin a b", True),
        ("in stdin a x b", False),
        ("x stdin a b in", False),
        ("x in a b stdin", False),
        ("x in stdin a", False),
        ("x stdin a b", True),
    ],
)
def test_a_dataflow_job_is_skipped_if_all_its_output_is_newer(
    condor_pool, tmp_path, oldest_first, is_skipped
):
    for age, name in enumerate(oldest_first.split(), 1):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (age, age))
    files = "transfer_input_files = in\ninput = stdin\ntransfer_output_files = a, b\nlog = log"
    job = submit(condor_pool, f"skip_if_dataflow = true\n{files}", tmp_path)
    names = ("DataflowJobSkipped", "ExitCode", "NumJobStarts", "NumJobCompletions", "NumShadowStarts")
    assert [job.ad[name] for name in names] == ([True, 0, 0, 0, 1] if is_skipped else [False, 7, 1, 1, 1])
    assert codes(tmp_path / "log") == ["000", "046" if is_skipped else "001", "005"]


@pytest.mark.parametrize("lines", ["hold = true", "requirements = false", ""])
def test_timer_remove_removes_a_job_once_its_time_is_past(condor_pool, lines):
    job = submit(condor_pool, f"+TimerRemove = QDate + 600\n{lines}", outcome=Runs(days=1))
    condor_pool.advance(hours=1)
    assert (
        job.ad["RemoveReason"] == "The job attribute TimerRemove expression 'QDate + 600' evaluated to TRUE"
    )
    assert job.ad["EnteredCurrentStatus"] == job.ad["QDate"] + 601


def test_a_timer_that_is_no_number_stops_the_later_rules_and_holds_a_running_job(condor_pool):
    job = submit(condor_pool, "+TimerRemove = Missing\nperiodic_remove = true", outcome=Runs(days=1))
    assert (job.status, job.ad["HoldReasonCode"]) == ("held", 5)
    assert submit(condor_pool, "+TimerRemove = -1").status == "completed"


@pytest.mark.condor_pool(config="NUM_CPUS = 1")
@pytest.mark.parametrize("memory", ["128", "128 * (1 + $(Process))"], ids=["one claim", "new claims"])
def test_the_five_priorities_order_a_user_s_jobs(condor_pool, memory):
    names = "JobPrio PostJobPrio2 PreJobPrio1 Other PostJobPrio1 PreJobPrio2".split()  # noqa: SIM905
    lines = "".join(
        f"+{name} = {10 * (9 - index)} * (ProcId == {index})\n" for index, name in enumerate(names)
    )
    lines = lines.replace("ProcId", "$(Process)")
    text = f"executable = x\nrequest_memory = {memory}\n{lines}queue 6"
    jobs = condor_pool.submit(text, outcomes=[Runs(minutes=1)])
    condor_pool.advance(minutes=10)
    order = sorted(range(6), key=lambda proc: jobs[proc].attempts[0].started)
    assert (
        " ".join(names[proc] for proc in order)
        == "PreJobPrio1 PreJobPrio2 JobPrio PostJobPrio1 PostJobPrio2 Other"
    )
