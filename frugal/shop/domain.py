"""A project's prompt, tools and rules, joined to the built-in shop."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from frugal.domain import Demo, Domain
from frugal.session import Session
from frugal.shop import sample
from frugal.shop.cards import cards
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
        demo=Demo("A sale day in the sample shop", _sale_day),
    )


async def _sale_day(_: Session) -> AsyncIterator[str]:
    for message in Path(sample.__file__).with_name("demo.txt").read_text("utf-8").splitlines():
        yield message
