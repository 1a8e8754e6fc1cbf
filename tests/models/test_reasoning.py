"""What each family of models demands of its reasoning, on chat completions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.cost.meter import totals
from frugal.messages import tool_call
from frugal.models.reply import Answer

TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
CALL = {
    "index": 0,
    "id": "c",
    "type": "function",
    "function": {"name": "f", "arguments": '{"a":1}'},
}


def streams(wire, *deltas, finish="stop"):
    ends = {"choices": [{"delta": {}, "finish_reason": finish}]}
    wire.streams(*({"choices": [{"delta": delta}]} for delta in deltas), ends, "done")


async def test_openrouters_pieces_of_reasoning_go_back_whole(wire, connect, tool_loop, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "secret")
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    pieces = {"text": "Let me ", "signature": None}, {"text": "see."}, {"signature": "SIGNED"}
    second = block | {"index": 1, "text": "More.", "signature": "TOO"}
    details = [*(block | piece for piece in pieces), second]
    streams(wire, *({"reasoning_details": [each]} for each in details), {"tool_calls": [CALL]})
    streams(wire, {"content": "Done."})
    whole = [block | {"text": "Let me see.", "signature": "SIGNED"}, second]
    wire.demands(
        lambda sent: sent["messages"][2]["reasoning_details"] == whole, "Invalid signature"
    )
    roles = {"strong": {"model": "anthropic/claude-sonnet-5.5"}}
    await tool_loop(connect(provider="openrouter", roles=roles), on_text=list)
    sent = wire.requests[1]
    assert (sent["model"], sent["max_tokens"]) == ("anthropic/claude-sonnet-5.5", 5000)
    assert sent["messages"][2]["tool_calls"][0]["function"] == CALL["function"]  # byte for byte


async def test_geminis_streamed_signature_goes_back(wire, connect, tool_loop):
    signed = {"google": {"thought_signature": "SIGNED"}}
    streams(wire, {"tool_calls": [CALL | {"extra_content": signed}]})
    await tool_loop(connect(roles={"strong": {"model": "gemini-3.8-flash"}}), on_text=list)
    assert wire.requests[1]["messages"][2]["tool_calls"][0]["extra_content"] == signed


async def test_deepseek_gets_reasoning_on_every_assistant_message(wire, connect, ask):
    call = tool_call("f", {})
    earlier = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "42"},
        {"role": "assistant", "content": "It is 42."},
        {"role": "user", "content": "Why?"},
    ]
    wire.says({"content": "Because."})
    wire.demands(
        lambda sent: all(m.get("reasoning_content") for m in sent["messages"][1::2]),
        "The reasoning_content in the thinking mode must be passed back",
    )
    await ask(
        connect(roles={"strong": {"model": "deepseek-v4-pro"}}), "strong", earlier, tools=[TOOL]
    )


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        ("gemini-3.6-flash", "minimal"),
        ("gemini-3.7-flash", "low"),
        ("google/gemini-3.8-flash", "low"),
        ("gpt-6.1-sol", "low"),
        ("claude-sonnet-5-5", "low"),
    ],
)
async def test_the_least_effort_that_a_model_takes(wire, connect, ask, model, effort):
    await ask(connect(roles={"cheap": {"model": model}}))
    [sent] = wire.requests
    assert sent["reasoning_effort"] == effort
    assert sent.get("max_tokens", sent.get("max_completion_tokens")) == 3800


async def test_a_refused_effort_is_raised_rather_than_left_to_the_model(wire, connect, ask):
    wire.refuses(400, "Thinking level MINIMAL is not supported for this model.")
    await ask(connect(roles={"cheap": {"model": "gemini-3.6-flash"}}))
    assert [sent["reasoning_effort"] for sent in wire.requests] == ["minimal", "low"]


@pytest.mark.parametrize("how", ["ollama", "local", "by its port", "said to be local"])
async def test_a_local_model_has_no_list_price(wire, connect, ask, payer, monkeypatch, how):
    providers = {"mine": {"base_url": wire.url, "local": True}}
    if how == "by its port":
        monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:11434/v1")  # `connect` moves it
    provider = {"by its port": "", "said to be local": "mine"}.get(how, how)
    roles = {role: {"model": "deepseek-r1"} for role in ("cheap", "strong")}
    await ask(connect(provider=provider, providers=providers, roles=roles))
    assert totals(payer.meter)["usd"] is None
    assert how == "said to be local" or wire.requests[0]["reasoning_effort"] == "none"


@pytest.mark.parametrize(
    "text",
    [
        "<think>plan</think>A kettle.",
        "\n<think>\n\n</think>\n\nA kettle.",
        "<THINKING>a < b</THINKING>A <thought>hm</thought>kettle.<think>more",
        "[THINK]plan[/THINK]◁think▷hm◁/think▷<reasoning>so</reasoning>A kettle.",
        "<|channel|>analysis<|message|>hm<|end|><|channel|>final<|message|>A kettle.",
    ],
)
async def test_thoughts_in_the_text_are_never_shown(wire, connect, ask, text):
    models, heard = connect(), []
    wire.says({"content": text})
    streams(wire, *({"content": letter} for letter in text))
    for on_text in None, heard.append:
        assert (await ask(models, on_text=on_text)).message["content"] == "A kettle."
    assert "".join(heard) == "A kettle."


async def test_thoughts_with_no_opening_tag_are_voided_and_then_held_back(wire, connect, ask):
    models, heard = connect(), []
    for pieces in [("plan", "</think>", "A kettle.")] * 2 + [("No ", "plan.")]:
        streams(wire, *({"content": piece} for piece in pieces))
        await ask(models, on_text=heard.append)
    assert heard == ["plan", None, "A kettle.", "A kettle.", "No plan."]
    streams(wire, {"content": "plan"}, {"content": "</think>Known."})
    await ask(connect(roles={"cheap": {"model": "deepseek-r1:8b"}}), on_text=heard.append)
    assert heard[5:] == ["Known."]


@pytest.mark.parametrize("thinks", [True, False])
async def test_an_unknown_model_streams_once_it_has_shown_that_it_may(wire, connect, ask, thinks):
    models, heard = connect(roles={"cheap": {"model": "home-made"}}), []
    for _ in range(2):
        pieces = ["plan", "</think>"] * thinks + ["A ", "kettle."]
        streams(wire, *({"content": piece} for piece in pieces))
        await ask(models, on_text=heard.append)
    assert heard == (["A ", "kettle."] if thinks else ["A kettle."]) + ["A ", "kettle."]


async def test_untagged_thoughts_that_use_up_the_cap_are_no_answer(wire, connect, ask):
    wire.says({"content": "plan, and so on"}, finish="length")
    reply = await ask(connect(roles={"cheap": {"model": "qwq"}}))
    assert reply.message["content"] == "Hello there."


async def test_thoughts_that_use_up_the_cap_are_no_answer(wire, connect, ask):
    wire.says({"content": "<think>and so on"}, finish="length")
    assert (await ask(connect())).message["content"] == "Hello there."


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<", "<th", "a", " ", ">"])), st.integers(1, 9)
)
def test_the_answer_does_not_depend_on_how_the_text_is_split(parts, step):
    text, whole, split = "".join(parts), Answer(), Answer()
    whole.add(text)
    for at in range(0, len(text), step):
        split.add(text[at : at + step])
    whole.end(), split.end()
    assert split.text == whole.text and (whole.has_tags or whole.text == text.lstrip())


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("finish", "key", "complete"),
    [
        ("stop", "content", True),
        ("length", "content", False),
        ("content_filter", "content", False),
        ("sensitive", "content", False),
        ("stop", "refusal", False),
    ],
)
async def test_a_reply_says_whether_it_is_complete(
    wire, connect, ask, streamed, finish, key, complete
):
    said = {key: "It is"}
    streams(wire, said, finish=finish) if streamed else wire.says(said, finish=finish)
    reply = await ask(connect(), on_text=list if streamed else None)
    assert (reply.message["content"], reply.complete) == ("It is", complete)


@pytest.mark.parametrize("written", ['{"amount": 12', "[1]"])
@pytest.mark.parametrize("streamed", [False, True])
async def test_broken_arguments_are_never_completed(wire, connect, ask, streamed, written):
    said = {"tool_calls": [CALL | {"function": {"name": "f", "arguments": written}}]}
    streams(wire, said) if streamed else wire.says(said)
    reply = await ask(connect(), on_text=list if streamed else None)
    assert reply.message["tool_calls"][0]["function"]["arguments"] == written
