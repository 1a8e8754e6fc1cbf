import asyncio
import json

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelFallbackMiddleware,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from frugal.context import tokens
from frugal.cost.meter import totals
from frugal.messages import text_of, tool_call
from frugal.middleware import FrugalMiddleware
from frugal.settings.context import ContextSettings

THREAD = {"configurable": {"thread_id": "t"}}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CALLS = {
    "lamps": ("search", {"query": "lamp"}),
    "eighth": ("recall", {"id": 2, "row": 8}),
    "damage": ("photo", {}),
    "first again": ("recall", {"id": 0}),
    "third again": ("recall", {"id": 2, "offset": 4490}),
}


def search(query: str) -> list[dict]:
    """Find lamps."""
    return [{"id": f"P{90000 + n}", "title": query} for n in range(1, 31)]


def photo() -> list[dict]:
    """Show the damage."""
    return [{"type": "text", "text": "word " * 900}, IMAGE]


class Provider:
    """A strict chat-completions server. It makes the call that CALLS gives for the last message,
    and otherwise only answers."""

    def __init__(self):
        self.requests, self.summaries, self.cached = [], 0, 600

    def model(self, name, **options):
        transport = httpx.MockTransport(self.answer)
        return ChatOpenAI(
            model=name,
            api_key="none",
            max_retries=0,
            use_responses_api=False,
            disable_streaming=True,
            http_client=httpx.Client(transport=transport),
            http_async_client=httpx.AsyncClient(transport=transport),
            **options,
        )

    def answer(self, request):
        body = json.loads(request.content)
        if body["model"] == "down":
            return httpx.Response(500, json={"error": {"message": "down"}})
        waiting = []
        for each in body["messages"]:
            if each["role"] == "tool":
                waiting.remove(each["tool_call_id"])
                assert "image_url" not in str(each)
            else:
                assert not waiting
                waiting = [call["id"] for call in each.get("tool_calls", ())]
        message = {"role": "assistant", "content": "Noted."}
        if "tools" in body:
            self.requests.append(body["messages"])
        else:
            self.summaries += 1
            message["content"] = "SUMMARY"
        if call := CALLS.get(text_of(body["messages"][-1])):
            message["tool_calls"] = [tool_call(*call)]
        usage = USAGE | {"prompt_tokens_details": {"cached_tokens": self.cached}}
        reply = {"choices": [{"message": message}], "usage": usage, "model": "a-relay's-name"}
        return httpx.Response(200, json=reply | {"service_tier": body.get("service_tier")})

    @property
    def seen(self):
        return "\n".join(map(text_of, self.requests[-1]))


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(tokens, "load", tokens.is_exact)
    return Provider()


def agent_on(provider, name="own", saver=InMemorySaver, before=(), after=(), **settings):
    frugal = FrugalMiddleware(
        ranked=["search"],
        summary_model=provider.model("own"),
        settings=ContextSettings(**settings or {"fold_every_messages": 4, "keep_messages": 2}),
        prices={"own": {"input": 2, "cached": 1, "output": 10}},
    )
    return create_agent(
        provider.model(name) if isinstance(name, str) else name,
        [search, photo],
        system_prompt="Policy.",
        middleware=[*before, frugal, *after],
        checkpointer=saver(),
    )


def chat(agent, *texts):
    return [agent.invoke({"messages": [text]}, THREAD) for text in texts][-1]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_it_shrinks_folds_recalls_and_meters(provider, asynchronous):
    agent = agent_on(provider)

    def say(text):
        given = {"messages": [text]}, THREAD
        return asyncio.run(agent.ainvoke(*given)) if asynchronous else agent.invoke(*given)

    state = say("lamps")
    assert "rows 1-5 of 30" in provider.seen and "P90030" in state["messages"][2].content
    for text in "one", "two", "eighth":
        state = say(text)
    assert provider.requests[-1][0] == {"role": "system", "content": "Policy."}
    assert "SUMMARY" in provider.seen and "8,P90008" in provider.seen
    assert len(state["messages"]) == 12 and "frugal" not in state
    calls = len(provider.requests) + provider.summaries
    assert state["meter"]["own"]["summary"]["calls"] == provider.summaries
    assert totals(state["meter"])["usd"] == pytest.approx(calls * (800 + 600 + 100) / 1e6)


