"""The form in which many ads with the same few attributes are sent: a JSON array of names, then of rows."""

import itertools
import json
import operator
from collections.abc import Iterator

from condorlet.classad.ad import SPELLINGS, ClassAd
from condorlet.classad.lexer import ParseError
from condorlet.classad.wire import decode

_VALUE_SIZE = 21
"""The most that an integer takes, with its comma."""


class Table:
    """Gathers those own attributes of ads that `keys` names, as long as all are integers or ASCII strings."""

    def __init__(self, first: ClassAd, keys: frozenset[str]) -> None:
        """The columns are those that `first` has. It still has to be added."""
        self._keys, self._present = keys, first._values.keys() & keys
        self._columns = [key for key in first._values if key in keys]
        # With only one column, the getter would give no tuple.
        self._row_of = operator.itemgetter(*self._columns) if len(self._columns) > 1 else self._short_row
        self.rows: list[tuple[object, ...]] = []

    def add(self, ad: ClassAd) -> int:
        """Add the ad's row, and return about how long its text is; 0 if the ad does not fit this table."""
        values = ad._values
        if ad._spellings or values.keys() & self._keys != self._present:
            return 0
        row, size = self._row_of(values), _VALUE_SIZE
        for item in row:
            if type(item) is int:
                size += _VALUE_SIZE
            elif type(item) is str and item.isascii() and item.isprintable():
                size += 2 * len(item) + 3
            else:
                return 0
        self.rows.append(row)
        return size

    def encode(self) -> str:
        return json.dumps([[SPELLINGS[key] for key in self._columns], *self.rows], separators=(",", ":"))

    def _short_row(self, values: dict[str, object]) -> tuple[object, ...]:
        return tuple(values[key] for key in self._columns)


def decode_table(text: str, parent: ClassAd | None = None) -> Iterator[ClassAd]:
    """The ads of an encoded `Table`."""
    try:
        names, *rows = json.loads(text)
        first = decode(json.dumps(dict.fromkeys(names, 0)), parent)
        keys, spellings = list(first._values), first._spellings
        is_plain = set(map(type, itertools.chain.from_iterable(rows))) <= {int, str}
        is_whole = set(map(type, rows)) <= {list} and set(map(len, rows)) <= {len(keys)}
    except (ValueError, TypeError, RecursionError):
        is_plain = is_whole = False
    if not (is_plain and is_whole):
        raise ParseError("not an encoded table of ads")
    for row in rows:
        ad = ClassAd(None, parent)
        ad._values = dict(zip(keys, row))  # noqa: B905  (checked above, and this is quicker)
        if spellings:
            ad._spellings = dict(spellings)
        yield ad
