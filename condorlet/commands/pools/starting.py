"""What `up` and `join` share: start what a folder holds, and stay with it or leave it running."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from condorlet.client.folder.manifest import Manifest, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Arguments, Flag
from condorlet.errors import CondorletError
from condorlet.pool.folder.machine import require_linux
from condorlet.pool.supervisor.launch import SupervisorProcess, prepare, start_unless_running
from condorlet.pool.supervisor.shutdown import awaited_before_stop, stop_pool
from condorlet.runtime.security.addresses import split_address

FOREGROUND = Flag(
    "f|oreground", "", "Stay until it stops, with its logs on stderr: for containers and systemd"
)

_LAST_PORT = 65535


def warn(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def chosen_host(arguments: Arguments) -> str | None:
    if (text := arguments.value("address")) is None:
        return None
    host, port = parsed_address(arguments, text)
    if port is not None:
        raise arguments.usage.error("--address takes a host alone, and --port the port")
    return host


def parsed_address(arguments: Arguments, text: str) -> tuple[str, int | None]:
    try:
        return split_address(text)
    except CondorletError as error:
        raise arguments.usage.error(str(error)) from None


def chosen_port(arguments: Arguments, *, least: int, count: int = 1) -> int | None:
    port = arguments.integer("port", minimum=least)
    if port is not None and port + count - 1 > _LAST_PORT:
        raise arguments.usage.error(f"--port can be at most {_LAST_PORT - count + 1}, not {port}")
    return port


class Start:
    """One run of `up` or `join`.

    `update_manifest` gives the manifest that the flags ask for. `announce` prints the result, and is told
    whether the pool was already running.
    """

    def __init__(
        self,
        arguments: Arguments,
        update_manifest: Callable[[Manifest], Manifest],
        announce: Callable[[bool], None],
    ) -> None:
        self._folder = pool_flags.chosen_folder(arguments)
        self._config = pool_flags.chosen_config(arguments)
        self._foreground = "foreground" in arguments
        self._update_manifest = update_manifest
        self._announce = announce

    def run(self, differences: Callable[[Manifest], Mapping[str, tuple[object, object]]]) -> int:
        """Start the pool unless it runs. `differences` has each flag's given and running value."""
        require_linux()
        if remark := self._folder.why_a_new_default():
            warn(remark)
        try:
            with pool_flags.unwinding_on_signals():
                if start_unless_running(self._folder, self._start):
                    return 0
        except SystemExit:
            if self._foreground:  # a signal is the proper way to end it
                return 0
            raise
        if awaited := awaited_before_stop(self._folder):
            raise CondorletError(
                f"What runs in {self._folder.path} is stopping, and waits for {awaited}.\n"
                "  Run this again once it has stopped. `condorlet down --peaceful` waits for that."
            )
        manifest = read_manifest(self._folder)
        self._check_same(manifest, differences(manifest))
        self._announce(True)
        return 0

    def _start(self) -> None:
        with contextlib.ExitStack() as stack:
            with prepare(
                self._folder,
                nodes=None,
                config=self._config,
                environ=os.environ,
                warn=warn,
                update_manifest=self._update_manifest,
            ) as pool:
                if self._foreground:
                    from condorlet.pool.supervisor import foreground

                    stack.enter_context(foreground.echoing_logs(self._folder))
                with contextlib.ExitStack() as starting:
                    host = starting.enter_context(SupervisorProcess.for_manifest(pool.manifest))
                    for warning in host.start(pool):
                        warn(warning)
                    if not self._foreground:
                        host.detach()
                    stack.push(starting.pop_all())
            self._announce(False)
            if self._foreground:
                sys.stdout.flush()
                try:
                    foreground.wait_until_stopped(self._folder, host.record)
                except SystemExit:
                    stop_pool(self._folder)

    def _check_same(self, manifest: Manifest, flags: Mapping[str, tuple[object, object]]) -> None:
        own_files = (manifest.config, str(self._folder.config))
        config = self._config and os.path.abspath(self._config)
        flags = {**flags, "--config": (None if config in own_files else config, manifest.config)}
        found = [(flag, has) for flag, (given, has) in flags.items() if given not in (None, has)]
        if not found and not self._foreground:
            return
        difference = "".join(f", with {_shown(flag, has)}" for flag, has in found[:1])
        path = self._folder.path
        raise CondorletError(
            f"The pool in {path} is already running{difference}.\n"
            f"  To change that, first stop it: condorlet down --dir {quoted(path)}"
        )


def _shown(flag: str, value: object) -> str:
    if value is None or value is False or value in ("", ()):
        return f"no {flag}"
    return flag if value is True else f"{flag} {' '.join(value) if isinstance(value, tuple) else value}"


def quoted(word: Path | str) -> str:
    return shlex.quote(str(word))
