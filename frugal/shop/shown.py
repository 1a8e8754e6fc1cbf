"""Cards, the product lines that code prints under a reply so that no model has to type them; and
what the customer has been shown, which is what "the second one" and "that order" point to."""

import asyncio
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from frugal.answers.small_talk import is_aside
from frugal.domain import Card
from frugal.errors import ToolError
from frugal.messages import Message, calls_in, parsed, text_of
from frugal.session import Session
from frugal.shop.backend import backend_of
from frugal.shop.money import price_text
from frugal.shop.rows import FOR_CARDS, Row
from frugal.shop.wording import LAST
from frugal.storage.conversation import Conversation

RESULTS = 6  # of each tool, in which cited ids are looked for
MOST_CARDS = 10
_ON_A_CARD = ("id", "title", "price", "max_price", "currency", "stock")
SHORT_ID = 6  # a number with fewer digits is an id only where it is marked as one
# Matches between two characters, unless they are inside one code or number.
_WHOLE = re.compile(r"(?!(?<=\w)[-.]?\w|(?<=\w[-.])\w)", re.ASCII)
# How many replies are looked at, for a message that points back and for one that does not.
FAR, NEAR = 40, 4
TOP = 5  # a reply that cites no ids may have described this many rows in any order


async def cards(session: Session, reply: str) -> list[Card]:
    """The products that a reply cites, by id or by whole title, in its order."""
    latest = session.conversation.latest
    results = latest("tool:search_products", RESULTS) + latest("tool:get_product", RESULTS)
    turn_start = max((at for at, _ in latest("user")), default=0)
    results.sort(key=lambda each: each[0])
    rows = [(at, row) for at, result in results for row in _rows_of(result)]
    known = {str(row["id"]): row for _, row in rows}
    fresh = {str(row["id"]): row for at, row in rows if at > turn_start}
    return await cards_for(session, _cited(session, reply, known), fresh)


async def cards_for(session: Session, ids: list[str], fresh: Mapping[str, Row]) -> list[Card]:
    """`fresh` has the rows that this turn has read. Any other is read again, for today's price."""
    backend = backend_of(session.domain, session.db, session.who.shop)

    async def card(key: str) -> Card | None:
        asked = {"product_id": key}
        try:
            row = fresh.get(key) or await session.tools["get_product"].run(session, asked)
        except ToolError:
            return None
        product = await backend.product(key) or {}  # tool results have no picture or link
        parts = [session.say("product_name", title=row["title"], id=row["id"]), price_text(row)]
        parts += [session.say("out_of_stock")] if row.get("stock") == 0 else []
        return {
            "line": session.say("comma").join(filter(None, parts)),
            "price_text": price_text(row),
            **{name: row.get(name) for name in _ON_A_CARD},
            **{name: product.get(name, row.get(name)) for name in FOR_CARDS},
        }

    return list(filter(None, await asyncio.gather(*map(card, ids))))


def _cited(session: Session, reply: str, rows: dict[str, Row]) -> list[str]:
    """A title counts only if one product has it. A price with the digits of an id is not it."""
    titles = Counter(row["title"] for row in rows.values() if row["title"])
    key_of = {row["title"]: key for key, row in rows.items() if titles[row["title"]] == 1}
    # Longest first, as a title may hold another's title or id.
    names = sorted((name for name in (*titles, *rows) if name in reply), key=len, reverse=True)
    cited = []
    for found in re.finditer("|".join(map(re.escape, names)) or "(?!)", reply):
        if found[0] in titles:
            cited.append(key_of.get(found[0]))
        elif all(_WHOLE.match(reply, at) for at in found.span()):
            before = session.rules.plain(reply[max(0, found.start() - 16) : found.start()])
            needs_mark = found[0].isdigit() and len(found[0]) < SHORT_ID
            cited += [found[0]] if not needs_mark or session.rules.has("id_mark", before) else []
    return list(dict.fromkeys(filter(None, cited)))[:MOST_CARDS]


