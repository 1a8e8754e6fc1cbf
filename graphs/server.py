"""What langgraph.json loads: a graph factory named after each folder of app/domains/."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime
from langgraph_sdk.runtime import ServerRuntime

from app.core.kit import Kit
from app.core.session import Identity
from graphs import aegra, hosting, metrics
from graphs.agent import Graph, build_graph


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

    @cache
    def counted(shown: Graph, shop: str) -> Graph:
        return shown.with_config(callbacks=[metrics.Recorder(shop)])

    @asynccontextmanager
    async def graph(config: RunnableConfig, runtime: ServerRuntime[Any]) -> AsyncIterator[Graph]:
        user: Any = runtime.user
        shown = whole if hosting.is_dev and user and user.identity == hosting.DEVELOPER else public
        if runtime.execution_runtime is None:
            yield shown
            return
        async with aegra.in_turn(config["configurable"]) if hosting.is_aegra else nullcontext():
            yield counted(shown, user.shop)

    return graph


globals().update({name: serve(kit) for name, kit in hosting.kits.items()})
