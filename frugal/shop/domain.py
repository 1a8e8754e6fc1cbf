"""A project's prompt, tools and rules, joined to the built-in shop."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from frugal.domain import Domain
from frugal.session import Session
from frugal.shop import sample
from frugal.shop.cards import cards
from frugal.shop.demo import demo
from frugal.shop.lookup import lookup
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
        seed=sample.seed,
        demo=demo,
    )
