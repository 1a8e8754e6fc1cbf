import copy

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from frugal import history
from frugal.messages import tool_call
from frugal.testing.provider import check

ids = st.sampled_from(["a", "b", "", None, "call_1", "functions.f:0", "x" * 50])
content = st.sampled_from(["hi", "", " ", None, "\ud83d", [{"type": "image_url"}], [{"text": "t"}]])
function = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["f", "", "查 单"]),
        "arguments": st.sampled_from(["{}", "", None, "[1]", '{"a":', {"a": 1}]),
    }
)
message = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["system", "user", "assistant", "assistant", "tool", "tool"]),
        "content": content,
        "tool_call_id": ids,
        "tool_calls": st.lists(
            st.fixed_dictionaries({"id": ids, "function": function}), max_size=3
        ),
        "meta": st.just({}),
    }
)


@settings(max_examples=150)
@given(st.lists(message, max_size=8))
def test_any_history_becomes_a_request_that_a_strict_provider_takes(messages):
    endpoint, before = "a:model", copy.deepcopy(messages)
    sent = history.tidy(messages, endpoint)
    check(orjson.loads(orjson.dumps({"model": "m", "messages": sent})))
    assert messages == before
    assert history.tidy(messages, endpoint) == sent == history.tidy(sent, endpoint)


def loop(call_message):
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "42"}
        for call in call_message["tool_calls"]
    ]
    return [{"role": "user", "content": "Hi"}, call_message, *results]


async def test_reasoning_returns_to_its_own_model_within_its_own_turn(wire, connect, ask):
    models = connect(roles={"cheap": {"model": "thinker"}})
    signed = tool_call("f", {}) | {"extra_content": {"google": {"thought_signature": "SIGNED"}}}
    wire.says({"reasoning_content": "THOUGHT", "tool_calls": [signed]})
    messages = loop((await ask(models)).message)
    wire.says({"content": "Done."})
    await ask(models, messages=messages)
    assert wire.requests[-1]["messages"][1]["reasoning_content"] == "THOUGHT"
    assert wire.requests[-1]["messages"][1]["tool_calls"] == [signed]
    await ask(models, "strong", messages)
    await ask(models, messages=[*messages, {"role": "user", "content": "Next"}])
    assert not [word for word in ("THOUGHT", "SIGNED") if word in str(wire.requests[2:])]


@pytest.mark.parametrize(
    ("model", "wanted"),
    [("deepseek-flash", "reasoning_content"), ("gemini-3.5-flash", "thought_signature"), ("m", "")],
)
async def test_made_up_calls_carry_what_the_model_demands(wire, connect, ask, model, wanted):
    made_up = {"role": "assistant", "tool_calls": [tool_call("f", {})]}
    await ask(connect(roles={"cheap": {"model": model}}), messages=loop(made_up))
    sent = str(wire.requests[0])
    assert "".join(w for w in ("reasoning_content", "thought_signature") if w in sent) == wanted


@pytest.mark.parametrize(
    ("provider", "role", "expected"),
    [
        ("holysheep", "cheap", {"reasoning_effort": "none", "max_completion_tokens": 800}),
        ("holysheep", "strong", {"reasoning_effort": "low", "max_completion_tokens": 5000}),
        ("openrouter", "cheap", {"reasoning_effort": "none", "max_completion_tokens": 800}),
        ("deepseek", "cheap", {"thinking": {"type": "disabled"}, "max_tokens": 800}),
        ("deepseek", "strong", {"reasoning_effort": "low", "max_tokens": 5000}),
        ("dashscope", "cheap", {"enable_thinking": False, "max_tokens": 800}),
        ("gemini", "cheap", {"reasoning_effort": "minimal", "max_tokens": 3800}),
        ("local", "cheap", {"reasoning_effort": "none", "max_tokens": 800}),
    ],
)
async def test_cap_and_effort_by_tier(wire, connect, ask, monkeypatch, provider, role, expected):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "k")
    wire.says({"content": "Hi"})
    await ask(connect(provider=provider), role)
    ordinary = "model", "messages", "stream"
    assert {k: v for k, v in wire.requests[0].items() if k not in ordinary} == expected
    assert wire.paths == ["/v1/chat/completions"]


async def test_claude_at_openrouter_is_told_what_to_cache(wire, connect, ask, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "k")
    models = connect(
        provider="openrouter", roles={"strong": {"model": "anthropic/claude-sonnet-5.5"}}
    )
    messages = [{"role": role, "content": "x"} for role in ("system", "user", "assistant", "user")]
    for role in "strong", "cheap":
        await ask(models, role, messages)
    marked = [["cache_control" in str(m) for m in sent["messages"]] for sent in wire.requests]
    assert marked == [[True, False, False, True], [False] * 4]
