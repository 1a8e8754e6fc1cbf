import asyncio
import re

import pytest

DECIDER = "Decide whether"
BUY = {"action": "buy", "confidence": 0.7, "reason": "trend", "risk_level": "low"}
COINS = "BTC", "ETH", "SOL", "BNB", "XRP"
# Five fill a batch, so the window is never waited out.
patient = pytest.mark.parametrize("table", [{"batch_seconds": 60}])


def rsi_in(text):
    return re.search(r"RSI ([\d.]+)", text)[1]


@patient
async def test_five_pairs_in_one_message_take_one_call(say, answer, requests):
    answer(DECIDER, {str(n): BUY for n in range(1, 6)})
    report = await say("Any signals on BTC, ETH, SOL, BNB and XRP?")
    assert len(requests) == report["model_calls"] == 1
    assert re.findall(r"(\w+) at \S+ buy\.", report["reply"]) == list(COINS)


@patient
async def test_five_askers_share_a_call_and_each_gets_its_own_answer(say, prices, requests):
    for step, coin in enumerate(COINS):
        prices.move(coin, prices.candles[coin][-1][0] * (1 + step / 200))
    reports = await asyncio.gather(*(say(f"Should I buy {c}?", thread=c) for c in COINS))
    [request] = requests
    facts = request["messages"][-1]["content"].replace("\\", "")
    told = dict(re.findall(r'"coin":"(\w+)".*?"rsi":([\d.]+)', facts))
    assert {r["reply"][:3]: rsi_in(r["reply"]) for r in reports} == told
    assert len(set(told.values())) == 5


@pytest.mark.parametrize("table", [{"batch_seconds": 0.05}])
async def test_customers_never_share_a_call_or_a_decision(say, requests):
    await asyncio.gather(*(say("BTC signal", thread=name, customer=name) for name in "ab"))
    await say("BTC signal")
    assert len(requests) == 3


async def test_a_decision_is_cached_until_the_market_or_the_account_moves(say, trade, prices):
    async def calls(text="Should I buy BTC?"):
        return (await say(text))["model_calls"]

    assert await calls() == 1
    prices.move("BTC", 50_001)
    report = await say("What's your advice on bitcoin?")
    assert (report["model_calls"], report["tier"]) == (0, "cache")
    assert "BTC at 50,001" in report["reply"]
    assert await calls("BTC 能买吗") == 1
    prices.move("BTC", 50_400)
    assert [await calls(), await calls()] == [1, 0]
    prices.move("BTC", 50_400, volume=20)
    assert [await calls(), await calls()] == [1, 0]
    await trade("Buy 1 ETH")
    assert await calls() == 1


async def test_a_decision_places_no_order_fresh_or_cached(say, answer, all_actions):
    answer(DECIDER, {"1": BUY})
    for _ in range(2):
        assert "BTC at 50,000: buy." in (await say("Should I buy BTC?"))["reply"]
        await say("yes")
    assert await all_actions() == []


async def test_invalid_output_is_retried_once_and_not_kept(say, answer):
    replies = [
        "买入",
        {"1": BUY | {"action": "BUY NOW"}},
        {"1": BUY | {"confidence": "0.7"}},
        {"1": BUY | {"confidence": 70}},
        {"1": BUY | {"reason": "x" * 201}},
        {"1": BUY | {"leverage": 10}},
        {"1": {"action": "buy"}},
    ]
    for bad in replies:
        answer(DECIDER, bad, bad)
        failed = await say("BTC signal")
        assert "no valid decision" in failed["reply"] and failed["model_calls"] == 2, bad
    answer(DECIDER, "买入", {"1": BUY})
    assert ": buy." in (await say("BTC signal"))["reply"]


async def test_the_strategy_overrules_the_model(say, answer, trade, prices):
    await trade("Buy 1 ETH")
    prices.move("SOL", *range(101, 115))
    answer(DECIDER, {"1": BUY}, {"1": BUY})
    assert "hold. The strategy buys no SOL" in (await say("SOL signal"))["reply"]
    prices.move("ETH", 1800)
    for text, calls in ("Should I hold ETH?", 0), ("Why did ETH crash?", 1):
        report = await say(text)
        assert "sell. The stop-loss rule" in report["reply"] and report["model_calls"] == calls


async def test_sentiment_and_anomalies_take_the_strong_model(agent, say, prices, requests):
    await say("BTC signal")
    await say("BTC 的市场情绪怎么样？")
    assert "市场情绪" in requests[-1]["messages"][-1]["content"]
    prices.move("BTC", 50_000, volume=40)
    report = await say("What is the signal on BTC?")
    assert "Anomaly: BTC" in report["reply"] and report["tier"] == "strong"
    expected = map(agent.kit.models.model, ["cheap", "strong", "strong"])
    assert [request["model"] for request in requests] == list(expected)


async def test_a_provider_that_is_down_leaves_no_claim(agent, say):
    agent.kit.models.provider.faults += ["server_error"] * (1 + agent.kit.settings.models.retries)
    assert "can't answer just now" in (await say("BTC signal"))["reply"]
    async with asyncio.timeout(10):
        assert "BTC at 50,000" in (await say("BTC signal"))["reply"]
