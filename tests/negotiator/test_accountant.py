"""Priorities, usage, and the file that keeps them."""

import contextlib
import math
import sqlite3

import pytest

from condorlet.errors import CondorletError
from condorlet.model.outcomes import Runs
from condorlet.negotiator.accounting.accountant import Account, Accountant
from condorlet.negotiator.accounting.store import AccountStore
from condorlet.negotiator.userprio import apply_edit
from condorlet.proto import services
from condorlet.proto.negotiator_pb2 import AccountEdit
from support.negotiating import settings_of
from support.simulated import Simulated

SETTINGS = settings_of("PRIORITY_HALFLIFE = 100\nGROUP_NAMES = lab")
ANN = "lab.ann@test"


def test_priority_moves_halfway_to_weighted_usage_in_each_halflife():
    accountant = Accountant(SETTINGS)
    assert accountant.userprio(ANN, 1000).priority == 500
    accountant.observe([(ANN, 4, 1), (ANN, 4.5, 1)], 1000)
    assert accountant.userprio(ANN, 1100).priority == 4500
    accountant.observe([], 1100)
    assert accountant.userprio(ANN, 1200).priority == 2250
    assert accountant.userprio(ANN, 9000).priority == 500


def test_usage_is_charged_to_the_submitter_and_its_group():
    accountant = Accountant(SETTINGS)
    accountant.observe([(ANN, 2, 1), ("lab.bob@test", 1, 1), ("cat@test", 1, 1)], 1000)
    accountant.observe([("lab.bob@test", 1, 1)], 1010)
    usage = {name: accountant.account(name, 1030).usage for name in accountant.names()}
    assert usage == {ANN: 20, "lab.bob@test": 30, "lab": 50, "cat@test": 10, "<none>": 10}
    assert (accountant.account(ANN, 1030).first_used, accountant.account(ANN, 1030).last_used) == (1000, 1010)


def test_a_new_halflife_applies_only_from_then_on():
    accountant = Accountant(SETTINGS)
    accountant.observe([(ANN, 8.5, 1)], 1000)
    accountant.reconfigure(settings_of("PRIORITY_HALFLIFE = 1e9"), 1100)
    assert accountant.userprio(ANN, 1100).priority == 4500


@pytest.mark.parametrize(("held_after", "usage"), [([], 40), ([(ANN, 1, 1)], 1040), ([(ANN, 9, 1)], 4040)])
def test_time_that_nobody_saw_is_charged_only_for_what_was_held_before_and_after(tmp_path, held_after, usage):
    accountant = Accountant(SETTINGS)
    accountant.observe([(ANN, 4, 1)], 1000)
    apply_edit(accountant, AccountEdit(name=ANN, factor=7), 1000)
    with contextlib.closing(AccountStore(tmp_path / "accounts")) as store:
        store.save(accountant.unsaved(1010), durably=False)
    with contextlib.closing(AccountStore(tmp_path / "accounts")) as store:
        resumed = Accountant(SETTINGS, store.load())
    resumed.observe(held_after, 2010)
    assert (resumed.account(ANN, 2010).usage, resumed.account(ANN, 2010).factor) == (usage, 7)


def test_a_deleted_record_starts_afresh_if_its_user_still_runs_jobs():
    accountant = Accountant(SETTINGS)
    accountant.observe([(ANN, 2, 1)], 1000)
    apply_edit(accountant, AccountEdit(name="bob@test", factor=3), 1000)
    for name in (ANN, "bob@test"):
        apply_edit(accountant, AccountEdit(name=name, delete={}), 1500)
    assert accountant.account(ANN, 1510).usage == 20
    assert accountant.unsaved(1510)["bob@test"] is None


@pytest.mark.parametrize(
    "edit",
    [
        {"factor": 0.5},
        {"priority": math.nan},
        {"usage": -1},
        {"floor": math.inf},
        {},
        {"name": "ann", "factor": 2},
    ],
)
def test_a_senseless_edit_is_refused(edit):
    accountant = Accountant(SETTINGS)
    with pytest.raises(CondorletError):
        apply_edit(accountant, AccountEdit(**{"name": ANN, **edit}), 0)
    assert not accountant.names()


def test_a_file_from_a_newer_version_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "accounts"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(CondorletError, match="newer condorlet"):
        AccountStore(path)
    assert path.read_bytes() == before


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "accounts").write_text("not a database, but long enough to be taken for one")
    with pytest.raises(CondorletError, match="/accounts"):
        AccountStore(tmp_path / "accounts")


def edit(accountant, now, **change):
    apply_edit(accountant, AccountEdit(name=ANN, **change), now)


def test_a_lease_gives_way_to_the_earlier_value_even_if_it_is_set_again_meanwhile():
    accountant = Accountant(SETTINGS)
    edit(accountant, 0, ceiling=8)
    edit(accountant, 0, ceiling=-1, lease_seconds=60)
    edit(accountant, 0, factor=2, lease_seconds=90)
    assert accountant.userprio(ANN, 10) == (1, 0, math.inf)
    edit(accountant, 20, ceiling=3)
    assert accountant.userprio(ANN, 59) == (1, 0, 3)
    assert accountant.userprio(ANN, 60) == (1, 0, 8)
    assert accountant.userprio(ANN, 90) == (500, 0, 8)


def test_a_second_lease_waits_for_the_first_to_end_or_be_cancelled():
    accountant = Accountant(SETTINGS)
    edit(accountant, 0, floor=4, lease_seconds=60)
    with pytest.raises(CondorletError, match=r"already in effect \(expires at 60\)"):
        edit(accountant, 59, floor=5, lease_seconds=60)
    edit(accountant, 60, floor=5, lease_seconds=60)
    assert accountant.userprio(ANN, 61).floor == 5
    edit(accountant, 61, cancel_lease="floor")
    assert accountant.userprio(ANN, 61).floor == 0
    with pytest.raises(CondorletError, match="no floor lease in effect"):
        edit(accountant, 62, cancel_lease="floor")


def test_a_lease_outlives_the_negotiator_and_its_end_lets_waiting_jobs_start():
    with Simulated("UID_DOMAIN = test\nNEGOTIATOR_INTERVAL = 100000") as pool:
        negotiator = pool.client.connect(services.BlockingNegotiator, "negotiator")
        negotiator.edit_account(AccountEdit(name="ann@test", ceiling=1, lease_seconds=600))
        pool.kill("negotiator")
        cluster = pool.submit("", Runs(hours=2), count=2)
        pool.advance(590)
        assert [pool.ad(cluster, proc)["JobStatus"] for proc in (0, 1)] == [2, 1]
        pool.advance(15)
        assert [pool.ad(cluster, proc)["JobStatus"] for proc in (0, 1)] == [2, 2]


def test_a_file_from_before_there_were_leases_opens_whole(tmp_path):
    with contextlib.closing(AccountStore(tmp_path / "accounts")) as store:
        store.save({ANN: Account(ANN, 5, ceiling=3)}, durably=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "accounts")) as db:
        db.execute("DROP TABLE leases")
    with contextlib.closing(AccountStore(tmp_path / "accounts")) as store:
        assert (store.load(), store.load_leases()) == ([Account(ANN, 5, ceiling=3)], [])
