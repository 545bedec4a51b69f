"""Rules that HTCondor 25 has and 23 lacked, and attributes that policies read."""

import json

from acceptance.probes import MOVE
from support.jobs import USES_MEMORY, WAITS
from support.pools import HELD, RUNNING
from support.scenarios import scenario


@scenario("CLAIM_WORKLIFE = 4")
def old_claim_ends_at_a_checkpoint(pool):
    pool.write("job.sh", "#!/bin/sh\necho x >>state\n[ $(wc -l <state) -ge 3 ] && exit 0\nsleep 7\nexit 85\n")
    cluster = pool.submit(
        f"executable = job.sh\ncheckpoint_exit_code = 85\ntransfer_checkpoint_files = state\n{MOVE}queue"
    )
    return {
        "job": pool.finish(cluster, "ExitCode NumShadowStarts NumJobStarts VacateReasonCode"),
        "state": pool.read("state"),
    }


@scenario("SYSTEM_MAX_RELEASES = 3")
def policy_releases_stop_at_the_site_limit(pool):
    cluster = pool.submit("executable = /bin/false\non_exit_hold = true\nperiodic_release = true\nqueue")
    pool.until(lambda: pool.queue("NumHolds", cluster) in (["3"], ["4"]))
    return {"job": pool.steady(lambda: pool.queue("JobStatus NumJobStarts NumHolds", cluster))}


@scenario()
def job_list_id_is_the_cluster(pool):
    cluster = pool.submit(
        "executable = /bin/true\nhold = true\noutput = out.$(JobListId).$(Process)\nqueue 2"
    )
    return {"names": pool.queue("Out", cluster)}


@scenario("SCHEDULER_UNIVERSE_COOL_DOWN_DURATION = 8")
def failed_scheduler_job_cools_down(pool):
    pool.write("job.sh", "#!/bin/sh\n/bin/date +%s >>times\nexit 1\n")
    cluster = pool.submit(
        "universe = scheduler\nexecutable = job.sh\non_exit_remove = NumJobStarts >= 2\nqueue"
    )
    job = pool.finish(cluster, "ExitCode NumJobStarts NumJobCoolDowns")
    first, second = map(int, pool.read("times"))
    return {"job": job, "waited": second - first >= 7}


@scenario("SYSTEM_ON_VACATE_COOL_DOWN = 8")
def vacated_job_cools_down(pool):
    pool.write(
        "job.sh",
        "#!/bin/sh\n/bin/date +%s >>@WORK@/times\n[ $(wc -l <@WORK@/times) -ge 2 ] || exec sleep 300\n",
    )
    cluster = pool.submit("executable = job.sh\nqueue")
    pool.until(lambda: pool.read("times") and pool.queue("NumJobStarts", cluster) == ["1"])
    pool.run("condor_vacate_job", cluster)
    job = pool.finish(cluster, "ExitCode NumJobStarts NumJobCoolDowns")
    first, second = map(int, pool.read("times"))
    return {"job": job, "waited": second - first >= 7}


@scenario()
def watchdog_sees_an_idle_cpu(pool):
    cluster = pool.submit("""
        executable = /bin/sleep
        arguments = 60
        periodic_hold = JobStatus == 2 && time() - JobCurrentStartDate > 8 && CpusUsage < 0.05
        queue
    """)
    pool.until(lambda: pool.queue("JobStatus", cluster) in (["5"], []))
    return {"job": pool.queue("JobStatus HoldReasonCode", cluster)}


@scenario()
def failures_before_execution_are_counted(pool):
    cluster = pool.submit(f"""
        executable = /bin/true
        {MOVE}
        transfer_input_files = absent
        periodic_release = HoldReasonCode == 13 && NumVacatesPreExecution < 3
        queue
    """)
    pool.reach(cluster, HELD)
    attrs = "JobStatus NumJobStarts NumShadowStarts NumHolds NumVacates NumVacatesPreExecution"
    return {"job": pool.steady(lambda: pool.queue(attrs, cluster))}


