"""Each call can be inspected, in little space, and only until its customer is forgotten."""

import asyncio

import pytest
import sqlalchemy as sa

from frugal.cost import ledger
from frugal.cost.requests import calls_of, heads, request_of
from frugal.messages import text_of, to_json
from frugal.session import Identity
from frugal.settings import Settings
from frugal.turn.local import open_agent


@pytest.fixture
def settings(tmp_path):
    without = {"free", "cache", "prefetch"}
    return Settings(home=tmp_path, models={"backoff": 0}, without=without, context={"window": 1500})


def words(request):
    return [(m["role"], text_of(m), m.get("tool_calls")) for m in request["messages"]]


async def test_every_request_is_given_back_as_it_was_sent(agent, say):
    provider, db, sent = agent.kit.models.provider, agent.kit.db, []
    provider.on_request = sent.append
    provider.faults += ["server_error", "empty"]
    for number in range(25):
        await say(f"Tell me about gift idea {number}, " + f"for a friend of {number} years " * 9)
    calls = await db.run(calls_of, "sample", "t")
    assert [call["outcome"] for call in calls[:3]] == ["server", "empty", "ok"]
    assert "overloaded" in calls[0]["error"] and calls[0]["usd"] == 0 < calls[1]["usd"]
    assert "summary" in {call["purpose"] for call in calls}
    for call, request in zip(calls, sent, strict=True):
        shown = await db.run(request_of, "sample", "t", call["request"])
        assert (words(shown), shown["tools"]) == (words(request), request.get("tools", []))
    assert await db.run(request_of, "sample", "other", calls[0]["request"]) is None
    stored = sa.select(sa.func.sum(sa.func.length(ledger.calls.c.added)))
    assert await db.run(sa.Connection.scalar, stored) < len(to_json(sent)) / 10


async def test_forget_during_a_call_leaves_only_its_bill(forget, agent, say):
    provider, db, began = agent.kit.models.provider, agent.kit.db, asyncio.Event()
    provider.on_request, provider.latency = lambda _: began.set(), 0.5
    turn = asyncio.create_task(say("Tell me about lighthouses", thread="private"))
    await began.wait()
    await forget(agent, "sample", "demo")
    await asyncio.gather(turn, return_exceptions=True)
    with db.begin() as connection:
        calls = connection.execute(ledger.calls.select()).all()
        assert {(call.thread, call.outcome, call.estimated) for call in calls} == {("", "ok", 0)}
        assert not any(getattr(call, name) for call in calls for name in ledger.PERSONAL)
        assert not connection.execute(heads.select()).all()


async def test_forgetting_one_customer_leaves_anothers_calls_whole(forget, any_settings, any_db):
    async with open_agent(any_settings) as agent:
        for customer in "first", "second":
            await agent.chat("Tell me about lighthouses", Identity("sample", customer), customer)
        [call, *_] = await any_db.run(calls_of, "sample", "second")
        before = await any_db.run(request_of, "sample", "second", call["request"])
        await forget(agent, "sample", "first")
    assert await any_db.run(request_of, "sample", "second", call["request"]) == before
    assert before["tools"] and before["messages"][0]["content"].startswith(
        agent.kit.domain.prompt[:20]
    )
