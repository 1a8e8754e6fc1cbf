"""The desk's routes. The gate has checked the role, and each one keeps to the caller's shop."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Body, HTTPException, Query

from frugal import project
from frugal.actions import actions, approvals, staff, tickets
from frugal.conversations import desk
from frugal.conversations.search import catch_up
from frugal.knowledge import faq
from frugal.server import inbox
from frugal.server.bodies import Text
from frugal.server.chat_api import Id, Who, reach
from frugal.server.hosting import db, kits, settings
from frugal.storage.locks import hold

router = APIRouter(prefix="/api/staff")

Reply = Annotated[Text, Body(pattern=r"\S", max_length=settings.max_message_chars)]
OptionalId = Annotated[Text | None, Body(max_length=100)]
Flag = Annotated[bool, Body(strict=True)]


async def read_aside(read: Callable[[sa.Connection], Any]) -> Any:
    """A search or a report can be slow, so it stays off the workers that turns wait for."""

    def transaction() -> Any:
        with db.begin() as connection:
            return read(connection)

    return await asyncio.to_thread(transaction)


@router.get("/inbox")
async def page_of_inbox(
    who: Who,
    folder: inbox.Folder = "approvals",
    search: Annotated[Text, Query(max_length=300)] = "",
    after: Annotated[Text | None, Query(pattern=r"^\d{1,12}(\.\d+)?,.+")] = None,
) -> Any:
    at, _, thread = (after or "").partition(",")
    cursor = (float(at), thread) if after else None

    is_behind = bool(search) and await db.run(catch_up)

    def read(connection: sa.Connection) -> Any:
        found = inbox.page(connection, who.shop, folder, search.strip(), cursor)
        return found | {"counts": inbox.counts(connection, who.shop), "indexing": is_behind}

    return await read_aside(read)


@router.get("/queue")
async def queue(who: Who) -> Any:
    return {
        "approvals": await db.run(actions.queue, shop=who.shop),
        "tickets": await db.run(lambda connection: tickets.queue(connection, who.shop)),
    }


@router.get("/thread")
async def standing(who: Who, thread: Text) -> Any:
    """What staff may have to do about a thread, and what has been done."""

    def read(connection: sa.Connection) -> Any:
        reach(connection, who, thread)
        confirmed = [
            actions.outcome(connection, each)
            for each in actions.find(connection, shop=who.shop, thread=thread)
            if each["status"] not in ("proposed", "dropped")
        ]
        return inbox.overview(connection, who.shop, [thread])[thread] | {
            "actions": confirmed,
            "ticket": tickets.current(connection, who.shop, thread),
            "authors": staff.authors(connection, who.shop, thread),
        }

    return await db.run(read)


@router.get("/background")
async def background(who: Who, thread: Text) -> Any:
    found = await db.run(reach, who, thread)
    return await desk.background(kits[found["domain"]], who.shop, thread)


@router.post("/read")
async def mark_read(who: Who, thread: Id, to: Annotated[int, Body(ge=0)]) -> None:
    length = (await db.run(reach, who, thread))["length"]
    await db.run(inbox.mark_read, who.shop, thread, "staff", min(to, length))


@router.post("/take")
async def take(who: Who, thread: Id, release: Flag = False) -> Any:
    await db.run(reach, who, thread)
    if release:
        await db.run(staff.release, who.shop, thread)
    return {"taken_by": None if release else await db.run(staff.take, who.shop, thread, who.name)}


@router.post("/decide")
async def decide(who: Who, action: Id, approve: Flag, seen: OptionalId = None) -> Any:
    """`seen` is the status that the caller read. An action whose outcome is unknown is run again
    by an approval, so one that was meant for it while it waited must not count."""
    for found in await db.run(actions.find, id=action, shop=who.shop):
        if seen and seen != found["status"] and found["status"] not in actions.UNDECIDED:
            return await db.run(actions.outcome, found) | {"applied": False}
        return await approvals.settle(kits[found["domain"]], found, who.name, approve)
    raise HTTPException(404, "There is no such action.")


@router.post("/reply")
async def reply(who: Who, thread: Id, text: Reply, id: OptionalId = None) -> None:
    await db.run(staff.answer, who.shop, thread, who.name, text, id)


@router.post("/faq")
async def add_to_faq(who: Who, question: Reply, answer: Reply) -> None:
    await db.run(faq.add, who.shop, question, answer)


@router.post("/close")
async def close(who: Who, thread: Id, ticket: OptionalId = None) -> None:
    domain = (await db.run(reach, who, thread))["domain"]
    graph = await asyncio.to_thread(_graph, domain)
    async with hold(db, f"thread/{thread}"):  # as a run does, since this may answer the customer
        await desk.hand_back(kits[domain], graph, who.shop, thread, ticket, who.name)


@cache
def _graph(domain: str) -> Any:
    return project.load("graphs.agent").wire(kits[domain])
