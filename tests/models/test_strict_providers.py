"""Servers that refuse what Claude, Mistral and Ollama refuse, or cut what they cut."""

import hashlib
import re
from types import SimpleNamespace

import orjson
import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from frugal.cli.doctor import examine
from frugal.messages import tool_call
from frugal.middleware import FrugalMiddleware
from frugal.middleware.tools import asking_for
from frugal.session import Identity
from frugal.settings import Settings
from frugal.settings.context import ContextSettings
from frugal.testing.server import Served
from frugal.turn.local import open_agent

F, G = (
    {"type": "function", "function": {"name": n, "parameters": {"type": "object"}}} for n in "fg"
)
START = [{"role": "system", "content": "Policy"}, {"role": "user", "content": "Hi"}]
STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a..."


def refusal(complaint):
    return Served(orjson.dumps({"error": {"message": complaint}}), 400)


class Claude:
    """It signs each thinking block with everything before it, and checks those that come back."""

    def __init__(self, wire, calls=lambda _: "f"):
        self.calls, self.refused, self.thoughts_seen = calls, 0, []
        wire.script += [self] * 50

    def __call__(self, request):
        def blocks(content):
            content = [{"type": "text", "text": content}] if isinstance(content, str) else content
            bare = [{k: v for k, v in b.items() if k != "cache_control"} for b in content]
            return [b | {"content": blocks(b["content"])} if "content" in b else b for b in bare]

        def signature(count):
            said = [blocks(each["content"]) for each in request["messages"][:count]]
            prefix = [blocks(request.get("system", [])), request.get("tools"), said]
            return hashlib.sha256(orjson.dumps(prefix, option=orjson.OPT_SORT_KEYS)).hexdigest()

        thoughts = [
            block["signature"] == signature(at)
            for at, message in enumerate(request["messages"])
            for block in blocks(message["content"])
            if block["type"] == "thinking"
        ]
        if not all(thoughts):
            self.refused += 1
            return refusal(STALE)
        self.thoughts_seen.append(len(thoughts))
        content = [{"type": "thinking", "thinking": "Hm.", "signature": signature(None)}]
        if name := request.get("tools") and self.calls(request):
            call_id = f"toolu_{len(self.thoughts_seen)}"
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": {}})
        else:
            content.append({"type": "text", "text": "Done."})
        reply = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "c",
            "content": content,
        }
        usage, stop = {"input_tokens": 10, "output_tokens": 5}, "tool_use" if name else "end_turn"
        return Served(orjson.dumps(reply | {"usage": usage, "stop_reason": stop}))


def own_claude(wire, model="claude-sonnet-5-5"):
    return ChatAnthropic(model=model, base_url=wire.url.removesuffix("/v1"), api_key="k")


