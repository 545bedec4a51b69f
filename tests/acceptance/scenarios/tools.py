"""Command output that other programs parse."""

import json
import re

from support.jobs import WAITS
from support.pools import RUNNING
from support.scenarios import scenario


@scenario()
def queue_formats(pool):
    pool.write(
        "job.sub",
        """
        executable = /bin/sleep
        arguments = 5
        batch_name = sweep
        +Label = "a b"
        request_memory = 100 * 2
        hold = true
        queue 2
    """,
    )

    def out(*flags):
        return pool.run("condor_q", *flags).stdout.splitlines()

    terse = pool.run("condor_submit", "--terse", "job.sub")
    table = out("-nobatch")
    header = next(n for n, line in enumerate(table) if line.startswith(" ID "))
    rows = [line.split() for line in table[header + 1 : header + 3]]
    return {
        "terse": [terse.stdout, terse.stderr],
        "nobatch": [
            table[header].split(),
            [[row[0], *row[5:7], *row[8:]] for row in rows],
            table[header + 3],
        ],
        "batch header": next(line.split() for line in out() if line.startswith("OWNER")),
        "totals": [line.strip() for line in out() if line.startswith("Total for query")],
        "af:jr": out("1.0", "1.1", "-af:jr", "JobStatus"),
        "af:lng": out("1.1", "-af:lng", "ProcId", "Label", "ExitCode"),
        "af:h": [line.split() for line in out("-af:h", "ProcId", "JobBatchName")],
        "af:,V": out("1.0", "-af:,V", "Label", "RequestMemory"),
        "af:r": out("1.0", "-af:r", "RequestMemory"),
        "format": out("-format", "%d:", "ProcId", "-format", "%s\\n", "Label"),
        "json": json.loads("".join(out("1.0", "-json", "-attributes", "Label,ProcId,RequestMemory"))),
        "long": [line for line in out("1.0", "-long") if re.match(r"(Label|JobStatus|Args|Cmd) =", line)],
        "unknown job": out("7.0", "-af", "JobStatus"),
    }


@scenario("MACHINE_RESOURCE_GPUs = CUDA0, CUDA1", nodes=2)
def status_and_history_formats(pool):
    pool.write("job.sh", '#!/bin/sh\necho "$_CONDOR_AssignedGPUs"\nexit "$1"\n')
    table = pool.run("condor_status").stdout.splitlines()
    cluster = pool.submit(
        "executable = job.sh\narguments = $(Process)\nrequest_gpus = 2\noutput = out.$(Process)\nqueue 3"
    )
    pool.finish(cluster, jobs=3)

    def history(*flags):
        return pool.run("condor_history", *flags).stdout.splitlines()

    return {
        "header": table[0].split(),
        "row": table[2].split()[1:5],
        "gpus": pool.read("out.0"),
        "constraint": sorted(history("-constraint", "ExitCode > 0", "-af", "ProcId", "ExitCode")),
        "limit": len(history("-limit", 2, "-af", "ProcId")),
        "one job": history(f"{cluster}.1", "-af:lng", "ProcId", "JobStatus", "ExitCode"),
    }


@scenario()
def leave_in_queue_until_removed(pool):
    cluster = pool.submit(
        "executable = /bin/true\nleave_in_queue = TRUE\nrequirements =\n+ProjectName =\nqueue"
    )
    done = pool.reach(cluster, 4, "JobStatus ExitCode")
    pool.run("condor_rm", f"{cluster}.0")
    removed = pool.reach(cluster, 3)
    pool.run("condor_rm", "-forcex", f"{cluster}.0")
    pool.until(lambda: not pool.queue("ProcId"))
    return {"done": done, "removed": removed}


@scenario()
def submit_flags_and_several_queue_statements(pool):
    pool.write("common.inc", "executable = /bin/echo\nhold = true\n")
    pool.env["FROM_SHELL"] = "shell"
    cluster = pool.submit(
        """
        include : common.inc
        if defined extra
            word = $(extra)
        else
            word = none
        endif
        arguments = $(word) $ENV(FROM_SHELL)
        queue
        request_cpus = 2
        queue 2
    """,
        "extra=given",
        "-append",
        "+Added = 1",
        "-batch-name",
        "b",
    )
    piped = pool.run("condor_submit", "-terse", "-queue", 2, stdin="executable = /bin/true\nhold = true\n")
    return {"jobs": pool.queue("ProcId Args RequestCpus Added JobBatchName", cluster), "piped": piped.stdout}


@scenario("""
    Base = 10
    Base = $(Base)0
    Sum = $(Base) + $(Missing:5)
    if defined Base
        Branch = yes
    else
        Branch = no
    endif
    Whole = $INT(Sum)
    Long = one \\
      two
""")
def config_macros(pool):
    def value(name):
        done = pool.run("condor_config_val", name, check=False)
        return [done.returncode, done.stdout.strip()]

    return {name: value(name) for name in ("base", "Sum", "Branch", "Whole", "Long", "Nothing")}


@scenario()
def drain_evicts_until_cancelled(pool):
    pool.write("job.sh", WAITS)
    first = pool.submit("executable = job.sh\nqueue")
    pool.reach(first, RUNNING)
    pool.until(lambda: pool.read("starts.txt"))
    (machine,) = set(pool.status("Machine"))
    pool.run("condor_drain", "-graceful", machine)
    pool.until(lambda: pool.count(RUNNING) == 0)
    pool.write("go", "")
    drained = pool.steady(lambda: pool.queue("JobStatus NumJobStarts", first))
    pool.run("condor_drain", "-cancel", machine)
    return {"drained": drained, "job": pool.finish(first, "ExitCode NumJobStarts")}
