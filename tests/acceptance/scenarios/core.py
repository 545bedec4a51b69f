"""Submit, match, carve a slot, run, retry with a larger request."""

from support.jobs import EXITS, NEEDS_MEMORY, WAITS
from support.pools import IDLE, RUNNING
from support.scenarios import scenario


@scenario()
def hello(pool):
    pool.write(
        "hello.sh",
        """
        #!/bin/sh
        for word in "$@"; do echo "[$word]"; done
        echo "$GREETING|$OMP_NUM_THREADS"
        cat
        echo oops >&2
        exit 3
    """,
    )
    pool.write("in.txt", "from stdin\n")
    pool.write(
        "job.sub",
        """
        executable = hello.sh
        arguments = "one 'two words' ""quoted"" $(Process)"
        environment = "GREETING='hello there'"
        input = in.txt
        output = out.$(Cluster).$(Process)
        error = err.$(Process)
        log = job.log
        request_cpus = 2
        queue
    """,
    )
    said = pool.run("condor_submit", "job.sub").stdout.splitlines()
    waited = pool.run("condor_wait", "job.log").stdout.splitlines()
    return {
        "said": said,
        "waited": waited,
        "out": pool.read("out.1.0"),
        "err": pool.read("err.0"),
        "job": pool.finish(1, "JobStatus ExitCode ExitBySignal NumJobStarts JobUniverse"),
        "events": pool.events(),
    }


@scenario()
def memory_grows_on_restart(pool):
    pool.write("job.sh", NEEDS_MEMORY)
    cluster = pool.submit("""
        executable = job.sh
        arguments = 8192
        request_memory = ifThenElse(isUndefined(NumJobStarts) || NumJobStarts == 0, 2048, 8192)
        max_retries = 3
        log = job.log
        queue
    """)
    return {
        "job": pool.finish(cluster, "JobStatus ExitCode NumJobStarts MemoryProvisioned"),
        "tries": pool.read("tries.txt"),
        "events": pool.events(),
    }


@scenario()
def memory_grows_in_three_steps(pool):
    pool.write("job.sh", NEEDS_MEMORY)
    cluster = pool.submit("""
        executable = job.sh
        arguments = 16384
        request_memory = ((NumJobStarts?:0) == 0) \\
        \t? 2048 \\
        \t: (NumJobStarts == 1 \\
        \t\t? 8192 \\
        \t\t: 16384)
        max_retries = 5
        queue
    """)
    return {"job": pool.finish(cluster, "ExitCode NumJobStarts"), "tries": pool.read("tries.txt")}


@scenario("node1.MEMORY = 4096", nodes=2)
def retry_moves_to_the_node_that_fits(pool):
    pool.write("job.sh", NEEDS_MEMORY)
    cluster = pool.submit("""
        executable = job.sh
        arguments = 8192
        request_memory = ifThenElse(NumJobStarts =?= 0, 2048, 8192)
        requirements = NumJobStarts > 0 || TARGET.TotalMemory == 4096
        max_retries = 1
        queue
    """)
    (host,) = pool.finish(cluster, "LastRemoteHost")
    return {"tries": pool.read("tries.txt"), "last node": host.split("@")[1].split(".")[0]}


@scenario("MEMORY = 4096")
def retry_outgrows_the_pool(pool):
    pool.write("job.sh", NEEDS_MEMORY)
    cluster = pool.submit("""
        executable = job.sh
        arguments = 8192
        request_memory = ifThenElse(NumJobStarts == 0, 2048, 8192)
        max_retries = 3
        queue
    """)
    pool.until(lambda: pool.read("tries.txt"))
    return {
        "job": pool.steady(lambda: pool.queue("JobStatus NumJobStarts RequestMemory", cluster)),
        "tries": pool.read("tries.txt"),
    }


@scenario()
def submit_conditional_cannot_see_job_attributes(pool):
    pool.write(
        "job.sub",
        """
        executable = /bin/true
        if NumJobStarts == 0
           request_memory = 2GB
        else
           request_memory = 8GB
        endif
        queue
    """,
    )
    return {
        "refused": pool.run("condor_submit", "job.sub", check=False).returncode != 0,
        "queue": pool.queue("ProcId"),
    }


@scenario()
def retries_run_out(pool):
    pool.write("job.sh", EXITS)
    cluster = pool.submit("executable = job.sh\narguments = 1 2 3 0\nmax_retries = 2\nlog = job.log\nqueue")
    return {
        "job": pool.finish(cluster, "JobStatus ExitCode NumJobStarts NumJobCompletions"),
        "tries": pool.read("tries.txt"),
        "events": pool.events(),
    }


@scenario("""
    MACHINE_RESOURCE_affinity = 1,2,3,4
    NUM_CPUS = 8
    NUM_SLOTS_TYPE_1 = 1
    SLOT_TYPE_1 @=slot
        cpus=6
        # three quarters of the affinity values
        affinity=75%
        ram=90%
        swap=100%
        disk=50%
    @slot
    SLOT_TYPE_1_PARTITIONABLE = true
    NUM_SLOTS_TYPE_2 = 1
    SLOT_TYPE_2 @=slot
        cpus=2
        affinity=25%
        ram=10%
        swap=0%
        disk=50%
    @slot
    SLOT_TYPE_2_PARTITIONABLE = true
""")
def named_custom_resource(pool):
    pool.until(lambda: len(pool.status("Name")) == 2)
    before = pool.status("TotalSlotAffinity AssignedAffinity Cpus Memory")
    pool.write("job.sh", '#!/bin/sh\necho "$_CONDOR_Assignedaffinity" >>@WORK@/got.txt\nexec sleep 3000\n')
    pool.submit("""
        executable = job.sh
        request_disk = 10M
        request_cpus = 1
        request_affinity = 1
        requirements = stringListMember("4", Target.AssignedAffinity)
        queue 2
    """)
    pool.until(lambda: pool.read("got.txt"))
    return {
        "slots": before,
        "jobs": pool.steady(lambda: pool.queue("JobStatus")),
        "env": pool.read("got.txt"),
        "dynamic": pool.status("SlotID Affinity AssignedAffinity", "DynamicSlot =?= true"),
    }


