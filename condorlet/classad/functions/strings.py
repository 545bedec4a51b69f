"""Functions on strings."""

import re
from typing import Any

from condorlet.classad.functions import builtin
from condorlet.classad.printer import NEW
from condorlet.classad.values import ERROR, UNDEFINED


@builtin("strcat")
def strcat(*values: Any) -> Any:
    if ERROR in values or UNDEFINED in values:
        return ERROR if ERROR in values else UNDEFINED
    return "".join(value if type(value) is str else NEW.text(value) for value in values)


builtin("string")(lambda value: strcat(value))
builtin("toLower")(lambda value: s.lower() if type(s := strcat(value)) is str else s)
builtin("toUpper")(lambda value: s.upper() if type(s := strcat(value)) is str else s)
builtin("size")(lambda value: len(value) if isinstance(value, (str, list)) else ERROR)
builtin("member")(lambda value, items: value in items if type(items) is list else ERROR)
builtin("stringListMember")(lambda a, b: a in re.split("[, ]+", b) if type(b) is str else UNDEFINED)
builtin("stringListIMember")(
    lambda a, b: str(a).lower() in re.split("[, ]+", b.lower()) if type(b) is str else UNDEFINED
)
