"""The graph. These edges alone decide what runs next. The modules in nodes/ are yours to change."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START

from frugal import AgentGraph, Graph, Kit, load_settings
from frugal.nodes import (
    act,
    after_act,
    after_agent,
    after_approve,
    after_listen,
    after_receive,
    after_reply,
    after_tools,
    approve,
    listen,
    lookup,
    read_ahead,
    receive,
    reply,
    tools,
    verify,
)
from nodes.agent import agent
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
    branch("lookup", has_reply, {"unanswered": "router", "answered": "reply"})

    # The agent's loop.
    graph.add_node(router)
    graph.add_node(read_ahead)
    graph.add_node(compress)
    graph.add_node(truncate)
    graph.add_node(agent)
    graph.add_node(tools)
    graph.add_edge("router", "read_ahead")
    graph.add_edge("read_ahead", "compress")
    graph.add_edge("compress", "truncate")
    graph.add_edge("truncate", "agent")
    branch("agent", after_agent, {"calls": "tools", "failed": "router", "answered": "reply"})
    branch("tools", after_tools, {"results": "router", "answered": "reply"})

    # A confirmed action is checked by a second model, and done or left to staff. The agent goes on.
    graph.add_node(verify)
    graph.add_node(act)
    graph.add_node(reply)
    graph.add_node(approve)
    graph.add_edge("verify", "act")
    branch("act", after_act, {"results": "router", "answered": "reply"})
    branch("reply", after_reply, {"done": END, "waiting": "approve"})
    branch(
        "approve", after_approve, {"decided": "reply", "waiting": "approve", "message": "receive"}
    )

    return graph.compile(checkpointer)


def build_graph(
    domain: str = "",
    models: Mapping[str, BaseChatModel] | None = None,
    checkpointer: BaseCheckpointSaver[Any] | None = None,
) -> Graph:
    """The graph for your own code. With no `domain` it runs the shop, or else the first there is.
    `models` maps a role, such as "strong", to any chat model."""
    return wire(Kit(load_settings(), domain, models), checkpointer)
