"""The Responses API, at OpenAI, Azure and relays. Shapes are held against its SDK's types."""

import pytest
from langchain_openai import ChatOpenAI
from openai.types import responses as sdk
from pydantic import TypeAdapter

from frugal.cost.meter import total
from frugal.messages import tool_call
from frugal.models.endpoints import resolve

TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
TEXT = sdk.ResponseOutputText(type="output_text", text="One moment.", annotations=[])
OUTPUT = [
    sdk.ResponseReasoningItem(id="r", type="reasoning", summary=[]),
    sdk.ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=[TEXT]
    ),
    sdk.ResponseFunctionToolCall(type="function_call", call_id="c", name="f", arguments="{}"),
]
USAGE = sdk.ResponseUsage(
    input_tokens=100,
    input_tokens_details={"cached_tokens": 60, "cache_write_tokens": 40},
    output_tokens=30,
    output_tokens_details={"reasoning_tokens": 20},
    total_tokens=130,
)
DONE = {
    "status": "completed",
    "error": None,
    "output": [item.model_dump() for item in OUTPUT],
    "usage": USAGE.model_dump(),
}
BEGUN = [
    {"type": "response.created", "response": {"status": "in_progress", "output": []}},
    {"type": "response.output_text.delta", "delta": "One moment.", "output_index": 1},
]


