"""What happens to a job when it exits, overruns or is held; and its files."""

from support.jobs import EXITS, USES_MEMORY, WAITS
from support.pools import HELD, RUNNING
from support.scenarios import scenario

# These were recorded with no cgroups, so they use the startd's policy (code 21) in place of the limit (34).
HOLD_ON_OVERUSE = "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Hold_If_Memory_Exceeded"


@scenario(HOLD_ON_OVERUSE)
def memory_overuse_holds(pool):
    pool.write("job.py", USES_MEMORY)
    cluster = pool.submit("executable = job.py\narguments = 300\nrequest_memory = 128\nlog = job.log\nqueue")
    pool.until(lambda: "012" in pool.events())
    return {
        "job": pool.reach(
            cluster, HELD, "HoldReasonCode HoldReasonSubCode NumHolds NumJobStarts MemoryUsage>128"
        ),
        "last event": pool.events().split()[-1],
    }


@scenario(HOLD_ON_OVERUSE)
def release_with_more_memory(pool):
    pool.write("job.py", USES_MEMORY)
    cluster = pool.submit("""
        executable = job.py
        arguments = 300
        request_memory = 128 * pow(2, NumJobStarts)
        periodic_release = HoldReasonCode == 21 && NumJobStarts < 5
        queue
    """)
    return {
        "job": pool.finish(
            cluster, "JobStatus ExitCode NumJobStarts NumHolds MemoryProvisioned LastHoldReasonCode"
        )
    }


@scenario(HOLD_ON_OVERUSE)
def request_follows_measured_usage(pool):
    pool.write("job.py", USES_MEMORY)
    cluster = pool.submit("""
        executable = job.py
        arguments = 300
        request_memory = ifThenElse(MemoryUsage =!= undefined, max({128, MemoryUsage * 3 / 2}), 128)
        periodic_release = HoldReasonCode == 21
        queue
    """)
    return {"job": pool.finish(cluster, "ExitCode NumJobStarts>1 MemoryProvisioned>=384")}


@scenario()
def retry_until_and_success_code(pool):
    pool.write("job.sh", EXITS)
    seen = {}
    for name, lines in {
        "futile code stops": "arguments = 1 42 0\nmax_retries = 5\nretry_until = 42",
        "expression stops": "arguments = 1 2 9 0\nmax_retries = 5\nretry_until = ExitCode > 5",
        "other success code": "arguments = 0 7 0\nmax_retries = 5\nsuccess_exit_code = 7",
        "on_exit_remove": "arguments = 4 4 5 0\non_exit_remove = ExitCode != 4",
    }.items():
        (pool.work / "tries.txt").unlink(missing_ok=True)
        seen[name] = pool.finish(
            pool.submit(f"executable = job.sh\n{lines}\nqueue"), "JobStatus ExitCode NumJobStarts"
        )
    return seen


@scenario()
def backoff_release(pool):
    pool.write("job.sh", EXITS)
    cluster = pool.submit("""
        executable = job.sh
        arguments = 1 1 0
        on_exit_hold = ExitCode != 0
        on_exit_hold_reason = strcat("exit code ", ExitCode)
        on_exit_hold_subcode = 7
        periodic_release = NumJobStarts < 5 && time() - EnteredCurrentStatus > 3 * NumJobStarts
        log = job.log
        queue
    """)
    return {
        "job": pool.finish(
            cluster,
            "ExitCode NumJobStarts NumHolds LastHoldReasonCode LastHoldReasonSubCode "
            "LastHoldReason CompletionDate-QDate>=9 NumHoldsByReason.JobPolicy",
        ),
        "events": pool.events(),
    }


@scenario()
def killed_by_a_signal(pool):
    pool.write("job.sh", "#!/bin/sh\nkill -9 $$\n")
    cluster = pool.submit("executable = job.sh\nmax_retries = 1\nlog = job.log\nqueue")
    return {
        "job": pool.finish(cluster, "JobStatus ExitBySignal ExitSignal ExitCode NumJobStarts"),
        "events": pool.events(),
    }


