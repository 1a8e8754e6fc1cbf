"""Chat models of the user's own, and what LangChain's callbacks see."""

import asyncio
import gc
import warnings

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI

from frugal.cost.meter import Payer, totals
from frugal.errors import FrugalError
from frugal.models.client import Models
from frugal.models.endpoints import resolve
from frugal.models.errors import ModelError, OverBudget
from frugal.settings.models import ModelSettings
from graphs.agent import build_graph

QUESTION = {"messages": [("user", "Tell me something about lighthouses")]}
THREAD = {"configurable": {"thread_id": "t"}}


class Fake(FakeListChatModel):
    model: str = "fake"
    responses: list[str] = ["Hello."]


class Failing(Fake):
    errors: list[Exception]

    def _call(self, *args, **kwargs):
        if self.errors:
            raise self.errors.pop(0)
        return super()._call(*args, **kwargs)


class Trace(BaseCallbackHandler):
    def __init__(self):
        self.started, self.ended = [], []

    def on_chat_model_start(self, serialized, messages, *, invocation_params, tags, **_):
        self.started.append((messages[0], invocation_params, tags))

    def on_llm_end(self, response, **_):
        self.ended.append(response.generations[0][0].message)


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_a_trace_has_the_real_call_and_the_customer_only_the_reply(wire, mode):
    trace = Trace()
    events = list(build_graph().stream(QUESTION, THREAD | {"callbacks": [trace]}, stream_mode=mode))
    # The agent's call comes first, and then the check of its reply.
    assert len(trace.started) == len(trace.ended) == len(wire.requests)
    (messages, parameters, tags), reply, sent = trace.started[0], trace.ended[0], wire.requests[0]
    assert [each.text for each in messages] == [each["content"] for each in sent["messages"]]
    assert parameters["tools"] == sent["tools"] and "nostream" in tags
    assert "openai-secret" not in str(parameters)
    billed = sum(each["input_tokens"] for each in wire.stand_in.billed.values())
    traced = sum(each.usage_metadata["input_tokens"] for each in trace.ended)
    assert (reply.text, traced) == ("Hello there.", billed)
    if mode == "messages":
        assert "".join(chunk.text for chunk, _ in events) == "Hello there."
        assert not any(chunk.usage_metadata for chunk, _ in events)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_fake_with_no_tools_usage_or_price_runs_the_graph(streamed):
    graph = build_graph(models={"strong": Fake()})
    modes = ["values", "messages"][: 1 + streamed]
    *_, last = (
        s for mode, s in graph.stream(QUESTION, THREAD, stream_mode=modes) if mode == modes[0]
    )
    spent, agent = totals(last["meter"]), last["meter"]["fake"]["agent"]
    assert last["messages"][-1].text == "Hello." and list(last["meter"]) == ["fake"]
    assert (spent["usd"], spent["estimated"], agent["output_tokens"]) == (None, True, 2)


async def test_its_calls_reasoning_and_usage_are_kept(connect, tool_loop, payer):
    class Calling(GenericFakeChatModel):
        model: str = "gpt-6-luna"
        seen: list = []

        def bind_tools(self, tools):
            return self

        def _generate(self, messages, *args, **kwargs):
            self.seen.append(messages)
            return super()._generate(messages, *args, **kwargs)

    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    calls = [{"id": "c", "name": "f", "args": {"a": 1}}]
    first = AIMessage("", tool_calls=calls, additional_kwargs={"sign": "S"}, usage_metadata=usage)
    chat = Calling(messages=iter([first, AIMessage("Done.", usage_metadata=usage)]))
    await tool_loop(connect(given={"strong": chat}), tool_choice="none")
    assert (chat.seen[1][2].tool_calls, chat.seen[1][2].additional_kwargs) == (
        first.tool_calls,
        {"sign": "S"},
    )
    assert (totals(payer.meter)["usd"], totals(payer.meter)["estimated"]) == (0.00003, False)


async def test_retries_fallbacks_and_budgets_wrap_it(wire, connect, ask, entries):
    flaky = Failing(errors=[RuntimeError("Boom"), TimeoutError()])
    assert (await ask(connect(given={"cheap": flaky}))).model == "fake"
    assert [row.outcome for row in entries()] == ["timeout", "ok"]

    down = Failing(errors=[RuntimeError("Boom")] * 9)
    assert (await ask(connect(given={"cheap": [down, Fake(model="spare")]}))).model == "spare"
    roles = {"cheap": {"fallbacks": [{"model": "gpt-4.1"}]}}
    assert (await ask(connect(given={"cheap": down}, roles=roles))).model == "gpt-4.1"
    with pytest.raises(ModelError, match=r"fake had a server error.*RuntimeError: Boom"):
        await ask(connect(given={"cheap": down}))
    with pytest.raises(OverBudget):
        await ask(connect(given={"cheap": Fake()}, budget={"day_tokens": 10}))


