"""The graph, the middleware and their peers, each on the recorded model and tools."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
)
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from bench.recorded.playback import CHEAP_MODEL, Playback, RecordedModel, Recording
from frugal.kit import Kit
from frugal.messages import to_json
from frugal.middleware import FrugalMiddleware
from frugal.session import Identity
from frugal.settings import Settings
from frugal.tools.tool import Tool
from frugal.turn.run import FORWARD_ONLY
from graphs.agent import wire

# Takes a message and its thread. Gives the agent's own estimate of the full-history bill, if any.
Send = Callable[[str, str], Awaitable[float | None]]

# "graph" is on one model, and writes at once. "shipped" routes, and has each write confirmed.
PLAIN, GRAPH, SHIPPED = "create_agent", "graph", "shipped"
AGENTS = PLAIN, "compact-json", "summarization", "context-editing", "middleware", GRAPH, SHIPPED
MOST_PROMPTS = 8  # in one recorded turn
TRIGGER = 4_000  # tokens, at which a peer summarises or clears


@asynccontextmanager
async def start(
    name: str, playback: Playback, first: Recording, without: list[str]
) -> AsyncIterator[Send]:
    """The policy and the tools are those of the `first` recording."""
    model = RecordedModel(playback=playback)
    if name not in (GRAPH, SHIPPED):
        yield _with_create_agent(name, model, playback, first)
        return
    playback.confirms = name == SHIPPED
    models = {"cheap": RecordedModel(playback=playback, model_name=CHEAP_MODEL), "strong": model}
    with TemporaryDirectory() as home:
        Path(home, "policy.md").write_text(first.policy, "utf-8")
        settings = {
            "home": home,
            "without": without if name == SHIPPED else ["routing", *without],
            "max_steps": 40,
            "domains": {"recorded": {"prompt": Path(home, "policy.md")}},
        }
        kit = Kit(Settings.model_validate(settings), "recorded", models)
        with closing(kit.db):
            yield _with_graph(kit, playback, first)


def _with_graph(kit: Kit, playback: Playback, first: Recording) -> Send:
    def tool(function: dict[str, Any]) -> Tool:
        name, is_read = function["name"], bool(playback.is_read(function["name"]))

        async def call(_: object, arguments: dict[str, Any]) -> str:
            return playback.run_tool(name, arguments)

        needs: Any = "customer" if playback.confirms else "nothing"
        about = name, function.get("description", ""), function["parameters"]
        return Tool(*about, call, lambda _: None, "recording", read_only=is_read, needs=needs)

    kit.tools |= {each["function"]["name"]: tool(each["function"]) for each in first.tools}
    graph: Any = wire(kit, InMemorySaver())

    async def say(text: str, thread: str) -> float | None:
        state = await graph.ainvoke(
            {"messages": [{"role": "user", "content": text}]},
            {"configurable": {"thread_id": thread, FORWARD_ONLY: True}},
            context=Identity("recorded", "customer"),
            durability="exit",
        )
        usd: float | None = state["report"]["full"]["usd"]
        return usd

    async def send(text: str, thread: str) -> float | None:
        usd = await say(text, thread)
        for _ in range(MOST_PROMPTS):  # that the recording has no yes for
            if playback.has_write_waiting and not playback.proposed_early:
                playback.counts["extra_turns"] += 1
                await say("yes", thread)
        return None if playback.confirms else usd  # the estimate is for one model

    return send


def _with_create_agent(name: str, model: Any, playback: Playback, first: Recording) -> Send:
    """Every peer but the plain one gets JSON without spaces."""

    def tool(function: dict[str, Any]) -> StructuredTool:
        async def run(**arguments: Any) -> str:
            result = playback.run_tool(function["name"], arguments)
            with suppress(ValueError):
                return result if name in (PLAIN, "middleware") else to_json(json.loads(result))
            return result

        return StructuredTool(
            name=function["name"],
            description=function.get("description", ""),
            args_schema=function["parameters"],
            coroutine=run,
            metadata={"readOnlyHint": bool(playback.is_read(function["name"]))},
        )

    summarization: Any = SummarizationMiddleware
    layers: dict[str, Callable[[], Any]] = {
        "summarization": lambda: summarization(
            model, trigger=("tokens", TRIGGER), keep=("messages", 6)
        ),
        "context-editing": lambda: ContextEditingMiddleware(
            edits=[ClearToolUsesEdit(trigger=TRIGGER)]
        ),
        "middleware": lambda: FrugalMiddleware(summary_model=model),
    }
    agent = create_agent(
        model,
        [tool(each["function"]) for each in first.tools],
        system_prompt=first.policy,
        middleware=[layers[name]()] if name in layers else [],
        checkpointer=InMemorySaver(),
    )

    async def send(text: str, thread: str) -> None:
        config: Any = {"configurable": {"thread_id": thread}}
        message: Any = {"role": "user", "content": text}
        await agent.ainvoke({"messages": [message]}, config, durability="exit")

    return send
