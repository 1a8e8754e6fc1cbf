"""The server's own check, behind the gate: who the user is, and that only their threads show."""

from typing import Any

from langgraph_sdk import Auth

from frugal.errors import FrugalError
from frugal.secret import load_secret
from frugal.server import hosting, tokens
from frugal.turn.run import DEVELOPER

SECRET = load_secret(hosting.settings.home)

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict[Any, Any]) -> Any:
    # Aegra passes text, and LangGraph's server bytes.
    header = headers.get("authorization") or headers.get(b"authorization", b"").decode("latin-1")
    try:
        claims = tokens.verify(SECRET, header.removeprefix("Bearer "))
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
