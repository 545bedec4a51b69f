"""Which tokens stand for a Unix account, in a lab whose machines share their accounts and a disk."""

import os

from condorlet.lang.config import Config
from condorlet.proto.schedd_pb2 import SharedDisk
from condorlet.proto.text import to_field
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.security.unix_accounts import NoPerson, person_named


class OsUsers:
    def __init__(self, config: Config) -> None:
        self._disk = SharedDisk(
            uid_domain=to_field(config.get("UID_DOMAIN") or ""),
            filesystem_domain=to_field(config.get("FILESYSTEM_DOMAIN") or ""),
            head=to_field(config.get("FULL_HOSTNAME") or ""),
        )
        self._is_shared = not self._disk.filesystem_domain.endswith(".head")  # as a head's is by default

    def has_account(self, caller: Caller) -> bool:
        if not (caller.name and self._is_shared):
            return False
        if caller.domain.lower() not in ("", self._disk.uid_domain.lower()):
            return False
        try:
            # The head's own account can read the pool's secrets.
            return person_named(caller.name).uid != os.geteuid() or caller.has(Level.ADMINISTRATOR)
        except NoPerson:
            return False

    def disk_of(self, caller: Caller) -> SharedDisk | None:
        return self._disk if self.has_account(caller) else None
