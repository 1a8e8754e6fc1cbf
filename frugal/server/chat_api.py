"""The chat page's routes. A customer reaches only their own threads, and staff their shop's."""

from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request

from frugal.actions import actions, approvals, tickets
from frugal.conversations import outcomes, threads
from frugal.errors import FrugalError
from frugal.server import inbox, tokens, visitors
from frugal.server.auth import SECRET
from frugal.server.bodies import Text
from frugal.server.forget import forget_on_server
from frugal.server.hosting import any_kit, db, kits, settings
from frugal.server.shown import shown
from frugal.server.tokens import Claims
from frugal.session import Identity
from frugal.storage import transcript
from frugal.storage.locks import hold
from frugal.tools.sign_in import hand_over

SIGNED_IN = "The customer has signed in, so their records can now be read."  # for the model

router = APIRouter(prefix="/api")


async def _caller(request: Request) -> Any:
    return request.scope["who"]  # set by the gate


Who = Annotated[Claims, Depends(_caller)]
Id = Annotated[Text, Body(embed=True, pattern=r"\S", max_length=1000)]
Position = Annotated[int, Query(ge=0, le=10**9)]


def reach(connection: sa.Connection, who: Claims, thread: str) -> dict[str, Any]:
    """The thread, if the caller may see it."""
    found = threads.find(connection, who.shop, thread)
    if not found or not who.may_reach(found):
        raise HTTPException(404, "There is no such thread.")
    return found


async def _own_thread(who: Who, thread: Id) -> dict[str, Any]:
    """Staff may read a customer's thread, but not act on it in their name."""
    return await db.run(reach, who.model_copy(update={"role": "customer"}), thread)


Own = Annotated[dict[str, Any], Depends(_own_thread)]


@router.get("/me")
async def me(who: Who) -> Any:
    return who.model_dump() | {
        "stand_in": any_kit.models.is_stand_in,
        "longest": visitors.longest_message(who),
        "visitor": visitors.is_visitor(who),
    }


@router.get("/threads")
async def own_threads(who: Who, domain: Text, offset: Position = 0) -> Any:
    return await db.run(inbox.of_customer, who.shop, who.customer or "", domain, offset)


@router.get("/messages")
async def messages(who: Who, thread: Text, start: Position = 0) -> Any:
    """What the customer sees of the transcript, from a position on."""

    def read(connection: sa.Connection) -> Any:
        found, table = reach(connection, who, thread), transcript.messages
        query = table.select().filter_by(shop=who.shop, thread=thread).order_by(table.c.position)
        new = table.c.position >= start, table.c.position < found["length"]
        rows = connection.execute(query.where(*new, transcript.IS_SAID)).all()
        pending = actions.find(connection, actions.OPEN, shop=who.shop, thread=thread)
        return rows, {
            "next": found["length"],
            "handed_off": found["handed_off"],
            "may_come_back": tickets.is_unanswered(connection, who.shop, thread),
            "asks_email": tickets.wants_email(connection, who.shop, thread),
            "prompt": next((e["prompt"] for e in pending if e["status"] == "proposed"), None),
            "waiting": [each["id"] for each in pending if each["status"] == "waiting"],
            "acting": any(e["status"] in ("confirmed", "approved", "running") for e in pending),
            "ratings": outcomes.ratings_of(connection, who.shop, thread),
        }

    rows, facts = await db.run(read)
    # Not in the database's threads, as the Markdown renderer is not safe to share between them.
    said = [shown(row.message) | {"position": row.position, "at": row.at} for row in rows]
    return {"messages": said} | facts


@router.post("/read")
async def mark_read(own: Own, to: Annotated[int, Body(ge=0)]) -> None:
    await db.run(inbox.mark_read, own, "customer", to)


@router.post("/rate")
async def rate(own: Own, message: Id, up: Annotated[bool | None, Body(strict=True)] = None) -> None:
    table = transcript.messages
    replies = table.select().filter_by(shop=own["shop"], thread=own["thread"], kind="reply")
    named = replies.where(table.c.message["meta"]["id"].as_string() == message)
    if not await db.run(sa.Connection.scalar, named):
        raise HTTPException(404, "There is no such reply.")
    await db.run(outcomes.rate, own["shop"], own["thread"], message, up)


@router.post("/withdraw")
async def withdraw(who: Who, action: Id) -> None:
    """Not a run, which would wait for the thread's earlier ones while staff approve."""
    if not (found := await db.run(actions.find, id=action, shop=who.shop)):
        raise HTTPException(404, "There is no such request.")
    await _own_thread(who, found[0]["thread"])
    await approvals.withdraw_at_once(kits[found[0]["domain"]], found[0])


@router.post("/contact")
async def contact(own: Own, email: Annotated[Text | None, Body()] = None) -> None:
    await db.run(tickets.save_email, own["shop"], own["thread"], email)


@router.post("/sign_in")
async def sign_in(request: Request, who: Who, visitor: Id) -> None:
    """The conversations of the visitor whose token is given go on as the caller's."""
    try:
        before = tokens.verify(SECRET, visitor)
    except FrugalError:
        return  # an expired session has nothing to bring
    name, customer = str(before.customer), who.customer
    is_own_visitor = visitors.is_visitor(before) and before.shop == who.shop
    if not (customer and is_own_visitor) or visitors.is_visitor(who):
        raise HTTPException(403, "This takes a customer's token, and a visitor's of that shop.")
    async with hold(db, f"sign in/{name}"):  # each open tab asks
        # A server cannot change a thread's owner. The next run makes it anew, from the transcript.
        await forget_on_server(request.app, settings.home, who.shop, name)
        for each in await db.run(threads.listing, who.shop, name):
            session = any_kit.session(Identity(who.shop, customer), each["thread"])
            session.record("sign_in", {}, SIGNED_IN)
            place = who.shop, each["thread"]
            await session.conversation.commit_with(hand_over, *place, name, customer)
