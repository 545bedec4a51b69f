"""`Schedd` and `Collector` on a simulated pool. Counts and reasons are those that HTCondor's daemons give."""

import importlib
import pickle

import pytest

from condorlet.client.environment import user_name
from condorlet.testing import Exit, Pool, Runs

HELD = {"executable": "x", "hold": "true"}


@pytest.fixture
def pool():
    with Pool(engine="simulated", nodes=2, config="SITE = here") as pool, pool.bindings(outcomes=[Exit(0)]):
        yield pool


@pytest.fixture
def htcondor(pool):
    return importlib.import_module("htcondor2")


@pytest.fixture
def schedd(htcondor):
    return htcondor.Schedd()


def column(ads, name):
    return [ad.get(name) for ad in ads]


@pytest.mark.parametrize(
    ("statement", "call", "expected"),
    [
        ("queue", {}, [".0"]),
        ("", {"count": 2}, [".0", ".1"]),
        ("queue 3", {"count": 2}, [".0", ".1"]),
        ("queue 3 x in (a b)", {"count": 2}, ["a.0", "a.1", "b.0", "b.1"]),
        ("queue x in [1:] (a b)", {"count": 1}, ["b.0"]),
        ("queue x, item from (\na b c\nd,e\n)", {}, ["ab c.0", "de.0"]),
        ("queue x in (a b)", {"itemdata": None}, [".0"]),
        ("queue 3", {"itemdata": iter(["a b", "c#"])}, ["a b.0", "c#.0"]),
        (
            "queue",
            {"itemdata": iter([{"x": "a, b", "item": "c"}, {"item": "d"}]), "count": 2},
            ["a, bc.0", "a, bc.1", "d.0", "d.1"],
        ),
        ("queue 3", {"queue": "x in (a b)"}, ["a.0", "b.0"]),
    ],
)
def test_count_itemdata_and_queue_decide_the_jobs(htcondor, schedd, statement, call, expected):
    submit = htcondor.Submit(f'executable = x\nhold = true\n+Seen = "$(x)$(item).$(Step)"\n{statement}')
    result = schedd.submit(submit, **call)
    assert column(schedd.query(), "Seen") == expected
    assert (result.cluster(), int(result), result.first_proc(), result.num_procs()) == (
        1,
        1,
        0,
        len(expected),
    )


def test_a_submit_marks_its_method_and_reads_what_param_was_given(htcondor, schedd):
    htcondor.param["SUBMIT_ATTRS"] = "Where"
    htcondor.param["Where"] = '"$(SITE)"'
    submit = htcondor.Submit(HELD)
    submit["+Late"] = "1"
    shared = schedd.submit(submit).clusterad()
    assert [shared[name] for name in ("JobSubmitMethod", "Where", "Late", "ClusterId")] == [2, "here", 1, 1]
    assert "ProcId" not in shared


@pytest.mark.parametrize(
    ("commands", "call", "error", "message"),
    [
        ({"request_memory": "1 +"}, {}, None, "<Submit>:3: request_memory"),
        ({"arguments": "a\\"}, {}, ValueError, "arguments ends in a backslash"),
        ({}, {"count": 10**8}, None, "more than"),
        ({}, {"queue": "0"}, None, "no job"),
        ({}, {"count": -1}, ValueError, "not a count"),
        ({}, {"queue": "a from absent"}, ValueError, "absent"),
        ({}, {"itemdata": ["a"]}, TypeError, "an iterator"),
        ({}, {"queue": "2", "count": 2}, ValueError, "neither count nor itemdata"),
        ({}, {"itemdata": iter([])}, ValueError, "no item"),
        ({}, {"itemdata": iter(["#x"])}, ValueError, "no item"),
        ({}, {"itemdata": iter(["a\nb"])}, ValueError, "one line"),
        ({}, {"itemdata": iter([{"a b": "1"}])}, ValueError, "name of a macro"),
        ({}, {"itemdata": iter([{"a": 1}])}, TypeError, "not int"),
    ],
)
def test_a_faulty_submit_says_why_and_queues_nothing(htcondor, schedd, commands, call, error, message):
    with pytest.raises(error or htcondor.HTCondorException, match=message):
        schedd.submit(htcondor.Submit(HELD | commands), **call)
    assert schedd.query() == []


