import asyncio
import time

import sqlalchemy as sa

from frugal.actions import actions
from frugal.conversations import retention, threads
from frugal.session import Identity
from frugal.settings.shop import ShopSettings
from frugal.storage import transcript
from frugal.turn.local import open_agent

DEMO = Identity("sample", "demo")


def traces(settings, word):
    files = (path for path in settings.home.rglob("*") if path.is_file())
    return [path.name for path in files if word.encode() in path.read_bytes()]


async def test_forget_during_a_model_call_leaves_nothing(forget, agent, say, model, settings):
    await say("Are zanzibar lighthouses painted every year?", thread="zanzibar")
    in_flight, go_on = asyncio.Event(), asyncio.Event()
    complete = agent.kit.models.complete

    async def held(*arguments, **named):
        in_flight.set()
        await go_on.wait()
        return await complete(*arguments, **named)

    agent.kit.models.complete = held
    turn = asyncio.create_task(say("And who paints them in zanzibar?", thread="zanzibar"))
    await in_flight.wait()
    async with open_agent(settings) as other:
        assert await forget(other, "sample", "demo") == ["zanzibar"]
    go_on.set()
    [error] = await asyncio.gather(turn, return_exceptions=True)
    assert "deleted" in str(error) and traces(settings, "zanzibar") == []


async def test_idle_threads_expire_unless_they_wait_for_staff(any_settings):
    said = {
        "zanzibar": ["Are zanzibar lighthouses painted every year?"],
        "approval": ["I want a refund for order 1003", "yes"],
        "ticket": ["I want to talk to a person"],
        "recent": ["hello"],
    }
    async with open_agent(any_settings) as agent:
        db = agent.kit.db
        for thread, texts in said.items():
            for text in texts:
                await agent.chat(text, DEMO, thread)
        await agent.chat("hello", Identity("north", "demo"), "another shop's")
        older = transcript.threads.update().where(transcript.threads.c.thread != "recent")
        await db.run(sa.Connection.execute, older.values(updated=time.time() - 31 * retention.DAY))
        assert await retention.expire(db, any_settings, agent.delete_checkpoints) == {}

    any_settings.shops["sample"] = ShopSettings(keep_days=30)
    async with open_agent(any_settings) as agent:
        db = agent.kit.db
        kept = {each["thread"] for each in await db.run(threads.listing, "sample")}
        assert kept == {"approval", "ticket", "recent"} and await db.run(threads.listing, "north")
        assert await db.run(actions.find, ("waiting",)) and traces(any_settings, "zanzibar") == []


async def test_forget_leaves_no_superseded_address(forget, agent, say, model, settings):
    for address in "1 Zanzibar Row", "2 Other Row":
        model.then(*[("change_address", {"order_id": "1002", "address": address})] * 2)
        await say("Tell me something about lighthouses", thread=address[0])
        assert "Done" in (await say("yes", thread=address[0]))["reply"]
    await forget(agent, "sample", "demo")
    assert traces(settings, "Zanzibar") == []
