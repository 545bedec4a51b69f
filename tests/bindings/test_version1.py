"""The older `htcondor` and `classad`. Values and exceptions are those of the wheel of release 24.0."""

import importlib

import pytest

from condorlet.bindings import in_front
from condorlet.testing import Exit, Pool

HELD = {"executable": "x", "hold": True}


@pytest.fixture
def pool():
    with Pool(engine="simulated") as pool, pool.bindings(outcomes=[Exit(3)]):
        yield pool


@pytest.fixture
def htcondor(pool):
    return importlib.import_module("htcondor")


@pytest.fixture
def classad():
    with in_front():
        yield importlib.import_module("classad")


def ids(schedd):
    return [f"{job['ClusterId']}.{job['ProcId']}" for job in schedd.xquery()]


def test_a_job_goes_through_the_calls_that_toil_makes(htcondor):
    commands = {
        "executable": "/bin/sh",
        "arguments": b"\"-c 'a b'\"",
        "leave_in_queue": "(JobStatus == 4)",
        "log": "log",
    }
    schedd = htcondor.Schedd()
    assert list(schedd.xquery(limit=0)) == []
    with schedd.transaction() as txn:
        cluster = htcondor.Submit(commands | {"+ToilJobKilled": "False"}).queue(txn)
    schedd.edit(f"(ClusterId == {cluster})", "ToilJobKilled", "True")
    ads = schedd.xquery(
        requirements=f"(ClusterId == {cluster})", projection=["ExitCode", "ToilJobKilled", "Arguments"]
    )
    assert next(ads)["ExitCode"] == 3 and next(ads, None) is None
    schedd.act(htcondor.JobAction.Remove, f"ClusterId == {cluster}", "done")
    assert [event.type.name for event in htcondor.JobEventLog("log").events(0)][:2] == ["SUBMIT", "EXECUTE"]
    job = next(schedd.history("true", []))
    assert (job["Arguments"], job["ToilJobKilled"], job["RemoveReason"][:4]) == ("-c a' 'b", True, "done")
    assert isinstance(job, htcondor.classad.ClassAd) and isinstance(
        job["Requirements"], htcondor.classad.ExprTree
    )


def test_a_transaction_queues_all_of_its_clusters_as_it_ends_or_none(htcondor):
    schedd, made = htcondor.Schedd(), []
    submit = htcondor.Submit('executable = x\nhold = true\n+Seen = "$(x)"\nqueue x in (a b)')
    with schedd.transaction() as txn:
        assert (submit.queue(txn, ad_results=made), submit.queue(txn, 1)) == (1, 2)
        result = submit.queue_with_itemdata(txn, 2, iter([{"x": 7}]))
        assert (result.cluster(), result.num_procs(), ids(schedd)) == (3, 2, [])
    assert ids(schedd) == ["1.0", "1.1", "2.0", "3.0", "3.1"]
    assert [job["Seen"] for job in [*made, *schedd.query()]] == ["a", "b", "a", "b", "", "7", "7"]
    with pytest.raises(htcondor.HTCondorValueError, match="has ended"):
        submit.queue(txn)
    with pytest.raises(htcondor.HTCondorInternalError, match="request_memory"), schedd.transaction() as txn:
        submit.queue(txn)
        htcondor.Submit(HELD | {"request_memory": "1 +"}).queue(txn)
    assert len(ids(schedd)) == 5


def test_a_transaction_queues_the_very_jobs_that_it_has_shown(htcondor):
    schedd, made = htcondor.Schedd(), []
    submit = htcondor.Submit(HELD | {"+Seed": "$RANDOM_INTEGER(1, 1000000000)"})
    with schedd.transaction() as txn:
        submit.queue(txn, 3, made)
        shown = [(job["Cmd"], job["Seed"]) for job in made]
        made[1]["Seed"] = 0
    assert [(job["Cmd"], job["Seed"]) for job in schedd.query()] == shown


def test_submit_takes_its_count_and_items_only_from_the_call(htcondor):
    schedd, submit = htcondor.Schedd(), htcondor.Submit("executable = x\nhold = true\nqueue x in (a b)")
    assert (
        schedd.submit(submit).num_procs(),
        schedd.submit(submit, 2, itemdata=submit.itemdata()).num_procs(),
    ) == (1, 4)


def test_a_description_takes_any_value_and_can_lose_a_command(htcondor):
    submit = htcondor.Submit({"a": b"x", "b": True, "+c": htcondor.classad.ExprTree("a+1"), "d": None}, e=1.5)
    del submit["b"]
    assert (submit["+c"], str(submit)) == ("a + 1", "a = x\nMY.c = a + 1\nd = undefined\ne = 1.5\n")


def test_failures_are_version_1s_exceptions(htcondor):
    for call, kind, usual in (
        (lambda: htcondor.Submit("a"), htcondor.HTCondorValueError, RuntimeError),
        (lambda: htcondor.Schedd("a"), htcondor.HTCondorTypeError, TypeError),
        (lambda: htcondor.JobEventLog("absent"), htcondor.HTCondorIOError, OSError),
        (
            lambda: htcondor.Collector().locate(htcondor.DaemonTypes.Schedd, "a"),
            htcondor.HTCondorLocateError,
            ValueError,
        ),
    ):
        with pytest.raises(kind) as caught:
            call()
        assert isinstance(caught.value, usual) and isinstance(caught.value, htcondor.HTCondorException)
    assert (
        htcondor.SecMan().ping(htcondor.Collector().locate(htcondor.DaemonTypes.Schedd))["AuthCommand"]
        == 60011
    )


def test_with_no_pool_the_schedd_cannot_be_located(classad):
    htcondor = importlib.import_module("htcondor")
    with pytest.raises(htcondor.HTCondorLocateError, match="condorlet up"):
        htcondor.Schedd()


def test_operators_build_expressions_and_conversions_evaluate_them(classad):
    a = classad.Attribute("a")
    built = ((a + 1) * 2 > 5).and_(classad.Function("size", "xy") == 4 - a)
    assert repr(built) == '(((a + 1) * 2) > 5) && (size("xy") == (4 - a))'
    assert built.eval(classad.ClassAd({"a": 2})) is True
    assert [bool(classad.ExprTree(text)) for text in ("1 == 2", "x", "true")] == [False, False, True]
    assert (int(classad.ExprTree("1 + 2")), repr(classad.Literal("a"))) == (3, '"a"')
    assert a.sameAs(classad.ExprTree("a")) and not classad.parseOne("[x = 1 == 2]")["x"]
    with pytest.raises(classad.ClassAdEvaluationError):
        bool(classad.ExprTree("1 / 0"))
    for parse in (classad.ExprTree, classad.ClassAd, classad.parseOne, classad.parseAds):
        with pytest.raises(classad.ClassAdParseError):
            parse("[a = ;]")
