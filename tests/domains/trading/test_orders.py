import asyncio
import shutil
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.domains.trading.desk import Account, now
from frugal.actions import approvals
from frugal.errors import ToolError
from frugal.session import Identity
from frugal.settings import Settings
from frugal.storage import transcript
from frugal.turn.local import open_agent

AGENT, VERIFIER = "You assist with", "An agent proposed"
ORDER = {"pair": "BTC", "action": "buy", "confidence": 0.8, "reason": "RSI", "risk_level": "low"}
ME = Identity("sample", "demo")


async def account_of(agent):
    return (await now(agent.kit.session(ME, "t"))).account


async def test_a_trade_is_checked_by_another_model_and_fills_at_a_fresh_price(
    agent, say, prices, requests
):
    asked = await say("Buy 0.1 BTC")
    assert "buy 0.1 BTC at no more than 50,500" in asked["reply"]
    assert (await account_of(agent)).trades == 0
    prices.move("BTC", 50_200)
    done = await say("yes")
    assert "bought 0.1 BTC at 50,200" in done["reply"] and not done["pending"]
    *_, proposer, verifier = (request["model"] for request in requests)
    assert proposer != verifier
    await say("yes")
    account = await account_of(agent)
    assert (account.trades, account.cash) == (1, 100_000 - 5_020)


async def test_a_price_past_the_confirmed_bound_fills_nothing(agent, say, prices, requests):
    await say("Buy 0.1 BTC")
    prices.move("BTC", 50_600)
    assert "could not be done" in (await say("yes"))["reply"]
    assert "past the bound of 50,500" in str(requests)
    assert (await account_of(agent)).trades == 0


@pytest.mark.parametrize(
    ("verdict", "why"),
    [
        ({"approve": False, "reason": "不建议买入"}, "verifier"),
        ({"approve": False, "reason": "买入"}, "verifier"),
        ("不建议买入", "unverified"),
    ],
)
async def test_only_a_structured_yes_agrees(agent, answer, trade, all_actions, verdict, why):
    answer(AGENT, *[ORDER | {"value": 5000, "reason": "买入"}] * 2)  # by each tier
    answer(VERIFIER, verdict, verdict)
    assert (await trade("帮我买入 5000 USDT 的比特币"))["pending"]
    [action] = await all_actions()
    assert (action["status"], action["reasons"][0]["code"]) == ("waiting", why)
    assert action["verdict"] == (verdict if isinstance(verdict, dict) else None)
    assert "置信度 80%，低风险：买入" in action["text"]
    assert action["arguments"].items() >= {"action": "buy", "risk_level": "low"}.items()
    assert (await account_of(agent)).trades == 0


async def test_staff_approve_once_and_at_the_price_of_that_moment(
    agent, answer, trade, prices, all_actions
):
    answer(VERIFIER, {"approve": False, "reason": "no"})
    await trade("Buy 0.1 BTC")
    prices.move("BTC", 49_900)
    [action] = await all_actions()
    await asyncio.gather(*(approvals.settle(agent.kit, action, name, True) for name in "abc"))
    account = await account_of(agent)
    assert (account.trades, account.position("BTC").cost) == (1, 49_900)


async def test_an_invalid_order_is_never_proposed(say, answer, all_actions):
    order = ORDER | {"quantity": 0.01}
    faults = [
        {"action": "hold"},
        {"action": "买入"},
        {"confidence": 80},
        {"confidence": "high"},
        {"reason": ""},
        {"risk_level": None},
        {"quantity": -1},
        {"quantity": 1e-12},
        {"quantity": None},
        {"value": 100},
        {"pair": "BTC/EUR"},
    ]
    for fault in faults:
        answer(AGENT, order | fault, order | fault)
        await say("Buy 0.01 BTC")
        assert await all_actions() == [], fault
    answer(AGENT, order, order)
    await say("Buy 0.01 BTC")
    assert len(await all_actions()) == 1


async def test_the_share_in_one_coin_is_capped_over_all_trades(say, trade):
    assert "leave 10,000.00 USDT" in (await say("Buy 10001 USDT of BTC"))["reply"]
    await trade("Buy 6000 USDT of BTC")
    assert "leave 4,000.00 USDT" in (await say("Buy 0.1 BTC"))["reply"]
    assert "Done" in (await trade("Buy 4000 USDT of BTC"))["reply"]


@pytest.mark.parametrize("table", [{"cash": 1000, "strategy": {"max_position": 1}}])
async def test_the_strategy_is_configuration_and_cash_is_never_overdrawn(say, trade, requests):
    await trade("Buy 900 USDT of BTC")
    assert "max_position:1" in requests[0]["messages"][-3]["content"]
    assert "leave 100.00 USDT" in (await say("Buy 101 USDT of ETH"))["reply"]


