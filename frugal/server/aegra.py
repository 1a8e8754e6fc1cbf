"""What Aegra 0.11 needs so that no message is lost. Its version is pinned in deploy/."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module
from typing import Any

import sqlalchemy as sa

from frugal.server import hosting
from frugal.storage.locks import hold

# A running run with no lease is one that Aegra has lost, and nothing waits for a very old one.
_EARLIER_RUN = """
SELECT 1 FROM runs mine JOIN runs other USING (thread_id)
WHERE mine.run_id = %s AND other.created_at < mine.created_at
  AND other.created_at > now() - interval '5 minutes'
  AND (other.status = 'pending' OR other.status = 'running' AND other.lease_expires_at IS NOT NULL)
LIMIT 1"""


def _pool() -> Any:
    return import_module("aegra_api.core.database").db_manager.lg_pool


@asynccontextmanager
async def in_turn(run: dict[str, Any]) -> AsyncIterator[None]:
    """Aegra starts a thread's runs side by side, and only the last to finish would be kept.
    Its table of runs gives their order. The lock still holds when machines' clocks differ."""
    while True:
        async with _pool().connection() as connection:
            earlier = await connection.execute(_EARLIER_RUN, [run["run_id"]])
        if not earlier.rowcount:
            break
        await asyncio.sleep(0.1)
    async with hold(hosting.db, f"thread/{run['thread_id']}"):
        yield


async def drop_dead_connections() -> None:
    """After PostgreSQL restarts, a run would find them one by one, pausing longer after each.
    This also stands in for the ping before each transaction."""
    hosting.db.engine.pool._pre_ping = False
    while True:
        await asyncio.sleep(2)
        await _pool().check()
        with suppress(sa.exc.DBAPIError):  # one failure has the whole pool replaced
            await hosting.db.run(sa.Connection.exec_driver_sql, "SELECT 1")


def mend_streams() -> None:
    """A stream replays the stored events and only then subscribes, so it misses any in between.
    This replays again once subscribed; the stream skips what it has sent."""
    broker = import_module("aegra_api.services.redis_broker").RedisRunBroker
    live = broker.aiter

    async def gapless(self: Any) -> AsyncIterator[Any]:
        event = None
        async for latest in live(self):
            for missed in () if event else await self.replay(None):
                yield missed
            yield (event := latest)
        if not event or event[1][0] != "end":
            for missed in await self.replay(None):
                yield missed

    broker.aiter = gapless
