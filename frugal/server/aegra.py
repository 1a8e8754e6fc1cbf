"""What Aegra 0.11 needs so that no message is lost and no work is wasted. deploy/ pins it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

from frugal.graph.state import Graph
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


def without_debug_events(graph: Graph) -> Graph:
    """Aegra asks every run for three debug events a step, and throws them away."""

    class Quiet(type(graph)):  # type: ignore[misc]
        def astream(self, *given: Any, **options: Any) -> Any:
            options["stream_mode"] = [each for each in options["stream_mode"] if each != "debug"]
            return super().astream(*given, **options)

    graph.__class__ = Quiet
    return graph


async def drop_dead_connections() -> None:
    """After PostgreSQL restarts, a run would find them one by one, pausing longer after each.
    Done every few seconds, this also stands in for the ping before each transaction."""
    hosting.db.engine.pool._pre_ping = False
    await _pool().check()
    await hosting.is_database_up()  # one failure has the whole pool replaced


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
