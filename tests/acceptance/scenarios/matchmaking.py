"""Who gets which slot: rank, preemption, fair share, quotas, limits; and why a job gets none."""

import re
from collections import Counter

from support.pools import IDLE, RUNNING
from support.scenarios import scenario

SLEEP = "executable = /bin/sleep\narguments = 3000\n"
TWO_STATIC_SLOTS = (
    "NUM_CPUS = 2\nSLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1_PARTITIONABLE = false\n"
)
# By default HTCondor's schedd fills a matched partitionable slot past any quota or share.
EXACT = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"
TWO_GROUPS = (
    EXACT
    + """
    NUM_CPUS = 8
    GROUP_NAMES = physics, chemistry
    GROUP_QUOTA_DYNAMIC_physics = 0.75
    GROUP_QUOTA_DYNAMIC_chemistry = 0.25
"""
)


def running(pool, attr):
    return pool.steady(
        lambda: dict(sorted(Counter(pool.queue(attr, "-constraint", "JobStatus == 2")).items()))
    )


def release_together(pool):
    """Make jobs submitted on hold compete in the same negotiation cycle."""
    pool.run("condor_release", "-all")
    pool.until(lambda: pool.count(RUNNING))


@scenario(
    "Speed = 1\nnode2.Speed = 9\nnode3.Speed = 5\nSTARTD_ATTRS = Speed\nNEGOTIATOR_PRE_JOB_RANK = 0", nodes=3
)
def job_rank_picks_the_machine(pool):
    def node(rank):
        (host,) = pool.finish(pool.submit(f"executable = /bin/true\nrank = {rank}\nqueue"), "LastRemoteHost")
        pool.until(lambda: len(pool.status("Name")) == 3)
        return host.split("@")[1].split(".")[0]

    return {"fastest": node("Speed"), "slowest": node("-TARGET.Speed"), "boolean": node("Speed == 5")}


@scenario("NUM_CPUS = 1")
def job_priority_orders_a_users_jobs(pool):
    pool.write("job.sh", '#!/bin/sh\necho "$1" >>@WORK@/order.txt\n')
    cluster = pool.submit("executable = job.sh\narguments = $(p)\npriority = $(p)\nqueue p in (0 5 -3 9 1)")
    pool.finish(cluster, jobs=5)
    return {"order": pool.read("order.txt")}


@scenario(TWO_STATIC_SLOTS + "RANK = TARGET.Tier\nPREEMPTION_REQUIREMENTS = False")
def higher_tier_preempts(pool):
    untiered = pool.submit(SLEEP + "log = job.log\nqueue")
    pool.submit(SLEEP + "+Tier = 5\nqueue")
    pool.until(lambda: pool.count(RUNNING) == 2 and "001" in pool.events())
    pool.until(lambda: len(pool.status("Name", 'Activity == "Busy"')) == 2)
    pool.reach(pool.submit(SLEEP + "+Tier = 10\nqueue"), RUNNING)
    seen = {"after tier 10": running(pool, "Tier"), "victim": pool.queue("JobStatus NumJobStarts", untiered)}
    pool.submit(SLEEP + "+Tier = 5\nqueue")
    return seen | {"an equal tier waits": running(pool, "ClusterId"), "events": pool.events()}


def compete(pool):
    pool.submit(SLEEP + "accounting_group_user = hog\nqueue 2")
    pool.until(lambda: len(pool.status("Name", 'Activity == "Busy"')) == 2)
    (hog,) = set(pool.status("AccountingGroup"))
    pool.run("condor_userprio", "-setfactor", hog, 1e7)
    pool.submit(SLEEP + "accounting_group_user = modest\nqueue")


@scenario(
    TWO_STATIC_SLOTS + "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2\n"
    "PREEMPTION_RANK = MY.SlotID"
)
def better_priority_preempts(pool):
    compete(pool)
    pool.until(lambda: pool.count(RUNNING, 'AcctGroupUser == "modest"'))
    hosts = pool.queue("RemoteHost", "-constraint", 'AcctGroupUser == "modest"')
    return {"running": running(pool, "AcctGroupUser"), "slot": hosts[0].split("@")[0]}


