"""classad_eval: evaluate expressions in an ad that the arguments build up as they go."""

from condorlet.classad import ClassAd, Expr, ParseError, parse_ads
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import NEW
from condorlet.classad.tree import Record
from condorlet.clock import wall_time
from condorlet.commands.flags import Flag, Usage
from condorlet.errors import InputError, Place

USAGE = Usage(
    "classad_eval",
    "[options] <expression | name=expression | [ad]>...",
    [
        Flag("file my-file", "<file>", "Start from the ad in this file"),
        Flag("target-file", "<file>", "The ad that TARGET refers to"),
        Flag("quiet", "", "From here on, do not print the ad"),
    ],
    lacking="debug",
)


def main(argv: list[str]) -> int:
    # An expression may begin with a minus, so only the flags' exact names count as flags.
    arguments = USAGE.parse(argv, is_word=lambda word, _: not USAGE.has(word))
    if not argv:
        raise USAGE.error("give an expression to evaluate")
    my, target = (_read(arguments.value(flag)) for flag in ("file", "target-file"))
    my = my or ClassAd()
    quiet_from = next((use.position for use in arguments.given if use.name == "quiet"), len(argv))
    changed = True
    for position, text in enumerate(arguments.words):
        parsed = _parsed(text)
        if isinstance(parsed, Record):
            my.update(dict(zip(parsed.names, parsed.values, strict=True)))
            changed = True
            continue
        if changed and position < quiet_from:
            print(NEW.text(my))
        changed = False
        print(NEW.text(parsed.evaluate(my, target, wall_time())))
    return 0


def _read(path: str | None) -> ClassAd | None:
    if path is None:
        return None
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            ads = parse_ads(file.read())
    except OSError as error:
        raise InputError(Place(path), f"cannot read it: {error.strerror}") from None
    except ParseError as error:
        raise InputError(Place(path), str(error)) from None
    return ads[0] if ads else ClassAd()


def _parsed(text: str) -> Expr:
    """Assignments come back as a record."""
    try:
        return parse_new(text)
    except ParseError as error:
        try:
            return parse_new(f"[{text}\n]")
        except ParseError:
            raise InputError(
                None, f"Unable to turn '{text}' into a ClassAd or an expression: {error}"
            ) from None
