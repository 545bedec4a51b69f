"""The built-in plug-in for http, https, dav and davs: `python web.py INFILE OUTFILE [-upload]`.

It runs as a process of the job, perhaps on the system's Python, so it needs only the standard library of 3.8.
Its two files are JSON, with the attributes of HTCondor's plug-in protocol.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import http.client
import json
import os
import signal
import socket
import ssl
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from typing import Any, BinaryIO
from urllib.parse import quote, unquote, urljoin, urlsplit

_CHUNK = 1 << 18
_SCHEMES = {"http": "http", "https": "https", "dav": "http", "davs": "https"}
_REDIRECTS = (301, 302, 303, 307, 308)
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


class Refused(Exception):
    """A failure that another try would not mend."""


def _setting(default: int, *names: str) -> int:
    given = next((os.environ[name] for name in names if name in os.environ), "")
    return int(given) if given.isascii() and given.isdigit() and int(given) else default


class Transfer:
    """Moves one file, in as many tries as it may take."""

    def __init__(self, asked: dict[str, Any], opener: urllib.request.OpenerDirector) -> None:
        self._asked = asked
        self._opener = opener
        self._moved = 0
        """The bytes since the speed was last checked."""
        self._version = ""
        """The ETag or date of a download that is under way, if the server can resume it."""

    def run(self, upload: bool) -> None:
        retries = _setting(20, "CONDOR_CURL_MAX_RETRY_ATTEMPTS", "CURL_MAX_RETRY_ATTEMPTS")
        with open(self._asked["LocalFileName"], "rb" if upload else "xb") as file:
            for number in range(retries + 1):
                time.sleep(number)
                try:
                    with self._least_speed():
                        (self._upload if upload else self._download)(file)
                    return
                except (OSError, http.client.HTTPException) as error:
                    if number == retries or not _may_pass(_cause(error)):
                        raise

    @contextlib.contextmanager
    def _least_speed(self) -> Iterator[None]:
        """Raise TimeoutError in whatever the block is doing, once it has been too slow for too long."""
        speed, seconds = self._asked["LowSpeedLimit"], self._asked["LowSpeedTime"]

        def check(*_: object) -> None:
            moved, self._moved = self._moved, 0
            if moved < speed * seconds:
                raise TimeoutError(f"Operation too slow. Less than {speed} bytes/sec for {seconds} seconds")

        signal.signal(signal.SIGALRM, check)
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _download(self, file: BinaryIO) -> None:
        start = file.tell() if self._version else 0
        with self._open({"Range": f"bytes={start}-", "If-Range": self._version} if start else {}) as reply:
            if reply.status != 206:
                file.seek(0)
                file.truncate()
                version = reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
                self._version = version if reply.headers.get("Accept-Ranges") == "bytes" else ""
            elif not (start and reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")):
                raise Refused("The server sent another part of the file than was asked for")
            while data := reply.read1(_CHUNK):
                file.write(data)
                self._moved += len(data)
            if reply.length:
                raise ConnectionError(f"end of response with {reply.length} bytes missing")

    def _upload(self, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        self._open(headers, file).close()

    def _contents(self, file: BinaryIO) -> Iterator[bytes]:
        file.seek(0)
        while data := file.read(_CHUNK // 16):
            yield data
            self._moved += len(data)

    def _open(self, headers: dict[str, str], body: BinaryIO | None = None) -> http.client.HTTPResponse:
        """Send the request, and follow redirects. A login goes only to the server that it was given for."""
        url, logins = self._asked["Url"], {}
        for _ in range(_setting(30, "CURL_MAX_REDIRS") + 1):
            parts = urlsplit(quote(url, safe="%/:=&?~#+!$,;'@()*[]", errors="surrogateescape"))
            if parts.scheme not in _SCHEMES:
                raise Refused(f'Protocol "{parts.scheme}" is not allowed')
            login, _, host = parts.netloc.rpartition("@")
            parts = parts._replace(scheme=_SCHEMES[parts.scheme], netloc=host)
            if login:
                pair = unquote(login if ":" in login else login + ":").encode()
                logins[parts[:2]] = {"Authorization": f"Basic {base64.b64encode(pair).decode()}"}
            request = urllib.request.Request(
                parts.geturl(),
                self._contents(body) if body else None,
                {"User-Agent": "condorlet", **headers, **logins.get(parts[:2], {})},
                method="PUT" if body else "GET",
            )
            reply: http.client.HTTPResponse = self._opener.open(request)
            if 200 <= reply.status < 300:
                return reply
            reply.close()
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                raise Refused(f"The requested URL returned error: {reply.status}")
            url = urljoin(parts.geturl(), reply.headers["Location"])
        raise Refused("Too many redirects")


def _cause(error: BaseException) -> object:
    return error.reason if isinstance(error, urllib.error.URLError) else error


def _may_pass(cause: object) -> bool:
    """As in HTCondor, a broken connection is tried again; an unknown name or a bad certificate is not."""
    if isinstance(cause, ssl.SSLError):
        return isinstance(cause, ssl.SSLEOFError)
    if isinstance(cause, OSError):
        return not isinstance(cause, socket.gaierror) and cause.errno not in _LASTING
    return isinstance(cause, http.client.IncompleteRead)


def _opener() -> urllib.request.OpenerDirector:
    """An opener that knows no scheme but http and https, and follows no redirect by itself."""
    if _setting(0, "CURL_IGNORE_HTTP_PROXY"):
        os.environ.pop("http_proxy", None)
    context = ssl.create_default_context()
    if folder := os.environ.get("X509_CERT_DIR"):
        context.load_verify_locations(capath=folder)
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def main(infile: str, outfile: str, upload: str = "") -> int:
    """Stop at the first failure, unless it is an upload that was refused. Each file tried has a report."""
    with open(infile, encoding="ascii") as file:
        requests = json.load(file)
    opener, reports = _opener(), []
    for asked in requests:
        report = {"TransferSuccess": True, "TransferProtocol": asked["Url"].partition(":")[0]}
        reports.append(report)
        try:
            if not upload and os.path.lexists(asked["LocalFileName"]):
                os.unlink(asked["LocalFileName"])
            Transfer(asked, opener).run(bool(upload))
            report["TransferTotalBytes"] = os.path.getsize(asked["LocalFileName"])
        except (Refused, OSError, ValueError, http.client.HTTPException) as error:
            if all(each["TransferSuccess"] for each in reports):
                report.update(TransferUrl=asked["Url"], TransferError=str(_cause(error)))
            report["TransferSuccess"] = False
            if not (upload and isinstance(error, Refused)):
                break
    with open(outfile, "w", encoding="ascii") as file:
        json.dump(reports, file)
    return 0 if all(each["TransferSuccess"] for each in reports) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