@pytest.fixture
def openai(connect, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    return connect()


@pytest.mark.parametrize("on_text", [None, list])
async def test_a_tool_loop(wire, openai, ask, payer, on_text):
    if on_text:
        called = {
            "type": "response.output_item.added",
            "output_index": 2,
            "item": DONE["output"][2],
        }
        wire.streams(*BEGUN, called, {"type": "response.completed", "response": DONE})
    else:
        wire.sends(DONE)
    made_up = {"role": "assistant", "tool_calls": [tool_call("f", {})]}
    messages = [{"role": "system", "content": "Policy"}, {"role": "user", "content": "Hi"}, made_up]
    reply = await ask(openai, "strong", messages, tools=[TOOL], tool_choice="auto", on_text=on_text)
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    assert (reply.message["content"], reply.message["tool_calls"]) == ("One moment.", [call])
    assert total("picodollars", payer.meter) == (60 * 0.1 + 40 * 2.5 + 30 * 10) * 10**6

    (sent,) = wire.requests
    assert wire.paths == ["/v1/responses"]
    assert (
        sent.keys()
        <= sdk.response_create_params.ResponseCreateParamsStreaming.__annotations__.keys()
    )
    assert (sent["store"], sent["reasoning"]) == (False, {"effort": "low"})
    assert TypeAdapter(sdk.FunctionToolParam).validate_python(sent["tools"][0]) == sent["tools"][0]
    items = sdk.response_input_param
    shapes = (
        *[sdk.EasyInputMessageParam] * 2,
        sdk.ResponseFunctionToolCallParam,
        items.FunctionCallOutput,
    )
    for shape, item in zip(shapes, sent["input"], strict=True):
        assert TypeAdapter(shape).validate_python(item) == item


async def test_streams_that_fail_or_stop_are_retried(wire, openai, ask):
    failed = {"status": "failed", "error": {"code": "server_error", "message": "Sorry"}}
    wire.streams(*BEGUN)
    wire.streams(*BEGUN, {"type": "response.failed", "response": failed})
    wire.streams(*BEGUN, {"type": "response.completed", "response": DONE})
    heard = []
    await ask(openai, on_text=heard.append)
    assert heard == ["One moment.", None] * 2 + ["One moment."]


def text_item(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"id": phase, "type": "message", "role": "assistant", "phase": phase, "content": content}


def responds(wire, items, streamed=False, **fields):
    response = DONE | {"id": "resp", "output": items} | fields
    if not streamed:
        return wire.sends(response)
    events = [{"type": "response.created", "response": response | {"output": [], "usage": None}}]
    for at, item in enumerate(items):
        place = {"output_index": at, "content_index": 0, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "item": item, **place})
        for part in item.get("content", ()):
            events.append({"type": "response.output_text.delta", "delta": part["text"], **place})
        events.append({"type": "response.output_item.done", "item": item, **place})
    return wire.streams(*events, {"type": f"response.{response['status']}", "response": response})


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("own_model", [False, True])
async def test_reasoning_and_phase_go_back_and_commentary_is_no_answer(
    wire, connect, tool_loop, streamed, own_model
):
    thought = {"id": "rs", "type": "reasoning", "summary": [], "encrypted_content": "SEALED"}
    call = {"id": "fc", "type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    aside, answer = text_item("Checking.", "commentary"), text_item("It is 42.", "final_answer")
    responds(wire, [thought, aside, call], streamed)
    responds(wire, [aside, answer], streamed)
    given = {"strong": ChatOpenAI(model="gpt-6.1-sol")} if own_model else None
    models, heard = connect(given=given, providers={"openai": {"api": "responses"}}), []
    first, second = await tool_loop(models, on_text=heard.append if streamed else None)
    assert (first.message["content"], second.message["content"]) == ("", "It is 42.")
    assert heard == ["It is 42."] * streamed
    assert wire.paths == ["/v1/responses"] * 2
    _, _, reasoning, said, called, result = wire.requests[1]["input"]
    assert (reasoning, said["phase"], called) == (thought, "commentary", call)
    assert result == {"type": "function_call_output", "call_id": "c", "output": "42"}
    assert own_model or wire.requests[0]["include"] == ["reasoning.encrypted_content"]


async def test_azure_is_called_by_deployment_and_priced_by_model(
    wire, connect, ask, payer, monkeypatch
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", wire.url.removesuffix("v1"))
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-secret")
    roles = {"cheap": {"model": "gpt-6.1-sol", "deployment": "support"}}
    models = connect(provider="azure", roles=roles)
    models.endpoints[0].url = resolve(models.settings)["cheap"].endpoints[0].url
    responds(wire, [text_item("Hi", "final_answer")])
    await ask(models, tools=[TOOL])
    assert (wire.paths, wire.models) == (["/openai/v1/responses"], ["support"])
    assert wire.headers[0]["api-key"] == "azure-secret" and "openai-secret" not in str(wire.headers)
    assert wire.requests[0]["reasoning"] == {"effort": "low"}  # it refuses "none"
    assert total("picodollars", payer.meter) == 406 * 10**6


NEEDS_RESPONSES = (
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
    " To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


async def test_a_relay_that_passes_requests_through_is_moved_to_responses(wire, connect, ask):
    models = connect()
    wire.refuses(400, NEEDS_RESPONSES)
    for _ in range(2):
        responds(wire, [text_item("Hi", "final_answer")])
        await ask(models, "strong", tools=[TOOL])
    assert wire.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


async def test_and_moved_back_if_it_has_no_such_path(wire, connect, ask):
    for status in 400, 404, 400:
        wire.refuses(status, NEEDS_RESPONSES if status == 400 else "Not found")
    await ask(connect(roles={"strong": {"model": "gpt-6-sol"}}), "strong", tools=[TOOL])
    assert (wire.paths[-1], wire.requests[-1]["reasoning_effort"]) == (wire.paths[0], "none")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("served", "microdollars"), [("flex", 203), ("default", 406)])
async def test_the_service_tier_that_served_is_billed(
    wire, connect, ask, payer, streamed, served, microdollars
):
    roles = {"strong": {"options": {"service_tier": "flex"}}}
    models = connect(roles=roles, providers={"openai": {"api": "responses"}})
    responds(wire, [text_item("Hi", "final_answer")], streamed, service_tier=served)
    await ask(models, "verifier", on_text=list if streamed else None)
    assert wire.requests[0]["service_tier"] == "flex"
    assert total("picodollars", payer.meter) == microdollars * 10**6
    assert (models.rates("strong").output, models.rates("cheap").output) == (5, 0.5)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reason", ["content_filter", "max_output_tokens"])
async def test_an_incomplete_response_says_so(wire, openai, ask, streamed, reason):
    why = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    responds(wire, [text_item("It is", "final_answer")], streamed, **why)
    reply = await ask(openai, on_text=list if streamed else None)
    assert (reply.message["content"], reply.complete) == ("It is", False)
