"""The status page's routes, and the one access check before them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from condorlet.errors import CondorletError
from condorlet.pool.web import exposition
from condorlet.pool.web.rendering import render
from condorlet.pool.web.sessions import Sessions
from condorlet.pool.web.views import Viewer
from condorlet.proto.common_pb2 import JobId
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Denied, Forbidden, Refused, RpcError
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Security
from condorlet.runtime.rpc.wire import BEARER

_COOKIE = "__Host-condorlet"
_PUBLIC = ("/login", "/logout", "/style.css")
_LARGEST_FORM = 16 << 10
_TIMEOUT = 60.0
_JOB = r"([0-9]{1,9})\.([0-9]{1,9})"
_HEADERS = {
    # The pages have no script, so none can run even if some text were to get through unescaped.
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
View = Callable[[Viewer, web.Request], Awaitable[dict[str, object]]]


class Site:
    def __init__(self, security: Security, central: Mapping[str, str]) -> None:
        self._security = security
        self._central = central
        self._sessions = Sessions()

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._authorize], client_max_size=_LARGEST_FORM)
        application.on_response_prepare.append(_add_headers)
        application.add_routes(
            [
                web.get("/", self._page("overview", lambda viewer, _: viewer.overview())),
                web.get("/nodes/{name:.+}", self._page("node", _node)),
                web.get("/queue", self._page("jobs", _jobs)),
                web.get("/history", self._page("jobs", _jobs)),
                web.get("/jobs/{id:.+}", self._page("job", _job)),
                web.get("/metrics", self._metrics),
                web.get("/login", self._login_form),
                web.post("/login", self._login),
                web.post("/logout", self._logout),
                web.get("/style.css", self._style),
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
        except (RpcError, TimeoutError) as error:
            return _html("problem", 503, caller, problem=f"A daemon does not answer; try again. {error}")

    def _token(self, request: web.Request) -> str:
        if shown := request.headers.get("Authorization"):
            return shown.removeprefix(BEARER).strip()
        return self._sessions.token(request.cookies.get(_COOKIE, ""))

    def _reader(self, token: str) -> Caller:
        if not (caller := self._security.caller(token)).has(Level.READ):
            raise Forbidden(f"this needs READ, which {caller.name}'s token lacks")
        return caller

    def _page(self, template: str, view: View) -> Handler:
        async def show(request: web.Request) -> web.Response:
            token = self._token(request)
            network = GrpcNetwork(
                lambda address: self._security.credentials_for(address)._replace(token=token)
            )
            async with network, asyncio.timeout(_TIMEOUT):
                values = await view(Viewer(network, self._central), request)
            return _html(template, 200, self._reader(token), **values)

        return show

    async def _metrics(self, _request: web.Request) -> web.Response:
        async with GrpcNetwork(self._security.credentials_for) as network:
            text = await exposition.scrape(network, self._central)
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

    async def _style(self, _request: web.Request) -> web.Response:
        return web.Response(body=render("style.css"), content_type="text/css")


def _refusal(request: web.Request, error: CondorletError, *, has_token: bool) -> web.Response:
    if "text/html" in request.headers.get("Accept", "") and "Authorization" not in request.headers:
        response = _html("login", 401, None, problem=str(error) if has_token else "", wanted=request.raw_path)
    else:
        how = "" if has_token else 'Send one that has READ, in the header "Authorization: Bearer TOKEN".\n'
        response = web.Response(status=401 if isinstance(error, Denied) else 403, text=f"{error}\n{how}")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


async def _node(viewer: Viewer, request: web.Request) -> dict[str, object]:
    return await viewer.node(request.match_info["name"])


async def _job(viewer: Viewer, request: web.Request) -> dict[str, object]:
    return await viewer.job(_job_id(request.match_info["id"]))


async def _jobs(viewer: Viewer, request: web.Request) -> dict[str, object]:
    asked = request.query
    return await viewer.jobs(
        past=request.path == "/history",
        owner=asked.get("owner", "").strip().encode(errors="replace").decode(),
        status=asked.get("status", ""),
        after=_job_id(asked["after"]) if "after" in asked else None,
    )


def _job_id(text: str) -> JobId:
    if not (found := re.fullmatch(_JOB, text)):
        raise LookupError(f"{text} is not a job's id, such as 12.0.")
    return JobId(cluster=int(found[1]), proc=int(found[2]))


def _html(template: str, code: int, caller: Caller | None, /, **values: object) -> web.Response:
    body = render(f"{template}.html", caller=caller, **values)
    return web.Response(status=code, body=body, content_type="text/html", charset="utf-8")


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