async def test_rsi_bounds_hold_except_against_a_stop_loss(agent, say, trade, prices):
    prices.move("SOL", *range(101, 115))
    assert "above 70" in (await say("Buy 1 SOL"))["reply"]
    prices.move("ETH", *[2000] * 40)
    await trade("Buy 1 ETH")
    prices.move("ETH", 1980, 1960, 1940, 1901)
    assert "below 30" in (await say("Sell ETH"))["reply"]
    prices.move("ETH", 1900)
    assert "past the 5% stop-loss" in (await say("BTC price"))["reply"]
    assert "past the 5% stop-loss" in (await say("Buy 0.1 ETH"))["reply"]
    assert "stop-loss, sold 1 ETH at 1,900" in (await trade("Sell ETH"))["reply"]
    account = await account_of(agent)
    assert (account.held, account.realised) == ({}, -100)


async def test_no_more_is_sold_than_is_held(say, trade):
    assert "You hold no BTC" in (await say("Sell BTC"))["reply"]
    await trade("Buy 0.1 BTC")
    assert "only 0.1 BTC" in (await say("Sell 0.2 BTC"))["reply"]


async def test_one_order_confirmed_in_two_threads_fills_once(agent, say):
    for thread in "ab":
        await say("Buy 0.01 BTC", thread=thread)
    await asyncio.gather(*(say("yes", thread=thread) for thread in "ab"))
    assert (await account_of(agent)).trades == 1


async def test_fills_are_once_a_key_and_cannot_race_past_the_cap(any_settings, prices):
    async with open_agent(any_settings, "trading") as agent:
        session, tool = agent.kit.session(ME, "t"), agent.kit.tools["place_order"]

        def fill(key):
            return tool.run(replace(session, action_key=key), ORDER | {"value": 4000})

        first, again = await asyncio.gather(fill("a"), fill("a"))
        others = await asyncio.gather(*map(fill, "bcd"), return_exceptions=True)
        assert sorted(isinstance(each, ToolError) for each in others) == [False, True, True]
        assert (await account_of(agent)).cash == 92_000
        prices.path.unlink()
        assert first == again == await fill("a")


async def test_accounts_are_private_and_can_be_forgotten(forget, agent, say, trade):
    await trade("Buy 0.1 BTC")
    assert "Cash 100,000.00" in (await say("balance", thread="u", customer="other"))["reply"]
    assert "Cash 100,000.00" in (await say("balance", shop="other"))["reply"]
    assert "Cash 95,000.00" in (await say("balance", thread="v"))["reply"]
    await forget(agent, "sample", "demo")
    assert (await account_of(agent)).trades == 0


async def test_key_events_outlast_1000_turns(agent, say, trade, prices, requests):
    await trade("Buy 1 ETH")
    prices.move("ETH", 1850, volume=50)
    await say("ETH price")
    await trade("止损 ETH")
    for hundred in range(10):
        turns = [
            message
            for n in range(hundred * 100, hundred * 100 + 99)
            for message in (
                {"role": "user", "content": f"BTC price? ({n})"},
                transcript.reply(f"BTC: {50_000 + n} USDT."),
            )
        ]
        await agent.kit.db.run(transcript.append, "sample", "t", turns)
        report = await say("Tell me about the strategy")
    assert report["view"]["folds"] > 1
    last = [request for request in requests if "tools" in request][-1]
    notes, session = last["messages"][1]["content"], agent.kit.session(ME, "t")
    await session.conversation.catch_up()
    for event in "bought 1 ETH at 2,000", "Anomaly: ETH -7%", "1,850 止损卖出 1 ETH":
        assert event in notes
        assert event in await agent.kit.tools["recall"].run(session, {"query": event})
    assert "bought 1 ETH at 2,000" in (await say("List my trades"))["reply"]


AMOUNTS = st.decimals("0.01", "1000", places=2)


@given(st.lists(st.tuples(st.sampled_from("AB"), st.booleans(), AMOUNTS, AMOUNTS)))
def test_cash_and_cost_always_add_up_to_the_start_and_the_profit(steps):
    account = Account(cash=1000)
    for coin, is_buy, quantity, price in steps:
        bought = quantity if is_buy else -min(quantity, account.position(coin).quantity)
        account = Account(**account.after(coin, bought, price).model_dump(mode="json"))
    cost = sum(each.quantity * each.cost for each in account.held.values())
    assert abs(account.cash + cost - 1000 - account.realised) < Decimal("1e-12")


async def test_an_account_stored_in_format_1_opens(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "storage/formats/1.zip", tmp_path / "old")
    async with open_agent(Settings(home=tmp_path / "old"), "trading") as agent:
        report = await agent.chat("balance", Identity("old", "c3"), "trade")
    assert "0.01549385 BTC" in report["reply"]
