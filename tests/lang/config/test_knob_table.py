"""The table of honoured knobs against the source, and the manual against the tables."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from condorlet.lang.config import knobs
from condorlet.lang.config.detected import DETECTED
from condorlet.lang.config.knobs_not_honoured import NOT_HONOURED
from condorlet.lang.config.knobs_without_effect import WITHOUT_EFFECT

ROOT = Path(__file__).parents[3]
FOLDERS = (
    "condorlet/commands/jobs",
    "condorlet/dagman",
    "condorlet/lang/dag",
    "condorlet/lang/submit",
    "condorlet/pool",
    "collector",
    "negotiator",
    "schedd",
    "startd",
)
FILES = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
FILES += [ROOT / "condorlet/model/chirp.py"]
FILES += [
    ROOT / f"condorlet/lang/config/{name}.py"
    for name in ("unsupported", "reading", "transforms", "user_maps", "submit_attrs", "site_programs")
]
NODES = [node for path in FILES for node in ast.walk(ast.parse(path.read_text()))]
READERS = {"get", "raw", "integer", "number", "boolean", "words", "expr", "expr_if_sound", "knob"}


def template(node):
    """A string as written, in upper case, with * for each part that is filled in."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "*" for part in node.values).upper()
    return node.value.upper() if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


WRITTEN = {text for node in NODES if re.fullmatch(r"[\w*]+", text := template(node))}
TWO_WORDS_AND_A_GAP = [text.replace("*", ".+") for text in WRITTEN if re.fullmatch(r"[A-Z]+_[A-Z]+_.*", text)]


def is_named(knob):
    if knob.isidentifier():
        return knob in WRITTEN or any(re.fullmatch(text, knob) for text in TWO_WORDS_AND_A_GAP)
    head, *_, tail = re.split(r"[*#]", knob)
    if not head:
        return tail in WRITTEN
    ends = tail.strip("_") == "" or any(text.endswith("*" + tail) for text in WRITTEN)
    return ends and any(text == head or (text.startswith(head) and "*" in text) for text in WRITTEN)


def test_every_knob_that_is_called_honoured_is_named_by_the_code():
    assert [name for names in knobs.HONOURED.values() for name in names.split() if not is_named(name)] == []
    assert not any(map(is_named, ["SUBMIT_MAX_PROCS_IN_CLUSTER", "SLOT_TYPE_#_BACKFILL", "SCHEDD_CRON_*"]))


def test_every_knob_that_the_code_reads_is_called_honoured():
    read = {
        template(node.args[0])
        for node in NODES
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.args
        if node.func.attr in READERS
        and (node.func.attr == "knob" or ast.unparse(node.func.value).endswith(("config", "knobs")))
    }
    whole = {name.replace("*", "INPUT") for name in read if name and not name.startswith(("*", "SCHEDD."))}
    whole = {name.replace("TYPE_INPUT", "TYPE_1") for name in whole if name.lower() not in DETECTED}
    assert len(whole) > 50
    assert sorted(name for name in whole if not knobs.kind_of(name)) == ["OPSYS", "SUBSYSTEM"], "built in"


def test_each_of_htcondors_knobs_is_classed_by_its_own_name_and_not_by_a_pattern():
    names = (Path(__file__).parent / "htcondor_knobs.txt").read_text().split()
    assert len(names) > 1900
    assert [name for name in names if name.isidentifier() and name not in knobs.CLASSES] == [
        "NEGOTIATOR_CLASSAD_USER_MAP_NAMES",
        "SLOT_TYPE_0_PARTITIONABLE",
    ], "these are the source's own cases of two honoured patterns"
    samples = [name.replace("*", "READ").replace("#", "2") for name in names if not name.isidentifier()]
    assert [name for name in samples if not knobs.is_known(name)] == []


def test_no_knob_is_both_named_and_passed_over():
    assert set(" ".join(NOT_HONOURED.values()).split()).isdisjoint(" ".join(WITHOUT_EFFECT.values()).split())


def test_the_manual_lists_what_the_tables_hold():
    script = [sys.executable, ROOT / "scripts/generate_compatibility.py", "--check"]
    done = subprocess.run(script, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