def test_a_summary_does_not_stream_and_an_unknown_price_is_not_zero(provider):
    agent, streamed = agent_on(provider, "unheard-of"), []
    for text in "abcd":
        streamed += agent.stream({"messages": [text]}, THREAD, stream_mode="messages")
    assert provider.summaries and [message.text for message, _ in streamed] == ["Noted."] * 4
    assert totals(agent.get_state(THREAD).values["meter"])["usd"] is None


def test_a_message_removed_from_the_history_leaves_the_view(provider):
    agent = agent_on(provider)
    state = agent.invoke({"messages": ["a secret"]}, THREAD)
    agent.invoke({"messages": [RemoveMessage(state["messages"][0].id), "hello"]}, THREAD)
    assert "secret" not in provider.seen and "hello" in provider.seen


def test_the_checkpoint_holds_no_context_and_another_process_builds_the_same(provider):
    saver = InMemorySaver()
    first, second = (agent_on(provider, saver=lambda: saver) for _ in range(2))
    chat(first, "Send it to Elm Road", "lamps", *"abc")
    saved = saver.get(THREAD)["channel_values"]
    assert "Elm" not in str(saved["frugal"]) and not {"report", "frugal_turn"} & saved.keys()
    before, summaries = provider.requests[-1], provider.summaries
    state = chat(second, "d")
    assert provider.requests[-1][: len(before)] == before and provider.summaries == summaries
    assert "SUMMARY" in provider.seen and "Elm Road" in provider.seen
    assert state["report"]["thread_usd"] == totals(state["meter"])["usd"]


def test_it_works_without_a_checkpointer(provider):
    agent = agent_on(provider, saver=lambda: None)
    state = agent.invoke({"messages": [("system", "More policy."), "lamps"]})
    agent.invoke({"messages": [*state["messages"], "eighth"]})
    policy = [each["content"] for each in provider.requests[-1] if each["role"] == "system"]
    assert policy == ["Policy.", "More policy."]
    assert "8,P90008" in provider.seen


@pytest.mark.parametrize("later", [0, 5], ids=["in view", "folded"])
def test_an_edited_message_is_sent_as_edited(provider, later):
    agent = agent_on(provider)
    state = chat(agent, "Send it to Elm Road", *"abcde"[:later])
    edited = HumanMessage("Send it to Oak Lane", id=state["messages"][0].id)
    agent.update_state(THREAD, {"messages": [edited]})
    chat(agent, "Where to?")
    assert "Oak Lane" in provider.seen and "Elm" not in provider.seen


def test_a_result_that_another_middleware_clears_is_sent_cleared(provider):
    clear = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=1)])
    chat(agent_on(provider, before=[clear], window=8000), "lamps", "lamps")
    assert provider.seen.count("P90001") == provider.seen.count("[cleared]") == 1


def test_flex_is_billed_at_half_with_its_cached_tokens(provider):
    def bill(**options):
        agent = agent_on(provider, provider.model("gpt-6.1-sol", **options))
        return totals(chat(agent, "hello")["meter"])

    flex = bill(service_tier="flex")
    assert flex["cached_tokens"] == 600 and flex["usd"] == pytest.approx(bill()["usd"] / 2)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_fallback_is_billed_to_the_model_that_answered(provider, asynchronous):
    agent = agent_on(provider, "down", after=[ModelFallbackMiddleware(provider.model("own"))])
    given = {"messages": ["hello"]}, THREAD
    state = asyncio.run(agent.ainvoke(*given)) if asynchronous else agent.invoke(*given)
    assert list(state["meter"]) == ["own"] and totals(state["meter"])["usd"] == 1500 / 1e6


