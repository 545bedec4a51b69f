"""Start times, folders, the site's say, and everyday commands."""

import time

from acceptance.probes import MOVE, outcome
from support.jobs import EXITS, WAITS
from support.scenarios import scenario

STAMP = "#!/bin/sh\n/bin/date +%s >>@WORK@/times\n"


@scenario()
def deferred_start_and_missed_window(pool):
    pool.write("job.sh", STAMP)
    when = int(time.time()) + 15
    later = pool.submit(f"executable = job.sh\ndeferral_time = {when}\ndeferral_window = 60\nqueue")
    missed = pool.submit(f"executable = job.sh\ndeferral_time = {when - 500}\nqueue")
    seen = {
        "later": outcome(pool, later, "JobStatus ExitCode"),
        "missed": pool.queue("JobStatus NumJobStarts", missed),
    }
    return seen | {"on time": [int(stamp) >= when for stamp in pool.read("times")]}


@scenario()
def cron_job_starts_on_the_minute(pool):
    pool.write("job.sh", STAMP)
    cluster = pool.submit(
        """
        executable = job.sh
        cron_minute = *
        cron_window = 30
        cron_prep_time = 20
        on_exit_remove = false
        queue
        """
    )
    pool.until(lambda: pool.read("times"))
    return {
        "runs": pool.steady(lambda: len(pool.read("times"))),
        "second": int(pool.read("times")[0]) % 60 < 15,
        "next": pool.queue("DeferralTime%60", cluster),
    }


@scenario()
def output_directory_keeps_runs_apart(pool):
    pool.write("job.sh", '#!/bin/sh\necho "$1" >result; echo said\n')
    pool.write("result", "mine\n")
    cluster = pool.submit(
        f"""
        executable = job.sh
        arguments = $(Process)
        output = out
        {MOVE}
        output_directory = run$(Process)
        queue 2
        """
    )
    pool.finish(cluster, jobs=2)
    return {name: pool.read(name) for name in ("result", "run0/result", "run1/result", "out", "run0/out")}


@scenario()
def remote_initial_directory(pool):
    pool.write("there/marker", "found\n")
    cluster = pool.submit(
        """
        executable = /bin/cat
        arguments = marker
        remote_initialdir = @WORK@/there
        output = @WORK@/out
        queue
        """
    )
    return {"job": outcome(pool, cluster, "JobStatus ExitCode"), "out": pool.read("out")}


@scenario(
    """
    IMMUTABLE_JOB_ATTRS = Project
    EXTENDED_SUBMIT_COMMANDS @=end
      Project = "string"
      LongJob = true
    @end
    """
)
def site_adds_commands_and_freezes_attributes(pool):
    cluster = pool.submit("executable = /bin/true\nhold = true\nproject = optics\nLongJob = true\nqueue")
    return {
        "edit": pool.run("condor_qedit", cluster, "Project", '"other"', check=False).returncode,
        "job": pool.queue("Project LongJob", cluster),
    }


@scenario("EVENT_LOG = $(LOCAL_DIR)/../work/all.log")
def site_log_and_attributes_in_the_log(pool):
    cluster = pool.submit(
        'executable = /bin/true\nlog = job.log\n+Sample = "b7"\njob_ad_information_attrs = Sample\nqueue'
    )
    pool.finish(cluster)
    return {
        "site": pool.events("all.log").removeprefix("008 "),
        "sample": 'Sample = "b7"' in pool.read("job.log"),
    }


@scenario()
def suspend_and_continue(pool):
    pool.write("job.sh", WAITS)
    cluster = pool.submit("executable = job.sh\nlog = job.log\nqueue")
    pool.until(lambda: pool.read("starts.txt"))
    pool.until(lambda: "001" in pool.events())
    pool.run("condor_suspend", cluster)
    pool.until(lambda: "010" in pool.events())
    pool.write("go", "")
    stopped = pool.steady(lambda: pool.queue("JobStatus", cluster))
    pool.run("condor_continue", cluster)
    pool.run("condor_reschedule")
    return {
        "stopped": stopped,
        "job": pool.finish(cluster, "ExitCode TotalSuspensions"),
        "events": pool.events(),
    }


@scenario("JOB_EPOCH_HISTORY = $(LOCAL_DIR)/epochs")
def past_runs_from_files(pool):
    pool.write("job.sh", EXITS)
    cluster = pool.submit(
        """
        executable = job.sh
        arguments = 1 2 0
        max_retries = 3
        request_memory = 256 * (NumJobStarts + 1)
        log = job.log
        queue
        """
    )
    pool.finish(cluster)

    def rows(*argv):
        return pool.run(*argv).stdout.splitlines()

    return {
        "epochs": rows(
            "condor_history", "-epochs", cluster, "-af", "NumShadowStarts", "ExitCode", "MemoryProvisioned"
        ),
        "log": rows("condor_history", "-userlog", "job.log", "-af", "ClusterId", "ProcId", "JobStatus"),
    }
