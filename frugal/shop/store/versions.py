"""An import writes a new version beside the live one, in short transactions so that chats go on.
One last UPDATE makes it live."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa
from langchain_core.utils.iter import batch_iterate

from frugal.errors import FrugalError
from frugal.shop.rows import Row
from frugal.shop.store.tables import TABLES_OF, actions, imports, orders
from frugal.storage.database import Database, add_once

# The store's queries are built once, as building one costs more than running it.
SHOP = sa.bindparam("shop", type_=sa.Text)
_LIVE = sa.select(*imports.c["version", "is_sample", "details"]).filter_by(
    shop=SHOP, kind=sa.bindparam("kind")
)


class Overtaken(FrugalError):
    """Another import of the same kind finished first."""


class Live(NamedTuple):
    version: str  # empty if the shop has no data of this kind
    is_sample: bool
    details: Row


def live(connection: sa.Connection, shop: str, kind: str) -> Live:
    found = connection.execute(_LIVE, {"shop": shop, "kind": kind}).first()
    version, is_sample, details = found or ("", False, None)
    return Live(version, is_sample, details or {})


def live_rows(table: sa.Table, kind: str) -> sa.Select[Any]:
    """By a subquery, so that one statement sees one whole version whatever an import does."""
    version = sa.select(imports.c.version).filter_by(shop=SHOP, kind=kind).scalar_subquery()
    return table.select().filter_by(shop=SHOP, version=version)


def claim(connection: sa.Connection, shop: str, kind: str, **values: object) -> bool:
    """Record the shop's first data of a kind. False if it has some already."""
    return add_once(connection, imports, {"shop": shop, "kind": kind, "version": "", **values})


def publish(
    db: Database, shop: str, kind: str, contents: Sequence[Iterable[Row]], after: str, **values: Any
) -> None:
    """Store a new version and make it live, provided that the live version is still `after`.
    `contents` has the rows for each of TABLES_OF[kind]. `values` are stored last, as they then are.
    """
    version, stale = secrets.token_hex(8), set[str]()
    try:
        for (table, size), rows in zip(TABLES_OF[kind].items(), contents, strict=True):
            # Any other version is the old one, or that of an import that died or will be overtaken.
            with db.begin() as connection:
                others = sa.select(table.c.version).filter_by(shop=shop).distinct()
                stale.update(connection.scalars(others))
            for batch in batch_iterate(size, rows):
                with briefly(db) as connection:
                    connection.execute(table.insert().values(shop=shop, version=version), batch)
        with db.begin() as connection:
            switch(connection, shop, kind, after, version=version, **values)
    except FrugalError:
        drop(db, shop, kind, [version])
        raise
    drop(db, shop, kind, stale)


def switch(connection: sa.Connection, shop: str, kind: str, after: str, **values: object) -> None:
    """Make a version live in place of `after`."""
    if kind == "orders" and live(connection, shop, kind).is_sample:
        clear_orders(connection, shop)
    update = imports.update().filter_by(shop=shop, kind=kind, version=after).values(values)
    if not (claim(connection, shop, kind, **values) or connection.execute(update).rowcount):
        raise Overtaken(f"Another import changed the shop's {kind} meanwhile. Run this one again.")


def clear_orders(connection: sa.Connection, shop: str) -> None:
    for table in (orders, actions):
        connection.execute(table.delete().filter_by(shop=shop))


def drop(db: Database, shop: str, kind: str, stale: Iterable[str]) -> None:
    for version in stale:
        for table, batch in TABLES_OF[kind].items():
            which = {"shop": shop, "version": version}
            some = sa.select(table.c.id).filter_by(**which).limit(batch)
            delete, count = table.delete().filter_by(**which).where(table.c.id.in_(some)), batch
            while count == batch:
                with briefly(db) as connection:
                    count = connection.execute(delete).rowcount


@contextmanager
def briefly(db: Database) -> Iterator[sa.Connection]:
    """A transaction, and then a pause in which SQLite's other writers can find the lock free."""
    started = time.monotonic()
    with db.begin() as connection:
        yield connection
    if db.is_sqlite:
        time.sleep(min((time.monotonic() - started) / 2, 0.05))
