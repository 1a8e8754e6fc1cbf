"""Every call that may have been billed is in the ledger, and counts against the budgets."""

import asyncio
import socket
import subprocess
import sys
import time

import pytest
import sqlalchemy as sa

from frugal.cost import ledger
from frugal.cost.budget import standing
from frugal.cost.meter import Payer, totals
from frugal.cost.requests import calls_of
from frugal.models.errors import ModelError, OverBudget
from frugal.settings import Settings
from frugal.testing.server import Served

LONG = [{"role": "user", "content": "word " * 4000}]
HALF = b'{"choices": [{"message": {"content": "Your ref'
JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    "served",
    [
        Served(HALF, 200, JSON),
        Served(HALF, 200, {}),
        Served(HALF, 200, JSON | {"content-length": "9999"}),
        Served(b"", seconds=30),
        Served(b"Gateway Timeout", 504),
        Served(b"\n\n", 200, {}),
        Served(b'{"error": {"message": "The upstream model failed"}}', 200, JSON),
    ],
    ids=["half a body", "untyped", "dropped", "timeout", "gateway timeout", "blank", "late error"],
)
async def test_a_reply_that_never_came_is_estimated_and_trips_the_budget(
    wire, connect, ask, payer, entries, served
):
    wire.script += [served] * 3
    with pytest.raises(OverBudget):
        await ask(connect(timeout=0.5, budget={"day_tokens": 18_000}), messages=LONG)
    assert len(wire.requests) == 2 and totals(payer.meter)["estimated"]
    rows = [(row.estimated, round(row.input_tokens, -2), row.picodollars > 0) for row in entries()]
    assert rows == [(1, 4000, True)] * 2


async def test_a_refusal_or_no_connection_costs_nothing(wire, connect, ask, payer, entries):
    for status in 429, 500, 400:
        wire.refuses(status, "No")
    with pytest.raises(ModelError):
        await ask(connect())
    models = connect()
    with socket.socket() as deaf, pytest.raises(ModelError, match="unreachable"):
        deaf.bind(("127.0.0.1", 0))
        models.endpoints[0].url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        await ask(models)
    assert not entries() and not payer.meter


async def test_what_comes_in_place_of_a_stream(wire, connect, ask, entries):
    heard = []
    wire.script += [Served(b"<html>"), Served(HALF)]
    wire.streams()
    wire.says({"content": "Whole."})
    await ask(connect(retries=3), on_text=heard.append)
    assert [row.outcome for row in entries()] == ["cut", "cut", "ok"] and heard == ["Whole."]


async def test_an_error_in_a_stream_and_usage_with_no_choices(wire, connect, ask, entries):
    wire.streams({"error": {"message": "The upstream model failed"}})
    await ask(connect(), on_text=[].append)
    wire.sends({"usage": {"input_tokens": 50, "cache_read_input_tokens": 20, "output_tokens": 7}})
    await ask(connect())
    assert [(row.outcome, row.estimated) for row in entries()[::2]] == [("server", 1), ("empty", 0)]
    assert entries()[2].input_tokens == 70


