"""Cases in the spirit of public bug reports, each written anew."""

import getpass
import json
import os
import re
import subprocess

from acceptance.probes import MOVE, SLEEP, event, history, outcome, said, start_dag, tidy, tree
from support.jobs import EXITS, WAITS
from support.pools import HELD, RUNNING
from support.scenarios import scenario


@scenario()
def streams_and_remapped_logs(pool):
    pool.write("job.sh", "#!/bin/sh\necho out; echo err >&2\n")
    seen = {}
    remapped = 'output = o.txt\nerror = e.txt\ntransfer_output_remaps = "o.txt=logs/o.txt;e.txt=logs/e.txt"'
    for name, text in {
        "plain": remapped,
        "streamed": f"{remapped}\nstream_output = true\nstream_error = true",
        "one name": "output = logs/x.txt\nerror = other/x.txt",
        "no folder": "output = absent/o.txt",
    }.items():
        folder = name.replace(" ", "_").replace(",", "")
        for sub in ("logs", "other"):
            (pool.work / folder / sub).mkdir(parents=True)
        seen[name] = (
            folder,
            pool.submit(f"executable = @WORK@/job.sh\ninitialdir = {folder}\n{MOVE}{text}\nqueue"),
        )
    return {
        name: [
            outcome(pool, c, "JobStatus HoldReasonCode"),
            {f: pool.read(f"{folder}/{f}") for f in tree(pool, folder)},
        ]
        for name, (folder, c) in seen.items()
    }


@scenario()
def links_and_lists_of_inputs(pool):
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        find . -type f ! -name '.*' ! -name '_condor*' ! -name job.sh ! -name condor_exec.exe |
            LC_ALL=C sort
        """,
    )
    for name in ("env/lib/a.py", "real/b.py", "x y.txt", "p.txt", "q.txt", "plain/c.py"):
        pool.write(name, "1\n")
    os.symlink("../real", pool.work / "env/linked")
    os.symlink("../p.txt", pool.work / "plain/to_file")
    os.symlink("real", pool.work / "alias")
    os.mkdir(pool.work / "broken")
    os.symlink("gone", pool.work / "broken/dangling")
    lists = [
        "env",
        "plain",
        "alias",
        "alias/",
        "broken",
        "x y.txt",
        "p.txt q.txt",
        "p.txt,,q.txt,",
        '"p.txt, q.txt"',
        "*.txt",
        "./plain/",
        "plain/.",
        "real/../p.txt",
        "p.txt, p.txt",
        "job.sh",
    ]
    jobs = [
        pool.submit(f"executable = job.sh\n{MOVE}transfer_input_files = {t}\noutput = {n}.out\nqueue")
        for n, t in enumerate(lists)
    ]
    return {
        t: [outcome(pool, c, "JobStatus HoldReasonCode HoldReasonSubCode"), pool.read(f"{n}.out")]
        for n, (t, c) in enumerate(zip(lists, jobs, strict=True))
    }


@scenario()
def output_of_a_removed_job(pool):
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        trap 'echo stopped; echo 1 >partial; exit 3' TERM
        echo began
        touch @WORK@/up.$1
        while :; do sleep 0.2; done
        """,
    )
    cases = {
        "evict": "when_to_transfer_output = ON_EXIT_OR_EVICT",
        "no spool": "when_to_transfer_output = ON_EXIT_OR_EVICT\n+SpoolOnEvict = false",
        "exit": "when_to_transfer_output = ON_EXIT",
        "held, no spool": "when_to_transfer_output = ON_EXIT_OR_EVICT\n+SpoolOnEvict = false",
    }
    jobs = {}
    for n, (name, text) in enumerate(cases.items()):
        (pool.work / f"f{n}").mkdir()
        jobs[name] = pool.submit(
            f"executable = @WORK@/job.sh\narguments = {n}\ninitialdir = f{n}\noutput = o\n{MOVE}{text}\nqueue"
        )
    pool.until(lambda: len(list(pool.work.glob("up.*"))) == 4 == pool.count(RUNNING))
    for name, c in jobs.items():
        pool.run("condor_hold" if "held" in name else "condor_rm", c)
    pool.until(lambda: pool.queue("JobStatus") == ["5"] and not pool.status("Name", "JobId =!= undefined"))
    return {
        name: [outcome(pool, c, "JobStatus"), {f: pool.read(f"f{n}/{f}") for f in tree(pool, f"f{n}")}]
        for n, (name, c) in enumerate(jobs.items())
    }


