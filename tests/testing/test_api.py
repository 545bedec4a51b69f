"""The parts of the kit that do not depend on the engine."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest

import condorlet
from condorlet.lang.durations import format_duration, parse_duration
from condorlet.pool.control import operations
from condorlet.pool.simulation import SimulatedEngine
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.testing import (
    CondorletError,
    DeadEnd,
    Evicted,
    Exit,
    Held,
    InputError,
    Pool,
    PoolWarning,
    Runs,
    Uses,
    WaitTimeout,
)

pytestmark = pytest.mark.condor_pool(engine="simulated")

PLAIN = {"executable": "absent.sh"}
FIT = Path(__file__).with_name("fit.sub")


def test_importing_condorlet_imports_nothing_more():
    script = "import sys; before = set(sys.modules); import condorlet; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["condorlet"]
    assert condorlet.Pool is Pool


def test_a_finished_job_can_be_read_after_its_pool_is_closed():
    with Pool(engine="simulated") as pool:
        (done,) = pool.submit(PLAIN, outcomes=[Exit(4)])
        (running,) = pool.submit(PLAIN, outcomes=[Runs(hours=1)])
        done.wait()
    assert done.ad["ExitCode"] == 4
    with pytest.raises(CondorletError, match="closed"):
        running.wait()


def test_the_same_seed_gives_the_same_run():
    def run(seed):
        with Pool(engine="simulated", nodes=2, seed=seed) as pool:
            commands = PLAIN | {"on_exit_remove": "random(3) == 0", "queue": 8}
            return [job.story for job in pool.submit(commands, outcomes=[Exit(0)])]

    assert run(1) == run(1) != run(2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"engine": "real"}, '"ray", "simulated" or "htcondor"'),
        ({"nodes": 0}, "1 to 5,000 nodes"),
        ({"nodes": 257, "engine": "ray"}, "1 to 256 nodes"),
        ({"config": "site.conf"}, r"pass Path\('site.conf'\)"),
        ({"config": Path("absent.conf")}, "absent.conf"),
        ({"config": "A = 1\nMEMORY = plenty"}, "^<config>:2: .*MEMORY"),
    ],
)
@pytest.mark.filterwarnings("error::condorlet.testing.PoolWarning")
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        Pool(**{"engine": "simulated"} | settings)


@pytest.mark.parametrize(
    ("description", "outcomes", "words"),
    [
        ("fit.sub", [Exit(0)], r"pass Path\('fit.sub'\)"),
        (Path("absent.sub"), [Exit(0)], "absent.sub"),
        ("executable = x\nqueue 0", [Exit(0)], "queues no job"),
        (PLAIN | {"arguments": "a\nqueue 9"}, [Exit(0)], "must be one line"),
        (PLAIN | {"arguments": ["a"]}, [Exit(0)], "must be a str"),
        (PLAIN, Exit(0), "takes a list"),
        (PLAIN, [Evicted], "Add the brackets"),
        ({"executable": "/bin/true"}, [], "cannot run a job's program"),
    ],
)
def test_bad_submits_are_refused(condor_pool, description, outcomes, words):
    with pytest.raises(CondorletError, match=words):
        condor_pool.submit(description, outcomes=outcomes)
    assert condor_pool.jobs == []


def test_bad_calls_are_refused(condor_pool):
    (job,) = condor_pool.submit(PLAIN | {"hold": True}, outcomes=[Exit(0)])
    for call, words in [
        (lambda: job.wait("done"), "not a status"),
        (lambda: job.edit(Note="two words"), "needs quotes"),
        (job.evict, "it is not running"),
        (job.suspend, "it is not running"),
        (job.resume, "it is not suspended"),
        (lambda: condor_pool.advance(hours=-1), "time goes forward"),
        (lambda: condor_pool.advance(hours="1"), "takes numbers"),
        (lambda: job.wait(timeout=None), "number of seconds"),
        (lambda: condor_pool.add_node({"MEMORY": 1}), "is text"),
        (lambda: condor_pool.kill("master"), "no daemon 'master'"),
        (lambda: condor_pool.environ, "cannot reach a simulated pool"),
    ]:
        with pytest.raises(CondorletError, match=words):
            call()


def test_warnings_of_the_config_and_the_submit_are_passed_on():
    with pytest.warns(PoolWarning, match="^<config>:1: .*ignored"):
        pool = Pool(engine="simulated", config="this is no setting")
    with pool, pytest.warns(PoolWarning, match="typo for request_memory"):
        pool.submit(PLAIN | {"reqest_memory": 5}, outcomes=[Exit(0)])


def test_the_shell_s_pool_settings_stay_out(monkeypatch):
    monkeypatch.setenv("_CONDOR_MEMORY", "64")
    with Pool(engine="simulated") as pool:
        assert pool.submit(PLAIN, outcomes=[Exit(0)])[0].status == "completed"


def test_paths_resolve_in_the_file_s_folder_unless_cwd_says(condor_pool, tmp_path, monkeypatch):
    def program(description, **options):
        return Path(condor_pool.submit(description, outcomes=[Exit(0)], **options)[0].ad["Cmd"])

    monkeypatch.chdir(tmp_path)
    assert program(FIT) == program(Path("fit.sub")) == FIT.with_name("fit.sh")
    assert program(FIT, cwd=tmp_path) == program({"executable": "fit.sh"}) == tmp_path / "fit.sh"
    (tmp_path / "fit.sub").write_text("executable = other.sh\nqueue")
    assert program(Path("fit.sub")) == tmp_path / "other.sh"


def test_an_ad_is_plain_values(condor_pool):
    extra = {"+List": '{1, "a", Missing}', "+Nested": "[A = 2 * B; B = 2]", "+Span": "relTime(90)"}
    (job,) = condor_pool.submit(PLAIN | extra, outcomes=[Exit(0)])
    ad = job.ad
    assert (ad["list"], ad["NESTED"], ad["Span"]) == (
        [1, "a", None],
        {"A": 4, "B": 2},
        datetime.timedelta(seconds=90),
    )
    assert ("exitcode" in ad, "HoldReason" in ad, dict(ad)["ExitBySignal"]) == (True, False, False)


def test_an_action_spends_the_stays_before_it(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Uses(memory="1G"), Runs(hours=1)])
    job.release()
    with pytest.raises(WaitTimeout):
        job.wait("held")
    job.hold()
    job.wait("held")


def test_a_hold_that_takes_over_another_can_be_waited_for(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Uses(memory="1G")])
    job.hold()
    job.wait("held")
    assert job.ad["HoldReasonCode"] == 1


def test_a_job_that_is_held_from_its_slot_was_not_idle_in_between(condor_pool):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Uses(memory="1G")])
    job.wait("running")
    with pytest.raises(DeadEnd):
        job.wait("idle")


def test_a_story_has_each_attempt_and_each_rule_with_what_it_read(condor_pool):
    (job,) = condor_pool.submit(Path("fit.sub"), outcomes=[Runs(minutes=10, then=Uses(memory="3G"))])
    condor_pool.advance(hours=2)
    first, second = job.attempts
    assert (first.requested["Memory"], first.usage.memory, first.ending) == (2048, 3072, "held")
    assert (second.waited, second.ended - second.started) == pytest.approx((3601, 600), abs=1)
    (cause,) = (event.cause for event in job.story.events if event.kind == "released")
    assert (cause.rule, cause.source, cause.values["HoldReasonCode"]) == (
        "PeriodicRelease",
        "fit.sub:3",
        "34",
    )
    rows = [" ".join(line.split()) for line in str(job.story).splitlines()]
    assert "1 node1 0s 10m 1 2048 MB 3072 MB 1048576 KB - held (34/102)" in rows
    assert "with Memory = 2048, MemoryUsage = 3072" in rows
    assert json.loads(json.dumps(job.story.as_json()))["attempts"][1]["exit_code"] == 0


def test_the_keys_of_a_story_s_json_stay(condor_pool):
    (job,) = condor_pool.submit(FIT, outcomes=[Uses(memory="3G")])
    story = job.story.as_json()
    (attempt,) = story["attempts"]
    parts = (story, attempt, attempt["usage"], attempt["cause"], story["events"][0])
    assert [" ".join(part) for part in parts] == [
        "job status in_queue failure attempts events",
        "number node slot memory cpus disk requested usage waited started ended ending exit_code signal"
        " succeeded reason code subcode cause",
        "memory disk cpu_seconds",
        "daemon rule expression values source",
        "kind time attempt status reason code subcode cause",
    ]


def test_every_kind_of_event_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/testing/README.md").read_text()
    kinds = [name.lower() for name, number in JobEvent.Kind.items() if number]
    assert [kind for kind in kinds if f'`"{kind}"`' not in manual] == []


@pytest.mark.condor_pool(config="NUM_CPUS = 1")
def test_a_submit_returns_only_once_a_long_backlog_has_been_played(condor_pool, monkeypatch):
    monkeypatch.setattr(operations, "_ROUNDS_PER_CHECK", 5)
    jobs = condor_pool.submit(PLAIN | {"queue": 120}, outcomes=[Exit(0)])
    assert jobs[-1].status == "completed"


def test_a_submit_returns_though_its_job_goes_round_for_ever(condor_pool, monkeypatch):
    monkeypatch.setattr(operations, "_ROUNDS_PER_CHECK", 5)
    (job,) = condor_pool.submit(PLAIN | {"periodic_release": True}, outcomes=[Held(13)])
    assert job.story.in_queue and len(job.attempts) > 1


def test_a_jump_by_someone_else_does_not_use_up_a_timeout(condor_pool, monkeypatch):
    (job,) = condor_pool.submit(PLAIN, outcomes=[Runs(hours=1, seconds=10)])
    read = SimulatedEngine.liveness_time

    def read_then_jump(engine):
        monkeypatch.setattr(SimulatedEngine, "liveness_time", read)
        began = read(engine)
        operations.advance(engine, 3600)
        return began

    monkeypatch.setattr(SimulatedEngine, "liveness_time", read_then_jump)
    job.wait()
    assert job.status == "completed"


def test_explanations_stay_short_and_put_the_troubled_first(condor_pool):
    condor_pool.submit(PLAIN | {"queue": 25}, outcomes=[Exit(0)])
    (job,) = condor_pool.submit(PLAIN | {"max_retries": 59}, outcomes=[Exit(1)])
    job.wait()
    text = condor_pool.explain()
    assert text.startswith("Job 2.0 (60 attempts) exited with code 1")
    assert ("... 20 more attempts ..." in text, text.endswith("... and 6 more.")) == (True, True)


@pytest.mark.parametrize(
    ("text", "seconds", "plain"),
    [("90s", 90, "1m30s"), ("1h30m", 5400, "1h30m"), ("1.5 H", 5400, "1h30m"), ("1w 2d", 777600, "9d")],
)
def test_durations(text, seconds, plain):
    assert (parse_duration(text), format_duration(seconds)) == (seconds, plain)


@pytest.mark.parametrize("text", ["", "90", "1h30", "-1h", "h", "1ms", "1e3s"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(InputError, match="not a length of time"):
        parse_duration(text)


def test_a_setting_for_a_node_that_is_not_there_is_warned_of():
    with pytest.warns(PoolWarning, match="^<config>:2: .*there is no node3") as caught:
        Pool(engine="simulated", config="node1.MEMORY = 100\nnode3.MEMORY = 100").close()
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("command", "attribute"),
    [("request_memory", "RequestMemory"), ("periodic_hold", "PeriodicHold"), ("priority", "JobPrio")],
)
def test_an_edit_in_a_submit_file_s_spelling_is_refused(condor_pool, command, attribute):
    (job,) = condor_pool.submit(PLAIN | {"hold": True}, outcomes=[Exit(0)])
    with pytest.raises(InputError, match=f"Write {attribute}"):
        job.edit(**{command: 1})
    job.edit(my_note=1, requirements=True, **{attribute: 0})
    assert command not in job.ad


def test_a_dag_that_is_given_to_submit_is_sent_to_submit_dag(condor_pool, tmp_path):
    (tmp_path / "flow").write_text("JOB a a.sub\n")
    with pytest.raises(InputError, match="Give it to submit_dag"):
        condor_pool.submit(tmp_path / "flow", outcomes=[Exit(0)])


def test_a_job_with_no_outcomes_is_told_where_the_bindings_take_them(condor_pool):
    with condor_pool.bindings():
        import htcondor2

        with pytest.raises(htcondor2.HTCondorException, match=r"pool\.bindings outcomes="):
            htcondor2.Schedd().submit(htcondor2.Submit({"executable": "x"}))


def test_a_suspended_job_takes_no_time_until_it_is_resumed(condor_pool):
    (job,) = condor_pool.submit({"executable": "absent.sh"}, outcomes=[Runs(hours=1)])
    job.suspend()
    job.wait("suspended")
    condor_pool.advance(hours=5)
    job.resume()
    assert job.status == "running"
    condor_pool.advance(hours=1)
    assert (job.status, job.ad["CumulativeSuspensionTime"]) == ("completed", 5 * 3600)