@scenario(TWO_STATIC_SLOTS + "PREEMPTION_REQUIREMENTS = False")
def priority_preemption_switched_off(pool):
    compete(pool)
    return {"running": running(pool, "AcctGroupUser")}


@scenario(
    'PREEMPT = TARGET.Fragile =?= true && NumJobStarts < 2 && Activity == "Busy" && time() - JobStart > 2\n'
    "WANT_VACATE = True\nMachineMaxVacateTime = 10\nWANT_SUSPEND = False\nSTART = TARGET.Banned =!= true"
)
def machine_policy_evicts_and_refuses(pool):
    pool.write(
        "job.sh",
        "#!/bin/sh\ntrap 'echo TERM >>@WORK@/signals.txt; exit 1' TERM\nwhile :; do sleep 0.2; done\n",
    )
    banned = pool.submit(SLEEP + "+Banned = true\nqueue")
    pool.submit("executable = job.sh\n+Fragile = true\nlog = job.log\nqueue")
    pool.until(lambda: pool.events().count("001") == 2)
    return {
        "events": pool.events().split()[:4],
        "signal": pool.read("signals.txt")[0],
        "banned": pool.queue("JobStatus NumJobStarts", banned),
    }


@scenario(
    "WANT_SUSPEND = True\nSUSPEND = time() - JobStart > 1 && TotalJobSuspendTime =?= undefined\n"
    "CONTINUE = time() - EnteredCurrentActivity > 2\nPREEMPT = False"
)
def machine_policy_suspends(pool):
    pool.submit(SLEEP + "log = job.log\nqueue")
    pool.until(lambda: "011" in pool.events())
    return {"events": pool.events().split()[:4]}


@scenario(EXACT + "NUM_CPUS = 8")
def fair_share_follows_priority_factors(pool):
    domain = pool.run("condor_config_val", "UID_DOMAIN").stdout.strip()
    for user, factor in (("ann", 1000), ("bob", 3000)):
        pool.run("condor_userprio", "-setfactor", f"{user}@{domain}", factor)
        pool.submit(SLEEP + f"accounting_group_user = {user}\nhold = true\nqueue 8")
    release_together(pool)
    return {"running": running(pool, "AcctGroupUser")}


@scenario(TWO_GROUPS)
def group_quotas(pool):
    pool.submit(SLEEP + '+AccountingGroup = "chemistry.bob"\nqueue 8')
    pool.until(lambda: pool.count(RUNNING))
    alone = running(pool, "AccountingGroup")
    pool.submit(SLEEP + "accounting_group = physics\naccounting_group_user = ann\nqueue 8")
    pool.until(lambda: pool.count(RUNNING) == 8)
    return {"alone": alone, "together": running(pool, "AccountingGroup")}


@scenario(TWO_GROUPS + "GROUP_ACCEPT_SURPLUS = True")
def group_surplus(pool):
    pool.submit(SLEEP + '+AccountingGroup = "physics.ann"\nhold = true\nqueue 3')
    pool.submit(SLEEP + '+AccountingGroup = "chemistry.bob"\nhold = true\nqueue 8')
    release_together(pool)
    return {"running": running(pool, "AccountingGroup")}


@scenario(TWO_GROUPS)
def group_name_without_a_user(pool):
    pool.submit(SLEEP + '+AccountingGroup = "chemistry"\nqueue 8')
    pool.until(lambda: pool.count(RUNNING))
    return {
        "running": running(pool, "AccountingGroup"),
        "counted as chemistry": len(pool.status("Name", 'RemoteGroup =?= "chemistry"')),
    }


