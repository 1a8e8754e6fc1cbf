"""One database for all that is kept: SQLite by default, PostgreSQL by URL, through the same code.

Each module declares its own tables. Both databases run at READ COMMITTED here, so a rule that must
hold under concurrency is a unique key or a conditional UPDATE, never a read followed by a write.
"""

import asyncio
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from frugal.errors import FrugalError
from frugal.messages import to_json
from frugal.storage import migrations

P = ParamSpec("P")
T = TypeVar("T")

INSERTS: dict[str, Any] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}
SQLITE_PRAGMAS = "PRAGMA busy_timeout=60000; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"

metadata = sa.MetaData()
"""Declare a table on this, and it is created on first use."""


def declare(name: str, *parts: Any, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *parts, **options)


def text_key(*names: str) -> list[sa.Column[str]]:
    """Text columns of the primary key."""
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]


def texts(*names: str) -> list[sa.Column[str]]:
    """Text columns that every row must fill."""
    return [sa.Column(name, sa.Text, nullable=False) for name in names]


class Database:
    """SQLite or PostgreSQL. Call `run` with a function that takes a connection."""

    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite")
        if not self.is_sqlite and not find_spec("psycopg"):
            raise FrugalError("PostgreSQL needs a driver: pip install 'psycopg[binary]'")
        self.engine = sa.create_engine(
            url if self.is_sqlite else sa.make_url(url).set(drivername="postgresql+psycopg"),
            pool_pre_ping=not self.is_sqlite,
            max_overflow=40,
            hide_parameters=True,  # they hold customers' words, and errors reach logs
            json_serializer=to_json,
            json_deserializer=_from_json,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "do_connect", _open_sqlite)
        self._reader = self.engine  # SQLite's driver begins no transaction for a read
        if not self.is_sqlite:
            self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        # SQLite has one writer: a queue in front of it is quicker than its busy-wait.
        self._workers = ThreadPoolExecutor(1 if self.is_sqlite else 5, "database")
        self._schema_lock = threading.Lock()
        self._tables: set[str] = set()

    @contextmanager
    def begin(self, only_reads: bool = False) -> Iterator[sa.Connection]:
        """A transaction. It blocks, so async code calls `run`."""
        if len(self._tables) != len(metadata.tables):
            self._prepare()
        with (self._reader if only_reads else self.engine).begin() as connection:
            yield connection

    async def run(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `work(connection, ...)` in one transaction, off the event loop."""
        return await self._in_worker(lambda each: work(each, *args, **kwargs), only_reads=False)

    async def read(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `run`, for work that writes and locks nothing. It spares BEGIN and COMMIT."""
        return await self._in_worker(lambda each: work(each, *args, **kwargs), only_reads=True)

    async def _in_worker(self, work: Callable[[sa.Connection], T], only_reads: bool) -> T:
        def transaction() -> T:
            with self.begin(only_reads) as connection:
                return work(connection)

        return await asyncio.get_running_loop().run_in_executor(self._workers, transaction)

    def close(self) -> None:
        self._workers.shutdown()
        self.engine.dispose()

    def _prepare(self) -> None:
        with self._schema_lock, self.engine.begin() as connection:
            tables = dict(metadata.tables)
            migrations.bring_up_to_date(connection, list(tables.values()))
            self._tables = set(tables)


def upsert(connection: sa.Connection, table: sa.Table) -> Any:
    """An INSERT with `on_conflict_do_update` and `on_conflict_do_nothing`, on either database."""
    return INSERTS[connection.dialect.name](table)


def add_once(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> bool:
    """Insert a row. False if one with its key is there already."""
    return connection.execute(_inserting(connection.dialect.name, table), row).first() is not None


def put(connection: sa.Connection, table: sa.Table, row: Mapping[str, Any]) -> None:
    """Insert a row, or overwrite these columns of the one with its key."""
    connection.execute(_inserting(connection.dialect.name, table, *row), row)


@cache
def _inserting(dialect: str, table: sa.Table, *overwritten: str) -> Any:
    """Building a statement costs more than running it."""
    insert = INSERTS[dialect](table)
    if changes := {name: insert.excluded[name] for name in overwritten}:
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
    return insert.on_conflict_do_nothing().returning(*table.primary_key)


def _from_json(stored: Any) -> Any:
    """SQLite gives a bare JSON number back as a number."""
    return stored if isinstance(stored, int | float) else orjson.loads(stored)


def _open_sqlite(_dialect: object, _record: object, arguments: list[str], options: Any) -> Any:
    file = Path(arguments[0])
    file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    connection, folder = sqlite3.connect(file, **options), os.open(file.parent, os.O_RDONLY)
    try:
        # Of two that switch a new file to WAL together, one fails at once, whatever its timeout.
        fcntl.flock(folder, fcntl.LOCK_EX)
        connection.executescript(f"{SQLITE_PRAGMAS}; PRAGMA journal_mode=WAL")
    finally:
        os.close(folder)
    return connection
