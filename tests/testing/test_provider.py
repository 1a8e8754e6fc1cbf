import time

import httpx2
import openai
import pytest
from langchain_openai import ChatOpenAI

from frugal.messages import tool_call
from frugal.testing import BASE_URL, StandIn

POLICY = {"role": "system", "content": "Be kind. " * 500}
USER = {"role": "user", "content": "Hi"}
CALL = {"role": "assistant", "content": "Let me look.", "tool_calls": [tool_call("f", {"q": "鞋"})]}
RESULT = {"role": "tool", "tool_call_id": CALL["tool_calls"][0]["id"], "content": "1"}
TOOL = {"type": "function", "function": {"name": "f"}}


def sdk(provider):
    def handle(request):
        served = provider.respond(request.url.path, request.content)
        return httpx2.Response(served.status, headers=served.headers, content=served.content)

    client = httpx2.Client(transport=httpx2.MockTransport(handle))
    return openai.OpenAI(base_url=BASE_URL, api_key="x", http_client=client)


async def test_a_plain_chat_model_works_in_process_and_on_a_port():
    provider = StandIn(lambda _: CALL)
    options = {"model": "m", "api_key": "x", "stream_usage": True}
    inside = ChatOpenAI(base_url=BASE_URL, http_async_client=provider.async_client(), **options)
    whole = await inside.ainvoke("Hi")
    with provider.serve() as url:
        first, *rest = ChatOpenAI(base_url=url, **options).stream("Hi")
        billed = httpx2.get(f"{url}/usage").json()["m"]
    for reply in whole, sum(rest, first):
        assert (reply.content, reply.tool_calls[0]["args"]) == ("Let me look.", {"q": "鞋"})
        assert (
            reply.usage_metadata["total_tokens"] * 2
            == billed["input_tokens"] + billed["output_tokens"]
        )


def test_only_a_long_identical_recent_prefix_is_cached(monkeypatch):
    client = sdk(StandIn(lambda _: CALL))

    def usage(*messages, model="m", **options):
        told = client.chat.completions.create(model=model, messages=messages, **options).usage
        details = told.prompt_tokens_details
        return told.prompt_tokens, details.cached_tokens, details.cache_write_tokens

    size, cached, written = usage(POLICY, USER)
    assert (cached, written) == (0, size)
    longer, cached, written = usage(POLICY, USER, CALL, RESULT)
    assert (cached, written) == (size, longer - size)
    assert 1024 < usage(POLICY, USER | {"content": "Yo"})[1] < size
    assert usage(POLICY, USER, model="other")[1] == usage(POLICY, USER, tools=[TOOL])[1] == 0
    assert usage(USER)[1:] == usage(USER)[1:] == (0, 0)
    later = time.monotonic() + 301
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert usage(POLICY, USER)[1] == 0


@pytest.mark.parametrize(
    "messages",
    [
        [],
        [USER, CALL],
        [USER, CALL, USER, RESULT],
        [USER, RESULT],
        [USER, CALL, RESULT, CALL, RESULT],
        [POLICY, CALL, RESULT],
        [USER, POLICY, USER],
        [USER | {"content": ""}],
        [USER | {"meta": {}}],
    ],
)
def test_invalid_requests_are_refused_and_not_billed(messages):
    provider = StandIn()
    with pytest.raises(openai.BadRequestError):
        sdk(provider).chat.completions.create(model="m", messages=messages)
    assert not provider.billed
