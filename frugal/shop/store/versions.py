"""An import writes a new version beside the live one, in short transactions so that chats go on.
One last UPDATE makes it live."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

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


def live(shop: str, kind: str) -> sa.ScalarSelect[str]:
    """As a subquery, so that one statement sees one whole version whatever an import does."""
    return sa.select(imports.c.version).filter_by(shop=shop, kind=kind).scalar_subquery()


def claim(connection: sa.Connection, shop: str, kind: str, **values: object) -> bool:
    """Record the shop's first data of a kind. False if it has some already."""
    insert = upsert(connection, imports).on_conflict_do_nothing().returning(imports.c.kind)
    row = {"shop": shop, "kind": kind, "version": "", **values}
    return connection.scalar(insert, row) is not None


@contextmanager
def drafting(db: Database, shop: str, kind: str) -> Iterator[str]:
    """Names a new version, whose rows are removed if the block refuses it."""
    version = secrets.token_hex(8)
    try:
        yield version
    except FrugalError:
        drop(db, shop, kind, [version])
        raise


def switch(
    connection: sa.Connection, shop: str, kind: str, after: str, **values: object
) -> set[str]:
    """Make a version live in place of `after`. Gives the versions that can then be dropped: any
    other is the old one, or belongs to an import that has died or will be overtaken."""
    update = imports.update().filter_by(shop=shop, kind=kind, version=after).values(values)
    seen = {
        version
        for table in TABLES_OF[kind]
        for version in _versions_in(connection, table, shop)
        if version != values["version"]
    }
    if not (claim(connection, shop, kind, **values) or connection.execute(update).rowcount):
        raise Overtaken(f"Another import changed the shop's {kind} meanwhile. Run this one again.")
    return seen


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
