"""Named locks that hold across processes, and that a dead process lets go of."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from hashlib import sha256

import sqlalchemy as sa

from frugal.storage.database import Database

POLL_SECONDS = 0.02

_TAKE = sa.text("SELECT pg_try_advisory_lock(:number)")
_RELEASE = sa.text("SELECT pg_advisory_unlock(:number)")

# Either database grants a process its own lock again, so its holders are told apart here.
_holders: dict[tuple[sa.URL, int], object] = {}
_worker = ThreadPoolExecutor(1, "locks")


@cache
def _file(url: sa.URL) -> int:
    """For SQLite: each lock is one byte of a file that stays empty."""
    return os.open(f"{url.database}.lock", os.O_RDWR | os.O_CREAT, 0o600)


@cache
def _connection(url: sa.URL) -> sa.Connection:
    """For PostgreSQL, all are on one connection: hundreds of runs may hold one while they wait."""
    return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect()


def _ask(url: sa.URL, statement: sa.TextClause, number: int) -> bool:
    connection = _connection(url)
    try:
        return bool(connection.scalar(statement, {"number": number}))
    except sa.exc.SQLAlchemyError:  # the database may have restarted since the last use
        connection.rollback()  # after which a lost connection is made anew
        return bool(connection.scalar(statement, {"number": number}))


def _take(db: Database, number: int, holder: object) -> bool:
    if (url := db.engine.url, number) in _holders:
        return False
    if db.is_sqlite:
        try:
            fcntl.lockf(_file(url), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        except (BlockingIOError, PermissionError):
            return False
    elif not _ask(url, _TAKE, number):
        return False
    _holders[url, number] = holder
    return True


def _release(db: Database, number: int, holder: object) -> None:
    if _holders.get((url := db.engine.url, number)) is not holder:
        return
    del _holders[url, number]
    if db.is_sqlite:
        fcntl.lockf(_file(url), fcntl.LOCK_UN, 1, number)
    else:
        with suppress(sa.exc.DBAPIError):  # a lost connection has let go already
            _ask(url, _RELEASE, number)


@asynccontextmanager
async def hold(db: Database, name: str) -> AsyncIterator[None]:
    lock = db, int.from_bytes(sha256(name.encode()).digest()[:7]), object()
    # A file lock never waits, and a hop to a thread would cost far more than it does.
    inline = db.is_sqlite
    try:
        while not (
            _take(*lock) if inline else await asyncio.wrap_future(_worker.submit(_take, *lock))
        ):
            await asyncio.sleep(POLL_SECONDS)
        yield
    finally:
        if inline:
            _release(*lock)
        else:  # queued behind any `take` in flight, so that a cancelled waiter strands nothing
            _worker.submit(_release, *lock)
