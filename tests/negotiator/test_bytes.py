"""An explanation of an idle job quotes the user's bytes, although its messages carry them escaped."""

import json

import pytest

from support.checking import check
from support.threaded import threaded_pool

CLAUSE = 'Machine == "caf\udce9"'
FILE = "j\udcfc.sub"
TEXT = f"executable = /bin/true\nrequirements = {CLAUSE}\nqueue\n".encode(errors="surrogateescape")


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with threaded_pool(tmp_path_factory.mktemp("bytes"), "") as pool:
        (file := tmp_path_factory.mktemp("work") / FILE).write_bytes(TEXT)
        pool.run("condor_submit", str(file))
        yield pool


@pytest.mark.parametrize("command", [("condor_q", "-better-analyze"), ("condorlet", "story")])
def test_the_analysis_quotes_a_condition_and_its_file(pool, command):
    text = pool.run(*command, "1.0").stdout
    assert f"No slot meets {CLAUSE} (" in text and f"which drops {CLAUSE} (" in text
    assert f"{FILE}:2" in text and "\\u" not in text


def test_the_story_as_json_has_the_same_text(pool):
    assert CLAUSE in json.loads(pool.run("condorlet", "story", "-json", "1.0").stdout)["analysis"]


def test_check_quotes_it_and_names_its_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / FILE).write_bytes(TEXT.replace(b"Machine ==", b"MY.Owner =="))
    (finding,) = check(FILE)[1]["findings"]
    assert (finding["file"], finding["line"]) == (FILE, 2) and '"caf\udce9"' in finding["message"]
