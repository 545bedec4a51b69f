import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condorlet.classad import ClassAd
from condorlet.lang.submit.arguments import (
    SCRATCH_MARK,
    job_arguments,
    job_environment,
    join_words,
    split_words,
)
from support.submitting import describe, jobs_in


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("", []),
        ("a \t b", ["a", "b"]),
        (r"\"a b\" 'c d' e\f", ['"a', 'b"', "'c", "d'", r"e\f"]),
        ('''"one 'two words' ""quoted"" '' 'it''s'"''', ["one", "two words", '"quoted"', "", "it's"]),
        ('''"--name='a  b'c"''', ["--name=a  bc"]),
        ("naïve 数据", ["naïve", "数据"]),
    ],
)
def test_the_job_gets_the_words_that_were_written(submit, written, words):
    (job,), _ = submit(f"arguments = {written}\nqueue")
    assert job_arguments(job) == words


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("""environment = "A='x y' B=""q"" C= D=a=b" """, {"A": "x y", "B": '"q"', "C": "", "D": "a=b"}),
        ("environment = A=x y;B='", {"A": "x y", "B": "'"}),
        ("env = A=x y;B=2", {"A": "x y", "B": "2"}),
        ("env = |A=x;y|B=2", {"A": "x;y", "B": "2"}),
        ('+Env = "A=1;B=2"', {"A": "1", "B": "2"}),
    ],
)
def test_the_job_gets_the_variables_that_were_written(submit, line, variables):
    (job,), _ = submit(f"{line}\nqueue")
    assert job_environment(job) == variables


@pytest.mark.parametrize("getenv", ["true", "*", "RAY_ADDRESS, HOME"])
def test_getenv_never_passes_on_rays_variables(submit, getenv):
    environ = {"HOME": "/home/a b", "RAY_ADDRESS": "127.0.0.1:1", "TWO_LINES": "a\nb"}
    (job,), _ = submit(f"getenv = {getenv}\nqueue", environ=environ)
    assert job_environment(job) == {"HOME": "/home/a b"}


def test_a_shell_command_is_one_word_for_sh(work):
    (job,) = jobs_in(describe("""shell = echo "a  b" 'c' > x\nqueue""", work))
    assert [job["Cmd"], *job_arguments(job)] == ["/bin/sh", "-c", """echo "a  b" 'c' > x"""]
    assert job["TransferExecutable"] is False


def test_the_scratch_folder_takes_the_place_of_its_mark():
    job = ClassAd({"Args": f"{SCRATCH_MARK}/in", "Environment": f"HOME={SCRATCH_MARK}"})
    assert job_arguments(job, "/s p") == ["/s p/in"]
    assert job_environment(job, "/s p") == {"HOME": "/s p"}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text(alphabet="a '\"\t\n\\")))
def test_any_words_survive_joining_and_splitting(words):
    assert split_words(join_words(words)) == words
