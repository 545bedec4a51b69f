"""Why a job is idle."""

import pytest

from condorlet.classad import parse
from condorlet.proto.common_pb2 import Origin
from condorlet.proto.negotiator_pb2 import Analysis, Tally
from support.negotiating import FITS, START, ModelPool


def one_node(config="", **slot):
    pool = ModelPool(config)
    pool.node("node1", 4, 4096, **slot)
    return pool


def edits(analysis):
    return {edit.name: edit.text for edit in analysis.edits}


def test_a_job_larger_than_every_node_is_hopeless_with_the_numbers_of_the_empty_node():
    pool = one_node()
    pool.node("node2", 4, 2048)
    pool.submit("bob", 8)
    pool.settle()
    analysis = pool.analyze(pool.submit(RequestMemory=8192))
    assert (analysis.hopeless, analysis.verdict) == (True, Analysis.NEVER)
    assert (
        "8192 MB of memory (RequestMemory) while the largest node has 4096 (slot1@node1)" in analysis.summary
    )
    assert edits(analysis) == {"RequestMemory": "4096"}


@pytest.mark.parametrize("static", [False, True])
def test_a_job_that_only_waits_for_busy_slots_is_not_hopeless(static):
    pool = ModelPool()
    pool.slot("node1", 4, partitionable=not static)
    pool.submit("ann", 1 if static else 3)
    pool.settle()
    analysis = pool.analyze(pool.submit("ann", RequestCpus=4))
    assert (analysis.hopeless, analysis.verdict, analysis.tally) == (
        False,
        Analysis.BUSY,
        Tally(running_own=int(static), if_drained=int(not static), machines=1),
    )
    if not static:
        assert "It needs 4 cpus, and slot1@node1 has 1 free." in analysis.summary
        assert edits(analysis) == {"RequestCpus": "1"}


@pytest.mark.parametrize(
    ("job", "slot", "hopeless"),
    [
        (f"time() > {START + 60}", True, False),
        (True, f"time() > {START + 60}", False),
        (True, "random(2) == 5", False),
        (f"time() < {START - 60}", True, True),
        (f"time() > {START + 60}", "TARGET.Vip", True),
        (True, f"time() > {START + 60} && TARGET.Vip", True),
    ],
)
def test_a_job_is_not_hopeless_if_time_may_help(job, slot, hopeless):
    pool = one_node(Start=slot)
    assert pool.analyze(pool.submit(Requirements=job)).hopeless is hopeless


def test_a_job_is_not_hopeless_if_it_waits_for_a_slots_state():
    pool = ModelPool()
    pool.slot("node1", Start="RemoteOwner =?= undefined")
    pool.submit("bob")
    pool.settle()
    assert pool.analyze(pool.submit()).verdict == Analysis.NOT_YET
    pool = one_node(State='"Drained"', Requirements=False)
    assert not pool.analyze(pool.submit()).hopeless
    assert pool.analyze(pool.submit(RequestCpus=5)).hopeless


def test_an_empty_pool_or_a_running_job_is_not_hopeless():
    pool = ModelPool()
    jobs = pool.submit(RequestCpus=9)
    assert (pool.analyze(jobs).verdict, pool.analyze(jobs).hopeless) == (Analysis.NO_SLOTS, False)
    pool.node("node1", 1)
    assert (pool.analyze(jobs, status=2).verdict, pool.analyze(jobs, status=2).hopeless) == (
        Analysis.NOT_IDLE,
        False,
    )


def test_a_job_whose_claim_is_on_its_way_is_called_matched():
    pool = one_node()
    jobs = pool.submit(RequestCpus=4)
    pool.negotiate()
    assert pool.analyze(jobs).verdict == Analysis.MATCHED


def test_a_condition_comes_with_its_origin_its_values_and_the_nearest_value_that_would_do():
    pool = one_node()
    clause = "(RequestMemory * 1024) >= ImageSize"
    jobs = pool.submit(Requirements=f"{FITS} && ({clause})", RequestMemory=20, ImageSize=27500)
    origins = [Origin(attribute="Requirements", clause=f"({clause})", source="the transform Strict")]
    analysis = pool.analyze(jobs, origins=origins)
    assert (
        f"{clause} (the transform Strict): the job has RequestMemory = 20, ImageSize = 27500"
        in analysis.summary
    )
    assert [condition.matched for condition in analysis.conditions] == [1, 1, 0]
    assert edits(analysis) == {"RequestMemory": "27"}


