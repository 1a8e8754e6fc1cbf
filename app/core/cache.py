"""Answers that any customer of a shop may be given again, in the database for all processes."""

import asyncio
import time
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from app.core import questions
from app.core.cache_settings import CacheSettings
from app.core.messages import to_json
from app.core.storage import Database, metadata, upsert

if TYPE_CHECKING:
    from app.core.llm.client import Models
    from app.core.llm.meter import Tab

entries = sa.Table(
    "frugal_cache",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("shop", sa.Text, nullable=False),
    sa.Column("thread", sa.Text),
    sa.Column("value", sa.JSON),
    sa.Column("usd", sa.Double),
    sa.Column("expires", sa.Double, nullable=False),
)


@dataclass(frozen=True)
class Scope:
    shop: str
    key: str


@dataclass(frozen=True)
class Hit:
    value: Any
    usd: float | None


def _digest(scope: Scope, question: str) -> str:
    return sha256(to_json([scope.shop, scope.key, questions.plain(question)]).encode()).hexdigest()


class AnswerCache:
    shareable = staticmethod(questions.shareable)

    def __init__(self, db: Database, settings: CacheSettings, models: "Models") -> None:
        self._db, self._settings, self._models = db, settings, models

    async def get(self, scope: Scope, question: str, tab: "Tab") -> Hit | None:
        find = sa.select(entries.c.value, entries.c.usd).where(
            entries.c.digest == _digest(scope, question), entries.c.expires > time.time()
        )
        row = await self._db.run(lambda connection: connection.execute(find).first())
        return Hit(*row) if row else None

    async def put(
        self, scope: Scope, question: str, value: Any, usd: float | None, tab: "Tab"
    ) -> None:
        row = {"digest": _digest(scope, question), "shop": scope.shop, "thread": tab.thread}
        row |= {"value": value, "usd": usd, "expires": time.time() + self._settings.seconds}
        await self._db.run(
            lambda c: c.execute(
                upsert(c, entries)
                .values(row)
                .on_conflict_do_update(index_elements=["digest"], set_=row)
            )
        )

    async def release(self, scope: Scope, question: str) -> None:
        await asyncio.sleep(0)


shareable = questions.shareable


def stats(connection: sa.Connection, shop: str | None) -> dict[str, Any]:
    return {"hits": 0, "misses": 0, "saved_usd": 0.0}