async def test_a_relays_cache_writes_are_billed(wire, connect, ask, payer):
    cache = {"cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2000}
    wire.says({"content": "Hi"}, {"prompt_tokens": 10_010, "completion_tokens": 0} | cache)
    await ask(connect(), "strong")
    assert totals(payer.meter)["usd"] == (10 * 2 + 10_000 * 0.1 + 2000 * 2.5) / 1e6


CALLER = """
import asyncio
from frugal.cost.meter import Payer
from frugal.models.client import Models
from frugal.settings import load_settings
from frugal.storage.database import Database
settings, asked = load_settings(), [{"role": "user", "content": "word " * 4000}]
models = Models(settings, Database(settings.database))
asyncio.run(models.complete("cheap", asked, Payer("shop", "thread"), purpose="agent"))
"""


async def test_a_killed_process_leaves_its_estimate_and_no_more(
    wire, connect, ask, any_settings, any_db, monkeypatch
):
    monkeypatch.setenv("FRUGAL_DATABASE_URL", any_settings.database_url)
    wire.hangs()
    with subprocess.Popen([sys.executable, "-c", CALLER]) as process:
        while not wire.requests and process.poll() is None:
            await asyncio.sleep(0.05)
        process.kill()
    [row] = await any_db.run(lambda connection: connection.execute(ledger.calls.select()).all())
    assert (row.outcome, row.estimated, row.output_tokens) == ("unfinished", 1, 400)
    estimate = row.input_tokens + 400
    assert (await any_db.run(standing, Settings(), "shop"))[1]["used"] == estimate

    await any_db.run(sa.Connection.execute, ledger.calls.update().values(held_until=time.time()))
    for scope in "thread", "day":
        with pytest.raises(OverBudget, match=f"{estimate:,} of budget.{scope}_tokens"):
            await ask(connect(any_settings, {f"{scope}_tokens": 5000}))
    assert await ask(connect(any_settings, {"day_tokens": 6500}))


async def test_a_call_that_is_cancelled_before_it_is_sent_is_not_entered(
    wire, connect, ask, entries, monkeypatch
):
    record, loop = ledger.record, asyncio.get_running_loop()

    def cancelling(*arguments):
        loop.call_soon_threadsafe(task.cancel)
        record(*arguments)

    monkeypatch.setattr(ledger, "record", cancelling)
    task = asyncio.create_task(ask(connect()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not entries() and not wire.requests


async def test_refusals_are_counted_until_the_limit_is_raised(connect, ask, db):
    models = connect(budget={"day_tokens": 100})
    for thread, turn in ("a", "1"), ("a", "1"), ("a", "2"), ("b", "3"):
        with pytest.raises(OverBudget):
            await ask(models, on=Payer("shop", thread, turn))
    for limit, refusing in (100, True), (5000, False):
        rows = await db.run(standing, Settings(budget={"day_tokens": limit}), "shop")
        shown = [(r["refusing"], r["refused"], r["customers_refused"]) for r in rows]
        assert shown == [(False, 0, 0), (refusing, 3, 2), (False, 0, 0), (False, 0, 0)]


@pytest.mark.own_tables
async def test_the_first_releases_ledger_opens_and_goes_on(connect, ask, any_settings, any_db):
    old, added = sa.MetaData(), ("id", "billed", "held_picodollars", "held_tokens", "held_until")
    added += ledger.PERSONAL
    columns = [sa.Column(c.name, c.type) for c in ledger.calls.c if c.name not in added]
    calls = sa.Table("frugal_ledger", old, *columns)
    sa.Table("frugal_holds", old, sa.Column("id", sa.Text))
    any_settings.home.mkdir(exist_ok=True)
    with any_db.engine.begin() as connection:
        old.create_all(connection)
        row = {c.name: c.type.python_type(1) for c in calls.c}
        connection.execute(calls.insert(), row | {"shop": "shop", "thread": "thread"})
    await ask(connect(any_settings, {"day_usd": 1}))
    listed = await any_db.run(calls_of, "shop", "thread")
    assert [(call["model"], call["request"]) for call in listed] == [
        ("1", None),
        ("gpt-6-luna", None),
    ]
    assert not sa.inspect(any_db.engine).has_table("frugal_holds")


async def test_a_turns_call_is_settled_in_the_next_ones_transaction(
    wire, connect, ask, db, entries
):
    # Each call holds over 800 tokens, so the second fits only once the first is settled.
    models, payer = connect(budget={"day_tokens": 1200}), Payer("shop", "t", unsettled=[])
    await ask(models, on=payer)
    assert [row.outcome for row in entries()] == ["unfinished"]
    await ask(models, on=payer)
    assert [row.outcome for row in entries()] == ["ok", "unfinished"]
    [settle] = payer.unsettled
    for _ in range(2):
        await db.run(settle)
    used = (await db.run(standing, Settings(), "shop"))[1]["used"]
    assert used == totals(payer.meter)["input_tokens"] + totals(payer.meter)["output_tokens"]


async def test_a_call_with_no_limits_takes_one_transaction_of_four_statements(connect, ask):
    models, payer, seen = connect(), Payer("shop", "t", unsettled=[]), []
    await ask(models, on=payer)
    for event in "begin", "before_cursor_execute":
        sa.event.listen(models._db.engine, event, lambda *_, e=event: seen.append(e))
    await ask(models, on=payer)
    assert seen == ["begin", *["before_cursor_execute"] * 4]