@scenario()
def periodic_hold_then_remove(pool):
    cluster = pool.submit("""
        executable = /bin/sleep
        arguments = 600
        periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 2
        periodic_hold_reason = "ran too long"
        periodic_hold_subcode = 42
        periodic_remove = JobStatus == 5 && time() - EnteredCurrentStatus > 4
        log = job.log
        queue
    """)
    return {
        "held": pool.reach(cluster, HELD, "HoldReasonCode HoldReasonSubCode HoldReason"),
        "job": pool.finish(cluster, "JobStatus NumJobStarts"),
        "last events": pool.events().split()[-2:],
    }


@scenario()
def allowed_durations(pool):
    def limit(line):
        return pool.submit(
            f"executable = /bin/sleep\narguments = 600\nshould_transfer_files = YES\n{line}\nqueue"
        )

    execute, job = limit("allowed_execute_duration = 2"), limit("allowed_job_duration = 2")
    return {
        "execute": pool.reach(execute, HELD, "HoldReasonCode"),
        "job": pool.reach(job, HELD, "HoldReasonCode"),
    }


@scenario("""
    SYSTEM_PERIODIC_HOLD = JobStatus == 1 && NumJobStarts >= 2
    SYSTEM_PERIODIC_HOLD_REASON = strcat("started ", NumJobStarts, " times")
    SYSTEM_PERIODIC_HOLD_SUBCODE = 9
    JOB_TRANSFORM_NAMES = Site
    JOB_TRANSFORM_Site @=end
        REQUIREMENTS RequestMemory < 512
        COPY RequestMemory OriginalMemory
        SET RequestMemory 512
        DEFAULT Project "none"
    @end
    SUBMIT_REQUIREMENT_NAMES = NotHuge
    SUBMIT_REQUIREMENT_NotHuge = RequestMemory <= 8192
    SUBMIT_REQUIREMENT_NotHuge_REASON = "at most 8 GB here"
""")
def site_policy(pool):
    cluster = pool.submit("""
        executable = /bin/false
        request_memory = 100
        requirements = NumJobStarts < 2
        max_retries = 9
        queue
    """)
    pool.write("huge.sub", "executable = /bin/true\nrequest_memory = 9G\nqueue")
    huge = pool.run("condor_submit", "huge.sub", check=False)
    return {
        "job": pool.reach(
            cluster, HELD, "HoldReasonCode HoldReasonSubCode HoldReason OriginalMemory RequestMemory Project"
        ),
        "huge refused": [huge.returncode, "at most 8 GB here" in huge.stderr],
        "jobs": len(pool.queue("ProcId")),
    }


@scenario(nodes=3)
def retry_avoids_earlier_machines(pool):
    pool.write(
        "job.sh",
        "#!/bin/sh\nsed -n 's/^Machine = //p' \"$_CONDOR_MACHINE_AD\" >>@WORK@/machines.txt\nexit 1\n",
    )
    cluster = pool.submit("""
        executable = job.sh
        max_retries = 2
        job_machine_attrs = Machine
        job_machine_attrs_history_length = 3
        requirements = TARGET.Machine =!= MachineAttrMachine1 && TARGET.Machine =!= MachineAttrMachine2
        queue
    """)
    return {"job": pool.finish(cluster, "NumJobStarts"), "machines": len(set(pool.read("machines.txt")))}


