import pytest

from condorlet.commands.main import main


@pytest.mark.parametrize(
    ("argv", "printed"),
    [
        (["1+2"], ["[  ]", "3"]),
        (["", "-x"], ["[  ]", "undefined"]),
        (["a=2; b=3", "a+b", "x = 4", "-quiet", "x"], ["[ a = 2; b = 3 ]", "5", "4"]),
        (["-quiet", "a=2", "-a*3", '"s"', "2.5"], ["-6", '"s"', "2.500000000000000E+00"]),
        (["a=1", "[b=2]", "b", "a==1"], ["[ a = 1; b = 2 ]", "2", "true"]),
        (["a=2", "a", "c=a+1", "c"], ["[ a = 2 ]", "2", "[ a = 2; c = a + 1 ]", "3"]),
        (["-quiet", "time() > 1700000000"], ["true"]),
    ],
)
def test_assignments_build_the_ad_that_expressions_see(argv, printed, capsys):
    assert main(["classad_eval", *argv]) == 0
    assert capsys.readouterr().out.splitlines() == printed


def test_both_ads_may_come_from_files(tmp_path, capsys):
    (tmp_path / "my").write_text("a = 5\n")
    (tmp_path / "target").write_text("[ b = 6 ]")
    assert (
        main(["eval", "-file", f"{tmp_path}/my", "-target-file", f"{tmp_path}/target", "a + TARGET.b"]) == 0
    )
    assert capsys.readouterr().out == "[ a = 5 ]\n11\n"


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [(["a+"], "Unable to turn 'a+'"), (["-file", "/no/such", "a"], "cannot read /no/such")],
)
def test_bad_input_is_named(argv, complaint, capsys):
    assert main(["eval", *argv]) == 1
    assert complaint in capsys.readouterr().err
