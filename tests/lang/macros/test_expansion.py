"""Expansion. Unless a test says otherwise, each expected value is the one that HTCondor 25 gives."""

from pathlib import Path

import pytest

from condorlet.errors import InputError, Place
from condorlet.lang.macros import Macros, Reader

DEFINITIONS = """
A = 3*4
B = bee
E =
R = 2.75
P = /a/b/c/file.tar.gz
Q = "x y"
L = a, b ,c
D = dir/sub/
N = B
S = strcat("a","b")
Hollow = $(E)
"""


def table(text=DEFINITIONS, **options):
    macros = Macros(environ={"FOO": "a$(B)c", "EMPTY": "", "LOOP": "$ENV(LOOP)"}, **options)
    assert list(Reader(macros).read(text, "f")) == []
    return macros


def cases(text):
    return [tuple(side.strip() for side in line.split("=>")) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    ("text", "expected"),
    cases(r"""
    $(b)$(U)                => bee
    $(E:d) $(U:d e) $(B:d)  => d d e bee
    <$(Hollow:d)>           => <>
    $(U:$(B)) $(U:f(x))     => bee f(x)
    $(U:a:b)                => a:b
    $(B:$INT(U))            => bee
    $($(N)) $(B$(E))        => bee bee
    $( B ) $(a-b) $(B       => $( B ) $(a-b) $(B
    $$(B) $$($(N))          => $$(B) $$(B)
    $$([$(A)+1]) $$$(B)     => $$([3*4+1]) $$bee
    $(DOLLAR)(B)            => $(B)
    $FOO($(B)) $env(FOO)    => $FOO(bee) $env(FOO)
    $ENV(FOO) $ENV(NO)      => abeec UNDEFINED
    $ENV(NO:x)$ENV(EMPTY:y) => x
    $INT(A) $INT(R)         => 12 2
    $INT(3+4) $INT(true)    => 7 1
    $INT(A,%04d)            => 0012
    $INT(A,n%xm)            => ncm
    $REAL(A) $REAL(R,%.1f)  => 12 2.8
    $REAL(1e20)             => 1E+20
    $STRING(Q) $STRING(S)   => x y ab
    $STRING(A) $STRING(U)   => 3*4 U
    <$STRING(B,%5s)>        => <  bee>
    $EVAL(A) $EVAL(S)       => 12 ab
    $EVAL(B) $EVAL(1>0)     => undefined true
    $EVAL(1.5*2)            => 3.000000000000000E+00
    $EVAL({1,2})            => { 1,2 }
    $Fp(P) $Fpb(P)          => /a/b/c/ /a/b/c
    $Fd(P) $Fdd(P) $Fdb(P)  => c/ b/c/ c
    $Fn(P) $Fx(P) $Fxb(P)   => file.tar .gz gz
    $Fnx(P) $Fdn(P)         => file.tar.gz c/file.tar
    $Fdx(P)                 => c/file.tar.gz
    $Fq(B) $Fqa(B) $Fq(Q)   => "bee" 'bee' "x y"
    $Fw(D) $Fd(D)           => dir\sub\ sub/
    $Fn(x/y.z) $Fn(.rc)     => y .rc
    $BASENAME(P,.tar.gz)    => file
    $DIRNAME(P)             => /a/b/c/
    $CHOICE(1,L)            => b
    $CHOICE(R, x, y, z )    => z
    $SUBSTR(P,-2)           => gz
    $SUBSTR(P, 1, 3)        => a/b
    $SUBSTR(P,1,-3)         => a/b/c/file.tar
    $RANDOM_INTEGER(3,3)    => 3
    """),
)
def test_expands_as_htcondor_does(text, expected):
    macros = table()
    assert macros.expand(text) == expected
    assert macros.warnings == []


def test_full_path_starts_from_the_tables_folder():
    assert table(folder=Path("/home/ann")).expand("$Ff(D) $Ff(P)") == "/home/ann/dir/sub/ /a/b/c/file.tar.gz"


def test_a_default_that_htcondor_leaves_alone_is_left_with_a_warning():
    macros = table()
    assert macros.expand("$(U:-1)", Place("f", 9)) == "$(U:-1)"
    assert macros.warnings[0].startswith("f:9: $(U:-1) is left as it is")


