"""Outcomes as values: what they accept, and how a job's ad carries them."""

import pytest

from condorlet.classad import ClassAd, decode, encode
from condorlet.model.outcomes import (
    ATTRIBUTE,
    BadOutcome,
    Evicted,
    Exit,
    Held,
    NodeLost,
    Overuses,
    Runs,
    Signal,
    Uses,
    script,
    script_of,
)


def test_a_script_survives_the_wire():
    outcomes = [Exit(3), Signal(9), Evicted(), NodeLost(), Held(13, 2, 'no "é"\n'), Uses("3G", 5)]
    outcomes.append(Runs(seconds=90, then=Runs(seconds=1.5, then=Uses(disk="1M"))))
    script(job := ClassAd(), outcomes)
    assert script_of(decode(encode(job))) == outcomes


def test_a_script_in_a_stored_queue_stays_readable():
    stored = (
        '[["Exit",{"code":3}],["Signal",{"number":9}],["Evicted",{}],["NodeLost",{}],'
        '["Held",{"code":13,"subcode":2,"reason":"no"}],["Overuses",{"resource":"disk"}],'
        '["Runs",{"seconds":60,"then":["Uses",{"memory":"3G","disk":5}]}]]'
    )
    assert script_of(ClassAd({"ScriptedOutcomes": stored})) == [
        *(Exit(3), Signal(9), Evicted(), NodeLost(), Held(13, 2, "no"), Overuses("disk")),
        Runs(seconds=60, then=Uses("3G", 5)),
    ]


@pytest.mark.parametrize(
    ("uses", "kib"),
    [
        (Uses(memory="3G"), (3 << 20, 0)),
        (Uses(memory="1.5 GB", disk="2m"), (3 << 19, 2048)),
        (Uses(memory=100, disk=100), (102400, 100)),
        (Uses(memory="100", disk="100"), (102400, 100)),
    ],
)
def test_sizes_are_read_as_in_a_submit_file(uses, kib):
    assert (uses.memory_kib, uses.disk_kib) == kib


def test_the_parts_of_a_duration_add_up():
    assert Runs(days=1, hours=1, minutes=1, seconds=1.5).duration == 90061.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Exit(256), "from 0 to 255, not 256"),
        (lambda: Exit("1"), "not '1'"),
        (lambda: Exit(True), "not True"),
        (lambda: Signal(0), "A signal must be"),
        (lambda: Held(-1), "A hold code must be"),
        (lambda: Held(13, "why"), "A hold subcode must be"),
        (lambda: Uses(), "needs a size"),
        (lambda: Uses(memory="3 gigs"), "is no size"),
        (lambda: Uses(memory="99999999999999999T"), "is no size"),
        (lambda: Uses(disk=float("nan")), "number of KiB"),
        (lambda: Runs(hours=-1), "no length of time"),
        (lambda: Runs(days=1e9), "100 years"),
        (lambda: Runs(then=Evicted), "Add the brackets"),
        (lambda: script(ClassAd(), Exit(0)), "a list of one or more"),
        (lambda: script(ClassAd(), [0]), "0 is no outcome"),
    ],
)
def test_what_no_job_could_do_is_refused(make, message):
    with pytest.raises(BadOutcome, match=message):
        make()


@pytest.mark.parametrize("text", [5, "", "[]", "{}", "[1]", '[["Exit",{}]]', '[["Fly",{}]]', '[["Exit",3]]'])
def test_a_spoilt_script_is_refused(text):
    with pytest.raises(BadOutcome, match=ATTRIBUTE):
        script_of(ClassAd({ATTRIBUTE: text}))
