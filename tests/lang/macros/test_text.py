"""Files as editors and e-mails leave them."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condorlet.errors import InputError
from condorlet.lang.macros import Macros, Reader, read_text
from condorlet.lang.macros.decoding import physical_lines
from condorlet.lang.text import as_bytes

CLEAN = "# für Zoë\nName = café au lait\nLong = a \\\n  b\n"


def read(tmp_path, data):
    """Each macro's value in bytes and its line, and the warnings."""
    (tmp_path / "f").write_bytes(data)
    macros = Macros(folder=tmp_path, environ=os.environ)
    assert list(Reader(macros).read(read_text(tmp_path / "f"), "f")) == []
    return {m.name: (as_bytes(macros.value(m.name)), m.place.line) for m in macros}, macros.warnings


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode().replace("für".encode(), "für".encode("latin-1")),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" = ", "\t=\t").encode(),
        CLEAN.replace("Long", "\ufeffLong").encode(),
        CLEAN.replace("für", "\u201c\u200bfür").encode(),
        CLEAN.replace("# ", "\u00a0# ").replace("\\", "\\\u00a0").encode() + "\u00a0\n".encode(),
        CLEAN.rstrip().encode(),
        (CLEAN + "\\\n\u00a0\n").encode(),
    ],
)
def test_reads_the_same_as_a_clean_file(tmp_path, data):
    assert read(tmp_path, data) == ({"Name": ("café au lait".encode(), 2), "Long": (b"a b", 3)}, [])


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("A\u00a0=\u00a0x\u00a0y\nB\u00a0= 2".encode(), "NO-BREAK SPACE (U+00A0) is read as a space"),
        ("A\u00a0=\u00a0x\u00a0y\nB = 2".encode("latin-1"), "NO-BREAK SPACE (the byte 0xA0) is read as"),
        ("\u3000A = x y\nB = 2".encode(), "IDEOGRAPHIC SPACE (U+3000) is read as a space"),
        ("A\u200b = x y\nB = 2".encode(), "ZERO WIDTH SPACE (U+200B) is left out"),
    ],
)
def test_a_line_that_a_pasted_character_would_break_is_read_as_it_looks(tmp_path, data, named):
    values, (warning,) = read(tmp_path, data)
    assert values == {"A": (b"x y", 1), "B": (b"2", 2)}
    assert warning.startswith(f"f:1: a {named}")
    assert "HTCondor would not read" in warning


def test_pasted_branches_and_blocks_are_read_as_they_look(tmp_path):
    text = "if~false\n~A = 1\nelse~\n~A @=end\nx\n~@end~\nendif~".replace("~", "\u00a0")
    assert read(tmp_path, text.encode())[0] == {"A": (b"x", 4)}


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ("\u201cx y\u201d".encode(), "LEFT DOUBLE QUOTATION MARK (U+201C) does not quote"),
        ("\u201cx y\u201d".encode("cp1252"), "LEFT DOUBLE QUOTATION MARK (the byte 0x93) does not quote"),
        ('"x y\u201d'.encode(), "RIGHT DOUBLE QUOTATION MARK"),
        ('"-n \u2018x y\u2019"'.encode(), "LEFT SINGLE QUOTATION MARK"),
        ("-n\u00a05".encode(), 'NO-BREAK SPACE (U+00A0) after "-n" stays in the value'),
        ("\u00a0x".encode(), "NO-BREAK SPACE (U+00A0) at the start"),
        ("/data/x\u00a0".encode(), 'NO-BREAK SPACE (U+00A0) after "/data/x"'),
        ("1\u200d0".encode(), "ZERO WIDTH JOINER (U+200D)"),
    ],
)
def test_a_value_that_seems_pasted_is_kept_and_the_character_is_named(tmp_path, value, named):
    values, (warning,) = read(tmp_path, b"A = " + value)
    assert values == {"A": (value, 1)}
    assert warning.startswith(f"f:1: a {named}")


@pytest.mark.parametrize(
    "value",
    [
        '"say \u201chi\u201d"'.encode(),
        "Zoë\u2019s".encode(),
        "\u0645\u06cc\u200c\u0631\u0648\u0645".encode(),
        "/runs/the \u201cbig\u201d run/a\u00a0b".encode(),
        "Screenshot at 9.41.00\u202fAM.png".encode(),
        "Jos\u00e9".encode("latin-1") + " M\u00fcller".encode(),
        "\u30c7\u30fc\u30bf".encode("shift_jis"),
        b"a\rb\x1c",
    ],
)
def test_text_stays_byte_for_byte_and_without_a_word(tmp_path, value):
    assert read(tmp_path, b"A = " + value + b"\nB = $(A)\n") == ({"A": (value, 1), "B": (value, 2)}, [])


def test_a_commands_output_is_kept_and_stored_byte_for_byte(tmp_path):
    line = b"A = Jos\xe9 \xc3\xbc 9\xe2\x80\xafAM\n"
    (tmp_path / "printed").write_bytes(line)
    values, _ = read(tmp_path, b"include command into kept : cat printed")
    assert (values["A"][0], (tmp_path / "kept").read_bytes()) == (line[4:-1], line)


def test_substr_counts_bytes_as_htcondor_does(tmp_path):
    assert read(tmp_path, "A = üx\nB = $SUBSTR(A,2)".encode())[0]["B"] == (b"x", 2)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("shift", range(4))
def test_a_long_file_is_whole_wherever_its_pieces_are_cut(tmp_path, end, shift):
    lines = ["x" * (shift + 1), *["ü"] * 50_000]
    (tmp_path / "f").write_bytes("".join(line + end for line in lines).encode())
    assert read_text(tmp_path / "f").split("\n") == [*lines, ""]


@given(st.lists(st.text("ab\n", max_size=4)))
def test_lines_do_not_depend_on_the_pieces(pieces):
    assert list(physical_lines(pieces)) == "".join(pieces).splitlines()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("A = 1".encode("utf-16-le"), "f:1: this is not a text file: it has a NUL"),
        ("A = 1".encode("utf-32"), "f:1: this is not a text file: it has a NUL"),
        (b"\n" * 70_000 + b"\0", "f:70001: this is not a text file"),
        ("A = 1\n".encode("utf-16") + b"B = 22\n", "f: this is not a text file: it starts as UTF-16"),
    ],
    ids=["no mark", "UTF-32", "late NUL", "appended to"],
)
def test_what_is_not_text_is_refused_with_its_place(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, data)


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "f").write_bytes(b"#" * (64 * 2**20 + 1))
    with pytest.raises(InputError, match="larger than the limit of 64 MiB"):
        read_text(tmp_path / "f")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        read_text(tmp_path)
