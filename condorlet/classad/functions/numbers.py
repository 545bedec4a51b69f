"""Type tests, conversions and arithmetic."""

import math
from typing import Any

from condorlet.classad.ad import ClassAd
from condorlet.classad.functions import builtin
from condorlet.classad.values import ERROR, UNDEFINED, Value, truncate, wrap

builtin("isUndefined")(lambda value: value is UNDEFINED)
builtin("isError")(lambda value: value is ERROR)
builtin("isString")(lambda value: type(value) is str)
builtin("isInteger")(lambda value: type(value) is int)
builtin("isReal")(lambda value: type(value) is float)
builtin("isBoolean")(lambda value: type(value) is bool)
builtin("isList")(lambda value: type(value) is list)
builtin("isClassAd")(lambda value: type(value) is ClassAd)
builtin("time", "run")(lambda run: int(run.now))


@builtin("real")
def real(value: Any) -> Any:
    try:
        return value if value is UNDEFINED else float(value)
    except (TypeError, ValueError):
        return ERROR


def _rounded(how: Any) -> Any:
    return lambda value: (
        how(n) if type(n := real(value)) is float and math.isfinite(n) else n if n is UNDEFINED else ERROR
    )


builtin("int")(_rounded(truncate))
builtin("floor")(_rounded(math.floor))
builtin("ceiling")(_rounded(math.ceil))
builtin("round")(_rounded(round))


def _over(how: Any) -> Any:
    return lambda items: (
        how(n)
        if type(items) is list and (n := [i for i in items if isinstance(i, (int, float))])
        else UNDEFINED
    )


builtin("min")(_over(min))
builtin("max")(_over(max))
builtin("sum")(_over(sum))


@builtin("pow")
def power(base: Any, exponent: Any) -> Value:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return wrap(pow(base, exponent, 1 << 64))
    try:
        return math.pow(base, exponent)
    except (TypeError, ValueError, OverflowError):
        return ERROR


@builtin("quantize")
def quantize(value: Any, steps: Any) -> Any:
    try:
        if type(steps) is list:
            if (step := next((s for s in steps if s >= value), None)) is not None:
                return step
            steps = steps[-1]
        return math.ceil(value / steps) * steps
    except (TypeError, ArithmeticError, LookupError):
        return ERROR
