"""Reaches the pool at an address named by -pool, by CONDOR_HOST or COLLECTOR_HOST, or by a login."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.client.client import Client, Session
from condorlet.client.environment import pool_config, require_schedd, selected_config, selected_folder
from condorlet.client.folder import NoPool, PoolFolder, local_dir
from condorlet.client.logins import Login, LoginFolder, was_used
from condorlet.client.remote import UnknownHead, reach
from condorlet.client.shadow_folder import ShadowFolder, revive_shadows
from condorlet.errors import CondorletError
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.security.addresses import HeadAddress
from condorlet.runtime.security.token_files import StoredToken, read, token_folder, tokens_in_folder
from condorlet.runtime.security.tokens import Token

USER_LEVELS = Level.READ | Level.WRITE | Level.ADMINISTRATOR

_GET_ONE = "Ask its administrator for one, and give it to `condorlet login`."


class Route(NamedTuple):
    """All that the environment has to say about reaching a pool by its address. It holds no secret."""

    head: HeadAddress
    is_configured: bool
    """Whether the address came from the configuration."""
    login: Login | None
    tokens: Path
    own: Path | None
    """The folder of one's own pool, which the address may mean."""


def route_to(pool: str | None) -> Route:
    """The route to the pool at this address, or else at the one that the configuration names."""
    head = HeadAddress.parse(_configured() if pool is None else pool)
    login, own = LoginFolder.selected(os.environ).read(), selected_folder()
    return Route(head, pool is None, login, token_folder(pool_config()).absolute(), own.path if own else None)


def with_present_tokens(route: Route) -> Route:
    """Update an earlier route: the same pool, with the tokens that the environment has for it now."""
    head, earlier = route.head, _addresses(route.login, _held(route.login, route.tokens))
    if head.port is None:
        head = next((each for each in earlier if each.host == head.host), head)
    with contextlib.suppress(CondorletError):
        present = route_to(str(head))
        if head in _addresses(present.login, _held(present.login, present.tokens)):
            return route._replace(head=head, login=present.login, tokens=present.tokens)
    return route


def client_at(route: Route) -> Client:
    head, is_configured, login, folder, own = route
    revive_shadows()
    held = _held(login, folder)
    known = [each for each in _addresses(login, held) if each.host == head.host]
    if own and (client := _own_pool_at(head, PoolFolder(own), could_be_another=bool(known))):
        return client
    if head.port is None and known:
        head = known[0]
    if not held:
        if is_configured and (named := _unstarted_config()):
            raise NoPool(
                f"No pool is running for CONDOR_CONFIG, which is {named}.\n"
                "  Start the pool that it describes with `condor_master`.\n"
                f"  If it means a shared pool at {head}, give your token to `condorlet login`."
            )
        why = "\n  CONDOR_HOST or COLLECTOR_HOST names it, in your environment or in CONDOR_CONFIG."
        raise NoPool(
            f"You have no token for the pool at {head}: {folder} holds none.\n  {_GET_ONE}"
            + why * (is_configured and login is None)
        )
    client = _open_session(head, held, _of_login(login), folder, expected=head in known)
    assert client.session
    _keep_shadow_current(client.session)
    return client


def _unstarted_config() -> str | None:
    """CONDOR_CONFIG, if it lists a collector of its own and `condor_master` has never started it."""
    named = selected_config()
    if named and selected_folder() is None and "COLLECTOR" in local_dir.listed_daemons(pool_config())[0]:
        return named
    return None


def _keep_shadow_current(session: Session) -> None:
    """Give a shadow that has jobs the token and the address that have just worked."""
    shadow = ShadowFolder.of(session.pool, session.caller.name)
    with contextlib.suppress(OSError, CondorletError):
        login = Login(str(session.head), session.token_file)
        own = LoginFolder(shadow.path)
        if shadow.stop_resting() or (shadow.is_busy() and own.read() != login):
            own.write(login)
            shadow.start()


