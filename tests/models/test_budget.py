import asyncio
import time

import pytest
import sqlalchemy as sa

from frugal.cost import ledger
from frugal.cost.budget import standing
from frugal.cost.meter import Payer
from frugal.errors import FrugalError
from frugal.models.errors import OverBudget
from frugal.notifications import outbox
from frugal.settings import Settings
from frugal.settings.models import Budget

DOLLAR_A_TOKEN = {"gpt-6-luna": {"input": 0, "output": 1_000_000}}
OPEN = {"turn_usd": 10**6}


def spend(wire, tokens):
    wire.says({"content": "Hi"}, {"prompt_tokens": 1, "completion_tokens": tokens})


@pytest.mark.parametrize("scope", ["turn", "thread"])
async def test_token_budgets_hold_for_a_model_with_no_price(wire, connect, ask, scope):
    models = connect(budget={f"{scope}_tokens": 5000}, roles={"cheap": {"model": "mystery"}})
    payer = Payer("shop", "t")
    wire.says({"content": "Hi"}, {"prompt_tokens": 4000, "completion_tokens": 0})
    await ask(models, on=payer)
    payer = payer if scope == "turn" else Payer("shop", "t")
    spend(wire, 500)
    await ask(models, on=payer)
    with pytest.raises(OverBudget, match=f"4,501 of budget.{scope}_tokens = 5,000"):
        await ask(models, on=payer)
    assert len(wire.requests) == 2
    assert await models.near_limit(payer) is (scope == "thread")


async def test_a_turn_is_capped_by_default(wire, connect, ask):
    with pytest.raises(OverBudget, match="turn_usd"):
        await ask(connect(prices=DOLLAR_A_TOKEN))
    assert not wire.requests


async def test_dollars_cannot_be_budgeted_for_a_model_with_no_price(connect):
    with pytest.raises(FrugalError, match="price of mystery is unknown"):
        connect(shops={"a": {"budget": {"day_usd": 5}}}, roles={"cheap": {"model": "mystery"}})


@pytest.mark.parametrize("scope", ["day", "month"])
async def test_a_shops_budget_holds_across_processes(
    wire, connect, ask, any_settings, any_db, caplog, scope
):
    wire.stand_in.latency = 0.02
    shops = {"a": {"budget": OPEN | {f"{scope}_usd": 30, "near": 0.5}}}
    processes = [connect(any_settings, OPEN, shops, prices=DOLLAR_A_TOKEN) for _ in range(3)]
    calls = [ask(each, on=Payer("a", "t"), max_tokens=5) for each in processes * 6]
    results = await asyncio.gather(*calls, return_exceptions=True)
    # A reply costs $3 and holds $5, so the ninth is the last that fits.
    assert sum(isinstance(result, OverBudget) for result in results) == 9 == len(wire.requests)
    rows = await any_db.run(standing, Settings(shops=shops), "a")
    refusals = {"refusing": True, "refused": 9, "customers_refused": 1}
    assert {"period": scope, "unit": "usd", "used": 27, "limit": 30} | refusals in rows
    assert (caplog.text.count("cheap tier"), caplog.text.count("being refused")) == (1, 1)
    assert await processes[0].near_limit(Payer("a", "new"))
    assert not await processes[0].near_limit(Payer("b", "new"))
    await ask(processes[0], on=Payer("b", "t"))


async def test_yesterday_counts_for_the_month_only(db):
    shanghai, late_utc = Budget(timezone="Asia/Shanghai"), 1_801_326_600  # 30 January, 16:30
    call = dict.fromkeys(ledger.calls.c.keys(), 1) | {"shop": "a", "held_until": None}
    call["added"] = None
    for at in late_utc - 3600, late_utc, late_utc + 86_400:
        await db.run(ledger.record, call, ledger.hour_of(at, shanghai))
    periods = "2027-01-30", "2027-01-31", "2027-01", "2027-02"
    assert [(await db.run(ledger.spent, "a", each))[0] for each in periods] == [1, 1, 2, 1]


async def test_a_spike_is_queued_once(wire, connect, ask, db):
    models = connect(budget=OPEN | {"webhook": f"{wire.url}/hook"}, prices=DOLLAR_A_TOKEN)
    earlier = {"shop": "shop", "period": ledger.hour_of(time.time() - 7200, Budget()), "tokens": 0}
    await db.run(
        sa.Connection.execute, ledger.periods.insert(), earlier | {"picodollars": 2 * 10**12}
    )
    for tokens in 5, 2, 50:
        spend(wire, tokens)
        await ask(models)
    (alert,) = await db.run(lambda each: each.execute(outbox.select()).mappings().all())
    assert (alert["shop"], alert["kind"]) == ("shop", "spike")
    assert "$7.00" in alert["text"]
