"""How a job or a node is summed up in a list, and that the filters agree."""

import pytest

from condorlet.classad import ClassAd, is_true, parse
from condorlet.pool.web.views.lists import STATUS_FILTERS
from condorlet.pool.web.views.pool import _node
from condorlet.pool.web.views.rows import row_of


@pytest.mark.parametrize(
    ("attributes", "status", "remark"),
    [
        ({"JobStatus": 4, "ExitCode": 0}, "succeeded", "exit 0"),
        ({"JobStatus": 4, "ExitCode": 3}, "failed", "exit 3"),
        ({"JobStatus": 4, "ExitCode": 0, "JobSuccessExitCode": 3}, "failed", "exit 0"),
        ({"JobStatus": 4, "ExitBySignal": True, "ExitSignal": 9}, "failed", "SIGKILL"),
        ({"JobStatus": 3, "LastJobStatus": 4, "ExitCode": 0}, "succeeded", "exit 0"),
        ({"JobStatus": 3, "LastJobStatus": 1, "ExitCode": 3, "RemoveReason": "by ann"}, "removed", "by ann"),
        ({"JobStatus": 5, "HoldReason": "big", "HoldReasonCode": 34}, "held", "big (code 34/0)"),
        ({"JobStatus": 2, "RemoteHost": "slot1@a"}, "running", "in slot1@a"),
        ({"JobStatus": 2, "ResultsWaiting": True, "ExitCode": 3}, "delivering", "finished with exit 3"),
    ],
)
def test_a_job_has_one_status_and_only_that_filter_finds_it(attributes, status, remark):
    row = row_of(job := ClassAd(attributes))
    assert (row.status, row.remark, bool(row.delivery)) == (status, remark, status == "delivering")
    found = {word for word, text in STATUS_FILTERS.items() if is_true(parse(text).evaluate(job, None, 0))}
    assert found - {"completed"} == {status}


def test_a_node_is_silent_before_its_ads_expire():
    slot = ClassAd({"State": "Claimed", "LastHeardFrom": 100})
    assert [_node("alpha", [slot], now).state for now in (104, 120)] == ["busy", "silent"]
