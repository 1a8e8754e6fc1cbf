"""What each endpoint's usage reports have shown of its cache, kept in the database."""

import time
from collections.abc import Iterable

import sqlalchemy as sa

from frugal.cost import caching, prices
from frugal.cost.usage import Usage
from frugal.models.endpoints import Endpoint
from frugal.models.request import Request
from frugal.settings import Settings
from frugal.storage.database import declare, put, text_key

stored = declare(
    "frugal_cache_evidence",
    *text_key("endpoint"),
    sa.Column("evidence", sa.JSON, nullable=False),
)


def load(connection: sa.Connection, endpoints: Iterable[Endpoint]) -> None:
    found = {row.endpoint: row.evidence for row in connection.execute(stored.select())}
    for each in endpoints:
        each.evidence = each.evidence or found.get(f"{each.name} {each.host}", {})


def store(connection: sa.Connection, endpoint: Endpoint) -> None:
    """It replaces what other processes have stored, since they all see the same provider."""
    key = f"{endpoint.name} {endpoint.host}"
    put(connection, stored, {"endpoint": key, "evidence": endpoint.evidence})


def see(endpoint: Endpoint, request: Request, usage: Usage, settings: Settings) -> bool:
    """Learn from a call, before it is added to the payer's meter. Says whether the evidence has
    changed enough to be worth storing, which it soon stops doing."""
    if not request.tools:  # a side call, which repeats little and may be marked not to cache
        return False
    payer, old = request.payer, endpoint.evidence
    meters = payer.thread_before, payer.meter
    is_first = not any(request.purpose in each.get(endpoint.model, ()) for each in meters)
    rates = caching.corrected(prices.typical_rates(endpoint.model), old, settings.context)
    thread, opening = (payer.shop, payer.thread), bool(payer.thread) and is_first
    seen = endpoint.watch.see(
        thread, request.tools, request.messages, usage, rates, now=time.time(), opening=opening
    )
    endpoint.evidence = caching.learn(old, seen)
    return _rounded(endpoint.evidence) != _rounded(old)


def _rounded(evidence: caching.Evidence) -> dict[str, list[int]]:
    return {claim: list(map(round, counts)) for claim, counts in evidence.items()}