def test_conditions_that_never_hold_together_are_named():
    pool = one_node(OpSys='"LINUX"', Gpu=True)
    pool.node("node2", 4, 65536, OpSys='"LINUX"')
    analysis = pool.analyze(
        pool.submit(Requirements=f'OpSys == "LINUX" && Gpu && {FITS}', RequestMemory=8192)
    )
    assert [analysis.conditions[i].text for i in analysis.conflict] == [
        "Gpu",
        "TARGET.Memory >= RequestMemory",
    ]
    assert analysis.hopeless


def test_what_a_job_asks_of_each_gpu_is_shown_as_it_was_written():
    pool = one_node(AvailableGPUs="{[Capability = 7.5]}")
    needs = f"{FITS} && countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= 1"
    analysis = pool.analyze(pool.submit(Requirements=needs, RequireGPUs="Capability >= 9"))
    assert "the job has RequireGPUs = Capability >= 9" in analysis.summary


def test_the_failing_clause_of_a_machines_start_is_shown():
    pool = one_node(Start='Memory > 0 && TARGET.Project =?= "vip"')
    analysis = pool.analyze(pool.submit(Project='"mine"'), reverse=True)
    assert (
        'slot1@node1, for failing TARGET.Project =?= "vip" (START): the job has Project = "mine"'
        in analysis.summary
    )
    assert (analysis.tally, edits(analysis)) == (Tally(reject_job=1, machines=1), {"Project": '"vip"'})
    (slot,) = analysis.slots
    assert (slot.accepts_job, slot.suits_job, [each.matched for each in slot.conditions]) == (
        False,
        True,
        [1, 0],
    )


@pytest.mark.parametrize(
    "job",
    [
        {"Requirements": f"{FITS} && HasTypo"},
        {"Requirements": "false"},
        {"Requirements": True, "RequestCpus": 9, "RequestMemory": 9999},
        {"Requirements": "TARGET.Site == MY.Wanted", "Wanted": '"mars"'},
        {"Requirements": "TARGET.Cpus < RequestCpus * 2", "RequestCpus": 1},
    ],
)
def test_the_advised_edits_really_let_the_job_run(job):
    pool = one_node(Site='"here"')
    jobs = pool.submit(**job)
    analysis = pool.analyze(jobs)
    assert analysis.hopeless
    pool.submit(**job | {name: parse(text) for name, text in edits(analysis).items()})
    assert pool.negotiate().matches[0].job.id == 2


def test_a_request_that_is_no_amount_is_pointed_out():
    pool = one_node()
    analysis = pool.analyze(pool.submit(Requirements=True, RequestMemory="Typo * 2"))
    assert analysis.hopeless
    assert "is not an amount: RequestCpus = 1, RequestMemory = undefined" in analysis.summary


@pytest.mark.parametrize(("tokens", "used", "hopeless"), [(2, 4, False), (6, 0, True)])
def test_a_full_limit_is_told_from_one_that_is_too_small(tokens, used, hopeless):
    pool = one_node("SOLVER_LIMIT = 5")
    jobs = pool.submit(count=4, ConcurrencyLimits=f'"solver:{tokens}"')
    pool.settle()
    analysis = pool.analyze(jobs)
    assert (analysis.verdict, analysis.hopeless) == (Analysis.LIMIT, hopeless)
    assert (
        f"{tokens} of the concurrency limit solver, and {used} of 5 are in use (SOLVER_LIMIT, <config>:2)"
        in analysis.summary
    )


def test_a_full_quota_is_named_with_its_numbers():
    pool = one_node("GROUP_NAMES = lab\nGROUP_QUOTA_DYNAMIC_lab = 0.5")
    jobs = pool.submit("lab.ann", 4)
    pool.settle()
    analysis = pool.analyze(jobs)
    assert (analysis.verdict, analysis.hopeless) == (Analysis.QUOTA, False)
    assert "lab uses 2 of its quota of 2 (GROUP_QUOTA_DYNAMIC_lab = 0.5, <config>:3)" in analysis.summary


