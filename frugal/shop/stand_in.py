"""How the stand-in provider plays a shop's support model: by rules, from the request alone."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from frugal.answers import small_talk
from frugal.context.tables import expand
from frugal.messages import Message
from frugal.routing.rules import CORE_FILES, Rules
from frugal.shop.lookup import attribute_of, order_line
from frugal.shop.money import price_text
from frugal.shop.rows import Row
from frugal.shop.shown import rows_in
from frugal.shop.wording import Wording
from frugal.testing import Chat, Stop
from frugal.text import nfkc

HERE = Path(__file__).parent
RULES = Rules([*CORE_FILES, HERE / "rules.toml", HERE / "stand_in.toml"])
LONGEST_READ = 500
PAGE = 3
ACTIONS = "change_address", "refund_order", "cancel_order"  # each has a pattern of its name
KNOWN_TOOLS = {
    *("search_products", "get_product", "list_orders", "get_order", "check_order", *ACTIONS),
    *("recall", "search_faq", "hand_off", "pass_up", "load_tools"),
}


def reply(request: Row) -> Message | None:
    return ShopChat(request).reply(ShopChat.answer) if request.get("tools") else None


class ShopChat(Chat):
    def __init__(self, request: Row) -> None:
        super().__init__(request)
        self.asked = Wording(RULES, self.question.strip()[:LONGEST_READ])
        self.text, self.has = self.asked.text, self.asked.has
        self.codes = [code for code in self.asked.codes() if RULES.has("bare_id", code.lower())]
        languages = (RULES.language_of(text, "") for _, text in self.said("user"))
        self.language = next(filter(None, languages), "en")
        self.status = partial(order_line, RULES, self.language)

    def answer(self) -> str | None:
        added = (word for name in self.tools.keys() - KNOWN_TOOLS for word in name.split("_"))
        if any(len(word) > 4 and word in self.asked.plain for word in added):
            return None  # the generic rules call a tool that the project has added
        if any(RULES.says("wants_person", each) for each in re.split("[,.!，。！]", self.text)):
            self.need("hand_off", reason="The customer asks for a person.")
            return self.say("handed_off")
        if pleasantry := small_talk.kind_of(RULES, self.text):
            return self.say(pleasantry)
        return self.on_orders() or self.on_products() or self.on_search() or self.on_policy()

    def on_orders(self) -> str | None:
        demand = self.asked.cut("general_question")
        action = next((name for name in ACTIONS if RULES.has(name, demand)), None)
        named = self.asked.order_ids()
        if not named and (self.has("about_an_order") or self.text.isdigit()):
            named = list(filter(str.isdigit, self.codes))
        if not (action or named or RULES.has("any_order", demand)):
            return None
        if named and (email := re.search(r"[\w.+-]+@[\w.-]+\w", self.text, re.ASCII)):
            return self.status(self.need("check_order", order_id=named[0], email=email[0]))
        if not named and not self.has("other_orders"):
            said = (Wording(RULES, text).order_ids() for _, text in self.said("user", "assistant"))
            # A message that lists several orders does not say which one is meant.
            named = [ids[0] for ids in said if len(ids) == 1]
        if not named:
            orders = rows_in(self.fetch("list_orders", {}))
            which = [self.say("which_order")] if action and orders else []
            return "\n".join([*which, *map(self.status, orders[:10])])
        order_id = named[-1 if self.has("oldest_order") else 0]
        return self.act(action or "get_order", order_id=order_id)

    def act(self, tool: str, **arguments: Any) -> str:
        if tool == "change_address":
            typed = nfkc(self.text)
            lead = RULES.pattern("before_address").search(typed.lower())
            if not (address := lead and typed[lead.end() :].strip(" :.。")):
                return self.say("which_address")
            arguments["address"] = address
        part = RULES.pattern("part_refund").search(self.asked.plain)
        if part and tool == "refund_order":
            arguments["amount"] = Wording(RULES, f"<{part['sum']}").price_bounds()["max_price"]
        return self.status(arguments | self.need(tool, **arguments))

    def on_products(self) -> str | None:
        topics = list(filter(self.has, RULES.tables["attributes"]))
        ids, lists = self.codes, self.lists()
        if places := self.asked.places():
            shown = next((each for each in lists if len(each) > 1), [])
            fetched = [row["id"] for row in self.rows("get_product", since=self.asked_at)]
            ids = fetched[::-1] or [each for at, each in enumerate(shown, 1) if at in places]
            if not ids:
                return self.say("which_product")
        elif lists and self.has("this_product") and (topics or self.has("price", "stock")):
            ids = ids or lists[0]
        elif self.has("price_bounds"):
            return None
        # A row of a search has the price and the stock, and no attributes.
        tools = ["get_product"] if topics else ["get_product", "search_products"]
        in_view = {row.get("id"): [row] for row in reversed(self.rows(*tools))}
        rows: list[Row] = []
        for each in ids[:PAGE]:
            rows += in_view.get(each) or rows_in(self.fetch("get_product", {"product_id": each}))
        return "\n".join(self.product(row, *topics) for row in rows)

    def product(self, row: Row, *topics: str) -> str:
        parts = [self.say("product_name", title=row["title"], id=row["id"]), price_text(row)]
        for topic in topics:
            label = RULES.tables["attributes"][topic].get(self.language, topic)
            value = attribute_of(RULES, row, topic)
            parts.append(self.say("attribute" if value else "not_listed", label=label, value=value))
        if self.has("stock") and (stock := row.get("stock")) is not None:
            parts.append(self.say("in_stock" if stock else "out_of_stock", count=stock))
        return self.say("comma").join(filter(None, parts))

    def on_search(self) -> str | None:
        if self.has("more") and RULES.only_filler(self.asked.cut("more")):
            seen = {each for ids in self.lists() for each in ids}
            rows = [row for row in self.rows("search_products") if row["id"] not in seen]
            return self.page("more", rows)
        bounds, query = self.asked.price_bounds(), self.asked.query()
        if bounds and not query:  # only the budget is new, or the lookup has guessed the words
            query = next((given["query"] for given, _ in self.calls("search_products")), self.text)
        if not query or not (bounds or self.has("search", "price", "stock")):
            return None
        rows = rows_in(self.need("search_products", query=query, **bounds))
        return self.page("found", rows) if rows or bounds else None

    def page(self, heading: str, rows: list[Row]) -> str:
        lines = map(self.product, rows[:PAGE])
        return "\n".join([self.say(heading if rows else "nothing_found"), *lines])

    def on_policy(self) -> str:
        entries = self.rows("search_faq", since=self.asked_at)
        if not (entries := entries or rows_in(self.fetch("search_faq", {"query": self.text}))):
            return self.say("unknown")
        return f"{entries[0].get('text', '')} [{entries[0]['id']}]".strip()  # code prints an FAQ's

    def say(self, phrase: str, /, **values: object) -> str:
        return RULES.say(phrase, self.language, **values)

    def need(self, tool: str, /, **arguments: Any) -> Any:
        """As `fetch`, and a refusal is passed on to the customer."""
        result = self.fetch(tool, arguments)
        if result is None:
            raise Stop({"content": self.say("unknown")})
        if isinstance(result, dict) and "error" in result:
            raise Stop({"content": self.say("refused", reason=result["error"])})
        return result

    def rows(self, *tools: str, since: int = 0) -> list[Row]:
        return [row for _, text in self.calls(*tools, since=since) for row in rows_in(expand(text))]

    def lists(self) -> list[list[str]]:
        """The ids of the products in each earlier reply that named any."""
        cited = (re.findall(r"(?:编号|\bID) ([\w-]+)", text) for _, text in self.said("assistant"))
        return [list(dict.fromkeys(ids)) for ids in cited if ids]
