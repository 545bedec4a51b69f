"""Fills the templates. Whatever goes into one is escaped."""

import functools
import time
from collections.abc import Mapping
from urllib.parse import quote, urlencode

import jinja2

from condorlet import __version__
from condorlet.lang.durations import format_duration
from condorlet.proto.text import to_field

_SIZES = {"Memory": 1 << 20, "Disk": 1 << 10}
"""Bytes in the unit of a resource."""


def render(template: str, **values: object) -> bytes:
    # An ad may hold bytes that are not UTF-8.
    return _templates().get_template(template).render(values).encode(errors="backslashreplace")


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(amount=_amount, duration=format_duration, moment=_moment, in_url=_in_url)
    templates.filters.update(query=_query, count="{:,}".format, slug=lambda word: word.replace(" ", "-"))
    templates.globals["version"] = __version__
    return templates


def _amount(number: float, resource: str) -> str:
    if resource not in _SIZES or not number:
        return f"{number:g}"
    size, unit = number * _SIZES[resource] / 1024, "KB"
    for larger in ("MB", "GB", "TB"):
        if size >= 1024:
            size, unit = size / 1024, larger
    return f"{round(size, 1):g} {unit}"


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _in_url(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _query(fields: Mapping[str, object], **more: object) -> str:
    """The end of an address, from its question mark. Empty fields are left out."""
    return "?" + urlencode({key: to_field(str(value)) for key, value in {**fields, **more}.items() if value})
