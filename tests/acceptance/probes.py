"""Ways to look at a pool that several groups of scenarios share."""

import getpass
import re

SLEEP = "executable = /bin/sleep\narguments = 3000\n"
MOVE = "should_transfer_files = YES\n"


def tidy(pool, text):
    """Text without this run's folder, user, dates and addresses."""
    if text is None:
        return None
    if isinstance(text, list):
        return [tidy(pool, line) for line in text]
    text = text.replace(str(pool.work), "WORK").replace(str(pool.work.parent), "ROOT")
    text = re.sub(rf"\b{re.escape(getpass.getuser())}(@\w+)?\b", "USER", text)
    text = re.sub(r"<[\d.]+:\d+[^>]*>", "<ADDR>", text)
    text = re.sub(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\dZ?|\d+/\d+(/\d+)? \d\d:\d\d(:\d\d)?", "DATE", text)
    text = re.sub(r"(slot1_\d+@node\d)(\.test)?", "SLOT", text)
    return re.sub(r"[ \t]+", " ", text).strip()


def said(pool, *argv, stdin=""):
    done = pool.run(*argv, check=False, stdin=stdin)
    return [
        done.returncode,
        [x for x in tidy(pool, done.stdout.splitlines()) if x],
        bool(done.stderr.strip()),
    ]


def tree(pool, folder="."):
    base = pool.work / folder
    return sorted(str(p.relative_to(base)) for p in base.rglob("*") if p.is_file() and p.name != "job.sub")


def outcome(pool, cluster, attrs, jobs=1):
    """The cluster's rows once every job is held or gone."""
    pool.until(lambda: set(pool.queue("JobStatus", cluster)) <= {"5"})
    return pool.queue(attrs, cluster) or pool.finish(cluster, attrs, jobs)


def start_dag(pool, *flags):
    out = pool.run("condor_submit_dag", *flags, "flow.dag").stdout
    return int(out.split("submitted to cluster ")[1].split(".")[0])


def event(pool, code, log="job.log"):
    blocks = "\n".join(pool.read(log)).split("\n...")
    return [tidy(pool, b.strip().splitlines()) for b in blocks if b.strip().startswith(code)]


def history(pool, where, attrs):
    return sorted(pool.run("condor_history", "-constraint", where, "-af", *attrs.split()).stdout.splitlines())
