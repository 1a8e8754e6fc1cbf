"""Named locks that hold across processes, and that a dead process lets go of."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from weakref import WeakKeyDictionary

import sqlalchemy as sa

from app.core.storage import Database

POLL_SECONDS = 0.02

_TAKE = sa.text("SELECT pg_try_advisory_lock(hashtextextended(:name, 0))")
_RELEASE = sa.text("SELECT pg_advisory_unlock(hashtextextended(:name, 0))")


class _Keeper:
    """All of a process's PostgreSQL locks, on one connection: a run holds its lock while it waits
    for a model, and hundreds may be waiting."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine.execution_options(isolation_level="AUTOCOMMIT")
        self.worker = ThreadPoolExecutor(1, "locks")
        self.connection: sa.Connection | None = None
        self.holders: dict[str, object] = {}  # a connection is granted its own lock again

    def take(self, name: str, holder: object) -> bool:
        if name in self.holders:
            return False
        try:
            taken = self._ask(_TAKE, name)
        except sa.exc.DBAPIError:
            taken = self._ask(_TAKE, name)  # the database may have restarted since the last use
        if taken:
            self.holders[name] = holder
        return taken

    def release(self, name: str, holder: object) -> None:
        if self.holders.get(name) is holder:
            del self.holders[name]
            with suppress(sa.exc.DBAPIError):  # a lost connection has let go already
                self._ask(_RELEASE, name)

    def _ask(self, statement: sa.TextClause, name: str) -> bool:
        self.connection = self.connection or self.engine.connect()
        try:
            return bool(self.connection.scalar(statement, {"name": name}))
        except sa.exc.DBAPIError:
            self.connection.invalidate()
            self.connection = None
            raise


_keepers: WeakKeyDictionary[Database, _Keeper] = WeakKeyDictionary()


def _file_lock(db: Database) -> AbstractAsyncContextManager[object]:
    """One machine, and the holders are rare and brief, so every name shares one file."""
    from filelock import AsyncFileLock  # importing it writes to disk

    return AsyncFileLock(f"{db.engine.url.database}.lock")


@asynccontextmanager
async def hold(db: Database, name: str) -> AsyncIterator[None]:
    if db.is_sqlite:
        async with await asyncio.to_thread(_file_lock, db):
            yield
        return
    keeper, holder = _keepers.get(db) or _keepers.setdefault(db, _Keeper(db.engine)), object()
    try:
        while not await asyncio.wrap_future(keeper.worker.submit(keeper.take, name, holder)):
            await asyncio.sleep(POLL_SECONDS)
        yield
    finally:
        # Queued behind any `take` in flight, so that a cancelled waiter strands nothing.
        keeper.worker.submit(keeper.release, name, holder)