async def test_one_that_hangs_leaves_time_for_its_fallback(connect, ask):
    chats = [Fake(sleep=30), Fake(model="spare")]
    models = connect(given={"cheap": chats}, timeout=0.2, retries=0)
    assert (await ask(models, on_text=list)).model == "spare"


async def test_a_plain_chatopenai_at_a_relay_is_metered_and_checked(wire, connect, ask, entries):
    def chunk(tokens, finish=None):
        usage = {"prompt_tokens": 90, "completion_tokens": tokens}
        return {"choices": [{"delta": {"content": "a"}, "finish_reason": finish}], "usage": usage}

    wire.streams(chunk(1))
    wire.streams(chunk(1), chunk(2, "stop"))
    await ask(connect(given={"cheap": ChatOpenAI(model="gpt-4.1")}), on_text=[].append)
    assert wire.requests[0]["stream_options"] == {"include_usage": True}
    rows = [(row.outcome, row.input_tokens, row.output_tokens) for row in entries()]
    assert rows == [("cut", 90, 400), ("ok", 90, 2)]


async def test_the_budget_holds_what_it_may_really_write(wire, connect, ask):
    for own in None, 4321:
        await ask(connect(given={"cheap": ChatOpenAI(model="gpt-4.1", max_tokens=own)}))
    assert [each["max_completion_tokens"] for each in wire.requests] == [3800, 4321]
    chat = ChatOpenAI(model="gpt-4.1", max_tokens=20_000)
    with pytest.raises(OverBudget):
        await ask(connect(given={"cheap": chat}, budget={"day_tokens": 10_000}))


async def test_its_sdk_makes_no_call_behind_the_ledgers_back(wire, connect, ask, entries):
    wire.refuses(504, "Gateway Timeout")
    await ask(connect(given={"cheap": ChatOpenAI(model="gpt-4.1")}))
    assert [row.outcome for row in entries()] == ["timeout", "ok"]


@pytest.mark.parametrize(
    ("key", "given", "roles", "expected"),
    [
        ("", ["strong"], {}, "strong strong strong strong"),
        ("", ["cheap"], {"strong": {"model": "named"}}, "cheap cheap cheap cheap"),
        ("", ["cheap", "strong"], {"writer": {"model": "w"}}, "cheap strong cheap strong strong"),
        ("", ["verifier"], {"embeddings": {"model": "e"}}, "verifier verifier verifier verifier"),
        ("k", ["cheap"], {}, "cheap cheap cheap cheap"),
        ("k", ["cheap"], {"strong": {"model": "named"}}, "cheap named cheap named"),
        ("k", ["summary"], {}, "gpt-6-luna gpt-6.1-sol summary gpt-6.1-sol"),
    ],
)
def test_roles_that_are_not_given_borrow(monkeypatch, key, given, roles, expected):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    chains = resolve(ModelSettings(roles=roles), {role: Fake(model=role) for role in given})
    assert " ".join(e.model for chain in chains.values() for e in chain.endpoints) == expected


@pytest.mark.parametrize("given", [{"cheap": "gpt-6-luna"}, {"embeddings": Fake()}])
def test_what_is_no_chat_model_is_refused(given):
    with pytest.raises(FrugalError, match="chat models"):
        resolve(ModelSettings(), given)


def test_one_client_serves_one_event_loop_after_another(wire, settings, db, monkeypatch):
    with wire.stand_in.serve() as url, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ResourceWarning)
        monkeypatch.setenv("OPENAI_BASE_URL", url)  # this server keeps connections open
        models, payer = Models(settings, db), Payer("shop", "t")
        for _ in range(3):
            asked = [{"role": "user", "content": "Hi"}]
            asyncio.run(models.complete("cheap", asked, payer, purpose="agent"))
        del models
        gc.collect()
    assert totals(payer.meter)["model_calls"] == 3 and not totals(payer.meter)["estimated"]
    assert not [each for each in warned if "Transport" in str(each.message)]
