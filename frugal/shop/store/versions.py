"""An import writes a new version beside the live one, in short transactions so that chats go on.
One last UPDATE makes it live."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from frugal.errors import FrugalError
from frugal.shop.rows import Row
from frugal.shop.store.tables import TABLES_OF, imports
from frugal.storage.database import Database, upsert


class Overtaken(FrugalError):
    """Another import of the same kind finished first."""


def current(connection: sa.Connection, shop: str, kind: str) -> Row:
    """The live `version`, whether it `is_sample`, and its `details`."""
    query = sa.select(*imports.c["version", "is_sample", "details"]).filter_by(shop=shop, kind=kind)
    row = connection.execute(query).first()
    version, is_sample, details = row or ("", False, None)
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
    db: Database,
    shop: str,
    kind: str,
    batches: Iterable[tuple[sa.Table, Sequence[Row]]],
    after: str,
    with_it: Callable[[sa.Connection, str], None] | None = None,
    **values: object,
) -> None:
    """Store a new version and make it live, provided that the live version is still `after`.
    That last transaction also stores `values`, as they stand by then, and runs `with_it`."""
    version = secrets.token_hex(8)
    try:
        for table, rows in batches:
            write(db, table, shop, version, rows)
        with db.begin() as connection:
            stale = switch(connection, shop, kind, after, version=version, **values)
            if with_it:
                with_it(connection, shop)
    except FrugalError:
        drop(db, shop, kind, [version])
        raise
    drop(db, shop, kind, stale)


def switch(
    connection: sa.Connection, shop: str, kind: str, after: str, **values: object
) -> set[str]:
    """Make a version live in place of `after`. Gives the versions that can then be dropped: any
    other is the old one, or belongs to an import that has died or will be overtaken."""
    update = imports.update().filter_by(shop=shop, kind=kind, version=after).values(values)
    seen = {each for table in TABLES_OF[kind] for each in _versions_in(connection, table, shop)}
    if not (claim(connection, shop, kind, **values) or connection.execute(update).rowcount):
        raise Overtaken(f"Another import changed the shop's {kind} meanwhile. Run this one again.")
    return seen - {values["version"]}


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


def _versions_in(connection: sa.Connection, table: sa.Table, shop: str) -> Iterator[str]:
    """One step in the index for each, where DISTINCT would read every row."""
    lowest = sa.select(sa.func.min(table.c.version)).where(table.c.shop == shop)
    version = ""
    while version := connection.scalar(lowest.where(table.c.version > version)) or "":
        yield version
