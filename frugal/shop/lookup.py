"""Answers about orders and products that need no model, and fetches for those that do.

An answer is free only when nothing but filler is left of the message once the parts that it
answers are cut out. So a second request, a complaint or a doubt always reaches a model.
"""

import re
from contextlib import suppress
from itertools import chain
from typing import Any

from frugal.answers.triage import LONGEST_FREE
from frugal.domain import Answer
from frugal.errors import ToolError
from frugal.locales import base_language
from frugal.messages import text_of
from frugal.routing.rules import Rules
from frugal.routing.tiers import LONGEST_READ
from frugal.session import Session
from frugal.shop.money import money_text, price_text
from frugal.shop.rows import Row
from frugal.shop.shown import Shown, cards_for, rows_in
from frugal.shop.wording import CODE, Wording
from frugal.text import HAN, normalise

PAGE = 3  # products in one answer to "any others?"
MOST_ORDERS = 5
LONGEST_VALUE = 80  # a longer attribute is prose, from which a model should pick
_UNSPACED = str.maketrans("", "", " _-")
_LATIN_WORD = re.compile(r"\b[A-Za-z][a-z]+\b")


async def lookup(session: Session, text: str) -> Answer | None:
    return await Question(session, text).answer()


class Question(Wording):
    """A customer's message, with what they had been shown when they wrote it."""

    def __init__(self, session: Session, text: str) -> None:
        super().__init__(session.rules, text.strip()[:LONGEST_READ])
        self.session, self.say = session, session.say
        self.shown = Shown(session.conversation, self.has("place", "more", "own_order"))
        self.fetched = session.conversation.pending  # the calls and results that a model will read

    async def answer(self) -> Answer | None:
        may_be_free = len(self.text) <= LONGEST_FREE and not self.has("complaint")
        is_more = self.has("more") and self.rules.only_filler(self.cut("more", "more_words"))
        # After one product, "还有吗" asks for its stock, not for more products.
        if is_more and not (len(self.shown.last_ids) == 1 and self.has("stock")):
            return await self.next_page() if may_be_free else None

        orders, products, is_unknown = await self.named()
        listed = list(map(self.shown.at, self.places()))
        for product_id in dict.fromkeys(filter(None, listed)):
            products += await self.fetch("get_product", product_id=product_id)
        if not self.fetched and not listed:
            orders = await self.orders_meant()
        if not self.fetched and not listed and len(self.plain) <= LONGEST_FREE:
            products = await self.product_meant()

        if not may_be_free or is_unknown or None in listed:
            return None
        if orders and not products:
            return self.about_orders(orders)
        if len(products) == 1 and not orders and len(listed) <= 1:
            return await self.about_product(products[0])
        return None

    async def next_page(self) -> Answer | None:
        found = await cards_for(self.session, self.shown.unseen()[:PAGE], fresh={})
        page = [card | {"listed": True} for card in found]
        return Answer(self.say("more"), "more of the last search", page) if page else None

    async def named(self) -> tuple[list[Row], list[Row], bool]:
        """The orders and products whose ids are in the message, and whether an order is missing."""
        as_order, as_product = self.labelled("order_label"), self.labelled("product_label")
        orders, products, is_unknown = [], [], False
        for code in self.codes():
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
        plain = self.cut("general_question")
        says_order = rules.has("own_order", plain)
        may_mean_one = says_order or rules.has("about_an_order", plain)
        if not (may_mean_one and self.session.who.is_signed_in):
            return []
        mentions = [Wording(rules, text_of(reply)).order_ids() for _, reply in shown.replies]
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
        bounds, is_on_one = self.price_bounds(), len(shown.last_ids) == 1
        if is_on_one and not bounds and not Wording(rules, shown.last_text).order_ids():
            rest = self.cut("price", "stock", *rules.tables["attributes"])
            if self.has("this_product") or (rest != plain and rules.only_filler(rest)):
                return await self.fetch("get_product", product_id=shown.last_ids[0])
        query = self.query()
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
            await self.guess(self.guesses(), bounds)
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

    def about_orders(self, orders: list[Row]) -> Answer | None:
        rules, plain = self.rules, _without_ids(self.rules, self.plain, orders, "order_id")
        # A bare number asks for the status only as an opening. Later, it answers a question.
        is_bare = not self.shown.replies and plain != self.plain and not self.has("question")
        is_asked = (is_bare or rules.has("order_status", plain)) and not rules.has("hurry", plain)
        rest = rules.cut(plain, "order_status", "order_words")
        if not is_asked or not rules.only_filler(rest) or len(orders) > MOST_ORDERS:
            return None
        if not all(rules.locales.has(f"status_{order.get('status')}") for order in orders):
            return None  # a status of the backend's own, which a model must put into words
        if any("fulfilment" in order or "unclear" in order for order in orders):
            return None  # the status is not the whole story
        lines = (order_line(rules, self.session.language, o, self.has("tracking")) for o in orders)
        return Answer("\n".join(lines), "order status")

    async def about_product(self, product: Row) -> Answer | None:
        rules, key = self.rules, str(product["id"])
        plain = rules.cut(self.plain.replace(rules.plain(product["title"]), " "), "place")
        category = rules.plain(str(product.get("category") or ""))
        facts: dict[str, str | None] = {}
        for clause in rules.pattern("clause").findall(_without_ids(rules, plain, [product], "id")):
            asked = []
            for name in (*rules.tables["attributes"], "price", "stock"):
                if rules.has(name, clause):
                    asked.append(name)
                    clause = rules.cut(clause, name)
            if len({name in ("price", "stock") for name in asked}) > 1:
                return None  # "how much is the warranty?" asks for neither
            rest = clause.replace(category, " ") if category else clause
            if not rules.only_filler(rules.cut(rest, "product_words")):
                return None
            facts |= {name: self.fact(product, name) for name in asked}
        if not facts or None in facts.values():
            return None
        name = self.say("product_name", title=product["title"], id=key)
        told = self.say("comma").join(filter(None, facts.values()))
        reason = f"product {', '.join(facts)}"
        cards = await cards_for(self.session, [key], {key: product})
        return Answer(self.say("product", name=name, facts=told), reason, cards)

    def fact(self, product: Row, name: str) -> str | None:
        """Its price, its stock or an attribute, as a phrase. None if that takes a model."""
        if name == "price":
            return (price := price_text(product)) and self.say("price", price=price)
        if name == "stock":
            stock = product.get("stock")
            if not isinstance(stock, int) or (stock and product.get("variants")):
                return None  # a total says nothing of the variant that the customer wants
            return self.say("in_stock" if stock > 0 else "out_of_stock", count=stock)
        language = base_language(self.session.language)
        value = attribute_of(self.rules, product, name)
        label, text = self.rules.tables["attributes"][name].get(language), str(value)
        written_in = "zh" if HAN.search(text) else "en" if _LATIN_WORD.search(text) else language
        is_brief = type(value) in (str, int, float) and len(text) <= LONGEST_VALUE
        if not label or not is_brief or written_in != language:
            return None
        return self.say("attribute", label=label, value=value)


