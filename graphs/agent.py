"""The graph. Each node returns an update and names the next node, from those listed here."""

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from app.core.kit import Kit
from app.core.state import Chat, State
from graphs.binding import Identify, bind
from nodes.act import act
from nodes.agent import agent
from nodes.approve import approve
from nodes.compress import compress
from nodes.lookup import lookup
from nodes.receive import receive
from nodes.reply import reply
from nodes.router import router
from nodes.tools import tools
from nodes.truncate import truncate
from nodes.verify import verify

Graph = CompiledStateGraph[State, Any, Chat, State]

FLOW = {
    receive: ("lookup", "verify", "reply", END),
    lookup: ("compress", "reply"),
    compress: ("truncate",),
    truncate: ("router", "compress"),
    router: ("agent",),
    agent: ("tools", "router", "reply", "compress"),
    tools: ("compress", "reply"),
    verify: ("act",),
    act: ("reply",),
    reply: ("approve", "verify", END),
    approve: ("reply", "approve"),
}


def build_graph(
    kit: Kit, identify: Identify, checkpointer: BaseCheckpointSaver[Any] | None = None
) -> Graph:
    builder = StateGraph(State, input_schema=Chat)
    for node, destinations in FLOW.items():
        builder.add_node(node.__name__, bind(node, kit, identify), destinations=destinations)
    builder.add_edge(START, "receive")
    graph = builder.compile(checkpointer, name=kit.name)
    return graph.with_config(recursion_limit=len(FLOW) * kit.settings.max_steps)