@scenario("MACHINE_RESOURCE_licenses = 3")
def slots_are_carved_and_given_back(pool):
    def slots():
        return pool.status("SlotType Cpus Memory Licenses")

    pool.write("job.sh", WAITS)
    cluster = pool.submit("executable = job.sh\nrequest_memory = 1000\nrequest_licenses = 1\nqueue 4")
    pool.until(lambda: pool.count(RUNNING) == 3)
    busy, idle = pool.steady(slots), pool.count(IDLE)
    pool.write("go", "")
    pool.finish(cluster, jobs=4)
    pool.until(lambda: len(slots()) == 1)
    return {"busy": busy, "idle": idle, "after": pool.steady(slots)}


@scenario(
    'NUM_SLOTS = 2\nIDX23 = "/data/index"\nSLOT2_STARTD_ATTRS = IDX23\n'
    "SLOT_TYPE_1 = cpus=1,memory=25%\nNUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1_PARTITIONABLE = false"
)
def slot_attribute_reaches_the_arguments(pool):
    cluster = pool.submit("""
        executable = /bin/echo
        arguments = --file $$(IDX23) $$(Missing:fallback) $$([TARGET.Memory / 2])
        requirements = IDX23 =!= undefined
        output = out.txt
        queue
    """)
    (host,) = pool.finish(cluster, "LastRemoteHost")
    return {
        "slot": host.split("@")[0],
        "out": pool.read("out.txt"),
        "slots": pool.status("SlotID SlotType Cpus Memory IDX23"),
    }


@scenario()
def queue_statement_forms(pool):
    pool.write("items.csv", "a.dat, 1 2\nb.dat, 3\n")
    for name in ("x1.in", "x2.in", "y.txt"):
        pool.write(name, "")
    forms = {
        "count": "arguments = $(Process)\nqueue 3",
        "in": "arguments = $(word) $(Step) $(ItemIndex)\nqueue 2 word in (red, green)",
        "from file": "arguments = $(file):$(rest)\nqueue file,rest from items.csv",
        "from lines": "arguments = $(a)-$(b)\nqueue a, b from (\n  1 one\n  # skipped\n  2 two\n)",
        "matching": "arguments = $Fn(Item) $Fx(Item)\nqueue matching files *.in",
        "slice": "arguments = $(n)\nqueue n in [1:4:2] (0 1 2 3 4)",
        "functions": "next = $(Process) + 1\n"
        "arguments = $INT(next,%03d) $CHOICE(Process,a,b) $(none:d)\nqueue 2",
    }
    return {
        name: pool.queue("Args", pool.submit(f"executable = /bin/true\nhold = true\n{text}"))
        for name, text in forms.items()
    }


@scenario()
def units_and_custom_attributes(pool):
    def attrs(line, names):
        return pool.queue(names, pool.submit(f"executable = /bin/true\nhold = true\n{line}\nqueue"))

    tokens = (
        "request_gpus = 9\nMY.Tokens = (RequestGpus?:0) <= 2 ? (RequestGpus?:0) \\\n"
        " : (RequestGpus <= 4 ? 3 : (RequestGpus <= 8 ? 4 : (5 + int((RequestGpus - 1) / 16))))"
    )
    return {
        "memory": [
            attrs(f"request_memory = {q}", "RequestMemory") for q in ("4GB", "4G", "1.5 g", "300", "2000K")
        ],
        "disk": [attrs(f"request_disk = {q}", "RequestDisk") for q in ("10M", "1GB", "500")],
        "custom": attrs('+Tier = 10\nMY.Project = "x y"\n+Twice = Tier * 2', "Tier Project Twice"),
        "tokens": attrs(tokens, "Tokens"),
        "held": attrs("", "JobStatus HoldReasonCode"),
    }


@scenario()
def windows_saved_submit_file(pool):
    lines = [
        "# saved on Windows",
        "Executable\t= /bin/echo",
        "ARGUMENTS=a  b ",
        "",
        "Output = out.txt",
        "Request_Memory = 1 GB",
        "Universe = Vanilla",
        "Queue",
    ]
    cluster = pool.submit("\r\n".join(lines))
    return {"job": pool.finish(cluster, "ExitCode RequestMemory"), "out": pool.read("out.txt")}


@scenario()
def remove_kills_the_whole_job(pool):
    pool.write("job.sh", "#!/bin/sh\n(while :; do echo x >>@WORK@/beats.txt; sleep 0.2; done) &\nwait\n")
    cluster = pool.submit("executable = job.sh\nlog = job.log\nqueue")
    pool.until(lambda: pool.read("beats.txt"))
    said = pool.run("condor_rm", cluster).stdout.splitlines()
    job = pool.finish(cluster)
    pool.steady(lambda: len(pool.read("beats.txt")))
    return {"said": said, "job": job, "events": pool.events()}
