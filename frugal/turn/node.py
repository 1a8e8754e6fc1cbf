"""Turns a plain function into a node: hands it what it asks for, and meters what it spends."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import get_runtime
from langgraph.types import Command

from frugal import background
from frugal.cost import meter
from frugal.graph.state import State, Update, keep_recent, new_memory, new_turn
from frugal.storage import transcript
from frugal.turn import branches
from frugal.turn.run import Run

Returned = Update | Command[Any]

# The key of the `Run` in `configurable`. LangGraph neither stores nor shows keys with this prefix.
RUN = "__pregel_frugal_run"


class Node(Runnable[State, Returned]):
    """`function` returns an update or a `Command`. It may take the state, and any of `session`,
    `kit`, `run`, `config` and `runtime` by those names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, function.__name__
        self.wants = inspect.signature(function).parameters

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Returned:
        return background.start(self.ainvoke(input, config)).result()

    async def ainvoke(
        self, input: State, config: RunnableConfig | None = None, **_: Any
    ) -> Returned:
        configurable = (config or {})["configurable"]
        run: Run = configurable[RUN]
        # A first turn has none of these keys, and an older release's checkpoint lacks some.
        state = input | {
            "turn": new_turn() | input["turn"],
            "memory": new_memory() | input["memory"],
        }
        edited: Update = {}
        if not run.is_open:
            await run.open(get_runtime(), configurable)
            if self.name != "receive":  # which loads in the transaction that stores the message
                edited = await _resume(run, state)
        run.follow(state)
        payer, spent = run.session.payer, run.session.payer.meter

        returned = await self._call(state, run, config)
        update = dict(returned.update or {}) if isinstance(returned, Command) else returned
        update = update | await _stored_replies(state, run, update)
        if edited:
            update["turn"] = edited | update.get("turn", {})
        if payer.meter is not spent:
            update["meter"] = meter.add(payer.thread_before, payer.meter)
        if run.follows_forks:
            branch = branches.advanced(run.session.conversation, state, update.get("messages"))
            if branch != input.get("branch"):
                update["branch"] = branch
        return replace(returned, update=update) if isinstance(returned, Command) else update

    async def _call(self, state: State, run: Run, config: RunnableConfig | None) -> Returned:
        offered = {"session": run.session, "kit": run.kit, "run": run, "config": config}
        if "runtime" in self.wants:
            offered["runtime"] = get_runtime()
        arguments = {name: offered.get(name, state) for name in self.wants}
        if inspect.iscoroutinefunction(self.function):
            return await self.function(**arguments) or {}
        return await asyncio.to_thread(self.function, **arguments) or {}


async def _resume(run: Run, state: State) -> Update:
    """Load the conversation for a run that begins in the middle of a turn. Gives the keys of `turn`
    that an edit of its question has changed, and changes them in `state`."""
    await run.session.db.run(run.load, state)
    edited = branches.take_in_edits(run.session.conversation, state) if run.follows_forks else {}
    state["turn"] |= edited  # type: ignore[typeddict-item]
    return edited


async def _stored_replies(state: State, run: Run, update: Update) -> Update:
    """A node may speak in LangGraph's usual way, by returning `messages`. What it says is stored,
    or the next turn would take it for input. `reply` stores its own, and sets `memory`."""
    memory, turn = update.get("memory", {}), state["turn"]
    if "messages" not in update or "last_shown" in memory or turn["closed"] or not turn["question"]:
        return {}
    known = {each.id for each in state["messages"]}
    merged = keep_recent(state["messages"], update["messages"])  # which sets their ids
    if not (said := [each for each in merged if each.type == "ai" and each.id not in known]):
        return {}
    run.session.conversation.add(transcript.reply(each.text, id=each.id) for each in said)
    await run.session.conversation.commit()
    return {"messages": said, "memory": memory | {"last_shown": said[-1].id}}
