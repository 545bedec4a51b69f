"""When an expression's value can next change as time passes."""

from __future__ import annotations

import math

from condorlet.classad.ad import ClassAd
from condorlet.classad.reads import references
from condorlet.classad.tree import Expr
from condorlet.classad.values import Value


def next_change(expr: Value | Expr, my: ClassAd | None, target: ClassAd | None, now: float) -> float | None:
    read = references(expr, my)
    return None if read.volatile or read.opaque or (target is not None and read.target) else math.inf
