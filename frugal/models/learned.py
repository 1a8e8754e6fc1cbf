"""What each endpoint's usage reports have shown of its cache, kept in the database."""

import time
from collections import defaultdict
from urllib.parse import urlsplit

import sqlalchemy as sa

from frugal.cost import caching, prices
from frugal.cost.caching import CacheWatch, Evidence
from frugal.cost.usage import Usage
from frugal.models.endpoints import Endpoint
from frugal.models.request import Request
from frugal.rates import Rates
from frugal.settings.context import ContextSettings
from frugal.storage.database import Database, declare, put, text_key

stored = declare(
    "frugal_cache_evidence",
    *text_key("endpoint"),
    sa.Column("evidence", sa.JSON, nullable=False),
)


class LearnedCaches:
    def __init__(self, settings: ContextSettings, db: Database) -> None:
        self.settings, self.db = settings, db
        self._evidence: dict[str, Evidence] = {}
        self._is_loaded = False
        self._watches: defaultdict[Endpoint, CacheWatch] = defaultdict(CacheWatch)

    async def load(self) -> None:
        if not self._is_loaded:
            rows = await self.db.run(lambda connection: connection.execute(stored.select()).all())
            self._evidence = {row.endpoint: row.evidence for row in rows} | self._evidence
            self._is_loaded = True

    def corrected(self, endpoint: Endpoint, rates: Rates) -> Rates:
        return caching.corrected(rates, self._evidence.get(_key(endpoint), {}), self.settings)

    def see(self, endpoint: Endpoint, request: Request, usage: Usage) -> bool:
        """Learn from a call, before it is added to the payer's meter. Says whether the evidence
        has changed enough to be worth storing, which it soon stops doing."""
        if not request.tools:  # a side call, which repeats little and may be marked not to cache
            return False
        payer = request.payer
        meters = payer.thread_before, payer.meter
        is_first = not any(request.purpose in each.get(endpoint.model, ()) for each in meters)
        seen = self._watches[endpoint].see(
            (payer.shop, payer.thread),
            request.tools,
            request.messages,
            usage,
            self.corrected(endpoint, prices.typical_rates(endpoint.model)),
            now=time.time(),
            opening=bool(payer.thread) and is_first,
        )
        old = self._evidence.get(key := _key(endpoint), {})
        self._evidence[key] = caching.learn(old, seen)
        return _rounded(self._evidence[key]) != _rounded(old)

    def store(self, connection: sa.Connection, endpoint: Endpoint) -> None:
        """It replaces what other processes have stored, since they all see the same provider."""
        key = _key(endpoint)
        put(connection, stored, {"endpoint": key, "evidence": self._evidence[key]})


def _rounded(evidence: Evidence) -> dict[str, list[int]]:
    return {claim: list(map(round, counts)) for claim, counts in evidence.items()}


def _key(endpoint: Endpoint) -> str:
    return f"{endpoint.name} {urlsplit(endpoint.url).netloc.rpartition('@')[2]}"
