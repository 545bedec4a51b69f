"""The status page's routes, and the one access check before them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence

from aiohttp import web

from condorlet.errors import CondorletError
from condorlet.pool.web import exposition
from condorlet.pool.web.rendering import render
from condorlet.pool.web.sessions import Sessions
from condorlet.pool.web.views import dag, job, lists, pool
from condorlet.pool.web.views.viewer import Silent, Verdicts, Viewer
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.text import from_field
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Denied, Forbidden, Refused, RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Security
from condorlet.runtime.rpc.wire import bearer_token

_COOKIE = "__Host-condorlet"
_FILES = {"/style.css": "text/css", "/live.js": "text/javascript"}
_PUBLIC = ("/login", "/logout", *_FILES)
_LARGEST_FORM = 16 << 10
_TIMEOUT = 60.0
_HEADERS = {
    # No script but live.js can run, even if some text were to get through unescaped.
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Shown = tuple[str, dict[str, object]]
"""A template, and its values."""
View = Callable[[Viewer, web.Request], Awaitable[Shown]]


class Site:
    def __init__(
        self, security: Security, central: Mapping[str, str], members: Callable[[], Sequence[str]] = tuple
    ) -> None:
        self._security = security
        self._central = central
        self._members = members
        self._sessions = Sessions()
        self._verdicts: Verdicts = {}

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._authorize], client_max_size=_LARGEST_FORM)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                web.get("/", self._page(_overview)),
                web.get("/nodes/{name:.+}", self._page(_node)),
                web.get("/{place:queue|history}", self._page(_jobs)),
                web.get("/jobs", self._page(_jobs)),
                web.get("/jobs/{id:.+}", self._page(_job)),
                web.get("/metrics", self._metrics),
                web.get("/login", self._login_form),
                web.post("/login", self._login),
                web.post("/logout", self._logout),
                *(web.get(path, self._file) for path in _FILES),
            ]
        )
        return application

    @web.middleware
    async def _authorize(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the caller's token before every route, so that no new one can be left open."""
        own = f"https://{request.host}"
        if request.method == "POST" and request.headers.get("Origin", own) != own:
            return _html("problem", 403, None, problem="That form came from another site.")
        if request.path in _PUBLIC:
            return await handler(request)
        token = self._token(request)
        try:
            caller = self._reader(token)
        except (Denied, Forbidden) as error:
            return _refusal(request, error, has_token=bool(token))
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return _html("problem", 404, caller, problem="There is no such page.")
        except (LookupError, Refused) as error:
            return _html("problem", 404, caller, problem=str(error))
        except Silent as error:
            return _html("problem", 503, caller, problem=f"{error}. Jobs that run go on meanwhile.")
        except (RpcError, TimeoutError) as error:
            return _html("problem", 503, caller, problem=f"A daemon does not answer; try again. {error}")

    def _token(self, request: web.Request) -> str:
        if shown := request.headers.get("Authorization"):
            return bearer_token(shown)
        return self._sessions.token(request.cookies.get(_COOKIE, ""))

    def _reader(self, token: str) -> Caller:
        if not (caller := self._security.caller(token)).has(Level.READ):
            raise Forbidden(f"this needs READ, which {caller.name}'s token lacks")
        return caller

    def _page(self, view: View) -> Handler:
        async def show(request: web.Request) -> web.Response:
            token = self._token(request)
            network = GrpcNetwork(
                lambda address: self._security.credentials_for(address)._replace(token=token)
            )
            viewer = Viewer(self._reader(token).name, network, self._central, self._members, self._verdicts)
            async with network, asyncio.timeout(_TIMEOUT):
                template, values = await view(viewer, request)
            return _html(template, 200, self._reader(token), **values)

        return show

    async def _metrics(self, _request: web.Request) -> web.Response:
        async with GrpcNetwork(self._security.credentials_for) as network:
            text = await exposition.scrape(network, self._central, self._members())
        return web.Response(body=text, headers={"Content-Type": exposition.CONTENT_TYPE})

    async def _login_form(self, request: web.Request) -> web.Response:
        return _html("login", 200, None, problem="", wanted=request.query.get("then", "/"))

    async def _login(self, request: web.Request) -> web.Response:
        try:
            form = await request.post()
        except (ValueError, LookupError):
            raise web.HTTPBadRequest from None
        token, wanted = str(form.get("token", "")).strip(), str(form.get("then", ""))
        try:
            self._reader(token)
        except (Denied, Forbidden) as error:
            return _html("login", 401, None, problem=str(error), wanted=wanted)
        is_ours = re.fullmatch(r"/\w[\w/.%?=&+-]*", wanted, re.ASCII)
        response = web.Response(status=303, headers={"Location": wanted if is_ours else "/"})
        response.set_cookie(_COOKIE, self._sessions.open(token), secure=True, httponly=True, samesite="Lax")
        return response

    async def _logout(self, request: web.Request) -> web.Response:
        self._sessions.close(request.cookies.get(_COOKIE, ""))
        return web.Response(status=303, headers={"Location": "/login"})

    async def _file(self, request: web.Request) -> web.Response:
        return web.Response(body=render(request.path[1:]), content_type=_FILES[request.path], charset="utf-8")


def _refusal(request: web.Request, error: CondorletError, *, has_token: bool) -> web.Response:
    if "text/html" in request.headers.get("Accept", "") and "Authorization" not in request.headers:
        response = _html("login", 401, None, problem=str(error) if has_token else "", wanted=request.raw_path)
    else:
        how = "" if has_token else 'Send one that has READ, in the header "Authorization: Bearer TOKEN".\n'
        response = web.Response(status=401 if isinstance(error, Denied) else 403, text=f"{error}\n{how}")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _overview(viewer: Viewer, _request: web.Request) -> Shown:
    return "overview", await pool.overview(viewer)


async def _node(viewer: Viewer, request: web.Request) -> Shown:
    return "node", await pool.node(viewer, request.match_info["name"])


async def _job(viewer: Viewer, request: web.Request) -> Shown:
    cluster, proc = lists.job_id(request.match_info["id"])
    if proc is None:
        only = await lists.only_job(viewer, cluster)
        raise web.HTTPSeeOther(
            request.rel_url.with_path(f"/jobs/{only}").with_query(request.query)
            if only
            else f"/jobs?q={cluster}"
        )
    id, asked = JobId(cluster=cluster, proc=proc), _asked(request)
    if name := asked.get("node"):
        return "dag_node", await dag.node(viewer, id, name)
    return "job", await job.job(viewer, id, asked)


async def _jobs(viewer: Viewer, request: web.Request) -> Shown:
    asked, after = _asked(request), None
    if "after" in asked:
        cluster, proc = lists.job_id(asked["after"])
        after = JobId(cluster=cluster, proc=proc)
    wanted = lists.Filter(*(asked.get(field, "").strip() for field in lists.Filter._fields))
    return "jobs", await lists.jobs(viewer, request.match_info.get("place", ""), wanted, after)


def _asked(request: web.Request) -> dict[str, str]:
    return {key: from_field(text) for key, text in request.query.items()}


def _html(template: str, code: int, caller: Caller | None, /, **values: object) -> web.Response:
    body = render(f"{template}.html", caller=caller, code=code, **values)
    return web.Response(status=code, body=body, content_type="text/html", charset="utf-8")


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