def attribute_of(rules: Rules, product: Row, name: str) -> object:
    """Under any of the names that rules.toml gives it."""
    labels, columns = rules.tables["attributes"][name], product | product.get("attributes", {})
    values = {rules.plain(column).translate(_UNSPACED): value for column, value in columns.items()}
    names = name, labels["zh"], labels["en"], *labels.get("also", ())
    known = (values.get(rules.plain(column).translate(_UNSPACED)) for column in names)
    return next((each for each in known if each not in (None, "")), None)


def status_in_words(rules: Rules, language: str, order: Row) -> str:
    phrase = f"status_{order.get('status')}"
    return rules.say(phrase, language) if rules.locales.has(phrase) else order.get("status", "?")


def order_line(rules: Rules, language: str, order: Row, wants_tracking: bool = False) -> str:
    parts = [status_in_words(rules, language, order)]
    if order.get("refunded") and order["status"] != "refunded":
        refunded = money_text(order["refunded"], order.get("currency"))
        parts.append(rules.say("order_refunded", language, amount=refunded))
    for key in filter(order.get, ("carrier", "tracking")):
        parts.append(rules.say(key, language, value=order[key]))
    if wants_tracking and not order.get("tracking"):
        parts.append(rules.say("no_tracking", language))
    facts = rules.say("comma", language).join(parts)
    return rules.say("order", language, id=order["order_id"], facts=facts)


def _without_ids(rules: Rules, plain: str, rows: list[Row], field: str) -> str:
    known = {rules.plain(str(row[field])).lstrip("#") for row in rows}
    return " ".join(CODE.sub(lambda code: " " if code[0] in known else code[0], plain).split())
