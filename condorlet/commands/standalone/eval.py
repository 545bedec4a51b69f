"""classad_eval: evaluate expressions in an ad that the arguments build up as they go."""

from condorlet.classad import ClassAd, Expr, ParseError
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from condorlet.classad.tree import Record
from condorlet.client.environment import pool_time
from condorlet.commands.options.ad_file import read_ad
from condorlet.commands.options.flags import Flag, Usage, debug_flag
from condorlet.errors import InputError

USAGE = Usage(
    "classad_eval",
    "[options] <expression | name=expression | [ad]>...",
    [
        Flag("file my-file", "<file>", "Start from the ad in this file"),
        Flag("target-file", "<file>", "The ad that TARGET refers to"),
        Flag("quiet", "", "From here on, do not print the ad"),
        debug_flag("debug"),
    ],
)


def main(argv: list[str]) -> int:
    # An expression may begin with a minus, so only the flags' exact names count as flags.
    arguments = USAGE.parse(argv, is_word=lambda word, _: not USAGE.has(word))
    if not argv:
        raise USAGE.error("give an expression to evaluate")
    my = read_ad(path) if (path := arguments.value("file")) else ClassAd()
    target = read_ad(path) if (path := arguments.value("target-file")) else None
    quiet_from = next((use.position for use in arguments.given if use.name == "quiet"), len(argv))
    changed = True
    for position, text in enumerate(arguments.words):
        parsed = _parsed(text)
        if isinstance(parsed, Record):
            my.update(dict(parsed.items()))
            changed = True
            continue
        if changed and position < quiet_from:
            print(NEW.text(my))
        changed = False
        print(NEW.text(parsed.evaluate(my, target, pool_time())))
    return 0


def _parsed(text: str) -> Expr:
    """The argument as an expression. Assignments come back as a record."""
    try:
        return parse_new(text)
    except ParseError as error:
        try:
            return parse_new(f"[{text}\n]")
        except ParseError:
            raise InputError(
                None, f"Unable to turn '{text}' into a ClassAd or an expression: {error}"
            ) from None