class Shown:
    """Messages are listed with their positions, newest first."""

    def __init__(self, conversation: Conversation, points_back: bool) -> None:
        self._latest, most = conversation.latest, FAR if points_back else NEAR
        replies = self._latest("reply", most)
        self.replies = [(at, reply) for at, reply in replies if not is_aside(reply)]
        self.is_whole = len(replies) < most and not conversation.first  # back to the first turn
        self.search = self._latest("tool:search_products") if replies else []  # its last result
        self.orders = self._latest("tool:get_order") + self._latest("tool:list_orders")
        self.last_text = text_of(self.replies[0][1]) if self.replies else ""
        self.last_ids = _ids(self.replies[0][1]) if self.replies else []

    @cached_property
    def result(self) -> list[str]:
        """The products of the last search, best first."""
        return [str(row["id"]) for _, found in self.search for row in _rows_of(found)]

    @cached_property
    def lists(self) -> list[tuple[int, list[str]]]:
        """The lists shown since that search, newest first. A reply on one product is no list."""
        start = self.search[0][0] if self.search else -1
        since = [(at, reply) for at, reply in self.replies if at > start]
        # The search's own reply is a list however short, and so is a last page of one.
        first = since[-1][0] if since and (self.is_whole or since != self.replies) else None
        return [
            (at, ids)
            for at, reply in since
            if (ids := _ids(reply)) and (len(ids) > 1 or at == first or _is_page(reply))
        ]

    def at(self, place: int) -> str | None:
        """The product in this place, unless there are two ways to count."""
        if not self.lists:
            return _nth(self.result, place) if place > TOP else None
        (when, seen), *earlier = self.lists
        if any(at > when and _longest_list(found) >= max(place, 2) for at, found in self.orders):
            return None  # orders or their items have been listed since
        if earlier and {*seen} <= {*earlier[0][1]}:  # a few were picked out, as in a comparison
            meant = {_nth(seen, place), _nth(earlier[0][1], place)} - {None}
            if meant:
                return meant.pop() if len(meant) == 1 else None
        return _nth(seen, place) or (_nth(self.result, place) if self._from_result(seen) else None)

    def unseen(self) -> list[str]:
        """The rest of the last search, if that is what the customer is looking at."""
        if not (
            self.last_ids and self.lists and self._from_result(self.lists[0][1] + self.last_ids)
        ):
            return []  # the talk has moved on, so "more" may be of something else
        if not self.is_whole and self.replies[-1][0] > self.search[0][0]:
            return []  # earlier pages are out of sight
        seen: set[str] = set()
        for at, reply in reversed(self.replies):
            if at > self.search[0][0] and (ids := _ids(reply)):
                if seen and not _is_page(reply) and (len(ids) > 1 or ids[0] not in seen):
                    return []  # a model has picked again, by wishes that the search did not have
                seen.update(ids)
        return [each for each in self.result if each not in seen]

    def last_search(self) -> Row | None:
        """The arguments of the search whose rows the last reply showed."""
        if self.last_ids and self._from_result(self.last_ids):
            for call in calls_in(*(asked for _, asked in self._latest("call", 8))):
                if call.id == self.search[0][1]["tool_call_id"]:
                    return call.arguments
        return None

    def _from_result(self, ids: list[str]) -> bool:
        return {*ids} <= {*self.result}


def rows_in(result: Any) -> list[Row]:
    """The rows of a tool's result: a list, one row, or a list under `results` or `orders`."""
    if isinstance(result, dict):
        result = result.get("results", result.get("orders", [] if "error" in result else [result]))
    return result if isinstance(result, list) else []


def _rows_of(message: Message) -> list[Row]:
    return rows_in(parsed(message["content"]))


def _ids(reply: Message) -> list[str]:
    return [str(card["id"]) for card in reply.get("meta", {}).get("cards", ())]


def _is_page(reply: Message) -> bool:
    """Whether code wrote it, as the next page of a search."""
    return "listed" in reply["meta"]["cards"][0]


def _nth(ids: list[str], place: int) -> str | None:
    if place == LAST:
        return ids[-1] if ids else None
    return ids[place - 1] if 0 < place <= len(ids) else None


def _longest_list(orders: Message) -> int:
    """The number of orders in a result, or of one order's items if that is more."""
    rows = _rows_of(orders)
    return max([len(rows), *(len(row.get("items") or ()) for row in rows)])