@scenario()
def job_finds_out_its_cores(pool):
    pool.write(
        "job.py",
        """
        #!@PYTHON@
        import json, os, re, sys

        def ad(name):
            return dict(re.findall(r"(?m)^(\\w+) = (.*)$", open(os.environ[name]).read()))

        job, slot = ad("_CONDOR_JOB_AD"), ad("_CONDOR_MACHINE_AD")
        of_job = "CpusProvisioned MemoryProvisioned RequestCpus NumJobStarts JobStatus JobRunCount"
        of_job += " NumShadowStarts ProcId"
        present = "RemoteHost GlobalJobId JobStartDate JobCurrentStartDate ShadowBday DiskProvisioned User"
        of_slot = "Cpus Memory TotalCpus TotalSlotCpus SlotID DynamicSlot SlotType"
        json.dump({
            "env": sorted(key for key in os.environ if not re.search("ANCESTOR|STARTER_PID|LC_CTYPE", key)),
            "omp": os.environ["OMP_NUM_THREADS"],
            "job": {name: job.get(name) for name in of_job.split()},
            "job has": [name for name in present.split() if name in job],
            "slot": {name: slot.get(name) for name in of_slot.split()},
            "argv0": os.path.basename(sys.argv[0]),
            "here": sorted(os.listdir(".")),
            "nice": os.nice(0),
        }, sys.stdout)
    """,
    )
    c = pool.submit(f"executable = job.py\nrequest_cpus = 3\n{MOVE}output = o\nqueue")
    pool.finish(c)
    return json.loads(pool.read("o")[0])


@scenario()
def job_reports_through_chirp(pool):
    pool.write(
        "job.sh",
        """
        #!/bin/sh
        PATH=$PATH:/usr/bin:/bin:/usr/libexec/condor:$(dirname "$CONDOR_CONFIG")/bin
        condor_chirp set_job_attr_delayed ChirpLongCode 8021
        echo "$?"
    """,
    )
    pool.write(
        "job.sub",
        """
        executable = job.sh
        getenv = PATH, CONDOR_CONFIG
        output = o
        on_exit_hold = ChirpLongCode =?= 8021
        """
        + MOVE
        + "queue",
    )
    done = pool.run("condor_submit", "-terse", "job.sub")
    return {
        "job": outcome(pool, 1, "JobStatus ChirpLongCode"),
        "out": pool.read("o"),
        "warned": bool(done.stderr.strip()),
    }


@scenario()
def user_log_as_scripts_scrape_it(pool):
    pool.write("job.sh", EXITS)
    c = pool.submit(
        f"""
        executable = job.sh
        arguments = 4 5 0
        {MOVE}
        max_retries = 3
        on_exit_hold = ExitCode == 5
        log = job.log
        request_memory = 256
        queue
        """
    )
    pool.reach(c, HELD)
    pool.run("condor_release", c)
    pool.finish(c)

    def shape(code):
        lines = [
            line for line in event(pool, code)[0] if not line.startswith(("Cpus", "Disk", "Memory", "Condor"))
        ]
        return [[re.sub(r"(?<![(.\d])\d+(\.\d+)?", "N", line) for line in lines]]

    return {
        "events": pool.events(),
        **{code: shape(code) for code in ("000", "001", "004", "012", "013", "005", "040")},
        "wait": said(pool, "condor_wait", "job.log"),
    }


