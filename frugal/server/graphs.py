"""Each domain's graph, as a LangGraph server takes it: a factory that is called for every run.
Prometheus's counters are taken from each run as it ends."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime
from prometheus_client import Counter

from frugal.cost.meter import PICO
from frugal.graph.state import Graph
from frugal.kit import Kit
from frugal.server import aegra, hosting
from frugal.turn.run import DEVELOPER, Run

SPEND = Counter("frugal_spend_usd", "On models of known price.", ["shop", "model", "purpose"])
TOKENS = Counter("frugal_tokens", "Input includes cached.", ["shop", "model", "kind"])
TURNS = Counter("frugal_turns", "The tier `cache` is the answer cache.", ["shop", "tier"])
ERRORS = Counter("frugal_errors", "Turns that got no proper answer.", ["shop", "kind"])


def served(wire: Callable[[Kit], Graph]) -> dict[str, Any]:
    whole = {name: wire(kit) for name, kit in hosting.kits.items()}
    # State, history, thread values, run output and streams are all read through these two.
    only_messages = {"stream_channels": ["messages"], "output_channels": ["messages"]}
    public = {name: graph.copy(only_messages) for name, graph in whole.items()}
    if hosting.is_aegra:
        public = {name: aegra.without_debug_events(graph) for name, graph in public.items()}

    def factory(own_domain: str) -> Any:
        @asynccontextmanager
        async def graph(config: RunnableConfig, runtime: ServerRuntime[Any]) -> AsyncIterator[Any]:
            user: Any = runtime.user
            graphs = whole if hosting.is_dev and user and user.identity == DEVELOPER else public
            takes_turn = hosting.is_aegra and runtime.execution_runtime is not None
            async with aegra.in_turn(config["configurable"]) if takes_turn else nullcontext():
                # The gate names the domain, so that langgraph.json need not list each one.
                yield graphs[getattr(user, "domain", None) or own_domain]

        return graph

    return {name: factory(name) for name in whole}


def _count(run: Run, error: BaseException | None) -> None:
    shop = run.session.who.shop
    for model, purposes in run.session.payer.meter.items():
        for purpose, line in purposes.items():
            SPEND.labels(shop, model, purpose).inc(line["picodollars"] / PICO)
            for kind in "input", "cached", "output":
                TOKENS.labels(shop, model, kind).inc(line[f"{kind}_tokens"])
    if report := run.report:
        TURNS.labels(shop, report["tier"]).inc()
        if report["error"]:
            ERRORS.labels(shop, report["reason"] if report["tier"] == "none" else "stuck").inc()
    if isinstance(error, Exception):  # a Stop is no error
        ERRORS.labels(shop, type(error).__name__).inc()


Run.watchers.append(_count)
