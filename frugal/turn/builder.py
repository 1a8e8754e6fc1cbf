"""A `StateGraph` on the agent's state, whose nodes may ask for a session."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import wraps
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from frugal import background
from frugal.graph.state import Chat, Graph, State
from frugal.kit import Kit
from frugal.turn.arrival import masked_input
from frugal.turn.node import RUN, Node
from frugal.turn.run import Run


class AgentGraph(StateGraph[State, Any, Chat, State]):
    """LangGraph's `StateGraph`, on the agent's `State`. A node may take `session` and `kit`."""

    def __init__(self, kit: Kit) -> None:
        super().__init__(State, input_schema=Chat)
        self.kit = kit

    def add_node(self, node: Any, action: Any = None, **options: Any) -> Any:
        name, action = (node.__name__, node) if action is None else (node, action)
        bound = Node(action) if inspect.isroutine(action) else action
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


class _Condition(Runnable[State, Any]):
    """An edge's function, called in place. LangGraph would trace it and give it a thread, which
    costs a hundred times what it does."""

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
