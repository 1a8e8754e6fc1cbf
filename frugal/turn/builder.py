"""The graph's builder. It makes plain functions into nodes, and gives each run its `Run`."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from dataclasses import replace
from functools import wraps
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command

from frugal import background
from frugal.cost import meter
from frugal.graph.state import Chat, Graph, State, Update, keep_recent, new_memory, new_turn
from frugal.kit import Kit
from frugal.storage import transcript
from frugal.turn import branches
from frugal.turn.arrival import masked_input
from frugal.turn.run import Run

Returned = Update | Command[Any]

# The key of the `Run` in `configurable`. LangGraph neither stores nor shows keys with this prefix.
RUN = "__pregel_frugal_run"


class AgentGraph(StateGraph[State, Any, Chat, State]):
    """LangGraph's `StateGraph`, on the agent's `State`. A node may take `session` and `kit`."""

    def __init__(self, kit: Kit) -> None:
        super().__init__(State, input_schema=Chat)
        self.kit = kit

    def add_node(self, node: Any, action: Any = None, **options: Any) -> Any:
        name, action = (node.__name__, node) if action is None else (node, action)
        bound = _Node(action) if inspect.isroutine(action) else action
        return super().add_node(name, bound, **options)

    def add_conditional_edges(self, source: str, path: Any, path_map: Any = None) -> Any:
        is_plain = inspect.isfunction(path) and not inspect.iscoroutinefunction(path)
        if is_plain and path_map and len(inspect.signature(path).parameters) == 1:
            path = _Condition(path)
        return super().add_conditional_edges(source, path, path_map)

    def compile(self, checkpointer: Any = None, **options: Any) -> Graph:
        graph = super().compile(checkpointer, name=self.kit.name, **options)
        graph.__class__ = _GraphOfRuns  # LangGraph has no hook for a run's start and end
        return graph.with_config(recursion_limit=len(self.nodes) * self.kit.settings.max_steps)


class _Node(Runnable[State, Returned]):
    """Calls a node's function, and meters what it spends. The function may take the state, and any
    of `session`, `kit`, `run`, `config` and `runtime`. It returns an update or a `Command`."""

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
        state = input | {"turn": new_turn(**input["turn"])}
        state["memory"] = new_memory() | input["memory"]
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
            branch = branches.after_node(run.session.conversation, state, update.get("messages"))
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
    that an edit or an upgrade has changed, and changes them in `state`."""
    await run.session.db.run(run.load, state)
    edited = branches.take_in_edits(run.session.conversation, state) if run.follows_forks else {}
    if "text" in (unsent := state["turn"]["reply"] or {}):  # as checkpoints of format 2 hold it
        edited["reply"] = transcript.reply(**unsent)
    state["turn"] |= edited  # type: ignore[typeddict-item]
    return edited


async def _stored_replies(state: State, run: Run, update: Update) -> Update:
    """A node may reply in LangGraph's usual way, by returning `messages`. What it says is stored,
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


class _Condition(Runnable[State, Any]):
    """An edge's function, called in place. LangGraph would trace it and give it a thread, which
    is more work than choosing an edge."""

    def __init__(self, choose: Callable[[State], Any]) -> None:
        self.choose, self.name = choose, choose.__name__

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self.choose(input)

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Any:
        return self.choose(input)


class _GraphOfRuns(CompiledStateGraph[State, Any, Chat, State]):
    """Gives each run its `Run`, and closes it however it ends: with a reply, an error, an
    interrupt or a Stop. Every way of calling a graph goes through one of these two methods."""

    @wraps(CompiledStateGraph.stream)
    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        run, config = self._with_run(config)
        masking = masked_input(run.kit, input, config["configurable"], options.get("context"))
        input = background.start(masking).result()
        try:
            yield from super().stream(input, config, **options)
        finally:
            background.start(run.close()).result()

    @wraps(CompiledStateGraph.astream)
    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        run, config = self._with_run(config)
        input = await masked_input(run.kit, input, config["configurable"], options.get("context"))
        events: Any = super().astream(input, config, **options)
        try:
            async with aclosing(events):
                async for event in events:
                    yield event
        finally:
            await run.close()

    def _with_run(self, config: RunnableConfig | None) -> tuple[Run, RunnableConfig]:
        assert isinstance(self.builder, AgentGraph)
        run, config = Run(self.builder.kit), config or {}
        return run, config | {"configurable": config.get("configurable", {}) | {RUN: run}}
