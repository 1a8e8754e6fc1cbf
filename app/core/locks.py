"""Named locks that hold across processes, and that a dead process lets go of."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import sqlalchemy as sa

from app.core.storage import Database

POLL_SECONDS = 0.02


@asynccontextmanager
async def hold(db: Database, name: str) -> AsyncIterator[None]:
    if db.is_sqlite:
        from filelock import AsyncFileLock

        # One machine, and the holders are rare and brief, so every name shares one file.
        file = await asyncio.to_thread(AsyncFileLock, f"{db.engine.url.database}.lock")
        async with file:
            yield
        return
    take = sa.select(sa.func.pg_try_advisory_xact_lock(sa.func.hashtextextended(name, 0)))
    connection = await asyncio.to_thread(db.engine.connect)
    try:
        while not await asyncio.to_thread(connection.scalar, take):
            await asyncio.sleep(POLL_SECONDS)
        yield
    finally:
        await asyncio.to_thread(connection.close)