def test_a_value_that_is_set_later_is_read_as_text_too(htcondor, schedd):
    submit = htcondor.Submit(HELD)
    submit["+A"] = "1\n+B = 2\nqueue 5"
    schedd.submit(submit)
    assert [(job["A"], job["B"]) for job in schedd.query()] == [(1, 2)]
    for name, value in (("environment", '"a=1\n b c"'), ("queue", "3")):
        (submit := htcondor.Submit(HELD))[name] = value
        with pytest.raises(ValueError):
            schedd.submit(submit)


@pytest.mark.parametrize(
    ("item", "seen", "warning"),
    [("", "aab", "repeats"), ("  ", "aab", "repeats"), ("#x", "ab", "'#x'"), (")x", "a", "ends the items")],
)
def test_an_item_is_repeated_or_lost_as_in_htcondor_with_a_warning(htcondor, schedd, item, seen, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        schedd.submit(htcondor.Submit(HELD | {"+Seen": '"$(item)"'}), itemdata=iter(["a", item, " b "]))
    assert (column(schedd.query(), "Seen"), caught[0].filename) == (list(seen), __file__)


def test_a_blank_line_in_a_descriptions_own_list_is_refused(htcondor, schedd):
    with pytest.raises(ValueError, match="blank line"):
        schedd.submit(htcondor.Submit("executable = x\nqueue a from (\n1\n\n2\n)"))


def test_empty_values_of_a_dict_are_kept(htcondor, schedd):
    items = iter([{"a": "", "b": ""}, {"a": "", "b": "2"}, {"a": " x ", "b": " y "}, {"a": "", "b": ""}])
    schedd.submit(htcondor.Submit(HELD | {"+Seen": '"$(a)|$(b)"'}), itemdata=items)
    assert column(schedd.query(), "Seen") == ["|", "|2", "x|y", "|"]


@pytest.mark.parametrize(
    ("reason", "text", "subcode"),
    [("why", None, 0), ((None, 3), None, 3), (("why", "x"), "why", 0), (None, "Python-initiated action", 0)],
)
def test_a_reason_counts_only_in_a_tuple(htcondor, schedd, reason, text, subcode):
    schedd.submit(htcondor.Submit({"executable": "x", "requirements": "false"}))
    text = text and f"{text} (by user {user_name()})"
    schedd.act(htcondor.JobAction.Hold, 1, reason)
    (job,) = schedd.query()
    assert (job["HoldReason"], job["HoldReasonSubCode"]) == (text or "", subcode)
    schedd.act(htcondor.JobAction.Release, 1, reason)
    assert column(schedd.query(), "ReleaseReason") == [text]
    schedd.act(htcondor.JobAction.Remove, 1, reason)
    assert column(schedd.history(), "RemoveReason") == [text]


def test_a_running_job_is_suspended_and_continued_and_its_runs_are_epochs(htcondor, schedd, pool):
    with pool.bindings(outcomes=[Runs(seconds=60), Exit(0)]):
        schedd.submit(htcondor.Submit({"executable": "x"}))
    for action, status in (("Suspend", 7), ("Continue", 2)):
        assert schedd.act(htcondor.JobAction[action], 1)["TotalSuccess"] == 1
        assert column(schedd.query(), "JobStatus") == [status]
    schedd.act(htcondor.JobAction.Vacate, 1)
    pool.jobs[0].wait()
    epochs = schedd.jobEpochHistory(ad_type=["epoch"])
    assert [(ad["EpochAdType"], ad["NumShadowStarts"]) for ad in epochs] == [("EPOCH", 2), ("EPOCH", 1)]
    with pytest.raises(NotImplementedError, match="ad_type"):
        schedd.jobEpochHistory(ad_type="EPOCH,SPAWN")


def test_a_doubtful_command_warns_and_an_unused_macro_does_not(htcondor, schedd):
    with pytest.warns(UserWarning) as caught:
        schedd.submit(htcondor.Submit(HELD | {"helper": "1", "request_memory": '"2G"'}))
    (warning,) = caught
    assert "request_memory is in quotes" in str(warning.message)


def test_a_command_that_condorlet_lacks_is_refused(htcondor, schedd):
    with pytest.raises(htcondor.HTCondorException, match="match_list_length = 2: condorlet keeps"):
        schedd.submit(htcondor.Submit(HELD | {"match_list_length": "2"}))
    assert schedd.query() == []


def test_query_selects_projects_limits_and_calls_back(htcondor, schedd, pool):
    schedd.submit(htcondor.Submit(HELD | {"+Twice": "2 * Once", "+Once": "$(Process)"}), count=4)
    (ad,) = schedd.query(htcondor.classad.ExprTree("Twice =?= 4"), ["Twice"])
    assert (set(ad), ad.eval("Twice"), ad["ServerTime"]) == (
        {"Twice", "Once", "ServerTime"},
        4,
        int(pool.now),
    )
    assert (len(schedd.query(limit=3)), schedd.query(limit=0)) == (3, [])
    assert schedd.query(callback=lambda ad: ad["ProcId"] or None) == [1, 2, 3]
    with pytest.raises(htcondor.HTCondorException, match="invalid constraint"):
        schedd.query("a b")
    assert set(schedd.query(projection=["Cmd, Once ProcId"])[0]) == {"Cmd", "Once", "ProcId", "ServerTime"}
    assert schedd.query(None) == []


@pytest.mark.parametrize("projection", ["Name", ("Name",), {"Name"}, [1]])
def test_a_querys_projection_is_a_list_of_strings(htcondor, schedd, projection):
    for daemon in (schedd, htcondor.Collector()):
        with pytest.raises(TypeError, match="projection"):
            daemon.query(projection=projection)


def test_query_gives_totals_groups_or_cluster_ads_when_asked(htcondor, schedd):
    opts = htcondor.QueryOpt
    schedd.submit(htcondor.Submit(HELD), count=3)
    schedd.submit(htcondor.Submit({"executable": "y", "requirements": "false"}))
    (totals,) = schedd.query("ProcId == 0", opts=opts.SummaryOnly | opts.DefaultMyJobsOnly)
    assert [totals[name] for name in ("Jobs", "Held", "Idle", "AllusersJobs", "SchedulerJobs")] == [
        2,
        1,
        1,
        4,
        0,
    ]
    groups = schedd.query(projection=["JobStatus"], opts=opts.GroupBy)
    assert [(ad["JobStatus"], ad["JobCount"], ad["JobIds"]) for ad in groups] == [
        (5, 3, "1.0 ... 1.2"),
        (1, 1, "2.0"),
    ]
    assert column(schedd.query(opts=opts.IncludeClusterAd), "ProcId") == [None, 0, 1, 2, None, 0]


def test_history_goes_back_to_since_or_as_far_as_match_allows(htcondor, schedd):
    for _ in range(4):
        schedd.submit(htcondor.Submit({"executable": "x"}))

    def clusters(*constraint, **limits):
        return column(schedd.history(*constraint, projection=["ClusterId"], **limits), "ClusterId")

    assert (clusters(), clusters(match=2), clusters("ClusterId < 4", match=1)) == ([4, 3, 2, 1], [4, 3], [3])
    for since in (2, "2", "2.0", "ClusterId < 3", htcondor.classad.ExprTree("ClusterId < 3")):
        assert clusters(since=since) == [4, 3]
    assert dict(schedd.history(None, ["ExitCode"], 1)[0]) == {"ExitCode": 0}
    with pytest.raises(ValueError):
        clusters(since="a b")
    with pytest.raises(ValueError):
        clusters("a b")


def test_act_counts_its_outcomes(htcondor, schedd):
    action = htcondor.JobAction
    schedd.submit(htcondor.Submit(HELD | {"requirements": "false"}), count=3)

    def counts(*arguments):
        result = schedd.act(*arguments)
        return {name[len("Total") :]: n for name, n in result.items() if n and name != "TotalJobAds"}

    assert counts(action.Release, ["1.0", "9.0"]) == {"Success": 1, "NotFound": 1, "ChangedAds": 1}
    assert counts(action.Release, "1.0") == counts(action.Vacate, "1.0") == {"BadStatus": 1}
    assert counts(action.Release, "ProcId == 0") == counts(action.RemoveX, ["1", "9.0"]) == {}
    assert counts(action.Hold, "1.0", ("why", 7)) == {"Success": 1, "ChangedAds": 1}
    assert counts(action.Hold, "ProcId == 0") == {"AlreadyDone": 1}
    job = schedd.query("ProcId == 0")[0]
    assert (job["HoldReason"], job["HoldReasonSubCode"]) == (f"why (by user {user_name()})", 7)
    assert counts(action.Remove, 1) == {"Success": 3, "ChangedAds": 1}
    assert set(column(schedd.history(), "RemoveReason")) == {
        f"Python-initiated action (by user {user_name()})"
    }
    assert counts(action.Suspend, "1.0") == counts(action.Continue, "1.0") == {"NotFound": 1}


def test_a_job_spec_that_names_nothing_changes_nothing(htcondor, schedd):
    schedd.submit(htcondor.Submit(HELD))
    for nothing in ([], -1, "2", ["2", "1.1"]):
        assert schedd.act(htcondor.JobAction.Remove, nothing)["TotalSuccess"] == 0
    for malformed in ("", " ", "a b", ["ann"], [""]):
        with pytest.raises(ValueError):
            schedd.act(htcondor.JobAction.Remove, malformed)
    with pytest.raises(TypeError):
        schedd.act(htcondor.JobAction.Remove, None)
    assert len(schedd.query()) == 1


def test_edit_takes_an_expression_as_text_or_as_a_tree(htcondor, schedd):
    schedd.submit(htcondor.Submit(HELD), count=2)
    assert schedd.edit(1, "Label", htcondor.classad.quote("a b")) == 2
    assert schedd.edit(["1.1"], "Label", htcondor.classad.ExprTree(r'strcat("a\\", ProcId)')) == 1
    assert [ad.eval("Label") for ad in schedd.query()] == ["a b", "a\\1"]
    for spec, name, value, why in (
        (9, "A", "1", "no job"),
        (1, "A", "a b", "character"),
        (["1.0", "9.0"], "A", "1", r"no job 9\.0"),
        (1, "A B", "1", "name of an attribute"),
        (1, "A", htcondor.classad.ClassAd({"a": 1}), "one line"),
        (1, "ProcId", 5, "cannot"),
    ):
        with pytest.raises(htcondor.HTCondorException, match=why):
            schedd.edit(spec, name, value)
    assert column(schedd.query(), "A") == [None, None]


def test_waiting_on_a_log_runs_a_simulated_pool(htcondor, schedd, pool):
    with pool.bindings(outcomes=[Exit(1), Runs(seconds=30)]):
        schedd.submit(htcondor.Submit({"executable": "x", "max_retries": 1, "log": "job.log"}))
        schedd.reschedule()
    log, ended = htcondor.JobEventLog("job.log"), htcondor.JobEventType.JOB_TERMINATED
    assert ended not in [event.type for event in log.events(stop_after=10)]
    assert next(event for event in log.events() if event.type == ended)["ReturnValue"] == 0
    assert len(pool.jobs[0].attempts) == 2


def test_each_node_of_a_dag_plays_the_outcomes(htcondor, schedd, pool, tmp_path):
    (tmp_path / "step.sub").write_text("executable = x\nqueue")
    (tmp_path / "flow.dag").write_text("JOB a step.sub\nJOB b step.sub\nRETRY ALL_NODES 1\n")
    with pool.bindings(outcomes=[Exit(1), Exit(0)]):
        schedd.submit(htcondor.Submit.from_dag("flow.dag"))
    pool.jobs[0].wait()
    ends = [(job.ad.get("DAGNodeName", ""), job.ad["ExitCode"]) for job in pool.jobs]
    assert sorted(ends) == [("", 0), ("a", 0), ("a", 1), ("b", 0), ("b", 1)]


def test_expressions_read_the_pools_clock(htcondor, pool):
    pool.advance(days=3)
    classad = htcondor.classad
    ad = classad.ClassAd("[Now = time(); Inner = [Now = CurrentTime]]")
    for text in ("time()", "CurrentTime", "Now", "Inner.Now", 'eval("Now")'):
        assert classad.ExprTree(text).eval(ad) == int(pool.now), text
    assert classad.ExprTree("TARGET.Now").eval(classad.ClassAd(), ad) == int(pool.now)
    assert ad.matches(classad.ClassAd(f"[Requirements = Now == {int(pool.now)}]"))


def test_the_collector_lists_and_locates(htcondor):
    collector, daemon = htcondor.Collector(), htcondor.DaemonType
    slots = collector.query(htcondor.AdType.Startd, 'Machine == "node2"', ["Cpus"])
    assert [dict(slot) for slot in slots] == [{"Cpus": 8}]
    assert {"Machine", "Scheduler"} <= set(column(collector.query(), "MyType"))
    assert column(collector.locateAll(daemon.Startd), "Machine") == ["node1", "node2"]
    assert collector.locate(daemon.Startd, "node2")["Name"] == "slot1@node2"
    assert collector.directQuery(daemon.Startd, "slot1@node2")["Cpus"] == 8
    assert collector.locate(daemon.Schedd, 'a"b') is None
    assert htcondor.Schedd(collector.locate(daemon.Schedd)).query() == []
    with pytest.raises(KeyError, match="CondorVersion"):
        htcondor.Schedd(collector.directQuery(daemon.Schedd, projection=["MyAddress"]))
    assert htcondor.Collector(collector.locate(daemon.Collector)).locateAll(daemon.Schedd)


def test_another_pool_is_refused_rather_than_mistaken_for_this_one(htcondor):
    with pytest.raises(htcondor.HTCondorException, match=r"elsewhere\.invalid is not the collector"):
        htcondor.Collector("elsewhere.invalid").query()
    with pytest.raises(htcondor.HTCondorException, match="is not the schedd"):
        htcondor.Schedd(htcondor.classad.ClassAd({"MyAddress": "<127.0.0.1:1>", "CondorVersion": ""}))


def test_the_configured_collector_is_the_tests_even_with_a_sites_own_file(ours):
    with Pool(engine="simulated", config="CONDOR_HOST = cm.invalid") as pool, pool.bindings():
        assert ours.Collector(ours.param["COLLECTOR_HOST"]).locateAll(ours.DaemonType.Schedd)
    assert "COLLECTOR_HOST" not in ours.param


def test_what_param_was_given_lasts_as_long_as_the_pool(ours):
    with Pool(engine="simulated") as pool, pool.bindings(outcomes=[Exit(1)]):
        ours.param["Mine"] = "1"
        with pool.bindings(outcomes=[Exit(2)]):
            assert ours.param["Mine"] == "1"
        ours.Schedd().submit(ours.Submit(executable="x"))
        assert pool.jobs[0].ad["ExitCode"] == 1
    assert "Mine" not in ours.param


def test_a_daemon_that_outlives_its_test_does_not_turn_to_the_users_pool(ours):
    with Pool(engine="simulated") as pool:
        with pool.bindings(outcomes=[Exit(0)]):
            schedd, collector = pickle.loads(pickle.dumps(ours.Schedd())), ours.Collector()
            schedd.submit(ours.Submit(HELD))
        assert len(schedd.query()) == len(collector.locateAll(ours.DaemonType.Schedd)) == 1
    for late in (lambda: schedd.act(ours.JobAction.Remove, "true"), collector.query):
        with pytest.raises(ours.HTCondorException, match="has been closed"):
            late()


def test_with_no_pool_the_error_says_how_to_start_one(ours):
    with pytest.raises(ours.HTCondorException, match=r"(?s)^Unable to locate.*condorlet up"):
        ours.Schedd()