@scenario("CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded")
def built_in_memory_steps(pool):
    pool.write("job.py", USES_MEMORY)
    steps = pool.submit(
        "executable = job.py\narguments = 300\nrequest_memory = 128\nretry_request_memory = 256, 512\nqueue"
    )
    capped = pool.submit(
        "executable = job.py\narguments = 600\nrequest_memory = 128\n"
        "retry_request_memory_increase = RequestMemory * 2\nretry_request_memory_max = 384\nqueue"
    )
    return {
        "steps": pool.finish(steps, "ExitCode NumJobStarts RequestMemory NumHolds NumVacates"),
        "capped": pool.reach(capped, HELD, "NumJobStarts RequestMemory HoldReasonCode HoldReasonSubCode"),
    }


@scenario("DAGMAN_MAX_JOBS_SUBMITTED = 2\nNUM_CPUS = 8")
def site_limit_caps_a_dag_flag(pool):
    pool.write("job.sh", WAITS)
    pool.write("job.sub", "executable = job.sh\nqueue")
    pool.write("flow.dag", "".join(f"JOB n{n} job.sub\n" for n in range(6)))
    pool.run("condor_submit_dag", "-maxjobs", 6, "flow.dag")
    pool.until(lambda: pool.count(RUNNING, "JobUniverse == 5") >= 2)
    return {"running": pool.steady(lambda: pool.count(RUNNING, "JobUniverse == 5"))}


@scenario()
def dag_logs_hold_only_some_events(pool):
    pool.write("job.sub", f"executable = /bin/sleep\narguments = 6\n{MOVE}queue")
    pool.write("flow.dag", "JOB a job.sub\n")
    pool.run("condor_submit_dag", "flow.dag")
    pool.finish(1)

    def codes(name):
        return [line[:3] for line in pool.read(name) if line[:3].isdigit() and line[3:5] == " ("]

    return {"nodes": codes("flow.dag.nodes.log"), "manager": codes("flow.dag.dagman.log")}


@scenario()
def spooled_job_leaves_once_fetched(pool):
    cluster = pool.submit("executable = /bin/echo\narguments = hi\noutput = out\nqueue", "-spool")
    pool.reach(cluster, 4)
    pool.run("condor_transfer_data", cluster)
    return {"out": pool.read("out"), "queue": pool.steady(lambda: pool.queue("JobStatus"))}


@scenario()
def attributes_of_a_job_through_its_life(pool):
    """Which of the attributes that policies and accounting read are defined."""
    names = """ActivationDuration ActivationExecutionDuration ActivationSetupDuration
        ActivationTeardownDuration AutoClusterId CpusUsage FirstJobMatchDate InitialWaitDuration
        JobFinishedHookDone LastJobLeaseRenewal OrigMaxHosts ScratchDirFileCount StderrMtime StdoutMtime
        SubmitVersion TransferInFinished TransferInStarted TransferInputStats TransferOutFinished
        TransferOutStarted TransferOutputStats"""

    def defined(command):
        [ad] = json.loads(pool.run(command, "-json").stdout)
        return [name for name in names.split() if name in ad]

    pool.write("job.sh", WAITS)
    cluster = pool.submit(f"executable = job.sh\noutput = o\nerror = e\n{MOVE}queue")
    pool.until(lambda: pool.read("starts.txt"))
    pool.until(lambda: "CpusUsage" in defined("condor_q"))
    running = pool.steady(lambda: defined("condor_q"))
    pool.write("go", "")
    pool.finish(cluster)
    return {"running": running, "done": defined("condor_history")}


@scenario("NUM_CPUS = 1")
def pre_job_priority_comes_first(pool):
    pool.write("job.sh", '#!/bin/sh\necho "$1" >>@WORK@/order\n')
    cluster = pool.submit(
        "executable = job.sh\narguments = $(Process)\nhold = true\n+PreJobPrio1 = $(Process)\nqueue 3"
    )
    pool.run("condor_release", cluster)
    pool.finish(cluster, jobs=3)
    return {"order": pool.read("order")}
