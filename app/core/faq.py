"""A shop's FAQ: an answer word for word when it is sure, and otherwise entries for the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import sqlalchemy as sa

from app.core.messages import to_json
from app.core.questions import words
from app.core.storage import Database, metadata, upsert

faqs = sa.Table(
    "frugal_faqs",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("pairs", sa.JSON, nullable=False),
)
_VERSION = sa.select(faqs.c.version).where(faqs.c.shop == sa.bindparam("shop"))
_PAIRS = sa.select(faqs.c.pairs).where(faqs.c.shop == sa.bindparam("shop"))


@dataclass(frozen=True)
class Match:
    answer: str | None
    near: list[dict[str, str]]


def replace(connection: sa.Connection, shop: str, pairs: Sequence[tuple[str, str]]) -> None:
    """Make these questions and answers the shop's whole FAQ."""
    values = {"version": sha256(to_json(list(pairs)).encode()).hexdigest()[:16], "pairs": pairs}
    insert = upsert(connection, faqs).values(shop=shop, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["shop"], set_=values))


class Faq:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def version(self, shop: str) -> str:
        return await self._db.run(lambda c: c.scalar(_VERSION, {"shop": shop})) or ""

    async def match(self, shop: str, text: str) -> Match:
        pairs = await self._db.run(lambda c: c.scalar(_PAIRS, {"shop": shop})) or []
        asked = set(words(text))
        near = [(q, a) for q, a in pairs if len(asked & set(words(q))) * 2 > len(asked)]
        sure = next((a for q, a in near if set(words(q)) == asked), None)
        return Match(sure, [{"question": q, "answer": a} for q, a in near[:3]])
