"""The submit files in tests/lang/submit/cases.txt, and the ads that HTCondor makes of them.

To record the ads again, give this module a real condor_submit; it needs no pool:

    python tests/support/submit_cases.py /usr/bin/condor_submit
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = Path(__file__).parents[1] / "lang" / "submit" / "cases.txt"
RECORDING = CASES.with_name("htcondor_ads.json")
CONFIG = "FILESYSTEM_DOMAIN = here\nUID_DOMAIN = here\nARCH = X86_64\n"
ENVIRON = {"PATH": "/usr/bin:/bin", "FOO": "a b", "FOOD": "it's", "BAR": "x"}
OWNER = "tester"
# These differ from run to run, or are the schedd's to fill in.
NOT_COMPARED = {"QDate", "EnteredCurrentStatus", "CondorVersion", "CondorPlatform", "SubmitVersion", "Owner"}

FILES = {
    "job.sh": "#!/bin/sh\n",
    "in.txt": "hello\n",
    "big.dat": "x" * 3_000_000,
    "items.txt": "a b\n# no comment\n  d, e f  \r\ng\\\nh",
    "x1.in": "",
    "x2.in": "",
    "d/a": "a\n",
    "flat/b": "b\n",
    "sub/s.txt": "s\n",
}


def cases():
    """Each case's config and submit file, by name."""
    found = {}
    for block in CASES.read_text().split("\n== ")[1:]:
        name, *lines = block.splitlines()
        text = "".join(f"{line}\n" for line in lines if not line.startswith("%"))
        if not re.search(r"(?m)^(executable|# no executable)", text):
            text = "executable = job.sh\n" + text
        if not re.search(r"(?m)^(queue|iterate)", text):
            text += "queue\n"
        found[name] = (CONFIG + "".join(f"{line[1:]}\n" for line in lines if line.startswith("%")), text)
    return found


def write_files(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def differences(job, base):
    """None stands for an attribute that the job lacks."""
    return {name: job.get(name) for name in sorted({*job, *base}) if job.get(name) != base.get(name)}


def _dry_run(condor_submit, folder, config, text):
    (folder.parent / "config").write_text(config)
    (folder / "case.sub").write_text(text)
    environ = ENVIRON | {"CONDOR_CONFIG": str(folder.parent / "config")}
    command = [condor_submit, "-verbose", "-dry-run", "/dev/null", "case.sub"]
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    if done.returncode:
        return None
    jobs = []
    for block in done.stdout.replace(str(folder), "@WORK@").split("** Proc ")[1:]:
        job = dict(line.split(" = ", 1) for line in block.split("\n")[1:] if " = " in line)
        if "AcctGroupUser" in job and "accounting_group_user" not in text:
            user = job["AcctGroupUser"].strip('"')
            job["AcctGroupUser"] = f'"{OWNER}"'
            job["AccountingGroup"] = job["AccountingGroup"].removesuffix(f'{user}"') + f'{OWNER}"'
        jobs.append({name: value for name, value in job.items() if name not in NOT_COMPARED})
    return jobs


def _record(condor_submit):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / "work"
        folder.mkdir()
        write_files(folder)
        ads = {name: _dry_run(condor_submit, folder, *case) for name, case in cases().items()}
    (base,) = ads["the smallest file"]
    version = subprocess.check_output([Path(condor_submit).with_name("condor_version")], text=True).split()[1]
    rows = {"version": version, "base": base}
    rows |= {name: jobs and [differences(job, base) for job in jobs] for name, jobs in ads.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _record(sys.argv[1])
