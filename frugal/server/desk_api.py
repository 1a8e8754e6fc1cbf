"""The desk's routes. The gate has checked the role, and each one keeps to the caller's shop.

A route that is not `async` runs in a thread of its own, so that a slow search or report never
holds up the database's workers, which turns wait for."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query

from frugal.actions import actions, approvals, staff, tickets
from frugal.conversations import desk, inbox, outcomes, search
from frugal.cost import budget, reports, requests
from frugal.cost.ledger import turns
from frugal.knowledge import faq
from frugal.server.bodies import Text
from frugal.server.chat_api import Id, Who, reach
from frugal.server.hosting import db, kits, settings

SPEND_DAYS = 30

router = APIRouter(prefix="/api/staff")

Reply = Annotated[Text, Body(pattern=r"\S", max_length=settings.max_message_chars)]
OptionalId = Annotated[Text | None, Body(max_length=100)]
Words = Annotated[Text, Query(alias="search", max_length=300)]
Cursor = Annotated[Text | None, Query(pattern=r"^\d{1,12}(\.\d+)?,.+")]
Flag = Annotated[bool, Body(strict=True)]


@router.get("/inbox")
def page_of_inbox(
    who: Who, folder: inbox.Folder = "approvals", words: Words = "", after: Cursor = None
) -> Any:
    with db.begin() as connection:
        is_behind = bool(words) and search.catch_up(connection)
    with db.begin() as connection:
        found = inbox.page(connection, who.shop, folder, words.strip(), after)
        return found | {"counts": inbox.counts(connection, who.shop), "indexing": is_behind}


@router.get("/queue")
def queue(who: Who) -> Any:
    with db.begin() as connection:
        waiting = actions.queue(connection, shop=who.shop)
        return {"approvals": waiting, "tickets": tickets.queue(connection, who.shop)}


@router.get("/thread")
def standing(who: Who, thread: Text) -> Any:
    """What staff may have to do about a thread, and what has been done."""
    with db.begin() as connection:
        reach(connection, who, thread)
        own = actions.find(connection, shop=who.shop, thread=thread)
        return inbox.overview(connection, who.shop, [thread])[thread] | {
            "actions": desk.decisions(connection, own),
            "ticket": tickets.current(connection, who.shop, thread),
            "authors": staff.authors(connection, who.shop, thread),
        }


@router.get("/background")
async def background(who: Who, thread: Text) -> Any:
    found = await db.run(reach, who, thread)
    return await desk.background(kits[found["domain"]], who.shop, thread)


@router.get("/inspect")
def inspect(who: Who, thread: Text) -> Any:
    each_turn = turns.select().filter_by(shop=who.shop, thread=thread).order_by(turns.c.at)
    with db.begin() as connection:
        rows = [row._asdict() for row in connection.execute(each_turn)]
        return {"turns": rows, "calls": requests.calls_of(connection, who.shop, thread)}


@router.get("/request")
async def request(who: Who, thread: Text, key: Text) -> Any:
    return await db.run(requests.request_of, who.shop, thread, key)


@router.get("/spend")
def spend(who: Who) -> Any:
    days, since = reports.last_days(SPEND_DAYS, budget.budget_of(settings, who.shop))
    with db.begin() as connection:
        today = budget.refused(connection, who.shop, days[-1].isoformat())
        return {
            "refused_today": {setting: each._asdict() for setting, each in today.items()},
            "rows": outcomes.report(connection, who.shop, since),
            "days": days,
            "budgets": budget.standing(connection, settings, who.shop),
        }


@router.get("/budgets")
async def budgets(who: Who) -> Any:
    return await db.run(budget.standing, settings, who.shop)


@router.post("/read")
async def mark_read(who: Who, thread: Id, to: Annotated[int, Body(ge=0)]) -> None:
    await db.run(inbox.mark_read, await db.run(reach, who, thread), "staff", to)


@router.post("/take")
async def take(who: Who, thread: Id, release: Flag = False) -> Any:
    await db.run(reach, who, thread)
    if release:
        await db.run(staff.release, who.shop, thread)
    return {"taken_by": None if release else await db.run(staff.take, who.shop, thread, who.name)}


@router.post("/decide")
async def decide(
    who: Who, action: Id, approve: Flag, retry: Flag = False, seen: OptionalId = None
) -> Any:
    """`seen` is the status that the caller read. A rejection that was meant for a waiting action
    must not close one that has since been sent, and may have been paid."""
    for found in await db.run(actions.find, id=action, shop=who.shop):
        if seen and seen != found["status"] and found["status"] not in actions.UNDECIDED:
            return await db.run(actions.outcome, found) | {"applied": False}
        return await approvals.settle(kits[found["domain"]], found, who.name, approve, retry)
    raise HTTPException(404, "There is no such action.")


@router.post("/reply")
async def reply(who: Who, thread: Id, text: Reply, id: OptionalId = None) -> None:
    masks = settings.mask_cards
    await db.run(staff.answer, who.shop, thread, who.name, text, id, masks_cards=masks)


@router.post("/faq")
async def add_to_faq(who: Who, question: Reply, answer: Reply) -> None:
    await db.run(faq.add, who.shop, question, answer)


@router.post("/close")
async def close(who: Who, thread: Id, ticket: OptionalId = None) -> None:
    domain = (await db.run(reach, who, thread))["domain"]
    await desk.hand_back(kits[domain], who.shop, thread, ticket, who.name)