CHANGES = {
    "a tool is loaded": lambda messages, tools: tools.append(G),
    "a pass-up": lambda messages, _: messages.__setitem__(0, START[0] | {"content": "Other"}),
    "a fold": lambda messages, _: messages.insert(1, {"role": "user", "content": "[Notes]"}),
    "a result is cut": lambda messages, _: messages[3].update(content="4"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("how", ["preset", "own model", "renamed"])
async def test_claudes_thinking_goes_back_while_its_prefix_stands(
    wire, connect, ask, monkeypatch, how, change
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    given = {"strong": own_claude(wire)} if how == "own model" else None
    roles = {"strong": {"model": "house-model"}} if how == "renamed" else {}
    claude, models = Claude(wire), connect(provider="anthropic", given=given, roles=roles)
    messages, tools = list(START), [F]
    for step in range(4):
        if step == 2:
            CHANGES[change](messages, tools)
        said = (await ask(models, "strong", messages, tools=tools)).message
        result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "42"}
        messages += [orjson.loads(orjson.dumps(said)), result]
    kept = int(change == "a result is cut" and how != "renamed")  # the first thought precedes it
    assert claude.thoughts_seen == [0, 1, kept, kept + 1]
    assert claude.refused == (how == "renamed")


def test_and_so_it_does_in_the_middleware(wire):
    @tool
    def f():
        """Look it up."""
        return [{"id": n, "name": "A kettle of steel"} for n in range(20)]

    claude = Claude(wire, lambda request: "tool_result" not in str(request["messages"][-1]) and "f")
    frugal = FrugalMiddleware(settings=ContextSettings(fold_every_messages=8, keep_messages=4))
    agent = create_agent(own_claude(wire), [f], middleware=[frugal], checkpointer=InMemorySaver())
    for turn in range(6):
        agent.invoke(
            {"messages": [("user", f"Item {turn}?")]}, {"configurable": {"thread_id": "t"}}
        )
    assert not claude.refused and claude.thoughts_seen[:3] == [0, 1, 2]
    assert 0 in claude.thoughts_seen[4:]  # after a fold


async def chat(wire, tmp_path, *texts, window=8000, **models):
    providers = {"own": {"base_url": wire.url, "api": models.pop("api", "chat")}}
    models = {"provider": "own", "providers": providers, "backoff": 0} | models
    settings = Settings(home=tmp_path, models=models, context={"window": window})
    async with open_agent(settings) as agent:
        return [await agent.chat(text, Identity("sample", "demo"), "t") for text in texts]


async def test_and_in_the_graph_when_the_window_cuts_a_tool_loop(wire, tmp_path):
    claude = Claude(wire, lambda _: len(claude.thoughts_seen) < 6 and "list_orders")
    roles = {role: {"model": "claude-sonnet-5-5"} for role in ("cheap", "strong")}
    [report] = await chat(
        wire, tmp_path, "On lighthouses", window=1000, api="anthropic", roles=roles
    )
    assert report["reply"] == "Done." and not claude.refused
    assert claude.thoughts_seen[1] == 1 and claude.thoughts_seen[-1] < 5


async def test_a_refusal_is_one_call(wire, tmp_path):
    usage = {"input_tokens": 10, "output_tokens": 0}
    for _ in range(6):
        wire.sends({"type": "message", "content": [], "stop_reason": "refusal", "usage": usage})
    [report] = await chat(wire, tmp_path, "Tell me about lighthouses", api="anthropic")
    assert len(wire.requests) == report["model_calls"] == 1
    assert report["reply"] and "declined" in report["error"]


def mistral(request):
    messages = request["messages"]
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
            return refusal(f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, length 9.")
    if "tool user" in " ".join(message["role"] for message in messages):
        return refusal("Unexpected role 'user' after role 'tool'")
    return Served(orjson.dumps({"choices": [{"message": {"content": "Oui."}}]}))


async def test_mistral_takes_a_call_that_code_made(wire, tmp_path):
    wire.script += [mistral] * 9
    *_, report = await chat(wire, tmp_path, "Why is order 1001 so slow, and who packed it?")
    request, *checks = wire.requests
    assert not any("tools" in each for each in checks)  # it was not refused and sent again
    assert report["reply"] == "Oui." and "tool_calls" in str(request["messages"])
    [guess] = asking_for(SimpleNamespace(tool="f", arguments={}, meta={})).tool_calls
    assert re.fullmatch("[a-zA-Z0-9]{9}", guess["id"])  # the middleware's


@pytest.mark.parametrize(("model", "tries"), [("mistral-large-latest", 1), ("house-model", 2)])
async def test_mistral_takes_stored_and_other_providers_calls(wire, connect, ask, model, tries):
    wire.script += [mistral] * 3
    calls = [tool_call("f", {}) | {"id": each} for each in ("call_0a1b2c3d4e", "toolu_01A")]
    results = [{"role": "tool", "tool_call_id": c["id"], "content": c["id"]} for c in calls]
    messages = [*START, {"role": "assistant", "tool_calls": calls}, *results, START[1]]
    await ask(connect(roles={"cheap": {"model": model}}), messages=messages)
    _, _, asked, *answers, _, _ = wire.requests[-1]["messages"]
    assert len(wire.requests) == tries
    assert [(each["tool_call_id"], each["content"]) for each in answers] == [
        (sent["id"], stored["id"]) for sent, stored in zip(asked["tool_calls"], calls, strict=True)
    ]


@pytest.mark.parametrize(("context", "status"), [(4096, "fail"), (8192, "fail"), (16384, "ok")])
async def test_the_doctor_finds_a_context_that_the_window_does_not_fit(
    wire, connect, context, status
):
    def ollama(request):
        reply = orjson.loads(wire.stand_in.respond(wire.paths[-1], orjson.dumps(request)).content)
        reply["usage"] = {"prompt_tokens": min(reply["usage"]["prompt_tokens"], context)}
        return Served(orjson.dumps(reply))

    wire.script += [ollama] * 2
    models = connect(provider="ollama", roles={r: {"model": "qwen3"} for r in ("cheap", "strong")})
    found = {each.check: each async for each in examine(models, models.endpoints[0])}
    assert found["context"].status == status
    assert ("OLLAMA_CONTEXT_LENGTH" in found["context"].detail) == (status == "fail")
