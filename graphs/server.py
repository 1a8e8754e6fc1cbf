"""What langgraph.json loads: a graph factory named after each folder of app/domains/."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph_sdk.runtime import ServerRuntime

from app.core.kit import Kit
from app.core.locks import hold
from app.core.session import Identity
from graphs import hosting, metrics
from graphs.agent import Graph, build_graph

# A running run with no lease is one that Aegra has lost, and nothing waits for a very old one.
_EARLIER_RUN = """
SELECT 1 FROM runs mine JOIN runs other USING (thread_id)
WHERE mine.run_id = %s AND other.created_at < mine.created_at
  AND other.created_at > now() - interval '5 minutes'
  AND (other.status = 'pending' OR other.status = 'running' AND other.lease_expires_at IS NOT NULL)
LIMIT 1"""


def serve(kit: Kit) -> Any:
    def identify(runtime: Runtime[Any]) -> Identity:
        # Never from `context` or `configurable`, which are the client's to set.
        user: Any = runtime.server_info and runtime.server_info.user
        if user.identity == hosting.DEVELOPER:
            return Identity(user.shop, kit.domain.sample_customer, user.role, user.name)
        return Identity(user.shop, user.customer, user.role, user.name)

    whole = build_graph(kit, identify)
    # State, history, thread values, run output and streams are all read through these two.
    public = whole.copy({"stream_channels": ["messages"], "output_channels": ["messages"]})

    @asynccontextmanager
    async def graph(config: RunnableConfig, runtime: ServerRuntime[Any]) -> AsyncIterator[Graph]:
        user: Any = runtime.user
        shown = whole if hosting.is_dev and user and user.identity == hosting.DEVELOPER else public
        if runtime.execution_runtime is None:
            yield shown
            return
        async with _in_turn(config["configurable"]) if hosting.aegra else nullcontext():
            yield shown.with_config(callbacks=[metrics.Recorder(user.shop)])

    return graph


@asynccontextmanager
async def _in_turn(run: dict[str, Any]) -> AsyncIterator[None]:
    """Aegra starts a thread's runs side by side, and only the last to finish would be kept.
    Its table of runs gives their order. The lock still holds when machines' clocks differ."""
    while True:
        async with hosting.aegra.db_manager.lg_pool.connection() as connection:
            earlier = await connection.execute(_EARLIER_RUN, [run["run_id"]])
        if not earlier.rowcount:
            break
        await asyncio.sleep(0.1)
    async with hold(hosting.db, f"thread/{run['thread_id']}"):
        yield


globals().update({name: serve(kit) for name, kit in hosting.kits.items()})
