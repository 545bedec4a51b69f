"""The macro language that config files, submit files and job transforms share.

    macros = Macros(environ=os.environ, folder=cwd, fallback=config.raw)
    reader = Reader(macros, job_attributes=True)
    for line in reader.read(read_text(path), "fit.sub"):
        ...                          # a Line that is the caller's business, such as `queue 3`
        macros.value("executable")   # as defined up to that line

`Reader.read` is lazy. It carries out assignments, `@=` blocks, `if`, `include`, `use`, `error` and
`warning` itself, and yields every other line unexpanded (and a `use` of an unknown template).
`Reader.next_line` pulls the lines that follow, for `queue ... from (`. Its `decide` hook is shown
each condition that `if` cannot test, with the lines of its branches.

`Macros` keeps values as written and expands them on demand. A text is parsed once, however often it
is expanded. `Macros.trace` also tells which names an expansion read, so a value that read no
per-job name need not be expanded again; `Macros.live` holds those per-job names.

Every fault is an InputError with its place. What deserves a word but not a refusal is added to
`Macros.warnings`. Of the rest of `lang` the package imports only `text`, and only `decoding` and `sources`
read files or run commands.
"""

from condorlet.lang.macros.conditionals import TRUTH_WORDS, ComplexCondition
from condorlet.lang.macros.decoding import Line, read_stream, read_text
from condorlet.lang.macros.lines import logical_lines
from condorlet.lang.macros.pasted import as_typed, doubt_about, hint_about
from condorlet.lang.macros.reader import Reader
from condorlet.lang.macros.table import Macros
from condorlet.lang.macros.template import Macro, escaped

__all__ = [
    "TRUTH_WORDS",
    "ComplexCondition",
    "Line",
    "Macro",
    "Macros",
    "Reader",
    "as_typed",
    "doubt_about",
    "escaped",
    "hint_about",
    "logical_lines",
    "read_stream",
    "read_text",
]
