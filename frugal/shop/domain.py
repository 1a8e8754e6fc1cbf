"""A project's prompt, tools and rules, joined to the built-in shop."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from frugal.domain import Demo, Domain
from frugal.session import Session
from frugal.shop import sample
from frugal.shop.backend import Store, backend_of
from frugal.shop.lookup import lookup
from frugal.shop.shown import cards
from frugal.shop.store import catalog, orders
from frugal.text import nfkc
from frugal.tools.registry import Registry

RULES = Path(__file__).with_name("rules.toml")


def shop_domain(
    prompt: str,
    tools: Registry,
    rules: Sequence[Path] = (),
    snapshot: Callable[[Session], Awaitable[str]] | None = None,
) -> Domain:
    """With free answers, product cards, the sample data and the demo. They call the tools
    `search_products`, `get_product`, `list_orders` and `get_order`, so keep those names."""
    return Domain(
        prompt,
        tools,
        [RULES, *rules],
        lookup=lookup,
        cards=cards,
        snapshot=snapshot,
        known_ids=_known_ids,
        refresh=catalog.refresh,
        seed=sample.seed,
        demo=Demo("A sale day in the sample shop", _sale_day),
    )


async def _known_ids(session: Session, text: str) -> list[str]:
    """A number that may be a card is not sent to a backend, unless that is the store in here."""
    backend, ids = backend_of(session.domain, session.db, session.who.shop), []
    if session.who.is_signed_in:
        ids = [each["order_id"] for each in await backend.orders(str(session.who.customer), 1000)]
    if isinstance(backend, Store):  # a visitor may ask after an order too
        numbers = re.findall(r"\d[\d-]{12,}", nfkc(text))
        ids += await session.db.read(orders.stored, session.who.shop, numbers)
    return ids


async def _sale_day(_: Session) -> AsyncIterator[str]:
    for message in Path(sample.__file__).with_name("demo.txt").read_text("utf-8").splitlines():
        yield message
