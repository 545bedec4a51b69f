"""Our ads equal those of a real condor_submit, and our items and macros those of its Python bindings."""

import json

import pytest

from condorlet.classad import unparse
from condorlet.errors import InputError
from support import submit_cases
from support.submitting import describe, jobs_in
from support.wheel import real

RECORDED = json.loads(submit_cases.RECORDING.read_text())
CASES = submit_cases.cases()


def as_recorded(job, work):
    texts = {name: unparse(item).replace(str(work), "@WORK@") for name, item in job.items()}
    return {name.lower(): text for name, text in texts.items() if name not in submit_cases.NOT_COMPARED}


@pytest.mark.parametrize("name", CASES)
def test_the_ads_are_htcondors(name, work):
    config, text = CASES[name]
    file = work / "case.sub"
    file.write_text(text)
    if RECORDED[name] is None:
        with pytest.raises(InputError, match=r"^case\.sub:\d+: "):
            jobs_in(describe(file.relative_to(work), work, config))
        return
    # Some cases have URLs, which a job that is to run may not.
    jobs = jobs_in(describe(file.relative_to(work), work, config, checked="://" in text))
    expected = [RECORDED["base"] | differences for differences in RECORDED[name]]
    expected = [{name.lower(): text for name, text in job.items() if text is not None} for job in expected]
    assert [as_recorded(job, work) for job in jobs] == expected


@pytest.mark.parametrize(
    "statement",
    [
        "a, b, c from (\n1 , 2\n1 ,2\na,,b\n,x\n1\x1f2 3\x1f4\np q r s\n)",
        "a, b from table (\na,b\n1 2,3\n)",
        "a, b from table(standard) (\n1 2\n)",
        "a in (x, y z,,w)",
        "a matching dirs {work}/*",
        "a matching files {work}/*.in {work}/*/*",
    ],
)
def test_items_are_those_of_the_bindings(statement, work, submit):
    htcondor2 = real("htcondor2")
    statement = "queue " + statement.format(work=work)
    expected = list(htcondor2.Submit(f"executable = x\n{statement}").itemdata())
    jobs, _ = submit(f'+a = "$(a)"\n+b = "$(b)"\n+c = "$(c)"\n{statement}')
    assert [{name: job[name] for name in expected[0]} for job in jobs] == expected


# 25.14 refuses a second queue statement. The values below are those of 25.7, which takes it.


def test_a_new_executable_starts_a_cluster(work):
    file = work / "case.sub"
    file.write_text("executable = job.sh\nqueue 2\nexecutable = in.txt\nqueue\nexecutable = in.txt\nqueue")
    jobs = jobs_in(describe(file.relative_to(work), work, submit_cases.CONFIG))
    assert [(job["ClusterId"], job["ProcId"]) for job in jobs] == [(1, 0), (1, 1), (2, 0), (2, 1)]


def test_an_emptied_command_goes_back_to_the_first_jobs_value(submit):
    jobs, _ = submit("queue\nrequest_memory = 5\n+X = 1\nqueue\n+X =\nrequest_memory =\nqueue")
    assert [job["RequestMemory"] for job in jobs] == [jobs[0]["RequestMemory"], 5, jobs[0]["RequestMemory"]]
    assert unparse(jobs[2]["X"]) == "undefined"


def test_only_some_emptied_commands_keep_the_first_jobs_value(submit, work):
    given = {"output": "o", "request_memory": 5, "max_retries": 1, "priority": 2}
    given |= {"initialdir": "sub", "rank": 1, "requirements": "X"}
    lines = [f"{name} = {value}" for name, value in given.items()]
    (first, second), _ = submit("\n".join([*lines, "queue", *(f"{name} =" for name in given), "queue"]))
    kept = ("Out", "RequestMemory", "JobMaxRetries", "JobPrio")
    assert [second[name] for name in kept] == [first[name] for name in kept] == ["o", 5, 1, 2]
    assert (second["Iwd"], second["Rank"]) == (str(work), 0.0)
    assert unparse(first["Requirements"]) == f"(X) && {unparse(second['Requirements'])}"
