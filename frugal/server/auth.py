"""Who is calling. The server's own check comes behind the gate, and shows only their threads."""

import os
import re
from typing import Any

from langgraph_sdk import Auth
from starlette.requests import HTTPConnection

from frugal.errors import FrugalError
from frugal.server import hosting, tokens
from frugal.settings import SAMPLE_SHOP
from frugal.turn.run import DEVELOPER

_SAMPLE_CUSTOMER = hosting.any_kit.domain.sample_customer
DEMO = tokens.Claims(shop=SAMPLE_SHOP, customer=_SAMPLE_CUSTOMER, role="staff")

_IS_OPEN = hosting.is_dev and not os.getenv("FRUGAL_SECRET")
_LOOPBACK = r"(localhost|127\.0\.0\.1|\[?::1\]?)(:\d+)?"
_TRUSTED_PAGE = rf"https?://{_LOOPBACK}|https://(\w+\.)?smith\.langchain\.com"

auth = Auth()


def developer_of(request: HTTPConnection) -> tokens.Claims | None:
    """On `langgraph dev` with no FRUGAL_SECRET, a request from this machine needs no token,
    unless it comes through a tunnel or proxy, or from some other site's page."""
    headers = request.headers
    is_developer = (
        _IS_OPEN
        and (not tokens.in_headers(headers) or headers.get("x-auth-scheme") == "langsmith")
        and request.client
        and re.fullmatch(_LOOPBACK, request.client.host)
        and re.fullmatch(_LOOPBACK, headers.get("host", ""))
        and re.fullmatch(_TRUSTED_PAGE, headers.get("origin", "http://localhost"))
        and "x-forwarded-for" not in headers
    )
    return DEMO.model_copy(update={"owner": DEVELOPER}) if is_developer else None


@auth.authenticate
async def authenticate(headers: dict[Any, Any]) -> Any:
    # Aegra passes text, and LangGraph's server bytes.
    header = headers.get("authorization") or headers.get(b"authorization", b"").decode("latin-1")
    try:
        claims = tokens.verify(hosting.SECRET, header.removeprefix("Bearer "))
    except FrugalError as error:
        raise Auth.exceptions.HTTPException(401, str(error)) from None
    return {"identity": claims.identity, **claims.model_dump(exclude={"owner"})}


@auth.on
async def authorize(ctx: Auth.types.AuthContext, value: Any) -> Any:
    if ctx.resource == "threads":
        mine = {"owner": ctx.user.identity}
        if isinstance(value.get("metadata"), dict) and ctx.action != "search":
            value["metadata"] |= mine  # in place: the server keeps this very object
        return mine
    # The graph uses neither the Store nor crons, so they are closed.
    is_listing = ctx.resource == "assistants" and ctx.action in ("read", "search")
    return is_listing or ctx.user.identity == DEVELOPER
