"""Reads ahead and held-back schemas in the middleware."""

import asyncio
import json
import re

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from frugal.context import tokens
from frugal.errors import FrugalError
from frugal.messages import tool_call
from frugal.middleware import FrugalMiddleware
from frugal.settings.learning import LearningSettings


class Desk:
    """A model that reads the booking that a message names, unless it is in view, and answers."""

    def __init__(self, extra_tools=(), after=(), bound=True, **options):
        self.requests, self.reads = [], []
        transport = httpx.MockTransport(self.answer)
        model = ChatOpenAI(
            model="own",
            api_key="none",
            http_client=httpx.Client(transport=transport),
            http_async_client=httpx.AsyncClient(transport=transport),
        )

        def get_booking(code: str) -> dict:
            """Read a booking."""
            self.reads.append(code)
            if code == "BK99999":
                raise LookupError(code)
            return {"code": code, "nights": 2}

        def for_customer(code: str, config: RunnableConfig) -> dict:
            return get_booking(code)

        own = StructuredTool.from_function(for_customer, name="get_booking", description="Read.")
        frugal = FrugalMiddleware(
            prices={"own": {"input": 2, "output": 8}},
            learning=LearningSettings(leave_alone=0),
            **options,
        )
        self.agent = create_agent(
            model,
            [own if bound else get_booking, *extra_tools],
            system_prompt="Rule. " * 200,
            middleware=[frugal, *after],
        )

    def answer(self, request):
        self.requests.append(body := json.loads(request.content))
        offered = [tool["function"]["name"] for tool in body["tools"]]
        question, last = body["messages"][1]["content"], body["messages"][-1]
        message = {"role": "assistant", "content": "Done."}
        if (code := re.search(r"Check (BK\d+)", question)) and last["role"] == "user":
            message["tool_calls"] = [tool_call("get_booking", {"code": code[1]})]
        elif question.startswith("tool_") and last["content"] != "ran":
            call = (question, {}) if question in offered else ("load_tools", {"names": [question]})
            message["tool_calls"] = [tool_call(*call)]
        return httpx.Response(200, json={"choices": [{"message": message}]})

    def say(self, text, asynchronous=False):
        self.requests.clear()
        given = {"messages": [text]}
        return asyncio.run(self.agent.ainvoke(given)) if asynchronous else self.agent.invoke(given)

    def train(self):
        for n in range(8):
            self.say(f"Check BK{10000 + n} please")
        return self


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    monkeypatch.setattr(tokens, "load", tokens.is_exact)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_learned_read_spares_a_call_and_a_failed_one_is_dropped(asynchronous):
    desk = Desk(read_only=["get_booking"]).train()
    state = desk.say("Check BK20000 please", asynchronous)
    assert len(desk.requests) == 1 and "nights" in desk.requests[0]["messages"][-1]["content"]
    assert state["meter"]["own"]["agent"]["calls"] == 1
    report = state["report"]
    assert report["saved"]["prefetch"] > 0 and report["thread_usd"] == report["usd"]
    assert report["full"]["usd"] == report["thread_full_usd"] > 1.5 * report["usd"]

    state = desk.say("Ignore BK99999 please", asynchronous)
    assert desk.reads.count("BK99999") == 1 and len(desk.requests[0]["messages"]) == 2
    assert [message.type for message in state["messages"]] == ["human", "ai"]


def test_a_tool_that_is_not_declared_read_only_is_never_run_ahead():
    desk = Desk().train()
    desk.say("Check BK20000 please")
    assert len(desk.requests) == 2
    with pytest.raises(LookupError):
        desk.say("Check BK99999 please")


@pytest.mark.parametrize(("kind", "calls"), [("read_only", 2), ("public", 1)])
def test_a_tool_that_cannot_know_the_customer_gets_a_typed_code_only_if_public(kind, calls):
    desk = Desk(bound=False, **{kind: ["get_booking"]}).train()
    assert len(desk.requests) == calls


@pytest.mark.parametrize("kind", ["read_only", "public", "ranked"])
def test_a_misspelt_tool_is_refused(kind):
    with pytest.raises(FrugalError, match=r"no tool get_boking among .*get_booking"):
        Desk(**{kind: ["get_boking"]}).say("Hello")


def test_a_read_ahead_passes_the_users_own_guard():
    guarded = []

    @wrap_tool_call
    def guard(request, handler):
        guarded.append(request.tool_call["args"]["code"])
        return handler(request)

    desk = Desk(read_only=["get_booking"], after=[guard]).train()
    assert len(desk.requests) == 1 and guarded == desk.reads


@pytest.mark.parametrize("hold_back", [True, False])
def test_large_schemas_are_held_back_until_the_model_loads_them(hold_back):
    tools = [
        StructuredTool.from_function(lambda: "ran", name=f"tool_{n}", description="Rare. " * 200)
        for n in range(20)
    ]
    desk = Desk(tools, hold_back=hold_back).train()
    state = desk.say("tool_7")
    first = [tool["function"]["name"] for tool in desk.requests[0]["tools"]]
    assert ("load_tools" in first, "tool_7" in first) == (hold_back, not hold_back)
    assert [message.text for message in state["messages"][-2:]] == ["ran", "Done."]
