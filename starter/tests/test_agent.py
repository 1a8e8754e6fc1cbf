"""What holds in any domain. Checks of your own tools fit best in the domain's evals/ folder."""

from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from frugal import Identity, totals
from graphs.agent import build_graph

DOMAINS = [path.parent.name for path in Path(__file__).parents[1].glob("app/domains/*/domain.py")]


@pytest.fixture(params=sorted(DOMAINS))
def say(request):
    """Sends a customer's message, and gives the graph's state after it."""
    graph = build_graph(request.param, checkpointer=InMemorySaver())
    config, who = {"configurable": {"thread_id": "test"}}, Identity(customer="c1")
    return lambda text: graph.invoke({"messages": [("user", text)]}, config, context=who)


def test_a_greeting_is_answered_with_no_model(say):
    state = say("Hello")
    assert state["messages"][-1].type == "ai" and totals(state["meter"])["model_calls"] == 0


def test_a_question_is_answered_by_a_model(say):
    state = say("Could you tell me a little about what you do there?")
    assert state["messages"][-1].type == "ai" and totals(state["meter"])["model_calls"] > 0