@scenario()
def hold_edit_release_vacate(pool):
    pool.write("job.sh", WAITS)
    cluster = pool.submit("executable = job.sh\nrequest_memory = 256\nlog = job.log\nqueue")
    pool.until(lambda: pool.read("starts.txt"))
    said = pool.run("condor_hold", f"{cluster}.0").stdout
    held = pool.reach(cluster, HELD, "HoldReasonCode")
    pool.until(lambda: "012" in pool.events())
    said += pool.run("condor_qedit", f"{cluster}.0", "RequestMemory", "1024").stdout
    said += pool.run("condor_release", cluster).stdout
    pool.until(lambda: len(pool.read("starts.txt")) == 2)
    pool.reach(cluster, RUNNING)
    said += pool.run("condor_vacate_job", f"{cluster}.0").stdout
    pool.until(lambda: len(pool.read("starts.txt")) == 3)
    pool.write("go", "")
    return {
        "said": said.splitlines(),
        "held": held,
        "job": pool.finish(cluster, "ExitCode NumJobStarts MemoryProvisioned"),
        "events": pool.events(),
    }


@scenario()
def files_go_in_and_come_back(pool):
    pool.write("data/a.txt", "a\n")
    pool.write("flat/b.txt", "b\n")
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        [ "$PWD" = "$_CONDOR_SCRATCH_DIR" ] || exit 9
        cat data/a.txt b.txt >joined.txt
        mkdir results; echo r >results/r.txt
        echo junk >junk.txt
    """,
    )
    (pool.work / "kept").mkdir()
    listed = pool.submit("""
        executable = job.sh
        should_transfer_files = YES
        transfer_input_files = data, flat/
        transfer_output_files = joined.txt, results
        transfer_output_remaps = "joined.txt = kept/$(Process).txt"
        queue
    """)
    seen = {"listed": pool.finish(listed, "ExitCode")}
    seen["files"] = [pool.read(name) for name in ("kept/0.txt", "results/r.txt", "joined.txt", "junk.txt")]
    default = pool.submit(
        "executable = job.sh\nshould_transfer_files = YES\ntransfer_input_files = data, flat/\nqueue"
    )
    seen["default"] = pool.finish(default, "ExitCode") + [
        pool.read(n) for n in ("joined.txt", "junk.txt", "b.txt")
    ]
    return seen


@scenario()
def broken_jobs_are_held_with_the_right_code(pool):
    pool.write("bad.sh", "#!/no/such/interpreter\n")
    pool.write("gone.txt", "")
    common = "should_transfer_files = YES\nqueue"
    no_input = pool.submit(f"executable = /bin/true\ntransfer_input_files = gone.txt\nhold = true\n{common}")
    (pool.work / "gone.txt").unlink()
    pool.run("condor_release", no_input)
    no_output = pool.submit(f"executable = /bin/true\ntransfer_output_files = never.txt\n{common}")
    no_exec = pool.submit(f"executable = bad.sh\n{common}")
    pool.write("job.sub", "executable = missing.sh\nqueue")
    return {
        "no output": pool.reach(no_output, HELD, "HoldReasonCode HoldReasonSubCode NumJobStarts"),
        "no input": pool.reach(no_input, HELD, "HoldReasonCode HoldReasonSubCode NumJobStarts"),
        "no interpreter": pool.reach(no_exec, HELD, "HoldReasonCode HoldReasonSubCode"),
        "no executable": pool.run("condor_submit", "job.sub", check=False).returncode,
    }


@scenario()
def self_checkpointing(pool):
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        step=$(($(cat state 2>/dev/null || echo 0) + 1))
        echo $step >state
        echo $step >>@WORK@/steps.txt
        [ $step -eq 3 ] && { until [ -e @WORK@/go ]; do sleep 0.2; done; exit 0; }
        exit 85
    """,
    )
    cluster = pool.submit("""
        executable = job.sh
        checkpoint_exit_code = 85
        transfer_checkpoint_files = state
        should_transfer_files = YES
        queue
    """)
    pool.until(lambda: len(pool.read("steps.txt") or []) == 3)
    pool.run("condor_vacate_job", cluster)
    pool.until(lambda: len(pool.read("steps.txt")) == 4)
    pool.write("go", "")
    return {"job": pool.finish(cluster, "ExitCode"), "steps": pool.read("steps.txt")}
