"""The graph. Each node is a module in nodes/, and these edges alone decide what runs next."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START

from frugal.graph.state import Graph
from frugal.kit import Kit
from frugal.settings import load_settings
from frugal.turn.act import act
from frugal.turn.approve import after_approve, approve
from frugal.turn.builder import AgentGraph
from frugal.turn.listen import after_listen, listen
from frugal.turn.lookup import lookup
from frugal.turn.read_ahead import read_ahead
from frugal.turn.receive import after_receive, receive
from frugal.turn.reply import after_reply, reply
from frugal.turn.tools import after_tools, tools
from frugal.turn.verify import verify
from nodes.agent import after_agent, agent
from nodes.common import has_reply
from nodes.compress import compress
from nodes.router import router
from nodes.truncate import truncate


def wire(kit: Kit, checkpointer: BaseCheckpointSaver[Any] | None = None) -> Graph:
    graph = AgentGraph(kit)
    branch = graph.add_conditional_edges

    # Take the message in, and answer it without the agent where that is safe.
    graph.add_node(receive)
    graph.add_node(listen)
    graph.add_node(lookup)
    graph.add_edge(START, "receive")
    branch("receive", after_receive, {"accepted": "listen", "refused": END})
    branch("listen", after_listen, {"question": "lookup", "confirmed": "verify", "done": "reply"})
    branch("lookup", has_reply, {"unanswered": "read_ahead", "answered": "reply"})

    # The agent's loop.
    graph.add_node(read_ahead)
    graph.add_node(compress)
    graph.add_node(truncate)
    graph.add_node(router)
    graph.add_node(agent)
    graph.add_node(tools)
    graph.add_edge("read_ahead", "compress")
    graph.add_edge("compress", "truncate")
    graph.add_edge("truncate", "router")
    graph.add_edge("router", "agent")
    branch("agent", after_agent, {"calls": "tools", "failed": "router", "answered": "reply"})
    branch("tools", after_tools, {"results": "read_ahead", "answered": "reply"})

    # A confirmed action is checked by a second model, and then done or left to staff.
    graph.add_node(verify)
    graph.add_node(act)
    graph.add_node(reply)
    graph.add_node(approve)
    graph.add_edge("verify", "act")
    graph.add_edge("act", "reply")
    branch("reply", after_reply, {"done": END, "waiting": "approve", "unfinished": "verify"})
    branch(
        "approve", after_approve, {"decided": "reply", "waiting": "approve", "message": "receive"}
    )

    return graph.compile(checkpointer)


def build_graph(
    domain: str = "shop",
    models: Mapping[str, BaseChatModel] | None = None,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
) -> Graph:
    """The graph for your own code. `models` maps a role, such as "strong", to any chat model."""
    return wire(Kit(load_settings(), domain, models), checkpointer)
