"""What happens to a history's jobs under a policy, and on a site."""

import json

import pytest

from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.testing import CondorletError, InputError, replay

MONDAY, HOUR = 1_767_571_200, 3600
ONE_SLOT = "NUM_CPUS = 1"


def about(number):
    return pytest.approx(number, rel=1e-3, abs=0.01)


def expr(text):
    return f"/Expr({text})/"


def test_each_job_arrives_when_it_did_and_waits_for_its_turn(history):
    jobs = history({"RemoteUserCpu": 900}, {"QDate": MONDAY + 600}, {"QDate": MONDAY + 30 * 24 * HOUR})
    cost = replay(jobs, nodes=1, config=ONE_SLOT).policies[1]
    assert (cost.wait_max_seconds, cost.wait_mean_seconds) == (about(3000), about(1000))
    assert cost.makespan_seconds == about(721 * HOUR)
    assert (cost.cpu_hours, cost.cpu_hours_wasted) == (about(3), about(0.75))


def test_a_recorded_request_that_is_an_expression_is_played_with_its_rules(history):
    ladder = {
        "RequestMemory": expr("Base * pow(4, NumJobStarts)"),
        "Base": 256,
        "NumJobStarts": 2,
        "NumHolds": 1,
    }
    jobs = history({**ladder, "PeriodicRelease": expr("HoldReasonCode == 34 && NumHolds < 2")})
    recorded, flat = replay(jobs, "request_memory = 256").policies
    assert (recorded.completed, recorded.memory_slots) == (1, {256: 1, 1024: 1})
    assert (flat.held, flat.attempts) == (1, 1)


def test_a_policy_changes_only_what_it_names(history):
    jobs = history({"RequestCpus": 2, "MemoryUsage": 1500})
    recorded, retried, cores = replay(
        jobs, "retry_request_memory_increase = 1GB", "request_cpus = 4"
    ).policies
    assert (recorded.held, retried.completed, retried.memory_slots) == (1, 1, {1024: 1, 2048: 1})
    assert (retried.cpu_hours, cores.cpu_hours, cores.memory_slots) == (about(4), about(4), {1024: 1})


def test_a_policy_may_read_the_jobs_own_attributes_also_from_a_file_that_it_includes(history, write):
    jobs = history({"Kind": "big"}, {"Kind": "small"})
    inner = write("inner.sub", 'request_memory = Kind == "big" ? 4096 : 512')
    assert replay(jobs, f"include : {inner}\n").policies[1].memory_slots == {512: 1, 4096: 1}


def test_a_whole_submit_file_is_a_policy_and_its_log_is_not_written(history, write, tmp_path):
    policy = write(
        "job.sub",
        f"executable = absent.sh\nlog = {tmp_path}/job.log\ntransfer_input_files = absent\n"
        "request_memory = 2GB\ncontainer_image = docker://debian\n"
        "requirements = HasCVMFS\nqueue name from absent.txt\n",
    )
    cost = replay(history({}), policy).policies[1]
    assert (cost.file, cost.completed, cost.memory_slots) == (str(policy), 1, {2048: 1})
    assert any("taken to meet the requirement HasCVMFS" in note for note in cost.notes)
    assert not (tmp_path / "job.log").exists()


@pytest.mark.parametrize(
    ("policy", "fate", "attempts"),
    [
        ("request_memory = 1TB", "unmatchable", 0),
        ("request_memory = 128", "held", 1),
        ("hold = true", "held", 0),
        (
            "request_memory = 128\nperiodic_remove = JobStatus == 5 && time() - QDate > 20 * 86400",
            "removed",
            1,
        ),
        ("periodic_remove = JobStatus == 2 && time() - JobCurrentStartDate > 60", "removed", 1),
        ("allowed_job_duration = 600", "held", 1),
        ("request_memory = 128\nperiodic_release = true", "endless", 51),
        ("on_exit_remove = false", "endless", 51),
        ("request_disk = 1MB", "held", 1),
        ("request_disk = 1MB\nretry_request_disk = 9GB", "completed", 2),
    ],
)
def test_every_job_has_one_fate(history, policy, fate, attempts):
    recorded, cost = replay(history({"DiskUsage": 8 << 20, "RequestDisk": 1024}), policy).policies
    fates = ("completed", "held", "removed", "unmatchable", "refused", "endless")
    assert {name: getattr(cost, name) for name in fates} == {name: int(name == fate) for name in fates}
    assert cost.attempts == attempts
    assert recorded.completed == 1  # HTCondor does not limit disk unless it is told to


def test_a_job_that_is_removed_as_it_runs_has_cost_its_time_until_then(history):
    cost = replay(history({}), "periodic_remove = JobStatus == 2 && time() - QDate >= 1800").policies[1]
    assert (cost.memory_gb_hours, cost.memory_gb_hours_wasted) == (about(0.5), about(0.5))