def client_of_login(path: Path) -> Client:
    """A client for the login in this folder, whatever the environment selects."""
    login = LoginFolder(path).read()
    if not (login and (held := _held(login, login.token_file.parent))):
        raise NoPool(f"The login in {path} has no token.\n  Give one to `condorlet login --dir`.")
    head = HeadAddress.parse(login.head)
    return _open_session(head, held, _of_login(login), login.token_file.parent, expected=True)


def _held(login: Login | None, folder: Path) -> list[StoredToken]:
    everything = dict.fromkeys([*_of_login(login), *tokens_in_folder(folder)])
    return [each for each in everything if each.token.levels & USER_LEVELS]


def _configured() -> str:
    """The configured collector's address. Of several, which HTCondor allows, it is the first."""
    named = selected_config()
    with contextlib.suppress(FileNotFoundError):
        if named and named != "ONLY_ENV":
            os.stat(named)
        hosts = re.findall(r"[^\s,]+", pool_config().get("COLLECTOR_HOST") or "")
        # Port 0 is a personal HTCondor's, whose collector takes any that is free.
        if hosts and not hosts[0].endswith(":0"):
            return str(hosts[0])
    if named and was_used(Path(named)):
        raise NoPool("You have logged out.\n  Log in again with `condorlet login`, or unset CONDOR_CONFIG.")
    raise PoolFolder.locate(os.environ).not_running()


def _of_login(login: Login | None) -> list[StoredToken]:
    with contextlib.suppress(OSError):
        if login:
            return read(login.token_file)
    return []


def _addresses(login: Login | None, held: list[StoredToken]) -> Iterator[HeadAddress]:
    for text in [*([login.head] if login else []), *(each.token.head for each in held)]:
        with contextlib.suppress(CondorletError):
            yield HeadAddress.parse(text)


def _in_order(head: HeadAddress, held: list[StoredToken], own: list[StoredToken]) -> list[Token]:
    """The tokens to try, the likeliest first.

    A login's token rules out those of other people for its pool, so nobody becomes someone else when it
    expires.
    """
    tokens = [each.token for each in held]
    for mine, _ in own:
        tokens = [each for each in tokens if each.authority != mine.authority or each.name == mine.name]
    likely = {token.authority for token in tokens if token.head.lower() == str(head)}
    return sorted(dict.fromkeys(tokens), key=lambda token: token.authority not in likely)


def _open_session(
    head: HeadAddress, held: list[StoredToken], own: list[StoredToken], folder: Path, expected: bool
) -> Client:
    tokens = _in_order(head, held, own)
    try:
        remote = reach(head, tokens, expected=expected)
    except UnknownHead as error:
        if expected:
            fix = f"If that pool has been made anew, it takes a new token. {_GET_ONE}"
        else:
            others = ", ".join(dict.fromkeys(shlex.quote(token.head) for token in tokens))
            fix = f"The tokens in {folder} are for {others}. {_GET_ONE}"
        raise NoPool(f"{error}\n  {fix}") from None
    file = next(each.file for each in held if each.token == remote.token)
    return Client(remote, Session(head, remote.token.id, remote.caller, remote.token.to_head(), file))


def _own_pool_at(head: HeadAddress, folder: PoolFolder, could_be_another: bool) -> Client | None:
    """One's own running pool, if that is what the address means. It needs no token."""
    try:
        client = Client(require_schedd(folder))
    except NoPool:
        return None
    ours = [HeadAddress.parse(client.addresses["collector"])]
    if client.is_shared:
        with contextlib.suppress(OSError):
            ours.append(HeadAddress.parse((folder.secrets / "address").read_text()))
    elif head.port is None and could_be_another:
        return None
    if head.port is not None and head.port not in {each.port for each in ours}:
        return None
    names = {
        "collector",
        "localhost",
        "127.0.0.1",
        os.uname().nodename.lower(),
        *(each.host for each in ours),
    }
    return client if head.host in names or client.is_advertised_as("collector", head.host) else None
