"""This graph and its peers, each in a fresh sample shop, on the scripted model."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
)
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.types import Durability
from pydantic import SecretStr

from bench import scripted
from bench.recorded.playback import CHEAP_MODEL, MODEL
from bench.traffic import Row, Traffic, Turn, install
from frugal.evals.scratch import Dialogue, scratch_agent
from frugal.kit import Kit
from frugal.messages import to_json
from frugal.middleware import FrugalMiddleware
from frugal.models.endpoints import STAND_IN
from frugal.session import Identity
from frugal.settings import SAMPLE_SHOP, Settings
from frugal.shop.store import catalog
from frugal.testing import BASE_URL, StandIn
from frugal.turn.local import Agent

Send = Callable[[str, Identity, str], Awaitable[str]]  # from a text and its thread to the reply

CHAT, GRAPH = "frugal chat", "build_graph"
SUMMARY_PROMPT = "Write a short summary of this conversation. Keep orders and wishes.\n{messages}"
YES = {"zh": "确认", "en": "yes"}


class Peer(NamedTuple):
    """A `create_agent`."""

    middleware: str | None = None
    rows: int | None = None  # that it keeps of a search
    trigger: int = 0  # tokens, at which it summarises or clears

    def __str__(self) -> str:
        name = f"{self.middleware} at {self.trigger}" if self.trigger else self.middleware
        return (name or "create_agent") + (f", {self.rows} rows" if self.rows else "")


@dataclass
class Contender:
    kit: Kit
    provider: StandIn
    send: Send
    confirms: bool  # a refund, with the customer
    provider_cpu: float = 0

    async def play(self, turn: Turn, customer: str, thread: str) -> str:
        scripted.current_turn.set(turn)
        who = Identity(SAMPLE_SHOP, customer)
        reply = await self.send(turn.text, who, thread)
        if turn.kind == "refund" and self.confirms:
            return await self.send(YES[turn.language], who, thread)
        return reply


@asynccontextmanager
async def enter(
    who: str | Peer,
    traffic: Traffic,
    *,
    durability: Durability = "exit",
    without: Sequence[str] = (),
) -> AsyncIterator[Contender]:
    settings = {
        "without": ["routing", *without],
        "models": {"provider": STAND_IN},
        "shops": {SAMPLE_SHOP: {"approval_limit": 10**9}},  # no refund waits for staff
    }
    async with scratch_agent(Settings.model_validate(settings)) as agent:
        kit = agent.kit
        install(traffic, kit.db)
        provider = kit.models.provider
        assert provider
        provider.rules, respond = scripted.reply, provider.respond
        send = _sender(who, agent, provider, durability)
        contender = Contender(kit, provider, send, confirms=not isinstance(who, Peer))

        def timed(path: str, content: bytes) -> Any:
            start = time.thread_time()
            served = respond(path, content)
            contender.provider_cpu += time.thread_time() - start
            return served

        provider.respond = timed
        yield contender


def _sender(who: str | Peer, agent: Agent, provider: StandIn, durability: Durability) -> Send:
    graph: Any = _create_agent(who, agent, provider) if isinstance(who, Peer) else agent.graph

    async def send(text: str, customer: Identity, thread: str) -> str:
        if who == CHAT:
            return str((await Dialogue(agent, customer, thread).say(text))["reply"])
        if isinstance(who, Peer):  # as our turn does, so that its tools save the same queries
            await agent.kit.db.run(catalog.refresh, SAMPLE_SHOP)
        state = await graph.ainvoke(
            {"messages": [{"role": "user", "content": text}]},
            {"configurable": {"thread_id": thread, "customer": customer.customer}},
            context=customer,
            durability=durability,
        )
        return str(state["messages"][-1].text)

    return send


def _create_agent(peer: Peer, agent: Agent, provider: StandIn) -> Any:
    """With our prompt, tools, short schemas, compact JSON and checkpointer."""
    model, cheap = (
        ChatOpenAI(
            model=name,
            base_url=BASE_URL,
            api_key=SecretStr("unused"),
            use_responses_api=False,
            http_async_client=provider.async_client(),
        )
        for name in (MODEL, CHEAP_MODEL)
    )
    summarization: Any = SummarizationMiddleware
    layers: dict[str, Callable[[], Any]] = {
        "summarization": lambda: summarization(
            cheap,
            trigger=("tokens", peer.trigger),
            keep=("messages", 6),
            summary_prompt=SUMMARY_PROMPT,
        ),
        "context editing": lambda: ContextEditingMiddleware(
            edits=[ClearToolUsesEdit(trigger=peer.trigger)]
        ),
        "FrugalMiddleware": lambda: FrugalMiddleware(ranked="search_products"),
    }
    kit = agent.kit
    functions = (each["function"] for each in kit.engine(SAMPLE_SHOP).tools)
    return create_agent(
        model,
        [_tool(kit, each, peer.rows) for each in functions if each["name"] != "recall"],
        system_prompt=kit.system(SAMPLE_SHOP),
        middleware=[layers[peer.middleware]()] if peer.middleware else [],
        checkpointer=agent.saver,
    )


def _tool(kit: Kit, function: Row, most_rows: int | None) -> StructuredTool:
    tool = kit.tools[function["name"]]

    async def run(config: RunnableConfig, **arguments: Any) -> str:
        place = config["configurable"]
        session = kit.session(Identity(SAMPLE_SHOP, place["customer"]), place["thread_id"])
        session.action_key = f"{place['thread_id']} {arguments}"
        if tool.risky:
            arguments = (await tool.make_plan(session, arguments)).arguments
        result = await tool.run(session, arguments)
        if tool.ranked:
            result["results"] = result["results"][:most_rows]
        return to_json(result)

    return StructuredTool(
        name=function["name"],
        description=function["description"],
        args_schema=function["parameters"],
        coroutine=run,
        return_direct=tool.risky,  # as in our graph, no model is paid to report an action
    )
