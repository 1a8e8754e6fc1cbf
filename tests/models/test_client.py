import asyncio
import socket
import time
from email.utils import formatdate

import pytest
import sqlalchemy as sa
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

from frugal.cost import ledger
from frugal.cost.meter import Payer, totals
from frugal.models.errors import BadOutput, ModelError
from frugal.testing.server import Served

BACKED = {"cheap": {"fallbacks": [{"model": "deepseek-flash"}]}}
LUNA, SPARE = "gpt-6-luna", "deepseek-flash"


def delta(finish=None, usage=None, **part):
    return {"choices": [{"delta": part, "finish_reason": finish}], "usage": usage}


def outcomes(db):
    with db.begin() as connection:
        return connection.execute(sa.select(ledger.calls.c["outcome", "estimated"])).all()


@pytest.fixture
def waits(monkeypatch):
    asked, sleep = [], asyncio.sleep

    async def note(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return asked


async def test_retries_back_off_then_the_fallback_answers_and_goes_first(wire, connect, ask, waits):
    models = connect(roles=BACKED, backoff=1)
    wire.refuses(503, "Overloaded", times=3)
    assert (await ask(models)).model == SPARE
    assert len(waits) == 2 and 0.5 <= waits[0] <= 1 <= waits[1] <= 2
    await ask(models)
    assert wire.models == [LUNA] * 3 + [SPARE] * 2
    models.endpoints[0].resting_until = time.time()
    assert (await ask(models)).model == LUNA


@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
async def test_retry_after_is_honoured(wire, connect, ask, waits, form):
    header = {
        "seconds": {"Retry-After": "20"},
        "milliseconds": {"retry-after-ms": "20000"},
        "date": {"Retry-After": formatdate(time.time() + 21, usegmt=True)},
    }
    wire.refuses(429, "Slow down", **header[form])
    await ask(connect())
    assert waits == [pytest.approx(20, abs=4)]


async def test_a_long_retry_after_is_not_waited_out(wire, connect, ask, waits):
    wire.refuses(429, "Slow down", **{"Retry-After": "20"})
    assert (await ask(connect(roles=BACKED))).model == SPARE
    wire.refuses(429, "Slow down", **{"Retry-After": "3600"})
    with pytest.raises(ModelError, match="rate"):
        await ask(connect())
    assert not waits


async def test_a_hanging_provider_leaves_time_for_the_fallback(wire, connect, ask):
    models = connect(roles=BACKED, timeout=0.3, retries=0)
    wire.hangs()
    assert (await ask(models)).model == SPARE


async def test_the_turn_has_one_deadline(wire, connect, ask):
    models = connect()
    await ask(models)
    wire.hangs()
    with pytest.raises(ModelError, match="timed out"):
        await ask(models, on=Payer("shop", "t", started=time.time() - 119.9))
    models.endpoints[0].resting_until = 0
    with pytest.raises(ModelError, match="timed out"):
        await ask(models, on=Payer("shop", "t", started=0))
    assert len(wire.requests) <= 2 and not models.endpoints[0].resting_until


@pytest.mark.parametrize(
    ("status", "said", "code", "told"),
    [
        (401, "Incorrect API key provided: openai-secret", None, "refused the key"),
        (400, "API key not valid: sk-ab***yz", None, "refused the key"),
        (429, "You exceeded your current quota", "insufficient_quota", "balance"),
        (402, "Insufficient Balance", None, "balance"),
        (403, "用户额度不足", None, "balance"),
        (404, "No such model", None, "no such model"),
    ],
)
async def test_final_faults_are_named_and_not_retried(
    wire, connect, ask, caplog, status, said, code, told
):
    wire.refuses(status, said, code=code, times=2)
    with pytest.raises(ModelError, match=told) as raised:
        await ask(connect(roles=BACKED))
    assert wire.models == [LUNA, SPARE]
    for secret in "openai-secret", "sk-ab", "\n":
        assert secret not in str(raised.value) + caplog.text.replace("\n", "")
    assert said[:8] not in caplog.text


async def test_quota_is_a_rate_limit_at_dashscope(wire, connect, ask, monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "k")
    wire.refuses(429, "Allocated quota exceeded", code="insufficient_quota")
    wire.says({"content": "好的"})
    assert (await ask(connect(provider="dashscope"))).message["content"] == "好的"


async def test_an_unreachable_endpoint_and_a_web_page_are_told_apart(wire, connect, ask):
    wire.script.append(Served(b"<html>Welcome</html>", headers={"content-type": "text/html"}))
    with pytest.raises(ModelError, match="base URL; most end in /v1"):
        await ask(connect(retries=0))
    models = connect(retries=0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        models.endpoints[0].url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match="unreachable"):
            await ask(models)


async def test_json_of_another_api_is_garbled_and_free(wire, connect, ask, entries):
    wire.sends({"choices": None, "status": "busy"})
    with pytest.raises(ModelError, match="base URL; most end in /v1"):
        await ask(connect(retries=0))
    assert not entries()


async def test_a_stream_with_no_label_is_read(wire, connect, ask):
    wire.streams(delta(content="Hi"), delta("stop"), "done", **{"content-type": "text/plain"})
    assert (await ask(connect(retries=0), on_text=list)).message["content"] == "Hi"


async def test_empty_replies_are_retried_and_paid_for(wire, connect, ask, payer, db):
    for content in None, "", " \n":
        wire.says({"content": content})
    with pytest.raises(BadOutput):
        await ask(connect())
    assert totals(payer.meter)["input_tokens"] == 300
    assert outcomes(db) == [("empty", 0)] * 3


@pytest.mark.parametrize(
    ("ending", "headers"),
    [
        ([], {}),
        (["done"], {}),
        ([], {"content-length": "9999"}),
        ([{"error": {"message": "Upstream failed"}}], {}),
        ([delta("error")], {}),
    ],
)
async def test_a_cut_stream_is_voided_and_retried(wire, connect, ask, db, ending, headers):
    wire.streams(delta(content="Your refund is"), *ending, **headers)
    heard = []
    reply = await ask(connect(), on_text=heard.append)
    assert heard == ["Your refund is", None, "Hello there."]
    assert reply.message == {"role": "assistant", "content": "Hello there."}
    assert [outcome == "ok" for outcome, _ in outcomes(db)] == [False, True]


async def test_running_usage_totals_count_once(wire, connect, ask, payer):
    usage = {"prompt_tokens": 90, "prompt_cache_hit_tokens": 64}
    chunks = [delta(content="a\u2028b", usage=usage | {"completion_tokens": n}) for n in (1, 2)]
    wire.streams(*chunks, delta("stop"), "done")
    assert (await ask(connect(), on_text=list)).message["content"] == "a\u2028b" * 2
    assert totals(payer.meter) == {
        "model_calls": 1,
        "input_tokens": 90,
        "cached_tokens": 64,
        "output_tokens": 2,
        "usd": 0.00000424,
        "estimated": False,
    }


async def test_missing_usage_is_counted_here_and_marked(wire, connect, ask, payer):
    wire.says({"content": "one two three"}, usage=None)
    await ask(connect())
    spent = totals(payer.meter)
    assert (spent["input_tokens"], spent["output_tokens"], spent["estimated"]) == (5, 3, True)


async def test_a_call_that_is_cancelled_midway_is_still_written_down(wire, connect, ask, db):
    models = connect(budget={"day_usd": 1})
    wire.streams(*[delta(content="word")] * 3)
    task = asyncio.create_task(ask(models, on_text=lambda _: task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert outcomes(db) == [("abandoned", 1)]


@pytest.mark.parametrize(
    "wording",
    [
        "This model's maximum context length is 8192 tokens",
        "The input token count (9000) exceeds the maximum number of tokens allowed",
        "Range of input length should be [1, 30720]",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "the request exceeds the available context size",
    ],
)
async def test_overflow_shrinks_once_then_falls_back(wire, connect, ask, wording):
    wire.refuses(400, wording, times=2)
    await ask(connect(roles=BACKED), shrink=lambda: [{"role": "user", "content": "H"}])
    sent = [(request["model"], request["messages"][0]["content"]) for request in wire.requests]
    assert sent == [(LUNA, "Hi"), (LUNA, "H"), (SPARE, "Hi")]


async def test_a_reply_that_the_cap_spoilt_is_asked_again_with_more_room(wire, connect, ask):
    call = {"id": "a", "function": {"name": "refund", "arguments": '{"amount": 1'}}
    wire.says({"tool_calls": [call]}, finish="length")
    assert "tool_calls" not in (await ask(connect(), max_tokens=5)).message
    assert [request["max_completion_tokens"] for request in wire.requests] == [5, 1000]


@pytest.mark.parametrize(
    ("complaint", "name", "value"),
    [
        ("To use function tools, set reasoning_effort to 'none'.", "reasoning_effort", "none"),
        ("Unrecognized request argument: reasoning_effort", "reasoning_effort", None),
        ("Extra inputs are not permitted: stream_options", "stream_options", None),
        ("Unsupported parameter: 'max_completion_tokens'", "max_tokens", 5000),
    ],
)
async def test_a_refused_parameter_is_mended_for_good(wire, connect, ask, complaint, name, value):
    models = connect()
    wire.refuses(400, complaint)
    for _ in range(2):
        await ask(models, "strong", on_text=list)
    assert [request.get(name) == value for request in wire.requests] == [False, True, True]


async def test_prefer_and_unlike_choose_the_model(connect, ask):
    models = connect(roles=BACKED)
    assert (await ask(models, prefer=SPARE)).model == SPARE
    assert (await ask(models, "strong", prefer=SPARE)).model == "gpt-6.1-sol"
    assert (await ask(models, "verifier", unlike="openai/gpt-6.1-sol")).model == LUNA
    alone = connect(roles={"strong": {"model": LUNA}, "embeddings": {"model": "e"}})
    assert (await ask(alone, "verifier", unlike=LUNA)).model == LUNA


class Verdict(BaseModel):
    approve: bool


async def test_structured_output_is_validated_and_retried_once(wire, connect, payer):
    models, asked = connect(), [{"role": "user", "content": "Well?"}]
    for content in "Yes!", '```json\n{"approve": true}\n```', "{}", '{"approve": 7}':
        wire.says({"content": content})
    assert (await models.structured("verifier", asked, payer, Verdict, purpose="verify")).approve
    with pytest.raises(BadOutput):
        await models.structured("verifier", asked, payer, Verdict, purpose="verify")
    assert totals(payer.meter)["model_calls"] == 4
    for request in wire.requests:
        assert request["messages"][0]["content"].splitlines()[-1].startswith("JSON schema: {")


async def test_embeddings_come_in_order_and_are_billed(wire, connect, payer):
    models = connect(roles={"embeddings": {"model": "text-embedding-3-small"}})
    rows = [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]
    wire.sends({"data": rows, "usage": {"prompt_tokens": 50}})
    assert await models.embed(["a", "b"], payer) == [[1, 0], [0, 1]]
    assert wire.requests[0]["input"] == ["a", "b"]
    assert totals(payer.meter)["usd"] == 0.000001


async def test_nothing_of_a_call_reaches_a_graphs_stream(connect, ask):
    models, heard = connect(), []

    async def node(state):
        await ask(models, on_text=heard.append)

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    modes = ["values", "updates", "messages", "custom"]  # all that a customer may ask for
    events = [str(event) async for event in graph.astream({"messages": []}, stream_mode=modes)]
    assert heard and events
    assert not [event for event in events if "Hello" in event or LUNA in event]