def test_a_job_that_failed_fails_again(history):
    recorded, retried = replay(history({"ExitCode": 3}, {}), "max_retries = 2").policies
    assert (recorded.attempts, retried.attempts, retried.completed) == (2, 4, 2)


def test_a_wait_counts_the_time_between_attempts(history):
    policy = (
        "request_memory = 256 * (NumJobStarts + 1)\nperiodic_release = time() - EnteredCurrentStatus >= 7200"
    )
    assert replay(history({}), policy).policies[1].wait_max_seconds == about(7200)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nrequest_memory = 2 gigs", "p.sub:2: request_memory = 2 gigs"),
        ("request memory", 'p.sub:1: cannot understand "request memory"'),
        ("universe = local", "p.sub: a job of the local or scheduler universe takes no slot"),
    ],
)
def test_a_fault_in_a_policy_is_given_with_its_place(history, write, text, error):
    with pytest.raises(InputError, match=error):
        replay(history({}), write("p.sub", text))


def test_a_line_that_nothing_reads_is_noted(history):
    (note,) = replay(history({}), "retry_request_memroy = 4GB").policies[1].notes
    assert note.startswith("policy 1:1:") and "typo for retry_request_memory" in note


def test_rows_played_side_by_side_are_those_played_in_turn(history, capfd):
    jobs, told = history({}, {"MemoryUsage": 900}), []
    together = replay(jobs, "request_memory = 512, 1024", workers=2, progress=lambda *now: told.append(now))
    assert together.policies == replay(jobs, "request_memory = 512, 1024", workers=1).policies
    assert (told[-1], capfd.readouterr().err) == ((4, 4), "")


def test_one_config_is_compared_with_the_default_rules_on_the_same_machines(history):
    jobs = history({}, {"Owner": "bob", "LastRemoteWallClockTime": 600})
    config = f"{ONE_SLOT}\nSYSTEM_PERIODIC_REMOVE = JobStatus == 2 && time() - JobCurrentStartDate > 1200"
    default, strict = replay(jobs, config=config, nodes=1).policies
    assert (default.config, default.completed, default.makespan_seconds) == (None, 2, about(4200))
    assert (strict.users["ann"].removed, strict.users["bob"].completed) == (1, 1)


def test_quotas_are_compared_by_group(history):
    groups = [{"AcctGroup": name, "AccountingGroup": f"{name}.ann"} for name in ("physics", "biology")]
    quotas = (
        "NUM_CPUS = 4\nGROUP_NAMES = physics, biology\nGROUP_QUOTA_physics = {}\nGROUP_QUOTA_biology = {}"
    )
    result = replay(history(*groups * 3), config=[quotas.format(3, 1), quotas.format(1, 3)], nodes=1)
    spans = [[cost.groups[name].makespan_seconds / HOUR for name in cost.groups] for cost in result.policies]
    assert spans == [[about(3), about(1)], [about(1), about(3)]]


def test_preemption_costs_the_work_that_it_throws_away(history):
    jobs = history({}, {"Owner": "bob", "QDate": MONDAY + 1800})
    config = f'{ONE_SLOT}\nRANK = Owner == "bob"\nALLOW_PSLOT_PREEMPTION = true\nMAXJOBRETIREMENTTIME = 0'
    default, ranked = replay(jobs, config=config, nodes=1).policies
    assert (default.users["bob"].wait_max_seconds, ranked.users["bob"].wait_max_seconds) == (
        about(1800),
        about(0),
    )
    assert (ranked.attempts, ranked.memory_gb_hours) == (3, about(2.5))


def test_a_site_may_refuse_jobs_and_may_enforce_no_limit(history):
    jobs = history({"RequestMemory": 9000}, {"MemoryUsage": 2000})
    config = "SUBMIT_REQUIREMENT_NAMES = Small\nSUBMIT_REQUIREMENT_Small = RequestMemory < 8000\n"
    default, site = replay(jobs, config=config + "CGROUP_MEMORY_LIMIT_POLICY = none").policies
    assert (default.completed, default.held, site.completed, site.refused) == (1, 1, 1, 1)


def test_a_site_s_rules_see_the_hour_at_which_a_job_arrived(history):
    noon = 1_700_049_600
    config = "START = time() % 86400 >= 18 * 3600"
    assert replay(history({"QDate": noon}), config=config).policies[1].wait_max_seconds == about(6 * HOUR)


def test_the_usual_nodes_grow_to_hold_the_largest_job(history):
    result = replay(history({"RequestCpus": 20, "RequestMemory": 100_000, "RequestGPUs": 2}))
    assert (result.pool.nodes, result.pool.cpus, result.pool.memory_gb) == (1, 32, 128)
    assert result.recorded.completed == 1


