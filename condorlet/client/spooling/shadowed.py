"""What a command does for the shadow: it sets up its folder, tells it of edits, and logs a submit at once."""

import contextlib
import itertools
import os
from collections.abc import Iterable

from condorlet.classad import ClassAd
from condorlet.client.client import Client, Session
from condorlet.client.logins import Login, LoginFolder
from condorlet.client.requests import edit_request
from condorlet.client.shadow_folder import ShadowFolder
from condorlet.client.spooling.records import Log, Records, Submit
from condorlet.errors import CondorletError
from condorlet.model.transfer.disk import open_plain
from condorlet.model.transfer.faults import FILE_ERRORS
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import ShadowSubmit
from condorlet.proto.schedd_pb2 import Selection

_END = b"\n...\n"


def made_folder(session: Session) -> ShadowFolder:
    """The folder of the session's shadow, ready for it to start. Raises OSError."""
    folder = ShadowFolder.of(session.pool, session.caller.name)
    os.makedirs(folder.path, mode=0o700, exist_ok=True)
    login = Login(str(session.head), session.token_file)
    with folder.turn():
        if (own := LoginFolder(folder.path)).read() != login:
            own.write(login)
    return folder


def manager_program(session: Session) -> str:
    """The condor_dagman of the selected login or, where there is only a token, of the shadow."""
    login = LoginFolder.selected(os.environ)
    return str((login.bin if login.read() else made_folder(session).path / "bin") / "condor_dagman")


def edit(client: Client, values: ClassAd, jobs: Selection, constraint: str = "") -> int:
    """As `Client.edit`. This machine's shadow is told too, since it takes no path from the head."""
    folder = client.session and ShadowFolder.of(client.session.pool, client.session.caller.name)
    if not (folder and folder.database.exists()):
        return client.edit(values, jobs, constraint)
    request, calls = edit_request(values, jobs, constraint), itertools.count(1)
    with Records(folder) as records:
        request.shadow_edit = records.begin_edit(values)
        # A call whose reply was lost may have changed jobs that the constraint no longer matches.
        call, reply = client.retry(lambda: (next(calls), client.schedd.edit(request)))
        records.edit(request.shadow_edit, reply.shadowed, is_whole=call == 1)
    return reply.jobs


def log_submit(client: Client, folder: ShadowFolder, name: ShadowSubmit, submit: Submit) -> list[str]:
    """Write the submit events that the shadow has not, so that `condor_wait` finds them. Returns failures."""
    shadows = client.connect(services.BlockingShadows, "schedd")
    texts: dict[Log, list[bytes]] = {}
    for item in client.retry(lambda: list(shadows.submit_events(name))) if submit.logs else ():
        for each in item.logs:
            if log := submit.logs.get(each.log):
                texts.setdefault(log, []).extend(e for e in events_in(each.text) if is_announcement(log, e))
    failures = []
    for log, events in texts.items():
        try:
            with (
                folder.turn(),
                open(open_plain(log.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), "ab") as file,
            ):
                present = announced(log.path, log.start)
                file.write(b"".join(event for event in events if event not in present))
        except (*FILE_ERRORS, CondorletError) as error:
            failures.append(f"Cannot write the user log {log.path}: {getattr(error, 'strerror', error)}.")
    return failures


def events_in(text: bytes) -> Iterable[bytes]:
    return (event + _END for event in text.split(_END)[:-1])


def is_announcement(log: Log, event: bytes) -> bool:
    """Whether it is one of the events that the submit and the shadow may both write."""
    return event.startswith(b"035" if log.is_factory else (b"000", b"035"))


def announced(path: str, start: int) -> set[bytes]:
    """The submit events that a log has after that offset. Hold the folder's `turn`."""
    with contextlib.suppress(*FILE_ERRORS), open(open_plain(path, os.O_RDONLY), "rb") as file:
        file.seek(start if start <= os.fstat(file.fileno()).st_size else 0)
        return {event for event in events_in(file.read()) if event.startswith((b"000", b"035"))}
    return set()
