"""Serves the status page over HTTPS, with the head's own certificate."""

import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Mapping

from aiohttp import web
from aiohttp.http import HttpProcessingError

from condorlet.errors import CondorletError
from condorlet.pool.web.site import Site
from condorlet.runtime.rpc.connections import BoundedListener
from condorlet.runtime.security.members import HeadSecurity

_KEEP_ALIVE = 30.0
_MOST_CONNECTIONS = 256


@contextlib.asynccontextmanager
async def status_page(
    listen: tuple[str, int], security: HeadSecurity, central: Mapping[str, str], log: logging.Logger
) -> AsyncIterator[None]:
    """Serve the page while the block lasts. `central` has the addresses of the head's daemons."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(security.folder / "head.crt", security.folder / "head.key")
    faults = logging.Logger("status page", logging.WARNING)
    faults.parent = log
    faults.addFilter(_is_our_fault)

    def members() -> list[str]:
        return [each.name for each in security.authority.issued() if each.key and not each.revoked]

    runner = web.AppRunner(
        Site(security, central, members).application(),
        access_log=None,
        logger=faults,
        keepalive_timeout=_KEEP_ALIVE,
        shutdown_timeout=1,
        handler_cancellation=True,
    )
    await runner.setup()
    try:
        listener = BoundedListener(_listener(*listen), _MOST_CONNECTIONS)
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()


def _listener(host: str, port: int) -> socket.socket:
    host = host.strip("[]")
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::",
            reuse_port=True,
        )
    except OSError as error:
        raise CondorletError(f"The status page cannot listen on port {port}: {error.strerror}.") from None


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Whether to log a record. A stranger's malformed request must not fill the log, or land in it."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
