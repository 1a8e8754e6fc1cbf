"""A `StateGraph` on the agent's state, whose nodes may ask for a session."""

import inspect
from typing import Any

from langgraph.graph import START, StateGraph

from frugal.graph.state import Chat, Graph, State
from frugal.kit import Kit
from frugal.privacy.arrival import MaskedInput
from frugal.turn.binding import Node


class AgentGraph(StateGraph[State, Any, Chat, State]):
    def __init__(self, kit: Kit) -> None:
        super().__init__(State, input_schema=Chat)
        self.kit = kit

    def add_node(self, node: Any, action: Any = None, **options: Any) -> Any:
        """As in LangGraph, and a function may also take `session` and `kit`."""
        name, action = (node.__name__, node) if action is None else (node, action)
        bound = Node(action, self.kit) if inspect.isroutine(action) else action
        return super().add_node(name, bound, **options)

    def compile(self, checkpointer: Any = None, **options: Any) -> Graph:
        graph = super().compile(checkpointer, name=self.kit.name, **options)
        if self.kit.settings.mask_cards:
            # LangGraph checkpoints the input before any node sees it, so a node would be too late.
            graph.channels[START] = MaskedInput(Chat)
        return graph.with_config(recursion_limit=len(self.nodes) * self.kit.settings.max_steps)
