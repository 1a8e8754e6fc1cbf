"""Each domain's graph, as a LangGraph server takes it: a factory that is called for every run."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime

from frugal.graph.state import Graph
from frugal.kit import Kit
from frugal.server import aegra, hosting
from frugal.turn.run import DEVELOPER


def served(wire: Callable[[Kit], Graph]) -> dict[str, Any]:
    graphs = {name: wire(kit) for name, kit in hosting.kits.items()}
    return {name: _factory(graphs, name) for name in graphs}


@cache
def _public(whole: Graph) -> Graph:
    """State, history, thread values, run output and streams are all read through these two."""
    return whole.copy({"stream_channels": ["messages"], "output_channels": ["messages"]})


def _factory(graphs: dict[str, Graph], own_domain: str) -> Any:
    @asynccontextmanager
    async def graph(config: RunnableConfig, runtime: ServerRuntime[Any]) -> AsyncIterator[Graph]:
        user: Any = runtime.user
        # The gate names the domain, so that langgraph.json need not list each one.
        whole = graphs[getattr(user, "domain", None) or own_domain]
        is_developer = hosting.is_dev and user and user.identity == DEVELOPER
        takes_turn = hosting.is_aegra and runtime.execution_runtime is not None
        async with aegra.in_turn(config["configurable"]) if takes_turn else nullcontext():
            yield whole if is_developer else _public(whole)

    return graph
