"""The manual's links lead somewhere, and every page can be found."""

import re
from collections import Counter

import pytest

from support.manual import PAGES, ROOT, prose


def links(page):
    """Each relative link's file, from the top of the checkout, and its anchor."""
    text = re.sub(r"`[^`\n]*`", "code", prose(page))
    for target in re.findall(r"\]\(([^)\s]+)\)", text):
        if not re.match(r"[a-z]+:", target):
            file, _, anchor = target.partition("#")
            path = (ROOT / page).parent / file if file else ROOT / page
            yield str(path.resolve().relative_to(ROOT.resolve())), anchor


def anchors(page):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


@pytest.mark.parametrize("page", PAGES)
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not (ROOT / file).exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_every_page_of_the_manual():
    assert {page for page in PAGES if page.startswith("docs/")} <= {file for file, _ in links("README.md")}


def test_the_compatibility_page_links_every_list_of_differences():
    lists = {
        (page, anchor) for page in PAGES for anchor in anchors(page) if re.search("differ.*htcondor", anchor)
    }
    assert lists
    assert lists <= set(links("docs/compatibility.md"))


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/contributing.md"])
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:\w+/)+(?:\w+\.(?:py|proto|txt))?)`", (ROOT / page).read_text())
    assert len(named) > 15
    assert [
        path for path in named if not any((top / path).exists() for top in (ROOT, ROOT / "condorlet"))
    ] == []
