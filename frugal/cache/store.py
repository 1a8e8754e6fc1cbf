"""The answer cache's tables. A row that was never `used` is a claim: its answer is on the way."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from frugal.cost.ledger import calls
from frugal.cost.meter import PICO
from frugal.storage.database import declare, put, text_key, upsert

Row = sa.Row[*tuple[Any, ...]]

MOST_COMPARED = 200  # stored questions that a new one is compared with

entries = declare(
    "frugal_cache",
    sa.Column("digest", sa.Text, primary_key=True),  # of the scope and the question's wording
    sa.Column("shop", sa.Text, nullable=False),
    sa.Column("thread", sa.Text),
    sa.Column("scope", sa.Text, index=True),  # of the questions that it is compared with, if any
    sa.Column("question", sa.JSON),  # PostgreSQL's text cannot hold every character
    sa.Column("value", sa.JSON),
    sa.Column("usd", sa.Double),
    sa.Column("used", sa.Double, index=True),
    sa.Column("expires", sa.Double, nullable=False, index=True),
    sa.Column("vector", sa.LargeBinary),
)
_EMPTY = dict.fromkeys(entries.c.keys())
counts = declare(
    "frugal_cache_counts",
    *text_key("shop"),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("asked", "hits", "unpriced")),
    sa.Column("usd", sa.Double, nullable=False),
)


def claim(connection: sa.Connection, shop: str, digest: str, seconds: float) -> bool:
    """False when there is an answer, or another's claim."""
    now = time.time()
    row = _EMPTY | {"digest": digest, "shop": shop, "expires": now + seconds}
    insert = upsert(connection, entries).values(row)
    write = insert.on_conflict_do_update(
        index_elements=["digest"], set_=row, where=entries.c.expires <= now
    )
    return connection.scalar(write.returning(entries.c.digest)) is not None


def release(connection: sa.Connection, digest: str) -> None:
    connection.execute(entries.delete().filter_by(digest=digest, used=None))


def touch(connection: sa.Connection, digest: str) -> Row | None:
    """The live answer or claim. An answer becomes the most recently used."""
    now = time.time()
    update = entries.update().filter_by(digest=digest).where(entries.c.expires > now)
    update = update.values(used=sa.case((entries.c.used.is_not(None), now)))
    return connection.execute(update.returning(entries)).first()


def save(connection: sa.Connection, entry: dict[str, Any], most: int) -> None:
    """Store an answer, and evict what has expired or is past the `most` recently used."""
    now, used = time.time(), entries.c.used
    put(connection, entries, _EMPTY | entry | {"used": now})
    newest_first = sa.select(used).where(used.is_not(None)).order_by(used.desc())
    last_to_go = newest_first.offset(most).limit(1).scalar_subquery()
    evicted = (
        sa.select(entries.c.digest)
        .where((entries.c.expires <= now) | (used <= last_to_go))
        .with_for_update(skip_locked=True)  # two writers must not wait for each other's rows
    )
    connection.execute(entries.delete().where(entries.c.digest.in_(evicted)))


def recent(connection: sa.Connection, scope: str) -> Sequence[Row]:
    """The scope's most recently used questions."""
    query = sa.select(*entries.c["digest", "question", "vector"]).filter_by(scope=scope)
    query = query.where(entries.c.expires > time.time()).order_by(entries.c.used.desc())
    return connection.execute(query.limit(MOST_COMPARED)).all()


def count(connection: sa.Connection, shop: str, *, asked: int, hit: Row | None) -> None:
    added = {"asked": asked, "hits": 0, "unpriced": 0, "usd": 0.0}
    if hit and hit.used:
        added |= {"hits": 1, "unpriced": int(hit.usd is None), "usd": hit.usd or 0.0}
    insert = upsert(connection, counts).values(shop=shop, **added)
    sums = {name: counts.c[name] + value for name, value in added.items()}
    connection.execute(insert.on_conflict_do_update(index_elements=["shop"], set_=sums))


def stats(connection: sa.Connection, shop: str | None) -> dict[str, Any]:
    """`saved_usd` is net of `cost_usd`, the checks and embeddings. None is an unknown price."""

    def sums(table: sa.Table, *names: str, only: Any = True) -> list[float]:
        query = sa.select(*(sa.func.sum(table.c[name]) for name in names)).where(only)
        query = query if shop is None else query.where(table.c.shop == shop)
        return [float(each or 0) for each in connection.execute(query).one()]

    asked, hits, unpriced_hits, usd = sums(counts, "asked", "hits", "unpriced", "usd")
    own_calls = calls.c.purpose.in_(["cache", "embed"])
    picodollars, unpriced_calls = sums(calls, "picodollars", "unpriced", only=own_calls)
    return {
        "hits": int(hits),
        "misses": int(asked - hits),
        "cost_usd": None if unpriced_calls else picodollars / PICO,
        "saved_usd": None if unpriced_calls or unpriced_hits else usd - picodollars / PICO,
    }