SLOTS = [
    {"Name": "slot1@a", "Machine": "a", "PartitionableSlot": True, "Cpus": 1, "Memory": 1024, "Fast": True},
    {"Name": "slot1_1@a", "Machine": "a", "DynamicSlot": True, "Cpus": 1, "Memory": 3072},
    {"Name": "slot1@b", "Machine": "b", "Cpus": 1, "Memory": 2048},
    {"Name": "slot2@b", "Machine": "b", "Cpus": 1, "Memory": 2048},
]


def test_the_machines_are_those_of_condor_status(history, write):
    machines = write("machines.json", json.dumps(SLOTS))
    result = replay(history(*[{}] * 4), "request_memory = 5GB", "requirements = Fast", machines=machines)
    assert (result.pool.nodes, result.pool.cpus, result.pool.memory_gb) == (2, 4, 8)
    recorded, large, fast = result.policies
    assert (recorded.memory_slots, recorded.makespan_seconds) == ({1024: 2, 2048: 2}, about(HOUR))
    assert (large.unmatchable, fast.memory_slots, fast.makespan_seconds) == (4, {1024: 4}, about(2 * HOUR))


def test_a_file_with_no_machines_is_refused(history, write):
    with pytest.raises(InputError, match=r"m\.txt: this has no machine ads"):
        replay(history({}), machines=write("m.txt", "Name OpSys Arch\nslot1@a LINUX X86_64\n"))
    with pytest.raises(InputError, match="a slot of machine a has no Cpus or no Memory"):
        replay(history({}), machines=write("m.txt", 'Machine = "a"\nCpus = 4\n'))
    with pytest.raises(CondorletError, match="not both"):
        replay(history({}), machines="m.txt", nodes=2)


def test_an_old_pool_s_default_requests_are_played_and_its_lack_of_limits_is_noted(history):
    memory = expr("ifthenelse(MemoryUsage =!= undefined,MemoryUsage,(ImageSize + 1023) / 1024)")
    old = {"RequestMemory": memory, "RequestDisk": expr("DiskUsage"), "ImageSize": 750_000, "DiskUsage": 9000}
    result = replay(history({**old, "MemoryProvisioned": 128}), config="CGROUP_MEMORY_LIMIT_POLICY = none")
    assert [(cost.completed, cost.memory_slots) for cost in result.policies] == [(0, {128: 1}), (1, {128: 1})]
    assert "let 1 of its jobs use more memory than the slot had" in result.history.notes[0]


def test_jobs_that_arrive_together_are_not_refused_as_one_large_submit(history):
    assert replay(history({}, {}, {}), config="MAX_JOBS_PER_SUBMISSION = 2").policies[1].completed == 3


def test_what_a_replay_goes_without_is_noted(history):
    assert replay(history({}), "max_idle = 5").policies[1].notes == [
        "A replay goes without JobMaterializeMaxIdle."
    ]


@pytest.mark.parametrize("owner", ["", " ", 7, None])
def test_a_job_whose_owner_is_blanked_out_is_still_played(history, owner):
    recorded = replay(history({"Owner": owner})).recorded
    assert (recorded.completed, list(recorded.users)) == (1, ["nobody"])


def test_an_empty_policy_is_pointed_out(history, write):
    result = replay(history({}), policy := write("empty.sub", "\n"))
    assert result.notes == [f"{policy} is empty, so it changes nothing."]


def test_a_note_says_why_the_first_job_was_removed_and_what_had_held_it(history):
    jobs = history({"PeriodicRemove": expr("JobStatus == 5")})
    recorded, small = replay(jobs, "request_memory = $(size)", macros={"size": 256}).policies
    (note,) = small.notes
    assert recorded.notes == [] and note.startswith("The first job removed: ")
    assert (
        "'JobStatus == 5'" in note and "Its last hold: Job has gone over cgroup memory limit of 256" in note
    )


@pytest.mark.parametrize("policy", [{"request_memory": 1}, ["a.sub", "b.sub"], None])
def test_a_policy_of_the_wrong_type_is_refused(history, policy):
    with pytest.raises(InputError, match="a path or its text"):
        replay(history({}), policy)


def test_a_fault_in_the_schedd_fails_the_replay_and_is_named(history, monkeypatch):
    evaluate = JobQueue._evaluate

    def trips(queue, job, *times):
        if job.ad.integer("NumJobStarts"):
            raise ValueError("planted")
        evaluate(queue, job, *times)

    monkeypatch.setattr(JobQueue, "_evaluate", trips)
    with pytest.raises(CondorletError, match=r"The replay of recorded failed: .* job 1\.0: .*planted"):
        replay(history({}))