@scenario()
def attributes_on_the_command_line_and_in_a_factory(pool):
    pool.write("job.sub", "executable = /bin/true\nhold = true\nqueue")
    seen = {}
    for argv in (
        ["+Try=2"],
        ["My.Try=2"],
        ["-a", "+Try = 2"],
        ["-a", "Try = 2", "-a", "+Try = $(Try) + 1"],
        ["request_memory=1G"],
    ):
        done = pool.run("condor_submit", "-terse", *argv, "job.sub", check=False)
        seen[" ".join(argv)] = (
            "refused" if done.returncode else pool.queue("Try RequestMemory", done.stdout.split(".")[0])
        )
    c = pool.submit(
        """
        executable = /bin/true
        max_materialize = 1
        +Part = $(n)
        My.Half = $(n) / 2
        +Name = "x$(Process)"
        queue n in 4, 6, 8
        """
    )
    return seen | {"factory": pool.finish(c, "Part Half Name", 3)}


@scenario()
def reasons_given_to_removed_nodes(pool):
    pool.write("long.sub", SLEEP + "queue")
    pool.write("bad.sub", "executable = bad.sh\nqueue")
    pool.write("bad.sh", "#!/bin/sh\nsleep 3\nexit 9\n")
    pool.write("pair.sub", "executable = pair.sh\narguments = $(Process)\nqueue 2")
    pool.write("pair.sh", '#!/bin/sh\n[ "$1" = 1 ] && exec sleep 3000\nsleep 2\nexit 1\n')
    pool.write("post.sh", '#!/bin/sh\necho "$@" >>@WORK@/post.txt\n')
    seen = {}
    for name, text in {
        "abort": "JOB a long.sub\nJOB b bad.sub\nABORT-DAG-ON b 9 RETURN 1\n"
        "SCRIPT POST a post.sh abort $RETURN\n",
        "sibling": "JOB a pair.sub\n",
        "rm": "JOB a long.sub\nSCRIPT POST a post.sh rm $RETURN\n",
    }.items():
        pool.write("flow.dag", text)
        c = start_dag(pool, "-force")
        if name == "rm":
            pool.until(lambda: pool.count(RUNNING, "JobUniverse == 5"))
            pool.run("condor_rm", c)
        seen[name] = pool.finish(c, "JobStatus ExitCode DAG_Status")
        pool.until(lambda: not pool.queue("ClusterId"))
        seen[name + " reason"] = tidy(
            pool, history(pool, f"DAGManJobId == {c} && JobStatus == 3", "RemoveReason")
        )
    return seen | {"post": pool.read("post.txt")}