def test_a_user_who_is_behind_others_is_told_the_priorities():
    pool = one_node()
    pool.priority("ann", 1500)
    jobs = pool.submit("ann", 9)
    pool.settle()
    pool.submit("bob", 9)
    analysis = pool.analyze(jobs)
    assert analysis.verdict == Analysis.PRIORITY
    assert "ann@test uses 4 of a fair share of 1, at priority 1500.00" in analysis.summary
    assert "bob@test is ahead: it uses 0 of a share of 3, at priority 500.00" in analysis.summary


def test_a_group_name_with_no_user_is_warned_of():
    pool = one_node("GROUP_NAMES = physics")
    (warning,) = pool.analyze(pool.submit("physics", AccountingGroup='"physics"')).warnings
    assert "accounting_group = physics" in warning


@pytest.mark.parametrize("lacking", [{}, {"resources": {"GPUs": 0}}])
def test_a_smaller_request_is_advised_rather_than_doing_without_a_gpu(lacking):
    pool = one_node(**lacking)
    pool.node("node2", 4, resources={"GPUs": 2}, Start='TARGET.Project =?= "vip" && TARGET.RequestCpus <= 2')
    jobs = pool.submit(Requirements=f"{FITS} && TARGET.GPUs >= RequestGPUs", RequestGPUs=1, RequestCpus=3)
    assert edits(pool.analyze(jobs)) == {"Project": '"vip"', "RequestCpus": "2"}


@pytest.mark.parametrize("clause", ["TARGET.Foo >= RequestFoo", "Foo >= 1", "size(TARGET.AvailableFoo) > 0"])
def test_the_clause_that_secures_a_request_is_never_dropped(clause):
    pool = one_node()
    assert "Requirements" not in edits(pool.analyze(pool.submit(Requirements=clause, RequestFoo=1)))


def test_advice_names_the_clause_that_it_drops():
    pool, clause = one_node(), 'TARGET.Site =?= "x"'
    origins = [Origin(attribute="Requirements", clause=clause, source="the transform site")]
    analysis = pool.analyze(pool.submit(Requirements=f"{FITS} && {clause}"), origins=origins)
    assert f"which drops {clause} (the transform site) from Requirements, the job" in analysis.advice


def test_the_verdict_on_one_machine_is_not_about_the_pool():
    pool = one_node()
    pool.node("node2", 4, 32768, Start=False)
    summary = pool.analyze(pool.submit(RequestMemory=8192), machine="node1").summary
    assert summary.startswith("No slot on node1 could ever run this job")
    assert "the largest slot on node1 has 4096" in summary


def test_a_job_that_retirement_keeps_from_preempting_is_told_for_how_long():
    pool = ModelPool()
    pool.slot("node1", Rank="TARGET.Tier", RetirementTimeRemaining=900)
    pool.submit("bob", Tier=1)
    pool.settle()
    assert "still has retirement time (900 s)." in pool.analyze(pool.submit(Tier=2)).summary


def test_a_slot_whose_job_is_being_preempted_still_counts_as_its_submitters():
    pool = ModelPool()
    pool.slot("node1", Rank="TARGET.Tier")
    pool.submit(Tier=1)
    pool.settle()
    pool.submit(Tier=2)
    pool.negotiate()
    analysis = pool.analyze(pool.submit(Tier=0))
    assert analysis.tally == Tally(running_own=1, machines=1)
    assert "1 with your jobs, 0 with other users'." in analysis.summary


def test_a_shared_node_is_not_put_down_to_other_users_alone():
    pool = one_node()
    pool.submit("ann", 2)
    pool.submit("bob", 2)
    pool.settle()
    assert "0 with other users', 1 with both." in pool.analyze(pool.submit()).summary


def test_conditions_count_the_slots_that_the_summary_counts():
    pool = one_node()
    pool.submit("bob", 4)
    pool.settle()
    (condition,) = pool.analyze(pool.submit(Requirements="TARGET.Memory > 0")).conditions
    assert (condition.matched, condition.matched_if_empty) == (1, 1)


@pytest.mark.parametrize("other_node", [False, True])
def test_a_draining_node_is_called_so(other_node):
    pool = one_node(State='"Drained"', Requirements=False, DrainReason='"new disk"')
    if other_node:
        pool.node("node2", 1)
        pool.submit("bob")
        pool.settle()
    summary = pool.analyze(pool.submit()).summary
    assert "node1 is draining (new disk), and takes no new jobs." in summary
    assert "failing" not in summary
