"""Answers about orders and products that need no model, and fetches for those that do.

An answer is free only when nothing but filler is left of the message once the parts that it
answers are cut out. So a second request, a complaint or a doubt always reaches a model.
"""

from contextlib import suppress
from itertools import chain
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
from frugal.shop.shown import Shown, rows_in
from frugal.text import normalise

PAGE = 3  # products in one answer to "any others?"


async def lookup(session: Session, text: str) -> Answer | None:
    return await Question(session, text.strip()).answer()


class Question:
    """A customer's message, with what they had been shown when they wrote it."""

    def __init__(self, session: Session, text: str) -> None:
        self.session, self.rules, self.text = session, session.rules, text[:LONGEST_READ]
        self.plain = self.rules.plain(self.text)
        self.shown = Shown(session.conversation, self.has("place", "more", "own_order"))
        self.fetched = session.conversation.pending  # the calls and results that a model will read

    async def answer(self) -> Answer | None:
        session, rules, plain, shown = self.session, self.rules, self.plain, self.shown
        may_be_free = len(self.text) <= LONGEST_FREE and not self.has("complaint")
        is_more = self.has("more") and rules.only_filler(rules.cut(plain, "more", "more_words"))
        # After one product, "还有吗" asks for its stock, not for more products.
        if is_more and not (len(shown.last_ids) == 1 and self.has("stock")):
            return await self.next_page() if may_be_free else None

        orders, products, is_unknown = await self.named()
        places = wording.places(rules, plain)
        listed = [shown.at(place) for place in places]
        for product_id in dict.fromkeys(filter(None, listed)):
            products += await self.fetch("get_product", product_id=product_id)
        if not self.fetched and not places:
            orders = await self.orders_meant()
        if not self.fetched and not places and len(plain) <= LONGEST_FREE:
            products = await self.product_meant()

        if not may_be_free or is_unknown or None in listed:
            return None
        if orders and not products:
            return about_orders(session, plain, orders, is_opening=not shown.replies)
        if len(products) == 1 and not orders and len(places) <= 1:
            return about_product(session, plain, *await illustrated(session, products))
        return None

    async def next_page(self) -> Answer | None:
        if not self.shown.last_ids:
            return None  # the talk has moved on, so it may be more of something else
        rows = [await current(self.session, each) for each in self.shown.unseen()[:PAGE]]
        found = await illustrated(self.session, filter(None, rows))
        page = [card(self.session, row) | {"listed": True} for row in found]
        return Answer(self.session.say("more"), "more of the last search", page) if page else None

    async def named(self) -> tuple[list[Row], list[Row], bool]:
        """The orders and products whose ids are in the message, and whether an order is missing."""
        as_order = wording.labelled(self.rules, "order_label", self.plain)
        as_product = wording.labelled(self.rules, "product_label", self.plain)
        orders, products, is_unknown = [], [], False
        for code in wording.codes(self.rules, self.text, self.plain):
            if code.lower() in as_order:
                orders += (found := await self.fetch("get_order", keep_empty=True, order_id=code))
                is_unknown |= not found
            elif code.lower() in as_product or self.rules.has("bare_id", code.lower()):
                if code.lower() not in as_product and self.session.who.is_signed_in:
                    orders += await self.fetch("get_order", order_id=code)
                for spelling in dict.fromkeys([code, code.upper()]):
                    if found := await self.fetch("get_product", product_id=spelling):
                        products += found
                        break
        return orders, products, is_unknown

    async def orders_meant(self) -> list[Row]:
        """The orders behind "my order" or "has it shipped?"."""
        rules, shown = self.rules, self.shown
        plain = rules.cut(self.plain, "general_question")
        says_order = rules.has("own_order", plain)
        if not (
            self.session.who.is_signed_in and (says_order or rules.has("about_an_order", plain))
        ):
            return []
        mentions = [wording.order_ids(rules, text_of(reply)) for _, reply in shown.replies]
        meant = mentions[0] if mentions else []
        is_likely = not shown.last_ids and (any(mentions) or rules.has("not_arrived", plain))
        if not (meant or says_order or is_likely):
            return []
        if not meant or rules.has("earlier_order", plain):
            meant = list(dict.fromkeys(chain(*mentions))) if shown.is_whole else []
        is_one = len(meant) == 1 and not rules.has("other_orders", plain)
        found = await self.fetch("get_order", order_id=meant[0]) if is_one else []
        return found or await self.fetch("list_orders")

    async def product_meant(self) -> list[Row]:
        """The product behind "it" or behind a whole title. A search is fetched for the model."""
        rules, plain, shown = self.rules, self.plain, self.shown
        bounds = wording.price_bounds(rules, plain)
        if (
            len(shown.last_ids) == 1
            and not bounds
            and not wording.order_ids(rules, shown.last_text)
        ):
            rest = rules.cut(plain, "price", "stock", *rules.tables["attributes"])
            if self.has("this_product") or (rest != plain and rules.only_filler(rest)):
                return await self.fetch("get_product", product_id=shown.last_ids[0])
        query = wording.query(rules, self.text, plain)
        if not bounds and not self.has("search", "price", "stock"):
            if query and not shown.replies and not self.has("question"):
                await self.guess([query], bounds)  # an opening may be a product's name and no more
            return []
        arguments = {"query": query} if query else {}
        if query == "" and bounds and (before := shown.last_search()):
            arguments = {name: each for name, each in before.items() if not name.endswith("_price")}
        rows = []
        if arguments:  # that nothing is within a budget is worth knowing
            rows = await self.fetch("search_products", bool(bounds), **arguments | bounds)
        if bounds and not rows and not self.has("at_stake"):
            await self.guess(wording.guesses(rules, self.text, plain), bounds)
        named = [row for row in rows if rules.plain(row["title"]) in plain]
        if len(named) != 1:
            return []
        self.fetched.clear()  # it was no search, so the list that the customer saw still counts
        return await self.fetch("get_product", product_id=named[0]["id"])

    async def guess(self, queries: list[str], bounds: Row) -> None:
        """Search for the first of these that the catalogue has in a title."""
        before = len(self.fetched)
        for query in queries:
            rows = await self.fetch("search_products", query=query, **bounds)
            if rows and query.removesuffix("s") in normalise(rows[0]["title"]):
                del self.fetched[:before]  # the search that found nothing
                return
            del self.fetched[before:]

    async def fetch(self, tool: str, keep_empty: bool = False, **arguments: Any) -> list[Row]:
        """The tool's rows. A call that gave none is hidden from the model, unless `keep_empty`."""
        before, rows = len(self.fetched), []
        with suppress(ToolError):
            rows = rows_in(await self.session.fetch(tool, **arguments))
        if not rows and not keep_empty:
            del self.fetched[before:]
        return rows

    def has(self, *patterns: str) -> bool:
        return any(self.rules.has(name, self.plain) for name in patterns)