def test_brackets_inside_a_function_work_here_and_warn_that_htcondor_misreads_them():
    macros = table()
    assert macros.expand("$INT($(A)+1) $INT(max({1,2}),%02d)") == "13 02"
    assert "HTCondor ends $INT($(A)+1) at its first closing bracket" in macros.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    cases("""
    $INT(B)               => "bee" does not evaluate to a number
    $INT(1 +)             => is not an expression
    $INT(A,%s)            => needs a single one of %d
    $INT(A,%d%d)          => needs a single one of %d
    $INT(A,%999999999d)   => needs a single one of %d
    $CHOICE(3,L)          => there is no item 3
    $CHOICE(0,U)          => neither a list nor the name of one
    $SUBSTR(P)            => a start
    $RANDOM_INTEGER(5,1)  => minimum must not be above
    $ENV(LOOP)            => $ENV(LOOP) -> $ENV(LOOP)
    """),
)
def test_a_bad_call_names_the_line_that_has_it(text, cause):
    macros = table(f"{DEFINITIONS}Inner = {text}\nOuter = $(Inner)")
    with pytest.raises(InputError) as caught:
        macros.value("Outer")
    assert caught.value.place == Place("f", 13)
    assert cause in caught.value.cause


def test_a_value_is_expanded_when_read_not_when_defined():
    assert table("A = $(B)\nB = 1\nB = 2").value("a") == "2"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X = $(X:1) 2\nX = $(x) 3", "1 2 3"),
        ("X = $(Y)\nX = $(X) b\nY = a", "a b"),
        ("X = 1\nX = $(U:$(X)) 2", "1 2"),
        ("X = a/b\nX = $Fn(X) 2", "b 2"),
        ("X = 1\nX = $$(X) $(XX)$(X)", "$$(X) 1"),
    ],
)
def test_a_macro_that_mentions_itself_means_its_earlier_value(text, expected):
    assert table(text).value("X") == expected


def test_live_values_beat_definitions_which_beat_the_fallback():
    macros = table("A = defined\nB = defined", fallback=lambda name: "fallback")
    macros.live["a"] = "live"
    assert macros.expand("$(A) $(B) $(C)") == "live defined fallback"


def test_a_trace_has_every_name_read_and_says_whether_chance_played_a_part():
    macros = table()
    assert macros.trace("$($(N)) $INT(A) $(Process)") == ("bee 12 ", {"n", "b", "a", "process"}, False)
    assert macros.used == {"n", "b", "a", "process"}
    assert macros.trace("$RANDOM_CHOICE(L)").random


def test_random_values_cover_their_range_and_follow_the_seed():
    def draws(text):
        macros = table(seed=1)
        return [macros.expand(text) for _ in range(60)]

    assert set(draws("$RANDOM_INTEGER(0,10,5)")) == {"0", "5", "10"}
    assert set(draws("$RANDOM_CHOICE(L)")) == {"a", "b", "c"}
    assert draws("$RANDOM_CHOICE(x,y)") == draws("$RANDOM_CHOICE(x,y)")


def test_a_cycle_is_named():
    with pytest.raises(InputError, match="f:3: B is defined in terms of itself: B -> C -> B"):
        table("A = $(B)\nB = $(C)\nC = $(B)").value("A")


@pytest.mark.parametrize(("seed", "cause"), [("x" * 1000, "limit of 4 MiB"), ("", "100,000 macro look-ups")])
def test_doubling_macros_are_refused(seed, cause):
    doublings = "".join(f"M{n + 1} = $(M{n})$(M{n})\n" for n in range(60))
    with pytest.raises(InputError, match=cause):
        table(f"M0 = {seed}\n{doublings}").value("M60")


def test_a_macro_that_keeps_doubling_itself_is_refused():
    with pytest.raises(InputError, match="f:24: A: the value grows past"):
        table("A = x\n" + "A = $(A)$(A)\n" * 60)


def test_depth_is_limited():
    chain = table("".join(f"M{n} = $(M{n + 1})\n" for n in range(150)) + "M150 = end")
    assert chain.value("M60") == "end"
    with pytest.raises(InputError, match="more than 100 macros"):
        chain.value("M0")
    with pytest.raises(InputError, match="nested more than 100 deep"):
        chain.expand("$(" * 5000 + ")" * 5000)
