import math
import os
from datetime import datetime, timedelta

import orjson
import pytest

from frugal.actions import actions
from frugal.messages import tool_call
from frugal.turn.local import open_agent

LEVELS = {"BTC": 50_000, "ETH": 2_000, "SOL": 100, "BNB": 500, "XRP": 0.5}


class Prices:
    """An OHLCV file. Each coin zigzags about its level, so its RSI is near 50, and ends on it."""

    def __init__(self, path):
        self.path, self.version = path, 0
        self.candles = {
            coin: [(level * (1 + 0.01 * math.sin(n * 2)), 10) for n in range(-59, 1)]
            for coin, level in LEVELS.items()
        }
        self.write()

    def move(self, coin, *closes, volume=10):
        self.candles[coin] += [(close, volume) for close in closes]
        self.write()

    def write(self):
        lines = [
            f"{datetime(2026, 1, 1) + timedelta(hours=n)},{coin}/USDT,{close:.4f},{volume}"
            for coin, candles in self.candles.items()
            for n, (close, volume) in enumerate(candles)
        ]
        self.path.write_text("\n".join(["time,pair,close,volume", *lines]))
        self.version += 1
        os.utime(self.path, (self.version, self.version))


@pytest.fixture
def prices(tmp_path):
    return Prices(tmp_path / "prices.csv")


@pytest.fixture
def table():
    """More of `[domains.trading]`. A test overrides it by parametrising."""
    return {}


@pytest.fixture
def settings(settings, prices, table):
    trading = {"prices": str(prices.path), "batch_seconds": 0, **table}
    return settings.model_copy(update={"domains": {"trading": trading}})


@pytest.fixture
async def agent(settings):
    async with open_agent(settings, "trading") as opened:
        yield opened


@pytest.fixture
def requests(agent):
    """Every request that reaches the provider."""
    seen = []
    agent.kit.models.provider.on_request = seen.append
    return seen


@pytest.fixture
def answer(agent):
    """Have the provider give these replies to the next requests whose prompt holds `when`.
    A dict with a `pair` is a call to `place_order`."""
    provider = agent.kit.models.provider

    def script(when, *replies):
        usual, left = provider.rules, list(replies)

        def rules(request):
            if not left or when not in request["messages"][0]["content"]:
                return usual(request)
            if isinstance(reply := left.pop(0), dict) and "pair" in reply:
                return {"role": "assistant", "tool_calls": [tool_call("place_order", reply)]}
            text = reply if isinstance(reply, str) else orjson.dumps(reply).decode()
            return {"role": "assistant", "content": text}

        provider.rules = rules

    return script


@pytest.fixture
def trade(say):
    """Ask for a trade, and confirm it."""

    async def run(text, **options):
        asked = await say(text, **options)
        assert '"yes"' in asked["reply"] or "“确认”" in asked["reply"], asked["reply"]
        return await say("yes" if text.isascii() else "确认", **options)

    return run


@pytest.fixture
def all_actions(agent):
    return lambda: agent.kit.db.run(actions.find)
