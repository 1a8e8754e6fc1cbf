"""Every request passes here first, on either server. What is not listed is refused."""

import asyncio
import hmac
import logging
import os
import re
from contextlib import AsyncExitStack, suppress
from ipaddress import IPv6Address, IPv6Network
from typing import Any
from urllib.parse import urlencode

import orjson
import sqlalchemy as sa
from prometheus_client import Counter
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from frugal.conversations import threads
from frugal.errors import FrugalError
from frugal.server import bodies, hosting, tokens
from frugal.server.auth import developer_of
from frugal.server.tokens import Claims
from frugal.storage.limits import DAY, MINUTE, Limit, OverLimit, count
from frugal.turn.arrival import masked

log = logging.getLogger(__name__)
REFUSALS = Counter("frugal_refusals", "Requests that the gate turned away.", ["status"])

LONGEST_MESSAGE = hosting.settings.max_message_chars
LARGEST_BODY = 12 * LONGEST_MESSAGE + 16_000  # JSON may spell one character in 12 bytes
CUSTOMER_A_MINUTE = os.getenv("FRUGAL_RATE_LIMIT") or "60"
if not CUSTOMER_A_MINUTE.isdecimal():
    raise FrugalError("FRUGAL_RATE_LIMIT must be a whole number of messages a minute.")
# Anyone can become a visitor, so their limits bound what strangers can make the shop pay.
VISITOR_A_MINUTE, VISITOR_A_DAY, VISITOR_LONGEST = 10, 100, min(2000, LONGEST_MESSAGE)
SHARES = 4  # one address may use a quarter of a shop's visitor messages
NO_VISITORS = "This shop takes no visitors. Sign in first."

PUBLIC = re.compile(
    r"OPTIONS .*|POST /api/visit|GET /(|healthz|ok|live|ready|info)"
    r"|GET /(chat|desk|widget\.js|static/\w+/\w+/\w+\.\w+|api/words|api/page)"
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
        # In a rush, new runs queue here, or they would take the connections of running turns.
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
        except (HTTPException, OverLimit, sa.exc.OperationalError) as error:
            return await (await refuse(request, error))(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def checked_body() -> Message:
            return unread.pop() if unread else await receive()

        if not (hosting.is_aegra and _line(scope).startswith(("POST /threads", "POST /runs"))):
            return await self.app(scope, checked_body, send)
        async with AsyncExitStack() as place:  # in the queue, until the response begins
            await place.enter_async_context(self.starting)

            async def leave_and_send(message: Message) -> None:
                await place.aclose()
                await send(message)

            return await self.app(scope, checked_body, leave_and_send)


async def refuse(_request: Request, error: Exception) -> JSONResponse:
    # LangGraph's server puts the gate outside CORS, and a page must be able to read why.
    status, detail, headers = 409, str(error), {"access-control-allow-origin": "*"}
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
        headers |= error.headers or {}
    elif isinstance(error, OverLimit):
        status, detail, headers["retry-after"] = 429, error.args[0], str(error.args[1])
    elif isinstance(error, sa.exc.OperationalError):
        log.error("the database is out of reach: %s", error.orig)
        status, detail = 503, "The database is out of reach. Try again shortly."
    REFUSALS.labels(status).inc()
    return JSONResponse({"detail": detail}, status, headers)


async def _admit(request: Request) -> tuple[Scope, bytes]:
    """Check a request, and return the scope and the body to pass on to the server."""
    try:
        who = tokens.verify(hosting.SECRET, tokens.in_headers(request.headers))
    except FrugalError as error:
        raise HTTPException(401, str(error), {"www-authenticate": "Bearer"}) from None
    shape, thread = _route(who, _line(request.scope))
    body = await _read(request)
    if request.scope["path"].startswith("/api/"):  # our own routes check the rest themselves
        return {**request.scope, "who": who}, body

    who.address = address_of(request) if who.is_visitor else None
    parsed = shape.parse(body) if shape else None
    await _check(who, thread, parsed.params if isinstance(parsed, bodies.Command) else parsed)
    body = orjson.dumps(parsed.for_server()) if parsed else body
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] in QUERY])
    return _signed(request.scope, who, body) | {"query_string": query.encode()}, body


async def _admit_developer(request: Request, who: Claims) -> tuple[Scope, bytes]:
    """Nothing is checked, but a run may name a domain that langgraph.json does not list."""
    body = await request.body()
    with suppress(HTTPException, ValueError, LookupError, TypeError, AttributeError):
        given = orjson.loads(body)
        run = given.get("params", given)
        run["assistant_id"], who.domain = hosting.graph_and_domain(run["assistant_id"])
        body = orjson.dumps(given)
    return _signed(request.scope, who, body), body


def _route(who: Claims, line: str) -> tuple[type[bodies.Body] | None, str | None]:
    """The shape of the route's body, and the thread that its path names."""
    for pattern, roles, shape in ROUTES:
        if who.role in roles and (route := re.fullmatch(pattern, line)):
            return shape, route.groupdict().get("thread")
    raise HTTPException(403, f"A {who.role} token may not use this route.")


