"""The chat page's routes. The first three need no token. Beyond them, a customer reaches only
their own threads, and staff their shop's."""

import secrets
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request

from frugal.actions import actions, approvals, tickets
from frugal.conversations import inbox, outcomes, threads
from frugal.errors import FrugalError
from frugal.server import gate, hosting, tokens
from frugal.server.bodies import Text
from frugal.server.forget import delete_on_server
from frugal.server.hosting import SECRET, any_kit, db, kits, settings
from frugal.server.shown import shown
from frugal.server.tokens import Claims
from frugal.session import VISITOR, Identity
from frugal.settings import SAMPLE_SHOP
from frugal.storage import limits, transcript
from frugal.storage.locks import hold
from frugal.tools.sign_in import hand_over

SIGNED_IN = "The customer has signed in, so their records can now be read."  # for the model
SESSION_SECONDS, SESSIONS_AN_HOUR = 30 * limits.DAY, 30  # of a visitor; from one address

router = APIRouter(prefix="/api")

Shop = Annotated[str, Query(pattern=tokens.SHOP_NAME)]
Id = Annotated[Text, Body(embed=True, pattern=r"\S", max_length=1000)]
Position = Annotated[int, Query(ge=0, le=10**9)]


async def _domain(shop: Shop = SAMPLE_SHOP, graph: str | None = None) -> str:
    """The domain that `?graph=` names, or else the shop's own."""
    return (graph and hosting.graph_and_domain(graph)[1]) or (await hosting.domains_of(shop))[0]


async def _caller(request: Request) -> Any:
    return request.scope["who"]  # set by the gate


Domain = Annotated[str, Depends(_domain)]
Who = Annotated[Claims, Depends(_caller)]


def reach(connection: sa.Connection, who: Claims, thread: str) -> dict[str, Any]:
    """The thread, if the caller may see it."""
    found = threads.find(connection, who.shop, thread)
    if not found or not who.may_reach(found):
        raise HTTPException(404, "There is no such thread.")
    return found


async def _own_thread(who: Who, thread: Id) -> dict[str, Any]:
    """Staff may read a customer's thread, but not act on it in their name."""
    return await db.read(reach, who.model_copy(update={"role": "customer"}), thread)


Own = Annotated[dict[str, Any], Depends(_own_thread)]


@router.get("/words")
async def words(language: str = "en") -> Any:
    """The pages' words, in the nearest language that has a file."""
    locales = any_kit.rules.locales
    best = locales.best(language)
    reasons: dict[str, str] = {}  # the desk shows every domain's
    for kit in kits.values():
        reasons |= kit.rules.locales.page(best).get("reasons", {})
    table = locales.page(best) | {"reasons": reasons}
    return {"language": best, "languages": locales.languages, "words": table}


@router.get("/page")
async def look(domain: Domain, shop: Shop = SAMPLE_SHOP, language: str = "en") -> Any:
    page, locales = hosting.page_of(shop, domain), kits.get(domain, any_kit).rules.locales
    usual = locales.page(locales.best(language))

    def in_language(given: Any, default: Any) -> Any:
        if not isinstance(given, dict):
            return default if given is None else given
        wanted = language, language.partition("-")[0], settings.shop(shop).language, *given
        return next((given[each] for each in wanted if each in given), default)

    samples = usual.get("sample_suggestions", []) if shop == SAMPLE_SHOP else []
    return page.model_dump(include={"logo", "colour", "sign_in_url"}) | {
        "domain": domain,
        "title": in_language(page.title, usual["title"]),
        "greeting": in_language(page.greeting, usual["greeting"]),
        "suggestions": in_language(page.suggestions, samples),
        "visitors": await hosting.takes_visitors(shop, domain),
    }


@router.post("/visit")
async def visit(request: Request, domain: Domain, shop: Shop = SAMPLE_SHOP) -> Any:
    if not await hosting.takes_visitors(shop, domain):
        raise HTTPException(401, gate.NO_VISITORS)
    address = f"address {gate.address_of(request)}"
    await db.run(limits.count, [limits.Limit(address, SESSIONS_AN_HOUR, limits.HOUR, "sessions")])
    claims = Claims(shop=shop, customer=VISITOR + secrets.token_hex(16), domain=domain)
    return {"token": tokens.issue(SECRET, claims, SESSION_SECONDS)}


@router.get("/me")
async def me(who: Who) -> Any:
    return who.model_dump() | {
        "stand_in": any_kit.models.is_stand_in,
        "longest": gate.VISITOR_LONGEST if who.is_visitor else gate.LONGEST_MESSAGE,
        "visitor": who.is_visitor,
    }


@router.get("/threads")
async def own_threads(who: Who, domain: Text, offset: Position = 0) -> Any:
    return await db.read(inbox.of_customer, who.shop, who.customer or "", domain, offset)


@router.get("/messages")
async def messages(who: Who, thread: Text, start: Position = 0) -> Any:
    """What the customer sees of the transcript from a position on, and how the thread stands."""
    place = {"shop": who.shop, "thread": thread}

    def read(connection: sa.Connection) -> Any:
        found, table = reach(connection, who, thread), transcript.messages
        is_new = transcript.IS_SAID, table.c.position.between(start, found["length"] - 1)
        query = table.select().filter_by(**place).where(*is_new).order_by(table.c.position)
        pending = actions.find(connection, actions.OPEN, **place) if found["has_actions"] else []
        return connection.execute(query).all(), {
            "next": found["length"],
            "handed_off": found["handed_off"],
            "may_come_back": found["handed_off"] and tickets.is_unanswered(connection, **place),
            "asks_email": found["handed_off"] and tickets.wants_email(connection, **place),
            "prompt": next((e["prompt"] for e in pending if e["status"] == "proposed"), None),
            "waiting": [each["id"] for each in pending if each["status"] == "waiting"],
            "acting": any(each["status"] in actions.IN_PROGRESS for each in pending),
            "ratings": outcomes.ratings_of(connection, **place),
        }

    rows, facts = await db.read(read)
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
    if not customer or who.is_visitor or not before.is_visitor or before.shop != who.shop:
        raise HTTPException(403, "This takes a customer's token, and a visitor's of that shop.")
    async with hold(db, f"sign in/{name}"):  # each open tab asks
        # A server cannot change a thread's owner. The next run makes it anew, from the transcript.
        await delete_on_server(request.app, settings, who.shop, customer=name)
        for each in await db.run(threads.listing, who.shop, name):
            session = any_kit.session(Identity(who.shop, customer), each["thread"])
            session.record("sign_in", {}, SIGNED_IN)
            place = who.shop, each["thread"]
            await session.conversation.commit_with(hand_over, *place, name, customer)
