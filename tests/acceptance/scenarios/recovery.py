"""A daemon is killed with SIGKILL and comes back by itself."""

from support.jobs import WAITS
from support.pools import RUNNING
from support.scenarios import scenario


@scenario()
def schedd_crash_keeps_the_running_job(pool):
    pool.write("job.sh", WAITS)
    cluster = pool.submit(
        "executable = job.sh\noutput = out.txt\nlog = job.log\nshould_transfer_files = YES\nqueue"
    )
    pool.until(lambda: "001" in pool.events())
    pool.until(lambda: pool.queue("NumJobStarts", cluster) == ["1"])
    # A submit also syncs NumJobStarts, which HTCondor writes lazily and can otherwise lose.
    held = pool.submit("executable = /bin/true\nhold = true\nqueue 50")
    pool.crash("schedd")
    pool.until(lambda: "023" in pool.events())
    pool.write("go", "")
    return {
        "job": pool.finish(cluster, "ExitCode NumJobStarts"),
        "starts": pool.read("starts.txt"),
        "out": pool.read("out.txt"),
        "held": len(pool.queue("ProcId", held)),
        "events": pool.events(),
        "next cluster": pool.submit("executable = /bin/true\nqueue") > held,
    }


@scenario()
def startd_crash_reruns_with_more_memory(pool):
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        memory=$(sed -n 's/^Memory = //p' "$_CONDOR_MACHINE_AD")
        echo "$memory" >>@WORK@/tries.txt
        [ "$memory" -ge 8192 ] || while :; do echo x >>@WORK@/beats.txt; sleep 0.2; done
    """,
    )
    cluster = pool.submit("""
        executable = job.sh
        request_memory = ifThenElse(NumJobStarts == 0, 2048, 8192)
        job_lease_duration = 20
        queue
    """)
    pool.until(lambda: pool.queue("NumJobStarts", cluster) == ["1"] and pool.read("beats.txt"))
    pool.crash("node1")
    job = pool.finish(cluster, "ExitCode NumJobStarts")
    pool.steady(lambda: len(pool.read("beats.txt")))  # the first run left no process behind
    return {"job": job, "tries": pool.read("tries.txt")}


@scenario()
def central_manager_crash(pool):
    pool.write("job.sh", WAITS)
    first = pool.submit("executable = job.sh\nqueue")
    pool.reach(first, RUNNING)
    pool.crash("collector")
    pool.crash("negotiator")
    second = pool.submit("executable = /bin/true\nrequest_memory = 4096\nqueue")
    seen = {"second": pool.finish(second, "ExitCode")}
    pool.write("go", "")
    return seen | {"first": pool.finish(first, "ExitCode NumJobStarts")}
