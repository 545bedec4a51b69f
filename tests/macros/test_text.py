"""Files as editors and e-mails leave them."""

import pytest

from condorlet.errors import InputError
from condorlet.macros import Macros, Reader, read_text

CLEAN = "# für Zoë\nName = café au lait\nLong = a \\\n  b\n"


def values(path):
    macros = Macros()
    assert list(Reader(macros).read(read_text(path), "f")) == []
    return {macro.name: (macro.value, macro.place.line) for macro in macros}


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.encode("latin-1"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" = ", "\t=\t").encode(),
        CLEAN.replace(" ", "\u00a0").encode(),
        CLEAN.replace(" ", "\u00a0").encode("latin-1"),
        CLEAN.replace("Long", "\ufeffLong").encode(),
        CLEAN.replace("für", "\u201c\u200bfür").encode(),
        CLEAN.rstrip().encode(),
    ],
)
def test_reads_the_same_as_a_clean_file(tmp_path, data):
    (tmp_path / "f").write_bytes(data)
    assert values(tmp_path / "f") == {"Name": ("café au lait", 2), "Long": ("a b", 3)}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("A = 1\nB\u200b = 2".encode(), 'f:2: there is an invisible ZERO WIDTH SPACE (U+200B) after "B"'),
        ("A = 1\u200d0".encode(), "ZERO WIDTH JOINER (U+200D)"),
        ("A = \u201cx y\u201d".encode(), "f:1: \u201c is a LEFT DOUBLE QUOTATION MARK (U+201C)"),
        ("A = \u201cx y\u201d".encode("cp1252"), "LEFT DOUBLE QUOTATION MARK"),
        ('A = "x y\u201d'.encode(), "RIGHT DOUBLE QUOTATION MARK"),
        ("A @=e\n\u2018x\u2019\n@e".encode(), "f:2: \u2018 is a LEFT SINGLE QUOTATION MARK"),
        ("A = 1".encode("utf-16-le"), "NUL (U+0000)"),
        (bytes(range(256)), "not a text file"),
    ],
)
def test_a_misleading_character_is_named(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError) as caught:
        values(tmp_path / "f")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "text", ['"say \u201chi\u201d"', "Zoë\u2019s", "\u0645\u06cc\u200c\u0631\u0648\u0645"]
)
def test_typography_that_is_plainly_text_stays(tmp_path, text):
    (tmp_path / "f").write_bytes(f"A = {text}".encode())
    assert values(tmp_path / "f") == {"A": (text, 1)}


def test_an_endless_file_is_refused():
    with pytest.raises(InputError, match="larger than the limit of 64 MiB"):
        read_text("/dev/zero")


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="Is a directory"):
        read_text(tmp_path)
