"""What each shop has learned, in the database, so that every process shares it."""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from frugal.learning import schemas
from frugal.learning.learner import absorb
from frugal.learning.schemas import Schema
from frugal.learning.tallies import Tallies
from frugal.messages import Message
from frugal.session import Session
from frugal.storage.database import Database, metadata, upsert

KEEP_SECONDS = 30  # for which a process goes by what it last read

learned = sa.Table(
    "frugal_learned",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, primary_key=True),
    sa.Column("tallies", sa.JSON, nullable=False),
)


class LearnedStore:
    def __init__(self, db: Database, domain: str) -> None:
        self.db, self.domain = db, domain
        self._kept: dict[str, tuple[float, Tallies]] = {}

    async def of(self, shop: str) -> Tallies:
        if shop not in self._kept or time.monotonic() - self._kept[shop][0] > KEEP_SECONDS:
            self._kept[shop] = time.monotonic(), await self.db.run(read, shop, self.domain)
        return self._kept[shop][1]

    async def offered(
        self, session: Session, tools: Sequence[Schema], request: Sequence[Message], tier: str
    ) -> list[Schema]:
        """The schemas to send with this request."""
        if "schemas" in session.settings.without:
            return schemas.fitting(tools, request)
        rates = session.models.planning_rates(tier)
        return schemas.offered(await self.of(session.who.shop), tools, request, rates)

    async def add(self, shop: str, lessons: Tallies) -> None:
        self._kept[shop] = time.monotonic(), await self.db.run(_add, shop, self.domain, lessons)


def read(connection: sa.Connection, shop: str, domain: str) -> Tallies:
    query = sa.select(learned.c.tallies).filter_by(shop=shop, domain=domain)
    return Tallies(connection.scalar(query) or ())


def places(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each shop and domain that has learned something."""
    return sorted(map(tuple, connection.execute(sa.select(learned.c.shop, learned.c.domain))))


def forget(connection: sa.Connection, shop: str, domain: str) -> None:
    connection.execute(learned.delete().filter_by(shop=shop, domain=domain))


def _add(connection: sa.Connection, shop: str, domain: str, lessons: Tallies) -> Tallies:
    # The upsert changes nothing. It locks the row, so that no other turn's lessons are lost.
    lock = upsert(connection, learned).values(shop=shop, domain=domain, tallies=[])
    lock = lock.on_conflict_do_update(index_elements=learned.primary_key, set_={"shop": shop})
    tallies = Tallies(connection.scalar(lock.returning(learned.c.tallies)))
    absorb(tallies, lessons)
    mine = learned.update().filter_by(shop=shop, domain=domain)
    connection.execute(mine.values(tallies=tallies.as_json()))
    return tallies
