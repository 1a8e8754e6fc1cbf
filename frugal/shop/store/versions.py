"""An import writes a new version beside the live one, in short transactions so that chats go on.
One last UPDATE makes it live."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from langchain_core.utils.iter import batch_iterate

from frugal.errors import FrugalError
from frugal.shop.rows import Row
from frugal.shop.store.tables import TABLES_OF, actions, imports, orders
from frugal.storage.database import Database, upsert


class Overtaken(FrugalError):
    """Another import of the same kind finished first."""


def current(connection: sa.Connection, shop: str, kind: str) -> Row:
    """The live `version`, whether it `is_sample`, and its `details`."""
    query = sa.select(*imports.c["version", "is_sample", "details"]).filter_by(shop=shop, kind=kind)
    version, is_sample, details = connection.execute(query).first() or ("", False, None)
    return {"version": version, "is_sample": is_sample, "details": details or {}}


def live(shop: Any, kind: str) -> sa.ScalarSelect[str]:
    """As a subquery, so that one statement sees one whole version whatever an import does."""
    return sa.select(imports.c.version).filter_by(shop=shop, kind=kind).scalar_subquery()


def claim(connection: sa.Connection, shop: str, kind: str, **values: object) -> bool:
    """Record the shop's first data of a kind. False if it has some already."""
    insert = upsert(connection, imports).on_conflict_do_nothing().returning(imports.c.kind)
    row = {"shop": shop, "kind": kind, "version": "", **values}
    return connection.scalar(insert, row) is not None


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
                write(db, table, shop, version, batch)
        with db.begin() as connection:
            switch(connection, shop, kind, after, version=version, **values)
    except FrugalError:
        drop(db, shop, kind, [version])
        raise
    drop(db, shop, kind, stale)


def switch(connection: sa.Connection, shop: str, kind: str, after: str, **values: object) -> None:
    """Make a version live in place of `after`."""
    if kind == "orders" and current(connection, shop, kind)["is_sample"]:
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


def write(db: Database, table: sa.Table, shop: str, version: str, rows: Sequence[Row]) -> None:
    with briefly(db) as connection:
        connection.execute(table.insert().values(shop=shop, version=version), rows)


@contextmanager
def briefly(db: Database) -> Iterator[sa.Connection]:
    """A transaction, and then a pause in which SQLite's other writers can find the lock free."""
    started = time.monotonic()
    with db.begin() as connection:
        yield connection
    if db.is_sqlite:
        time.sleep(min((time.monotonic() - started) / 2, 0.05))