def test_a_later_system_message_and_a_name_are_passed_on(provider):
    agent = agent_on(provider)
    named = HumanMessage("hello", name="guest")
    agent.invoke({"messages": [named, SystemMessage("Be formal."), "well?"]}, THREAD)
    formal = {"role": "system", "content": "Be formal."}
    assert provider.requests[-1][1:3] == [
        {"role": "user", "content": "hello", "name": "guest"},
        formal,
    ]
    chat(agent, *"abcde")
    assert provider.summaries and provider.requests[-1][1] == formal


def test_claude_gets_its_earlier_reasoning_and_the_users_cache_marks(provider, monkeypatch):
    bodies = []

    def create(_, payload):
        bodies.append(payload)
        raise ConnectionAbortedError

    monkeypatch.setattr(ChatAnthropic, "_create", create)
    marked = {"type": "text", "cache_control": {"type": "ephemeral"}}
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "s"}
    history = [
        SystemMessage([marked | {"text": "More policy."}]),
        HumanMessage([marked | {"text": "Lamps?"}]),
        AIMessage([thinking], tool_calls=[{"id": "c", "name": "search", "args": {"query": "a"}}]),
        ToolMessage([marked | {"text": json.dumps(search("a"))}], tool_call_id="c"),
        AIMessage([thinking, {"type": "text", "text": "Some."}]),
        HumanMessage("And?"),
    ]
    model = ChatAnthropic(model="claude-sonnet-4-5", api_key="none")  # it takes any thinking back
    with pytest.raises(ConnectionAbortedError):
        agent_on(provider, model, window=8000).invoke({"messages": history}, THREAD)
    [body] = bodies
    assert [m["content"][0] for m in body["messages"] if m["role"] == "assistant"] == [thinking] * 2
    assert str(body).count("ephemeral") == 3 and "rows 1-5 of 30" in str(body)


def test_a_call_with_broken_arguments_is_sent_in_a_valid_form(provider):
    broken = AIMessage("", invalid_tool_calls=[{"id": "c", "name": "search", "args": "{"}])
    agent_on(provider).invoke({"messages": ["hello", broken, "well?"]}, THREAD)
    [call] = provider.requests[-1][2]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"malformed": "{"}


def test_a_folded_image_is_marked_and_recall_shows_it_again(provider):
    agent = agent_on(provider)
    chat(agent, HumanMessage([IMAGE]), *"abcde")
    assert "[attachment left out: recall(id=0)]" in provider.seen
    assert "image_url" not in str(provider.requests[-1])
    chat(agent, "first again")
    assert IMAGE in provider.requests[-1][-1]["content"]


def test_the_image_of_a_result_that_is_cut_is_marked_and_recall_shows_it(provider):
    agent = agent_on(provider, window=1600)
    chat(agent, "damage")
    assert "[attachment left out: recall(id=2)]" in provider.seen
    chat(agent, "third again")
    assert IMAGE in provider.requests[-1][-1]["content"]


def test_it_learns_that_a_provider_gives_no_discount(provider, monkeypatch):
    monkeypatch.setitem(USAGE, "prompt_tokens", 5000)
    summaries = []
    for provider.cached in 4900, 0:
        agent = agent_on(provider, "gpt-6.1-sol", window=8000)
        for n in range(9):
            long = [HumanMessage("And?"), AIMessage(f"{n} " + "word " * 200), "Go on."]
            agent.invoke({"messages": long}, THREAD)
        summaries.append(provider.summaries - sum(summaries))
    assert summaries[0] < summaries[1]


def test_it_imports_beside_a_users_own_app_package(tmp_path, python, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("raise SystemExit('the wrong app')")
    code = "from frugal.middleware import FrugalMiddleware; FrugalMiddleware()"
    monkeypatch.chdir(tmp_path)
    python("-c", code).check_returncode()