@scenario()
def monitors_of_a_failed_dag(pool):
    pool.write("good.sub", "executable = /bin/true\nqueue")
    pool.write("bad.sub", "executable = /bin/false\nqueue")
    pool.write("wait.sub", "executable = wait.sh\nqueue")
    pool.write("wait.sh", WAITS)
    pool.write(
        "flow.dag",
        """
        JOB a good.sub
        JOB b bad.sub
        JOB c good.sub
        JOB w wait.sub
        PARENT a CHILD b
        PARENT b CHILD c
        RETRY b 1
        NODE_STATUS_FILE state 1 ALWAYS-UPDATE
        """,
    )
    c = start_dag(pool)
    pool.until(lambda: len(history(pool, 'DAGNodeName == "b"', "ProcId")) == 2)

    def tables():
        lines = pool.read("flow.dag.dagman.out")
        return [tidy(pool, line) for line in lines if re.search(r"\d\d:\d\d( +\d+){7,}$", line)]

    pool.until(lambda: any(table.endswith(" 1 1") for table in tables()))
    seen = {
        "table while running": pool.steady(tables)[-1:],
        "held line while running": any(
            "job proc(s) currently held" in r for r in pool.read("flow.dag.dagman.out")
        ),
    }
    pool.write("go", "")
    seen["dag"] = pool.finish(
        c,
        "ExitCode DAG_Status DAG_NodesTotal DAG_NodesDone DAG_NodesFailed "
        "DAG_NodesFutile DAG_NodesUnready DAG_JobsSubmitted DAG_JobsCompleted",
    )
    out = "\n".join(pool.read("flow.dag.dagman.out"))
    seen |= {"last table": tables()[-1:], "dated": bool(re.match(r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d ", out))}
    seen |= {
        line: line in out
        for line in (
            "EXITING WITH STATUS 1",
            "(condor_DAGMAN)",
            "DAG status: 2 (DAG_STATUS_NODE_FAILED)",
            "Of 4 nodes total",
        )
    }
    return seen | {"node states": re.findall(r"NodeStatus = (\d)", "\n".join(pool.read("state")))}


@scenario("NUM_CPUS = 12")
def plus_attributes_that_htcondor_acts_on(pool):
    pool.write("job.sh", '#!/bin/sh\necho main >>"@WORK@/$1.txt"\n')
    cases = {
        "deferral": "+DeferralTime = time() - 1000\n+DeferralWindow = 0\n",
        "timer": "+TimerRemove = 1\nrequirements = false\n",
        "adinfo": '+JobAdInformationAttrs = "ProcId"\n',
    }
    seen = {}
    for name, text in cases.items():
        pool.write("job.sub", f"executable = job.sh\narguments = {name}\nlog = {name}.log\n{text}queue")
        done = pool.run("condor_submit", "-terse", "job.sub")
        seen[name] = [int(done.stdout.split(".")[0]), bool(done.stderr.strip())]
    pool.finish(seen["adinfo"][0])
    pool.steady(lambda: pool.queue("JobStatus"))
    return {
        name: {
            "job": pool.queue("JobStatus HoldReasonCode", c) or pool.finish(c, "JobStatus HoldReasonCode"),
            "ran": pool.read(f"{name}.txt"),
            "028": "028" in pool.events(f"{name}.log"),
            "warned": warned,
        }
        for name, (c, warned) in seen.items()
    }


@scenario()
def acting_on_jobs_in_an_empty_queue(pool):
    seen = {}
    for argv in (
        ["condor_rm", "-all"],
        ["condor_rm", getpass.getuser()],
        ["condor_rm", "5"],
        ["condor_rm", "5.0"],
        ["condor_rm", "-constraint", "JobStatus == 5"],
        ["condor_release", "-all"],
        ["condor_hold", "-all"],
        ["condor_vacate_job", "-all"],
        ["condor_qedit", "-constraint", "true", "A=1"],
    ):
        seen[tidy(pool, " ".join(argv))] = pool.run(*argv, check=False).returncode
    return seen


@scenario()
def nodes_log_tells_how_scripts_ended(pool):
    pool.write("a.sub", "executable = /bin/true\nqueue")
    pool.write(
        "flow.dag",
        """
        JOB a a.sub
        SCRIPT POST a /bin/false
        JOB b a.sub
        SCRIPT PRE b /bin/false
        PRE_SKIP b 1
        JOB c a.sub NOOP
        """,
    )
    seen = {"dag": pool.finish(start_dag(pool), "ExitCode")}
    return seen | {
        "events": sorted(pool.events("flow.dag.nodes.log").split()),
        "016": [b[1:] for b in event(pool, "016", "flow.dag.nodes.log")],
    }


@scenario("SCHEDD_CLASSAD_USER_MAP_NAMES = Teams\nCLASSAD_USER_MAPFILE_Teams = $(LOCAL_DIR)/no_such_map")
def site_config_names_a_map_that_is_not_here(pool):
    return {"job": pool.finish(pool.submit("executable = /bin/true\nqueue"))}


@scenario("SYSTEM_PERIODIC_HOLD = $(JobStatus != 3) && (RequestCpus > 64)")
def site_config_has_a_malformed_rule(pool):
    return {"job": pool.finish(pool.submit("executable = /bin/true\nqueue"))}


@scenario()
def getenv_passes_only_what_the_shell_had(pool):
    shell = {
        "PATH": f"{pool.folder.config.parent / 'bin'}:/usr/bin:/bin",
        "CONDOR_CONFIG": pool.env["CONDOR_CONFIG"],
    }
    pool.write("job.sub", "executable = /usr/bin/env\ngetenv = true\noutput = o\nqueue")
    subprocess.run(["condor_submit", "job.sub"], cwd=pool.work, env=shell, check=True)
    pool.finish(1)
    return {
        "extra": sorted(r for r in pool.read("o") if r.startswith(("GRPC", "LC_", "PYTHONPATH", "CONDORLET")))
    }
