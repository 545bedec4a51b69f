"""List the names of all of HTCondor's knobs and submit commands, for the tests that each is classed.

    CONDOR_CONFIG=/dev/null condor_config_val -dump -default | list_htcondor_names.py SOURCE

SOURCE is a checkout of the same release, with docs/ and src/. The names are those that the dump shows, the
manual defines or the source looks up. A `*` stands for a part that the user chooses, and a `#` for a number.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

_TESTS = Path(__file__).parents[1] / "tests/lang"
_KNOB_LOOKUP = r'\bparam(?:_(?!boinc|meta)[a-z_]+)?\s*\(\s*(?:[\w.>-]+\s*,\s*)?"([A-Z]\w*)"'
_COMMAND_LOOKUP = r'(?:submit_param\w*\(\s*|^\s*\{)"(\w+)"'
_COMMAND_KEY = r'#define\s+SUBMIT_(?:KEY|CMD)_\w+\s+"(\w+)"'


def _found(pattern: str, files: Iterable[Path]) -> set[str]:
    texts = (file.read_text(errors="replace") for file in files)
    return {name for text in texts for name in re.findall(pattern, text, re.MULTILINE)}


def _write(file: str, names: Iterable[str]) -> None:
    patterns = {re.sub(r"<[^>]+>|(?<=_)$|^(?=_)", "*", name.replace("<N>", "#")) for name in names}
    (_TESTS / file).write_text("".join(f"{name}\n" for name in sorted(patterns - {"*"})))


def main(checkout: Path, dump: str) -> None:
    manual, source = list(checkout.glob("docs/**/*.rst")), checkout / "src"
    programs = [file for file in source.rglob("*.cpp") if "test" not in str(file.relative_to(source))]
    knobs = set(re.findall(r"^(\w+) =", dump, re.MULTILINE))
    if not knobs:
        sys.exit("Pipe the output of condor_config_val -dump -default into this script.")
    knobs |= _found(r":macro-def:`([^`\[]+)", manual) | _found(_KNOB_LOOKUP, programs)
    _write("config/htcondor_knobs.txt", map(str.upper, knobs))

    commands = _found(r":subcom-def:`([^`\[]+)", manual)
    commands |= _found(_COMMAND_KEY, [source / "condor_utils/submit_utils.h"])
    commands |= _found(
        _COMMAND_LOOKUP, [source / "condor_utils/submit_utils.cpp", source / "condor_submit.V6/submit.cpp"]
    )
    _write("submit/htcondor_commands.txt", map(str.lower, commands))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.stdin.read())
