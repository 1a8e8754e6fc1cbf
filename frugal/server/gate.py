"""Every request passes here first, on either server. What is not listed is refused."""

import asyncio
import logging
import re
from contextlib import AsyncExitStack, suppress
from urllib.parse import urlencode

import orjson
import sqlalchemy as sa
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from frugal.conversations import threads
from frugal.errors import FrugalError
from frugal.server import bodies, domains, hosting, metrics, tokens, visitors
from frugal.server.auth import SECRET, developer_of
from frugal.server.tokens import Claims
from frugal.storage import limits
from frugal.turn.arrival import masked

log = logging.getLogger(__name__)

# JSON may spell one character in 12 bytes.
LARGEST_BODY = 12 * hosting.settings.max_message_chars + 16_000

PUBLIC = re.compile(
    r"OPTIONS .*|POST /api/visit|GET /(|healthz|ok|live|ready|info)"
    r"|GET /(chat|desk|widget\.js|static/\w+/\w+\.\w+|api/words|api/page)"
)
THREAD, RUN = f"/threads/(?P<thread>{bodies.UUID})", f"/runs/{bodies.UUID}"
START_RUN, COMMAND = f"POST ({THREAD})?/runs(/stream|/wait)?", f"POST {THREAD}/commands"
ANYONE, STAFF = ("customer", "staff"), ("staff",)
# Each route, with the roles that may use it and the shape of its body.
ROUTES: list[tuple[str, tuple[str, ...], type[bodies.Body] | None]] = [
    (r"(GET|POST) /api/(me|threads|messages|read|rate|withdraw|contact|sign_in)", ANYONE, None),
    (START_RUN, ANYONE, bodies.Run),
    (COMMAND, ANYONE, bodies.Command),
    (f"POST {THREAD}/stream/events", ANYONE, bodies.Subscription),
    ("POST /threads", ANYONE, bodies.NewThread),
    ("POST /(threads|assistants)/search", ANYONE, bodies.Search),
    (f"POST {THREAD}/history", ANYONE, bodies.History),
    (f"GET {THREAD}(/state|/history|/runs|{RUN}(/join|/stream)?)?", ANYONE, None),
    (f"POST {THREAD}{RUN}/cancel|GET /assistants/[\\w-]+", ANYONE, None),
    (f"DELETE {THREAD}|(GET|POST) /api/staff/\\w+", STAFF, None),
    ("GET /api/metrics", ("metrics",), None),
]
QUERY = {"limit", "offset", "status", "wait"}  # of the LangGraph API; any other key is dropped


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        # A rush waits here in order, or it would take the connections that running turns need.
        self.starting = asyncio.Semaphore(8)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or PUBLIC.fullmatch(_line(scope)):
            return await self.app(scope, receive, send)
        developer = developer_of(HTTPConnection(scope))
        if developer and not any(re.fullmatch(e, _line(scope)) for e in (START_RUN, COMMAND)):
            return await self.app(_signed(scope, developer), receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close", "code": 1008})
        request = Request(scope, receive)
        admitting = _admit_developer(request, developer) if developer else _admit(request)
        try:
            scope, body = await admitting
        except ClientDisconnect:
            return None
        except (HTTPException, limits.OverLimit, sa.exc.OperationalError) as error:
            return await (await refuse(request, error))(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if not (hosting.is_aegra and _line(scope).startswith(("POST /threads", "POST /runs"))):
            return await self.app(scope, replay, send)
        async with AsyncExitStack() as place:
            await place.enter_async_context(self.starting)

            async def leave_and_send(message: Message) -> None:
                await place.aclose()
                await send(message)

            return await self.app(scope, replay, leave_and_send)


async def refuse(_request: Request, error: Exception) -> JSONResponse:
    # LangGraph's server puts the gate outside CORS, and a page must be able to read why.
    status, detail, headers = 409, str(error), {"access-control-allow-origin": "*"}
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
        headers |= error.headers or {}
    elif isinstance(error, limits.OverLimit):
        status, detail, headers["retry-after"] = 429, error.args[0], str(error.args[1])
    elif isinstance(error, sa.exc.OperationalError):
        log.error("the database is out of reach: %s", error.orig)
        status, detail = 503, "The database is out of reach. Try again shortly."
    metrics.REFUSALS.labels(status).inc()
    return JSONResponse({"detail": detail}, status, headers)


async def _admit(request: Request) -> tuple[Scope, bytes]:
    """Check a request, and give it as the server is to see it."""
    try:
        who = tokens.verify(SECRET, tokens.in_headers(request.headers))
    except FrugalError as error:
        raise HTTPException(401, str(error), {"www-authenticate": "Bearer"}) from None
    for pattern, roles, shape in ROUTES:  # noqa: B007
        if who.role in roles and (route := re.fullmatch(pattern, _line(request.scope))):
            break
    else:
        raise HTTPException(403, f"A {who.role} token may not use this route.")

    who.address = visitors.address_of(request) if visitors.is_visitor(who) else None
    body = await _read(request)
    parsed = shape.parse(body) if shape else None
    run = parsed.params if isinstance(parsed, bodies.Command) else parsed
    if who.role != "staff" and (isinstance(run, bodies.Respond) or getattr(run, "command", None)):
        raise HTTPException(403, "Only staff resolve an approval.")
    if isinstance(run, bodies.Start):
        await _check_run(run, who)
    is_counted = who.role == "customer" and isinstance(run, bodies.Start | bodies.NewThread)
    domain = who.domain or domains.DEFAULT
    if is_counted and visitors.is_visitor(who) and not await visitors.are_allowed(who.shop, domain):
        raise HTTPException(401, visitors.CLOSED)
    thread = route.groupdict().get("thread") or getattr(run, "thread_id", None)
    if is_counted or thread:
        await hosting.db.run(_enter, who, thread, run if is_counted else None)
    if isinstance(run, bodies.Start):  # here too, because a server stores each run's input
        kit = hosting.kits.get(who.domain or domain, hosting.any_kit)
        for message in run.input.messages:
            caller = kit.identity(who.shop, who.customer)
            message.content = await masked(kit, caller, thread or "", message.content)

    body = orjson.dumps(parsed.for_server()) if parsed else body
    scope = _signed(request.scope, who, body)
    if not scope["path"].startswith("/api/"):
        query = [pair for pair in request.query_params.multi_items() if pair[0] in QUERY]
        scope["query_string"] = urlencode(query).encode()
    return scope, body


async def _admit_developer(request: Request, who: Claims) -> tuple[Scope, bytes]:
    """Nothing is checked, but a run may name a domain that langgraph.json does not list."""
    body = await request.body()
    with suppress(HTTPException, ValueError, LookupError, TypeError, AttributeError):
        given = orjson.loads(body)
        run = given.get("params", given)
        run["assistant_id"], who.domain = domains.resolve(run["assistant_id"])
        body = orjson.dumps(given)
    return _signed(request.scope, who, body), body


async def _check_run(run: bodies.Start, who: Claims) -> None:
    limit = visitors.longest_message(who)
    if sum(len(message.content) for message in run.input.messages) > limit:
        raise HTTPException(413, f"The message is too long: the limit is {limit:,} characters.")
    if not all(message.content.strip() for message in run.input.messages):
        raise HTTPException(422, "The message is empty.")
    run.assistant_id, domain = domains.resolve(run.assistant_id)
    await domains.check(who, domain)
    who.domain = domain or who.domain


def _enter(
    connection: sa.Connection, who: Claims, thread: str | None, counted: bodies.Body | None
) -> None:
    """Check whose thread it is, and count the request against the caller's limits."""
    if found := threads.find(connection, who.shop, thread) if thread else None:
        if not who.may_reach(found):
            raise HTTPException(404, "There is no such thread.")
        # A server shows a thread only to whoever made it, so others come under that name.
        who.owner = f"{who.shop}/{found['visitor'] or found['customer'] or ''}"
        who.domain = who.domain or found["domain"]
    if counted:
        is_handed_off = bool(found and found["handed_off"])
        limits.count(connection, visitors.limits_of(who, counted, is_handed_off))


async def _read(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > LARGEST_BODY:
            raise HTTPException(413, f"The request is over {LARGEST_BODY:,} bytes.")
    return bytes(body)


def _line(scope: Scope) -> str:
    return f"{scope.get('method')} {scope['path']}"


def _signed(scope: Scope, who: Claims, body: bytes | None = None) -> Scope:
    """The request with a token from the gate, which says who is calling. LangGraph's server copies
    headers into a run's configuration and takes tracing orders from them, so few are passed on."""
    passed = rb"host|origin|accept|content-(type|length)|last-event-id|upgrade|sec-websocket-.*"
    headers = {name: value for name, value in scope["headers"] if re.fullmatch(passed, name)}
    headers[b"authorization"] = f"Bearer {tokens.issue(SECRET, who, 60)}".encode()
    if body is not None:
        headers[b"content-length"] = b"%d" % len(body)
    return {**scope, "headers": list(headers.items()), "who": who}