@scenario("""
    GROUP_NAMES = lots, few
    GROUP_QUOTA_DYNAMIC_lots = 1.0
    GROUP_QUOTA_DYNAMIC_few = 1.0
    GROUP_PRIO_FACTOR_lots = 1.0
    GROUP_PRIO_FACTOR_few = 100.0
    GROUP_ACCEPT_SURPLUS = True
    SLOT_TYPE_1=cpus=32
    NUM_SLOTS=1
    NUM_SLOTS_TYPE_1 = 1
    SLOT_TYPE_1_PARTITIONABLE=true
    NUM_CPUS = 32
    PREEMPTION_REQUIREMENTS = True
""")
def one_group_preempts_another(pool):
    pool.submit(
        SLEEP
        + '+AccountingGroup = "few.ann"\nrequest_memory = 4\nrequest_cpus = 32\nlog = job.log\nqueue\nqueue'
    )
    pool.until(lambda: pool.status("Name", 'Activity == "Busy"'))
    before = running(pool, "AccountingGroup")
    pool.reach(pool.submit(SLEEP + '+AccountingGroup = "lots.bob"\nrequest_memory = 10\nqueue'), RUNNING)
    return {"before": before, "evicted": "004" in pool.events()}


@scenario(
    EXACT
    + """
    NUM_CPUS = 12
    GROUP_NAMES = lab, lab.theory, lab.detector, guests
    GROUP_QUOTA_lab = 8
    GROUP_QUOTA_DYNAMIC_lab.theory = 0.25
    GROUP_QUOTA_DYNAMIC_lab.detector = 0.75
    GROUP_QUOTA_guests = 4
    GROUP_ACCEPT_SURPLUS_lab.theory = True
"""
)
def subgroup_surplus_stays_in_its_parent(pool):
    pool.submit(SLEEP + '+AccountingGroup = "lab.theory.ann"\nhold = true\nqueue 12')
    pool.submit(SLEEP + '+AccountingGroup = "lab.detector.bob"\nhold = true\nqueue 3')
    release_together(pool)
    return {"running": running(pool, "AccountingGroup")}


@scenario("NUM_CPUS = 12\nSOLVER_LIMIT = 5\nCONCURRENCY_LIMIT_DEFAULT = 1")
def concurrency_limits(pool):
    pool.submit(SLEEP + "concurrency_limits = Solver:2\nqueue 4")
    pool.submit(SLEEP + '+Tokens = 1\nconcurrency_limits_expr = strcat("other:", Tokens)\nqueue 3')
    pool.until(lambda: pool.count(RUNNING) >= 3)
    return {"running": running(pool, "ClusterId")}


@scenario(
    'node1.MEMORY = 2048\nnode2.START = TARGET.Project =?= "vip"\nnode3.START = TARGET.Project =?= "vip"',
    nodes=3,
)
def better_analyze_counts(pool):
    cluster = pool.submit(SLEEP + 'request_memory = 4096\nrequirements = TARGET.OpSys == "LINUX"\nqueue')
    pool.steady(lambda: pool.count(IDLE))
    text = pool.run("condor_q", "-better-analyze", f"{cluster}.0").stdout
    phrases = (
        "are rejected by your job's",
        "reject your job because",
        "are able to run|match and are willing",
    )
    return {
        "summary": [re.findall(rf"(\d+) (?:slots )?(?:{phrase})", text) for phrase in phrases],
        "machines with the memory": re.findall(r"\]\s+(\d+)\s+TARGET.Memory >= RequestMemory", text),
    }


@scenario()
def image_size_blocks_until_edited(pool):
    cluster = pool.submit("""
        executable = /bin/true
        request_memory = 20
        image_size = 27500
        requirements = (TARGET.Memory * 1024) >= ImageSize && (RequestMemory * 1024) >= ImageSize
        queue
    """)
    stuck = pool.steady(lambda: pool.queue("JobStatus ImageSize", cluster))
    pool.run("condor_qedit", cluster, "ImageSize", 1000)
    return {"stuck": stuck, "job": pool.finish(cluster, "ExitCode")}
