"""Runs `condorlet check --json` on files that a test gives as text."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import NamedTuple

from condorlet.commands.main import main


class Case(NamedTuple):
    name: str
    files: dict[str, str]
    expected: set[tuple[str, int, str]]
    """The file, line and code of each finding."""


def check(*arguments):
    """The exit status and the JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = main(["check", *map(str, arguments), "--json"])
    return status, json.loads(output.getvalue())


def located(findings):
    return {(finding["file"], finding["line"], finding["code"]) for finding in findings}


def read_cases(path: Path):
    """`== name` starts a case and its job.sub, `-- file` another of its files; `<- code` marks a finding."""
    for text in re.split(r"(?m)^== ", path.read_text())[1:]:
        name, _, body = text.partition("\n")
        _, *parts = re.split(r"(?m)^-- (\S+)\n", f"-- job.sub\n{body}")
        files = dict(zip(parts[::2], parts[1::2], strict=True))
        if not re.search(r"(?im)^(executable|shell|docker_image)", files["job.sub"]):
            files["job.sub"] = "executable = fit\n" + files["job.sub"]
        if not re.search(r"(?im)^queue", files["job.sub"]):
            files["job.sub"] += "queue\n"
        expected = {
            (file, number, code)
            for file, content in files.items()
            for number, line in enumerate(content.split("\n"), 1)
            for code in line.partition(" <- ")[2].split()
        }
        yield Case(name, {file: re.sub(" <- .*", "", content) for file, content in files.items()}, expected)
