"""One database for all that is kept: SQLite by default, PostgreSQL by URL, through the same code.

A module declares its own tables on `metadata`, and they are created on first use. Both databases
run at READ COMMITTED here, so a rule that must hold under concurrency is a unique key or a
conditional UPDATE, never a read followed by a write.
"""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
import sqlalchemy as sa

from app.core.errors import FrugalError
from app.core.messages import to_json

P = ParamSpec("P")
T = TypeVar("T")

# MIGRATIONS[n] turns format n + 1 into format n + 2. Append one when a stored shape changes.
MIGRATIONS: list[Callable[[sa.Connection], None]] = []
SCHEMA_LOCK = 0x66727567

metadata = sa.MetaData()
format_version = sa.Table("frugal_format", metadata, sa.Column("version", sa.Integer))


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        self.engine = sa.create_engine(
            url if self.is_sqlite else sa.make_url(url).set(drivername="postgresql+psycopg"),
            pool_pre_ping=not self.is_sqlite,
            max_overflow=40,
            hide_parameters=True,  # they hold customers' words, and errors reach logs
            json_serializer=to_json,
            json_deserializer=orjson.loads,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "do_connect", _make_folder)
            sa.event.listen(self.engine, "connect", _tune_sqlite)
        # SQLite has one writer: a queue in front of it is quicker than its busy-wait.
        self._workers = ThreadPoolExecutor(1 if self.is_sqlite else 5, "database")
        self._schema_lock = threading.Lock()
        self._tables: set[str] = set()

    @contextmanager
    def begin(self) -> Iterator[sa.Connection]:
        """A transaction. It blocks, so async code calls `run`."""
        if len(self._tables) != len(metadata.tables):
            self._prepare()
        with self.engine.begin() as connection:
            yield connection

    async def run(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `work(connection, ...)` in one transaction, off the event loop."""

        def transaction() -> T:
            with self.begin() as connection:
                return work(connection, *args, **kwargs)

        return await asyncio.get_running_loop().run_in_executor(self._workers, transaction)

    def close(self) -> None:
        self._workers.shutdown()
        self.engine.dispose()

    def _prepare(self) -> None:
        with self._schema_lock, self.engine.begin() as connection:
            tables = dict(metadata.tables)
            present = set(sa.inspect(connection).get_table_names())
            if not present >= tables.keys() or _stored_version(connection) != len(MIGRATIONS) + 1:
                self._upgrade(connection, list(tables.values()))
            self._tables = set(tables)

    def _upgrade(self, connection: sa.Connection, tables: list[sa.Table]) -> None:
        # Several processes may start at once; the first does the work.
        lock = (
            "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({SCHEMA_LOCK})"
        )
        connection.exec_driver_sql(lock)
        format_version.create(connection, checkfirst=True)
        current = len(MIGRATIONS) + 1
        stored = _stored_version(connection) or current
        if stored > current:
            raise FrugalError(
                f"The database has format {stored}, and this version reads up to {current}. "
                "Upgrade frugal-agent."
            )
        for migrate in MIGRATIONS[stored - 1 :]:
            migrate(connection)
        metadata.create_all(connection, tables)
        connection.execute(format_version.delete())
        connection.execute(format_version.insert(), {"version": current})


def upsert(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT with `on_conflict_do_update` and `on_conflict_do_nothing`, on either database."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


@cache
def replacing(table: sa.Table) -> sa.TextClause:
    """Inserts a whole row, or overwrites the one with its key. It is text because SQLAlchemy
    compiles an `upsert` anew on every use, which is too slow for every turn."""
    names = [f'"{column.name}"' for column in table.c]
    return sa.text(
        f"INSERT INTO {table.name} ({', '.join(names)})"
        f" VALUES ({', '.join(f':{column.name}' for column in table.c)})"
        f" ON CONFLICT ({', '.join(column.name for column in table.primary_key)})"
        f" DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in names)}"
    ).bindparams(*(sa.bindparam(column.name, type_=column.type) for column in table.c))


def _stored_version(connection: sa.Connection) -> int | None:
    version: int | None = connection.scalar(sa.select(format_version.c.version))
    return version


def _make_folder(_dialect: object, _record: object, arguments: list[str], _options: object) -> None:
    Path(arguments[0]).parent.mkdir(parents=True, exist_ok=True, mode=0o700)


def _tune_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in (
        "busy_timeout=60000",
        "journal_mode=WAL",
        "synchronous=NORMAL",
        "secure_delete=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
