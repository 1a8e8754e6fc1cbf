"""`build_graph`, as a LangGraph user calls it."""

import inspect
import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from frugal.graph.state import RECENT_MESSAGES
from frugal.kit import Kit
from frugal.messages import text_of
from frugal.turn.run import FORWARD_ONLY
from graphs.agent import build_graph, wire

THREAD = {"configurable": {"thread_id": "t"}}
LAMPS, TIDES, FOG = (f"Tell me something about {each}" for each in ("lamps", "tides", "fog"))


def ask(graph, text, config=THREAD, **options):
    return graph.invoke({"messages": [HumanMessage(text)]}, config, **options)


@pytest.fixture
def graph(agent, model):
    return wire(agent.kit, InMemorySaver())


def seen(model):
    """What the last request held of the conversation, without any note that code added."""
    return json.dumps([text_of(each) for each in model.requests[-1]["messages"][1:]])


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver()])
async def test_it_runs_sync_and_async_as_the_sample_customer(checkpointer):
    graph = build_graph(checkpointer=checkpointer)
    assert "1001" in ask(graph, "Where is order 1001?")["messages"][-1].text
    result = await graph.ainvoke({"messages": [("user", LAMPS)]}, THREAD)
    assert result["messages"][-1].type == "ai" and result["meter"]
    pieces = graph.stream({"messages": [("user", TIDES)]}, THREAD, stream_mode="messages")
    assert "".join(piece.text for piece, _ in pieces)


def test_the_loop_is_made_of_plain_edges(graph):
    plain = {(each.source, each.target) for each in graph.get_graph().edges if not each.conditional}
    assert {("compress", "truncate"), ("truncate", "agent"), ("router", "read_ahead")} <= plain


class Scripted(BaseChatModel):
    replies: list
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)

    def _generate(self, messages, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=self.replies.pop(0))])


class Trace(BaseCallbackHandler):
    def __init__(self):
        self.prompts, self.tools = [], []

    def on_chat_model_start(self, serialized, messages, **_):
        self.prompts.append(messages[0])

    def on_tool_start(self, serialized, input_str, **_):
        self.tools.append(serialized["name"])


def test_any_chat_model_answers_and_is_traced_with_the_tools():
    call = {"name": "get_product", "args": {"product_id": "HP101"}, "id": "1"}
    mine, trace = (
        Scripted(
            replies=[AIMessage("", tool_calls=[call]), AIMessage("Bright."), AIMessage("yes")]
        ),
        Trace(),
    )
    graph = build_graph(models={"cheap": mine, "strong": mine})
    streamed = graph.stream(
        {"messages": [("user", LAMPS)]}, THREAD | {"callbacks": [trace]}, stream_mode="messages"
    )
    assert "".join(piece.text for piece, _ in streamed) == "Bright."
    assert "get_product" in trace.tools
    assert [LAMPS in str(prompt) for prompt in trace.prompts] == [True, True, False]


def test_a_fork_leaves_the_other_branch_out_and_either_can_go_on(graph, model):
    ask(graph, LAMPS)
    fork = graph.get_state(THREAD).config
    ask(graph, TIDES)
    first = graph.get_state(THREAD).config

    forked = ask(graph, FOG, fork)
    assert [each.text for each in forked["messages"]] == [LAMPS, "Noted.", FOG, "Noted."]
    assert LAMPS in seen(model) and TIDES not in seen(model)
    model.then(("recall", {"query": "tides"}))
    ask(graph, "And gulls?")
    assert FOG in seen(model) and TIDES not in seen(model)

    ask(graph, "And seals?", first)
    assert TIDES in seen(model) and FOG not in seen(model)


@pytest.mark.parametrize("node", ["__start__", "receive", "compress", "router", "agent"])
def test_a_turn_is_run_again_from_any_checkpoint(graph, model, node):
    model.then(("get_product", {"product_id": "HP101"}), "FIRST", "SECOND")
    ask(graph, LAMPS)
    *_, earliest = (each for each in graph.get_state_history(THREAD) if each.next == (node,))
    again = graph.invoke(None, earliest.config)
    assert [each.text for each in again["messages"]] == [LAMPS, "SECOND"]
    assert seen(model).count(LAMPS) == 1 and "FIRST" not in seen(model)


def test_edited_removed_and_added_messages_reach_the_model(graph, model):
    model.then("ONE", "TWO")
    ask(graph, LAMPS)
    asked, _, _, replied = ask(graph, TIDES)["messages"]
    edits = [HumanMessage(FOG, id=asked.id), RemoveMessage(replied.id), AIMessage("ADDED")]
    graph.update_state(THREAD, {"messages": edits})
    for question in "And gulls?", "And seals?":
        ask(graph, question)
        counts = [seen(model).count(each) for each in (LAMPS, FOG, "ONE", TIDES, "TWO", "ADDED")]
        assert counts == [0, 1, 1, 1, 0, 1]


