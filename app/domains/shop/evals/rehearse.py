"""What the shop's actions do in an eval. Their own functions are never called there, so you can
connect those to anything. This changes only the eval's scratch copy of the built-in store."""

from typing import Any

from app.domains.shop.backend import Row, backend_for
from app.domains.shop.tools import check_order
from frugal import Session
from frugal.shop.backend import Store
from frugal.shop.money import exact


async def rehearse(session: Session, tool: str, arguments: dict[str, Any]) -> Row | None:
    """The tool's result, or None to have it said that the tool worked."""
    store = backend_for(session.db, session.who.shop)
    if type(store) is not Store:  # your own backend, even a subclass, may reach a real system
        return None
    order = str(session.who.customer), arguments.get("order_id", "")
    key = str(session.action_key)
    match tool:
        case "refund_order":
            await store.refund(*order, exact(arguments["amount"]), key=key)
        case "cancel_order":
            await store.cancel(*order, key=key)
        case "change_address":
            await store.change_address(*order, arguments["address"], key=key)
        case "check_order":
            return await check_order(session, **arguments)
        case _:
            return None
    return {}
