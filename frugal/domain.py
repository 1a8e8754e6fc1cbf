"""What a folder under `app/domains/` gives the graph."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from frugal import project
from frugal.errors import FrugalError
from frugal.session import Session
from frugal.settings import SEE_DOCS, Settings, load_settings
from frugal.storage.database import Database
from frugal.tools.registry import Registry

# A row that code prints under a reply: `id`, `title`, the `line` to print, and any other keys.
Card = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    """A reply that needed no agent."""

    text: str
    reason: str
    cards: Sequence[Card] = ()
    tier: str = "lookup"  # or "cache", or the tier that ran a side question


@dataclass(frozen=True)
class SideQuestion:
    """A question that the domain puts to a model by itself. It goes without the conversation, so
    it can be cached and batched."""

    run: Callable[[str], Awaitable[Answer]]  # given the tier that the router chose


@dataclass(frozen=True)
class Demo:
    """What `frugal demo` plays, as the sample customer."""

    title: str
    # Yields a message at a time, and goes on once it is answered, so it can change data between.
    script: Callable[[Session], AsyncIterator[str]]


@dataclass(frozen=True)
class Domain:
    """A business, as the agent knows it. Only the prompt and the tools are required."""

    prompt: str
    tools: Registry
    rules: Sequence[Path] = ()  # TOML files of patterns, routes, marks and phrases
    # Answers a message by code, or returns None after fetching what the model will need.
    lookup: Callable[[Session, str], Awaitable[Answer | SideQuestion | None]] | None = None
    # The rows that a model's reply cites.
    cards: Callable[[Session, str], Awaitable[Sequence[Card]]] | None = None
    # Changes whenever the data behind the shared tools does. Without it, answers that used a
    # tool are not cached.
    snapshot: Callable[[Session], Awaitable[str]] | None = None
    # The ids that the customer's message may name, so that none is masked as a payment card.
    known_ids: Callable[[Session, str], Awaitable[Sequence[str]]] | None = None
    # Runs in the transaction that starts each turn, to bring copies of a shop's data up to date.
    refresh: Callable[[sa.Connection, str], None] | None = None
    # Fills the sample shop, unless it is filled already.
    seed: Callable[[Database], None] | None = None
    demo: Demo | None = None
    # Who `frugal chat` and the demo page are in the sample shop, unless told.
    sample_customer: str = "demo"


def domain_names(settings: Settings) -> list[str]:
    return sorted({*project.domains(), *settings.domains})


def load_domain(name: str, settings: Settings | None = None) -> Domain:
    """The folder of this name, or else a domain made of its table in the settings alone."""
    settings = settings or load_settings()
    table = settings.domain(name)
    if name in project.domains():
        domain: Domain = project.load(f"app.domains.{name}.domain").domain
    elif name not in settings.domains:
        known = ", ".join(domain_names(settings))
        raise FrugalError(f"There is no domain {name!r}. There are: {known}.")
    elif table.model_extra:
        raise FrugalError(f"domains.{name}.{min(table.model_extra)}: no such key. {SEE_DOCS}")
    elif table.prompt is None:
        raise FrugalError(f"domains.{name} needs a `prompt`, the path of a file. {SEE_DOCS}")
    else:
        domain = Domain("", Registry())
    if table.prompt is None:
        return domain
    try:
        return replace(domain, prompt=(settings.folder / table.prompt).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise FrugalError(f"Cannot read domains.{name}.prompt as UTF-8 text: {error}.") from None
