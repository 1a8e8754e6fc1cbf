"""Find threads by what was said in them, with the database's own index: FTS5 or GIN.

A turn does no work for it. A thread that has grown is indexed by the server's upkeep, or by the
next search. Words are split here, so that both databases agree, and know Chinese.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import TSQUERY, TSVECTOR

from frugal.messages import text_of
from frugal.storage.database import declare
from frugal.storage.transcript import IS_SAID, IS_UNINDEXED, PLACE, messages, threads
from frugal.text import CHARACTER, normalise, unaccented, words

THREADS_AT_ONCE, RECENT = 100, 3000
LONGEST_TERM, MOST_TERMS = 24, 10_000  # of a thread; PostgreSQL takes a megabyte
SHORTEST_PREFIX = 3  # a shorter word must match whole
EXCERPT_CHARS, CHARS_BEFORE = 140, 20

documents = declare(
    "frugal_search",
    # A thread gets a new number whenever it has grown, so the highest is the latest.
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("shop", sa.Text, nullable=False),
    sa.Column("thread", sa.Text, nullable=False, index=True),
    sa.Column("terms", sa.Text().with_variant(TSVECTOR, "postgresql"), nullable=False),
)
_REMOVE = documents.delete().filter_by(**PLACE)
_SAID = sa.select(messages.c.message).where(IS_SAID).filter_by(**PLACE)
_SAID = _SAID.order_by(messages.c.position.desc())
_fts = sa.table("frugal_search_index", sa.column("rowid"), sa.column("frugal_search_index"))


@sa.event.listens_for(documents, "after_create")
def _create_index(_table: sa.Table, connection: sa.Connection, **_: Any) -> None:
    on_sqlite = [
        "CREATE VIRTUAL TABLE frugal_search_index USING fts5(terms, content=frugal_search,"
        " content_rowid=number, tokenize=ascii, detail=none, columnsize=0)",
        "CREATE TRIGGER frugal_search_added AFTER INSERT ON frugal_search BEGIN"
        " INSERT INTO frugal_search_index(rowid, terms) VALUES (new.number, new.terms); END",
        "CREATE TRIGGER frugal_search_removed BEFORE DELETE ON frugal_search BEGIN"
        " DELETE FROM frugal_search_index WHERE rowid = old.number; END",
    ]
    on_postgresql = ["CREATE INDEX frugal_search_index ON frugal_search USING gin (terms)"]
    for statement in on_sqlite if connection.dialect.name == "sqlite" else on_postgresql:
        connection.exec_driver_sql(statement)


def catch_up(connection: sa.Connection) -> bool:
    """Index some of the threads that have grown, oldest first. True if more may be left."""
    key = sa.tuple_(threads.c.shop, threads.c.thread)
    some = sa.select(*key.clauses).where(IS_UNINDEXED).order_by(threads.c.updated)
    # The UPDATE holds these threads, so that none is erased or indexed by another meanwhile.
    free = some.limit(THREADS_AT_ONCE).with_for_update(skip_locked=True)
    claim = threads.update().where(key.in_(free))
    grown = connection.execute(claim.values(indexed=threads.c.length).returning(threads)).all()
    for row in sorted(grown, key=lambda row: row.updated):
        place = {"shop": row.shop, "thread": row.thread}
        said = [row.customer or "", *map(text_of, connection.scalars(_SAID, place))]
        connection.execute(_REMOVE, place)
        connection.execute(documents.insert(), place | {"terms": " ".join(_terms(" ".join(said)))})
    return len(grown) == THREADS_AT_ONCE


def find(connection: sa.Connection, shop: str, query: str, most: int, before: int) -> Sequence[Any]:
    """The latest threads that hold every word of the query, or a word that begins with it. Each
    comes with its number as `at`, which is below `before`."""
    terms, is_sqlite = _terms(query), connection.dialect.name == "sqlite"
    whole, prefix = ('"{}"', '"{}"*') if is_sqlite else ("'{}'", "'{}':*")
    wanted = [(whole if len(each) < SHORTEST_PREFIX else prefix).format(each) for each in terms]

    def latest(table: Any, number: Any, *conditions: Any) -> Sequence[Any]:
        found = sa.select(table.c.thread, number.label("at")).order_by(number.desc()).limit(most)
        found = found.where(table.c.shop == shop, number < before, *conditions)
        return connection.execute(found).all()

    if is_sqlite:
        is_match = _fts.c[_fts.name].match(" ".join(wanted) or '""')
        return latest(documents, _fts.c.rowid, is_match, documents.c.number == _fts.c.rowid)
    # PostgreSQL cannot guess how common a prefix is. Common words fill a page from the recent
    # threads alone. For rare ones, `+ 0` keeps it from reading every thread in order.
    is_match = sa.column("terms").bool_op("@@")(sa.cast(" & ".join(wanted), TSQUERY))
    earlier = documents.select().where(documents.c.number < before)
    recent = earlier.order_by(documents.c.number.desc()).limit(RECENT).subquery()
    found = latest(recent, recent.c.number, is_match)
    return found if len(found) == most else latest(documents, documents.c.number + 0, is_match)


def excerpt(connection: sa.Connection, shop: str, thread: str, query: str) -> str | None:
    """From the message that holds most of the query's words, starting just before the first."""
    terms = _terms(query)

    def places(text: str) -> list[int]:
        folded = unaccented(normalise(text))
        return [at for term in terms if (at := folded.find(term)) >= 0]

    said = map(text_of, connection.scalars(_SAID, {"shop": shop, "thread": thread}))
    best = " ".join(max(said, key=lambda text: len(places(text)), default="").split())
    start = max(min(places(best), default=0) - CHARS_BEFORE, 0)
    return "…" * bool(start) + best[start:][:EXCERPT_CHARS] if places(best) else None


def _terms(text: str) -> list[str]:
    folded = unaccented(normalise(text))
    found = [word[:LONGEST_TERM] for word in words(folded)] + CHARACTER.findall(folded)
    return list(dict.fromkeys(found))[:MOST_TERMS]
