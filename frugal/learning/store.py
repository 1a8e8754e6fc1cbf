"""What each shop has learned. A process learns in memory, and now and then pools its lessons with
the other processes' in the database."""

import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from frugal.learning.guesses import ALWAYS, TYPED, Rule
from frugal.learning.learner import absorb
from frugal.learning.sources import field_mark
from frugal.learning.tallies import Tallies
from frugal.storage.database import Database, declare, text_key, upsert

POOL_SECONDS = 30


def _without_field_names(connection: sa.Connection) -> None:
    """Formats 1 and 2 kept a result's keys in a rule, and a key may be a customer's name."""

    def cleaned(source: str) -> str:
        if source.startswith((ALWAYS, *TYPED)) or source.endswith(": result"):
            return source
        return re.sub(r"(?<=: |\*\.)[A-Za-z_]+$", lambda name: field_mark(name[0]), source)

    for shop, domain in places(connection):
        tallies = Tallies()
        for key, counts in read(connection, shop, domain).as_json():
            if key[0] in ("read", "made"):
                tool, arguments = Rule.from_key(key[1])
                rule = Rule(tool, tuple(a._replace(source=cleaned(a.source)) for a in arguments))
                key = key[0], rule.key, *key[2:]
            tallies.add(key, **counts)
        _write(connection, shop, domain, tallies)


learned = declare(
    "frugal_learned",
    *text_key("shop", "domain"),
    sa.Column("tallies", sa.JSON, nullable=False),
    info={"migrations": {3: _without_field_names}},
)


@dataclass
class _InMemory:
    tallies: Tallies = field(default_factory=Tallies)
    unsaved: Tallies | None = None
    pooled_at: float = -math.inf
    has_saved: bool = False


class LearnedStore:
    def __init__(self, db: Database, domain: str) -> None:
        self.db, self.domain = db, domain
        self._shops = defaultdict[str, _InMemory](_InMemory)

    async def of(self, shop: str) -> Tallies:
        if time.monotonic() - self._shops[shop].pooled_at > POOL_SECONDS:
            await self._pool(shop)
        return self._shops[shop].tallies

    async def add(self, shop: str, lessons: Tallies) -> None:
        kept = self._shops[shop]
        absorb(kept.tallies, lessons)
        kept.unsaved = kept.unsaved or Tallies()
        kept.unsaved.update(lessons)
        if not kept.has_saved:  # a script may end after one turn, and close nothing
            await self._pool(shop)

    async def save(self) -> None:
        for shop in [shop for shop, kept in self._shops.items() if kept.unsaved]:
            await self._pool(shop)

    async def _pool(self, shop: str) -> None:
        kept = self._shops[shop]
        lessons, kept.unsaved, kept.pooled_at = kept.unsaved, None, time.monotonic()
        kept.has_saved |= bool(lessons)
        if lessons:
            kept.tallies = await self.db.run(_add, shop, self.domain, lessons)
        else:
            kept.tallies = await self.db.run(read, shop, self.domain)


def read(connection: sa.Connection, shop: str, domain: str) -> Tallies:
    query = sa.select(learned.c.tallies).filter_by(shop=shop, domain=domain)
    return Tallies(connection.scalar(query) or ())


def places(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each shop and domain that has learned something."""
    return sorted(map(tuple, connection.execute(sa.select(learned.c.shop, learned.c.domain))))


def forget(connection: sa.Connection, shop: str, domain: str) -> None:
    connection.execute(learned.delete().filter_by(shop=shop, domain=domain))


def _add(connection: sa.Connection, shop: str, domain: str, lessons: Tallies) -> Tallies:
    # The upsert changes nothing. It locks the row, so that no other process's lessons are lost.
    lock = upsert(connection, learned).values(shop=shop, domain=domain, tallies=[])
    lock = lock.on_conflict_do_update(index_elements=learned.primary_key, set_={"shop": shop})
    tallies = Tallies(connection.scalar(lock.returning(learned.c.tallies)))
    absorb(tallies, lessons)
    _write(connection, shop, domain, tallies)
    return tallies


def _write(connection: sa.Connection, shop: str, domain: str, tallies: Tallies) -> None:
    mine = learned.update().filter_by(shop=shop, domain=domain)
    connection.execute(mine.values(tallies=tallies.as_json()))
