"""The URLs that a node moves files to and from, which are all but file://."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

_SCHEME = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*[+.-])?([A-Za-z0-9]+)://")
_LOGIN = re.compile(r"(?<=://)[^/?\s]*@")
_QUERY = re.compile(r"(://[^?\s]*)(\?\S+)?")
"""It matches with no query too, or the search would begin again at each later scheme."""
_WEB = ("dav", "davs", "http", "https")


class UrlTransfer(NamedTuple):
    """One file, and the URL that it comes from or goes to."""

    url: str
    path: str


def method_of(location: str) -> str:
    """What chooses a URL's plug-in: its scheme's last word, in lower case. Empty for a path or file://."""
    found = _SCHEME.match(location)
    return "" if not found or found[1].lower() == "file" else found[1].lower()


def name_of(url: str) -> str:
    """What an input is called in the sandbox. As in HTCondor, escapes such as %20 stay."""
    return url.partition("?")[0].rstrip("/").rpartition("/")[2]


def joined(url: str, names: Iterable[str]) -> str:
    """The URL of a file below a folder's."""
    if not (path := "/".join(names)):
        return url
    folder, mark, query = url.partition("?")
    path = quote(path, errors="surrogateescape") if method_of(url) in _WEB else path
    return f"{folder.removesuffix('/')}/{path}{mark}{query}"


def without_secrets(text: str, urls: Iterable[str] = ()) -> str:
    """The text without any URL's query or login. Those of `urls` also go where they stand alone."""
    for url in urls:
        if len(query := url.partition("?")[2]) > 3:
            text = text.replace(query, "...")
    return _QUERY.sub(lambda found: found[1] + "?..." * bool(found[2]), _LOGIN.sub("...@", text))
