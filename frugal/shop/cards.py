"""Product lines that code prints under a reply, so that no model has to type them."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from frugal.domain import Card
from frugal.errors import ToolError
from frugal.session import Session
from frugal.shop.backend import backend_of
from frugal.shop.money import price_text
from frugal.shop.rows import FOR_CARDS, Row
from frugal.shop.shown import rows_of

RESULTS = 6  # of each tool, in which cited ids are looked for
MOST_CARDS = 10
SHORT_ID = 6  # a number with fewer digits is an id only where it is marked as one
# Matches between two characters, unless they are inside one code or number.
_WHOLE = re.compile(r"(?!(?<=\w)[-.]?\w|(?<=\w[-.])\w)", re.ASCII)


async def cards(session: Session, reply: str) -> list[Card]:
    """The products that a reply cites, by id or by whole title, in its order."""
    latest = session.conversation.latest
    results = latest("tool:search_products", RESULTS) + latest("tool:get_product", RESULTS)
    turn_start = max((at for at, _ in latest("user")), default=0)
    known = {
        str(row["id"]): (row, at > turn_start)
        for at, result in sorted(results, key=lambda each: each[0])
        for row in rows_of(result)
    }
    cited = _cited(session, reply, {key: row for key, (row, _) in known.items()})
    rows = [known[key][0] if known[key][1] else await current(session, key) for key in cited]
    return [card(session, row) for row in await illustrated(session, filter(None, rows))]


def card(session: Session, row: Row) -> Card:
    parts = [session.say("product_name", title=row["title"], id=row["id"]), price_text(row)]
    if row.get("stock") == 0:
        parts.append(session.say("out_of_stock"))
    keys = ("id", "title", "price", "max_price", "currency", "stock", *FOR_CARDS)
    texts = {"line": session.say("comma").join(filter(None, parts)), "price_text": price_text(row)}
    return texts | {key: row.get(key) for key in keys}


async def current(session: Session, product_id: str) -> Row | None:
    """The product as it is now, without a trace in the transcript."""
    with suppress(ToolError):
        row: Row = await session.tools["get_product"].run(session, {"product_id": product_id})
        return row
    return None


async def illustrated(session: Session, rows: Iterable[Row]) -> list[Row]:
    """With their pictures and links, which tool results leave out."""
    backend = backend_of(session.domain, session.db, session.who.shop)

    async def one(row: Row) -> Row:
        product = await backend.product(str(row["id"])) or {}
        return row | {key: product[key] for key in FOR_CARDS if key in product}

    return await asyncio.gather(*map(one, rows))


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