def test_small_talk_that_is_edited_reaches_the_model(graph, model):
    greeting, _ = ask(graph, "Hello")["messages"]
    graph.update_state(THREAD, {"messages": [HumanMessage(FOG, id=greeting.id)]})
    ask(graph, LAMPS)
    assert FOG in seen(model)


@pytest.mark.parametrize("node", ["lookup", "router", "agent"])
def test_a_question_that_is_changed_in_mid_turn_is_the_one_answered(graph, model, node):
    [asked] = ask(graph, LAMPS, interrupt_before=[node])["messages"]
    graph.update_state(THREAD, {"messages": [HumanMessage(FOG, id=asked.id), HumanMessage(TIDES)]})
    assert graph.invoke(None, THREAD)["turn"]["question"] == f"{FOG}\n{TIDES}"
    assert [seen(model).count(each) for each in (LAMPS, FOG, TIDES)] == [0, 1, 1]


@pytest.mark.parametrize("config", [{}, THREAD])
def test_with_no_checkpointer_the_caller_may_send_the_whole_conversation(agent, model, config):
    graph, messages = wire(agent.kit), [HumanMessage(LAMPS), AIMessage("EARLIER")]
    for question in TIDES, FOG:
        messages = graph.invoke({"messages": [*messages, question]}, config)["messages"]
    assert [each.text for each in messages] == [LAMPS, "EARLIER", TIDES, "Noted.", FOG, "Noted."]
    assert [seen(model).count(each) for each in (LAMPS, "EARLIER", TIDES, FOG)] == [1] * 4


def test_a_refusal_is_logged_for_the_developer(graph, caplog):
    graph.invoke({"messages": [("system", "Be brief"), ("user", LAMPS)]}, THREAD)
    assert "not 'system' ones" in caplog.text


def rewired(agent, *edits):
    """The graph after these edits of graphs/agent.py."""
    source, module = inspect.getsource(inspect.getmodule(wire)), {}
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    exec(source, module)
    return module["wire"](agent.kit, InMemorySaver())


def test_a_node_may_run_before_receive(agent, model):
    first = 'graph.add_node("first", lambda state: None).add_edge("first", "receive")'
    graph = rewired(
        agent, ('graph.add_edge(START, "receive")', f'{first}.add_edge(START, "first")')
    )
    ask(graph, LAMPS)
    assert [each.text for each in ask(graph, FOG)["messages"]] == [LAMPS, "Noted.", FOG, "Noted."]


def test_without_the_router_the_strong_model_answers(agent, model):
    graph = rewired(agent, ('"unanswered": "router"', '"unanswered": "read_ahead"'))
    result = ask(graph, LAMPS)
    assert (result["messages"][-1].text, result["route"]["tier"]) == ("Noted.", "strong")


@pytest.mark.parametrize("then", ["reply", "__end__"])
@pytest.mark.parametrize("is_customer", [False, True])
def test_a_node_may_answer_with_messages_and_a_command(agent, model, then, is_customer):
    screen = f"""
    from langgraph.types import Command

    def screen(state):
        if "fog" not in state["messages"][-1].text:
            return Command(goto="lookup")
        return Command(goto="{then}", update={{"messages": [("ai", "NO FOG")]}})

    return graph.add_node(screen).compile"""
    edits = ('"question": "lookup"', '"question": "screen"'), ("\n    return graph.compile", screen)
    graph = rewired(agent, *edits)
    config = {"configurable": {"thread_id": "t", FORWARD_ONLY: is_customer}}
    ask(graph, FOG, config)
    said = [each.text for each in ask(graph, LAMPS, config)["messages"]]
    assert said == [FOG, "NO FOG", LAMPS, "Noted."] and seen(model).count("NO FOG") == 1


def test_a_message_that_only_left_the_state_is_still_seen(graph, model):
    for number in range(RECENT_MESSAGES // 2 + 3):
        ask(graph, f"{LAMPS}, part {number}.")
    assert "part 0." in seen(model)


@pytest.mark.settings(shops={"sample": {"approval_limit": 500, "currency": "CNY"}})
async def test_a_fork_neither_undoes_nor_repeats_an_action(settings):
    kit = Kit(settings)
    graph, session = wire(kit, InMemorySaver()), kit.session(kit.identity("sample", None), "t")
    ask(graph, "Refund 10 of order 1003, it leaks")
    prompted = graph.get_state(THREAD).config
    ask(graph, "yes")
    paid = await kit.tools["get_order"].run(session, {"order_id": "1003"})
    assert float(paid["refunded"]) > 0

    for each in list(graph.get_state_history(THREAD)):
        if each.next in (("listen",), ("verify",), ("act",)):
            graph.invoke(None, each.config)
    told = ask(graph, "no", prompted)["messages"]
    assert any(each.text.startswith("Done") for each in told)
    assert await kit.tools["get_order"].run(session, {"order_id": "1003"}) == paid
    await kit.aclose()
