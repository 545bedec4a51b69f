"""Reads the manual's pages: their fenced blocks, and the prose around them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md")),
    "benchmarks/README.md",
]
# tests/lab/test_manual.py answers for the blocks of these, and tests/manual for all others.
SHARED_POOL_PAGES = [
    "docs/lab/deploy.md",
    "docs/lab/README.md",
    "docs/lab/monitoring.md",
    "docs/lab/ray-cluster.md",
    "docs/lab/security.md",
    "docs/lab/shared-disk.md",
    "docs/lab/upkeep.md",
]

_FENCED = re.compile(r"(?:^(Add to )?`(\S+)`:\n\n)?^( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str
    file: str  # The block is this file's text, if "`name`:" or "Add to `name`:" is the line above it.
    extends: bool

    @property
    def is_code(self):
        """Whether a reader would run it. A language that is not known to be data counts."""
        return self.language not in ("", "ini", "json", "mermaid", "toml", "yaml")

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(page):
    """The fenced blocks of a page, which is named from the top of the checkout."""
    text = (ROOT / page).read_text()
    return [
        Block(
            page,
            text.count("\n", 0, found.start(4)) + 1,
            found[4],
            re.sub(rf"(?m)^{found[3]}", "", found[5]),
            found[2] or "",
            bool(found[1]),
        )
        for found in _FENCED.finditer(text)
    ]


def block(page, words):
    """The one block of a page that has these words."""
    found = [each for each in blocks(page) if words in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {words!r}"
    return found[0]


def prose(page):
    """A page less its fenced blocks."""
    return _FENCED.sub("", (ROOT / page).read_text())
