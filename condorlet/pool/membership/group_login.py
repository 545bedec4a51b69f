"""Gives a token to each member of the Unix groups that the administrator names, on the head's own machine."""

import asyncio
import contextlib
import fcntl
import json
import logging
import os
import secrets
import socket
import struct

from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import Config
from condorlet.runtime.rpc.security import is_secret
from condorlet.runtime.security import login_socket
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.login_socket import CHALLENGE, KNOB, PREFIX, SOCKET, TIMEOUT
from condorlet.runtime.security.unix_accounts import NoPerson, person_with

log = logging.getLogger(__name__)


class GroupLogin:
    """A rootless node's jobs have that node's uid, but cannot read the challenge, and so cannot log in."""

    def __init__(self, authority: Authority, port: int) -> None:
        self._authority = authority
        self._port = port
        self._challenge = secrets.token_hex(16)
        self._domain = ""
        self._open: contextlib.ExitStack | None = None

    async def configure(self, config: Config) -> None:
        groups = config.words("CONDORLET_LOGIN_GROUPS")
        if not groups:
            self.close()
        elif self._open is None:
            await self._listen(config)
        self._domain = config.get("UID_DOMAIN") or ""
        self._authority.set_login_groups(groups)

    def close(self) -> None:
        """The empty folder stays, so that nobody else can take its name."""
        if self._open:
            self._open.close()
        self._open = None

    async def _listen(self, config: Config) -> None:
        *preferred, last = login_socket.PARENTS
        for parent in preferred:
            with contextlib.suppress(OSError):
                parent.mkdir()
                parent.chmod(0o755)
        folder = (
            next((each for each in preferred if os.access(each, os.W_OK)), last) / f"{PREFIX}{self._port}"
        )
        with contextlib.ExitStack() as stack:
            try:
                folder.mkdir(0o700, exist_ok=True)
                stack.callback(os.close, held := os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW))
                if os.fstat(held).st_uid != os.geteuid():
                    raise PermissionError(0, "it belongs to another account")
                with contextlib.suppress(BlockingIOError):  # The lock only keeps systemd-tmpfiles away.
                    fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
                folder.chmod(0o755)
                for name in (CHALLENGE, SOCKET):
                    stack.callback((folder / name).unlink, missing_ok=True)
                (folder / CHALLENGE).write_text(f"{self._challenge}\n")
                (folder / CHALLENGE).chmod(0o644)
                stack.callback((await asyncio.start_unix_server(self._answer, folder / SOCKET)).close)
                (folder / SOCKET).chmod(0o666)
            except OSError as error:
                cause = f"{KNOB} needs the folder {folder}: {error.strerror or error}."
                raise InputError(config.place(KNOB), cause, "Have it removed, or use another port.") from None
            self._open = stack.pop_all()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            shown = await asyncio.wait_for(reader.readline(), TIMEOUT)
            if is_secret(shown.decode().strip(), self._challenge):
                answer = await asyncio.to_thread(self._answer_to, struct.unpack("iII", peer)[1])
                writer.write(f"{json.dumps(answer)}\n".encode())

    def _answer_to(self, uid: int) -> dict[str, str]:
        try:
            token = self._authority.issue_to_member(person_with(uid), self._domain)
        except NoPerson as error:
            return {"error": f"Only people log in this way, and {error}.\n  Use a token."}
        except CondorletError as error:
            return {"error": str(error)}
        log.info("%s has logged in as uid %d, with token %s", token.name, uid, token.id)
        return {"token": token.text}
