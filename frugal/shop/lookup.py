"""Answers about orders and products that need no model, and fetches for those that do.

An answer is free only when nothing but filler is left of the message once the parts that it
answers are cut out. So a second request, a complaint or a doubt always reaches a model.
"""

from contextlib import suppress
from typing import Any

from frugal.answers.triage import LONGEST_FREE
from frugal.domain import Answer
from frugal.errors import ToolError
from frugal.messages import text_of
from frugal.routing.tiers import LONGEST_READ
from frugal.session import Session
from frugal.shop import wording
from frugal.shop.answers import about_orders, about_product
from frugal.shop.cards import card, current, illustrated
from frugal.shop.rows import Row
from frugal.shop.shown import Shown, last_search, read_shown, rows_in
from frugal.text import normalise

PAGE = 3  # products in one answer to "any others?"


async def lookup(session: Session, text: str) -> Answer | None:
    rules, text = session.rules, text.strip()
    may_be_free = len(text) <= LONGEST_FREE
    text = text[:LONGEST_READ]
    plain = rules.plain(text)
    may_be_free = may_be_free and not rules.has("complaint", plain)
    points_back = any(rules.has(name, plain) for name in ("place", "more", "own_order"))
    shown = read_shown(session.conversation, far=points_back)

    is_more = rules.has("more", plain) and rules.only_filler(rules.cut(plain, "more", "more_words"))
    # After one product, "还有吗" asks for its stock, not for more products.
    if is_more and not (len(shown.last_ids) == 1 and rules.has("stock", plain)):
        return await _more(session, shown) if may_be_free else None

    orders, products, unknown = await _named(session, text, plain)
    places = wording.places(rules, plain)
    listed = [shown.at(place) for place in places]
    for product_id in dict.fromkeys(filter(None, listed)):
        products += await _fetch(session, "get_product", product_id=product_id)
    if not session.conversation.pending and not places:
        orders = await _orders_meant(session, shown, plain)
    if not session.conversation.pending and not places:
        products = await _product_meant(session, shown, text, plain)

    if not may_be_free or unknown or None in listed:
        return None
    if orders and not products:
        return about_orders(session, plain, orders, is_opening=not shown.replies)
    if len(products) == 1 and not orders and len(places) <= 1:
        return about_product(session, plain, *await illustrated(session, products))
    return None


async def _more(session: Session, shown: Shown) -> Answer | None:
    """The next page of the last search."""
    if not shown.last_ids:
        return None  # the talk has moved on, so it may be more of something else
    rows = [await current(session, each) for each in shown.unseen()[:PAGE]]
    found = await illustrated(session, filter(None, rows))
    page = [card(session, row) | {"listed": True} for row in found]
    return Answer(session.say("more"), "more of the last search", page) if page else None


async def _named(session: Session, text: str, plain: str) -> tuple[list[Row], list[Row], bool]:
    """The orders and products whose ids are in the message, and whether one was not found."""
    rules = session.rules
    as_order = wording.labelled(rules, "order_label", plain)
    as_product = wording.labelled(rules, "product_label", plain)
    orders, products, unknown = [], [], False
    for code in wording.codes(rules, text, plain):
        if code.lower() in as_order:
            found = await _fetch(session, "get_order", keep_if_empty=True, order_id=code)
            orders += found
            unknown |= not found
        elif code.lower() in as_product or rules.has("bare_id", code.lower()):
            if code.lower() not in as_product and session.who.is_signed_in:
                orders += await _fetch(session, "get_order", order_id=code)
            for spelling in dict.fromkeys([code, code.upper()]):
                if found := await _fetch(session, "get_product", product_id=spelling):
                    products += found
                    break
    return orders, products, unknown


async def _orders_meant(session: Session, shown: Shown, plain: str) -> list[Row]:
    """The orders behind "my order" or "has it shipped?"."""
    rules = session.rules
    plain = rules.cut(plain, "general_question")
    says_order = rules.has("own_order", plain)
    if not session.who.is_signed_in or not (says_order or rules.has("about_an_order", plain)):
        return []
    mentions = [wording.order_ids(rules, text_of(reply)) for _, reply in shown.replies]
    meant = mentions[0] if mentions else []
    is_likely = says_order or any(mentions) or rules.has("not_arrived", plain)
    if not meant and (not is_likely or (shown.last_ids and not says_order)):
        return []
    if not meant or rules.has("earlier_order", plain):
        mentioned = [code for codes in mentions for code in codes]
        meant = list(dict.fromkeys(mentioned)) if shown.is_whole else []
    found = []
    if len(meant) == 1 and not rules.has("other_orders", plain):
        found = await _fetch(session, "get_order", order_id=meant[0])
    return found or await _fetch(session, "list_orders")


async def _product_meant(session: Session, shown: Shown, text: str, plain: str) -> list[Row]:
    """The product behind "it" or behind a whole title. A search is fetched for the model."""
    rules = session.rules
    topics = ("price", "stock", *rules.tables["attributes"])
    if len(plain) > LONGEST_FREE:
        return []
    bounds = wording.price_bounds(rules, plain)
    is_asked = rules.has("price", plain) or rules.has("stock", plain)
    is_search = bool(bounds) or rules.has("search", plain)
    if len(shown.last_ids) == 1 and not bounds and not wording.order_ids(rules, shown.last_text):
        rest = rules.cut(plain, *topics)
        if rules.has("this_product", plain) or (rest != plain and rules.only_filler(rest)):
            return await _fetch(session, "get_product", product_id=shown.last_ids[0])
    is_bare = not (is_search or is_asked)
    if is_bare and (shown.replies or rules.has("question", plain)):
        return []
    query = wording.query(rules, text, plain)
    if is_bare:  # an opening may be a product's name and no more
        await _search_guesses(session, [query] if query else [], bounds)
        return []
    arguments: dict[str, Any] | None = {"query": query} if query else None
    if query == "" and bounds and (before := last_search(session.conversation, shown)):
        arguments = {name: value for name, value in before.items() if not name.endswith("_price")}
    # That nothing is within a budget is worth knowing; that a guess found nothing is not.
    rows = []
    if arguments:
        rows = await _fetch(
            session, "search_products", keep_if_empty=bool(bounds), **arguments | bounds
        )
    if bounds and not rows and not rules.has("at_stake", plain):
        await _search_guesses(session, wording.guesses(rules, text, plain), bounds)
    named = [row for row in rows if rules.plain(row["title"]) in plain]
    if len(named) != 1:
        return []
    # It was no search, so the list that the customer saw still counts.
    session.conversation.pending.clear()
    return await _fetch(session, "get_product", product_id=named[0]["id"])


async def _search_guesses(session: Session, guesses: list[str], bounds: dict[str, Any]) -> None:
    """Search for the first of these that the catalogue has in a title."""
    for guess in guesses:
        before = len(session.conversation.pending)
        rows = await _fetch(session, "search_products", query=guess, **bounds)
        if rows and guess.removesuffix("s") in normalise(rows[0]["title"]):
            del session.conversation.pending[:before]  # the search that found nothing
            return
        del session.conversation.pending[before:]


async def _fetch(
    session: Session, tool: str, keep_if_empty: bool = False, **arguments: Any
) -> list[Row]:
    """The tool's rows. A call that gave none is not shown to the model, unless `keep_if_empty`."""
    before, rows = len(session.conversation.pending), []
    with suppress(ToolError):
        rows = rows_in(await session.fetch(tool, **arguments))
    if not rows and not keep_if_empty:
        del session.conversation.pending[before:]
    return rows