async def _check(who: Claims, thread: str | None, body: bodies.Body | None) -> None:
    """Refuse what the caller may not ask of the LangGraph API, and mask the cards in the rest."""
    if who.role != "staff" and (isinstance(body, bodies.Respond) or getattr(body, "command", None)):
        raise HTTPException(403, "Only staff resolve an approval.")
    if isinstance(body, bodies.Start):
        await _check_run(who, body)
    is_counted = who.role == "customer" and isinstance(body, bodies.Start | bodies.NewThread)
    domain = who.domain or hosting.MAIN_DOMAIN
    if is_counted and who.is_visitor and not await hosting.takes_visitors(who.shop, domain):
        raise HTTPException(401, NO_VISITORS)
    thread = thread or getattr(body, "thread_id", None)
    if is_counted or thread:
        await hosting.db.run(_enter, who, thread, body if is_counted else None)
    if isinstance(body, bodies.Start):  # the graph masks too, but a server stores each run's input
        kit = hosting.kits.get(who.domain or domain, hosting.any_kit)
        caller = kit.identity(who.shop, who.customer)
        for message in body.input.messages:
            message.content = await masked(kit, caller, thread or "", message.content)


async def _check_run(who: Claims, run: bodies.Start) -> None:
    limit = VISITOR_LONGEST if who.is_visitor else LONGEST_MESSAGE
    if sum(len(message.content) for message in run.input.messages) > limit:
        raise HTTPException(413, f"The message is too long: the limit is {limit:,} characters.")
    if not all(message.content.strip() for message in run.input.messages):
        raise HTTPException(422, "The message is empty.")
    run.assistant_id, domain = hosting.graph_and_domain(run.assistant_id)
    if domain and domain not in await hosting.domains_of(who.shop, who.domain):
        cure = f"If that is the shop's own, set domain = {domain!r} under [shops.{who.shop}]."
        raise HTTPException(403, f"This token is not for the domain {domain!r}. {cure}")
    who.domain = domain or who.domain


def _enter(
    connection: sa.Connection, who: Claims, thread: str | None, counted: bodies.Body | None
) -> None:
    """Check whose thread it is, and count the request against the caller's limits."""
    if found := (threads.find(connection, who.shop, thread) if thread else None):
        if not who.may_reach(found):
            raise HTTPException(404, "There is no such thread.")
        # A server shows a thread only to its maker, so staff reach it under the maker's name.
        who.owner = f"{who.shop}/{found['visitor'] or found['customer'] or ''}"
        who.domain = who.domain or found["domain"]
    if counted:
        count(connection, _limits(who, counted, bool(found and found["handed_off"])))


def _limits(who: Claims, body: bodies.Body, is_handed_off: bool) -> list[Limit]:
    """A visitor's messages for staff have an allowance of their own, so a hand-off goes through
    when the agent's is used up. If the rules miss a request in words, the page offers a button."""
    domain, name = who.domain or hosting.MAIN_DOMAIN, f"{who.shop}/{who.customer}"
    if not who.is_visitor:
        return [Limit(name, int(CUSTOMER_A_MINUTE), MINUTE)]
    if not isinstance(body, bodies.Start):  # a new thread
        return [Limit(name, VISITOR_A_MINUTE, MINUTE), Limit(name, VISITOR_A_DAY, DAY)]
    most, kind = hosting.page_of(who.shop, domain).visitor_messages_a_day, "visitors"
    says, messages = hosting.kits[domain].rules.says, body.input.messages
    asks = [each.is_hand_off or says("wants_person", each.content) for each in messages]
    if is_handed_off or (asks and all(asks)):
        most, kind = max(most, SHARES * VISITOR_A_DAY), "for staff"
    return [
        Limit(name, VISITOR_A_MINUTE, MINUTE),
        Limit(f"{kind} {name}", VISITOR_A_DAY, DAY),
        Limit(f"{kind} {who.shop} {who.address}", max(1, most // SHARES), DAY),
        Limit(f"{kind} {who.shop}", most, DAY),
    ]


def address_of(request: Request) -> str:
    """A digest, since a server stores it with each run. One IPv6 subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        host = str(IPv6Address(host).ipv4_mapped or IPv6Network((host, 64), strict=False))
    return hmac.digest(hosting.SECRET.encode(), f"address {host}".encode(), "sha256").hex()[:32]


async def _read(request: Request) -> bytes:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > LARGEST_BODY:
            raise HTTPException(413, f"The request is over {LARGEST_BODY:,} bytes.")
    return bytes(body)


def _line(scope: Scope) -> str:
    return f"{scope.get('method')} {scope['path']}"


def _signed(scope: Scope, who: Claims, body: bytes | None = None) -> dict[str, Any]:
    """The request with a token from the gate, which says who is calling. LangGraph's server copies
    headers into a run's configuration and takes tracing orders from them, so few are passed on."""
    passed = rb"host|origin|accept|content-(type|length)|last-event-id|upgrade|sec-websocket-.*"
    headers = {name: value for name, value in scope["headers"] if re.fullmatch(passed, name)}
    headers[b"authorization"] = f"Bearer {tokens.issue(hosting.SECRET, who, 60)}".encode()
    if body is not None:
        headers[b"content-length"] = b"%d" % len(body)
    return {**scope, "headers": list(headers.items()), "who": who}
