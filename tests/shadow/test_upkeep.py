"""What is kept for a shadow, on the head and on its machine, does not grow for ever."""

import contextlib
import os
import sqlite3
from unittest import mock

from condorlet.client import routes
from condorlet.client.remote import Unreachable
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import PollRequest, StreamRequest
from condorlet.runtime.rpc.callers import calling_as
from condorlet.shadow import rounds
from support import people
from support.pools import HELD
from support.schedd import with_schedd


def folder_of(person):
    (database,) = person.home.rglob("shadow.sqlite")
    return ShadowFolder(database.parent)


def in_record(person, *statements):
    with contextlib.closing(sqlite3.connect(folder_of(person).database, timeout=60)) as database, database:
        return [database.execute(each).fetchall() for each in statements]


def test_only_the_owner_or_an_administrator_discards_the_events_for_a_lost_machine(lab, away, tmp_path):
    away.run("condor_rm", away.submit("shell = true\nlog = job.log\nhold = true\nqueue"))
    kept = away.submit("shell = echo hi\noutput = out\nqueue")
    away.until(lambda: away.queue("ResultsWaiting", kept) == ["true"])
    name = f"ann/{away.queue('ShadowId', kept)[0]}"
    desktop, bob = lab.person(tmp_path / "desktop", people.ANN), lab.person(tmp_path / "bob", people.BOB)

    def waiting(person):
        lines = person.run("condorlet", "outbox").stdout.splitlines()
        return [line.split()[1:3] for line in lines if line.startswith(name)]

    assert waiting(desktop) == waiting(lab.head) != [["0", "1"]]
    assert waiting(bob) == []
    assert "Permission denied" in bob.fails("condorlet", "outbox", "--discard", name)
    assert "Nothing waits" in desktop.fails("condorlet", "outbox", "--discard", "ann/abc")
    assert "1 job" in desktop.run("condorlet", "outbox", "--discard", name).stdout
    lab.restart("schedd")
    assert waiting(desktop) == [["0", "1"]]
    away.wake()
    assert (away.finish(kept), away.read("out")) == (["4"], ["hi"])
    away.run("condor_wait", "job.log")
    assert (away.events(), "via condor_rm" in "".join(away.read("job.log"))) == ("000 009", False)


def test_a_shadow_that_is_never_idle_forgets_what_is_old_and_has_left_the_queue(lab, away):
    waiting = away.submit("shell = echo hi\noutput = out\nhold = true\nqueue")
    away.run("condor_rm", away.submit("shell = true\nhold = true\nqueue"))
    in_record(
        away,
        "UPDATE submits SET made = 0",
        "INSERT INTO done VALUES (1, 1, 0)",
        "INSERT INTO failures VALUES (1, 1, '')",
        "INSERT INTO edits VALUES ('a', 0, '{}')",
    )
    away.wake()
    away.until(lambda: in_record(away, "SELECT cluster FROM jobs") == [[(waiting,)]])
    old = ("done WHERE nonce = 1", "failures", "edits")
    assert in_record(away, *(f"SELECT * FROM {each}" for each in old)) == [[], [], []]
    away.run("condor_release", waiting)
    assert (away.finish(waiting), away.read("out")) == (["4"], ["hi"])


def test_a_shadow_whose_pool_has_long_been_gone_rests_until_that_pool_answers_a_command(away, monkeypatch):
    away.reach(cluster := away.submit("shell = echo hi\noutput = out\nhold = true\nqueue"), HELD)
    folder = folder_of(away)
    os.utime(folder.path / "busy", (0, 0))
    monkeypatch.setattr(rounds, "_LEAST_TRYING", 0)
    with open(os.devnull) as lock:
        rounds.serve(folder, lock.fileno(), mock.Mock(side_effect=Unreachable("gone")))
    away.wake()
    assert not away.has_shadow()
    with mock.patch.object(ShadowFolder, "of", lambda *_: folder), mock.patch.object(ShadowFolder, "spawn"):
        routes._keep_shadow_current(away.client().session)
    away.run("condor_release", cluster)
    assert (away.finish(cluster), away.read("out")) == (["4"], ["hi"])


@with_schedd()
async def test_the_schedd_forgets_shadows_that_have_stopped_calling(schedd):
    shadows = schedd.connect(services.Shadows, "schedd")
    with calling_as(people.ANN):
        before = await shadows.poll(PollRequest(shadow="a"))
        await shadows.read_stream(StreamRequest(shadow="c"))
        await schedd.advance(7200)
        await shadows.poll(PollRequest(shadow="b"))
        after = await shadows.poll(PollRequest(shadow="a"))
    assert len(schedd.services["schedd"].interfaces()[services.Shadows]._boxes) == 2
    assert (after.news != before.news, after.orders != before.orders) == (True, True)
