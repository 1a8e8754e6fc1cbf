"""A coin's recent candles, what code works out from them, and the sample feed."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from random import Random
from statistics import fmean
from typing import Any

from frugal import FrugalError

FEWEST, MOST = 35, 200  # candles: MACD needs the first, and older ones no longer move the RSI
JUMP, SURGE = 0.04, 3  # an anomaly: this move in one candle, or this many times the usual volume
SAMPLE = {"BTC": 64_000, "ETH": 3_200, "SOL": 150, "BNB": 580, "XRP": 0.6}


@dataclass(frozen=True)
class Series:
    at: datetime  # of the last candle
    closes: list[float]
    volumes: list[float]

    @property
    def price(self) -> Decimal:
        return Decimal(str(self.closes[-1]))

    @property
    def change(self) -> float:
        return self.closes[-1] / self.closes[-2] - 1

    @property
    def volume(self) -> float:
        """As a multiple of the usual."""
        return self.volumes[-1] / (fmean(self.volumes[-21:-1]) or self.volumes[-1] or 1)

    @property
    def is_anomaly(self) -> bool:
        return abs(self.change) >= JUMP or self.volume >= SURGE

    @cached_property
    def indicators(self) -> dict[str, Any]:
        """The first use loads the library, so async code asks in a thread."""
        import numpy

        try:
            import talib
        except ImportError:
            raise FrugalError("Trading needs TA-Lib: pip install ta-lib") from None

        closes = numpy.array(self.closes, dtype=float)
        line, signal, _ = talib.MACD(closes, 12, 26, 9)
        upper, _, lower = talib.BBANDS(closes, 20, 2, 2)
        # TA-Lib gives 0 for a price that never moves, which would read as oversold.
        rsi = talib.RSI(closes, 14)[-1] if closes.min() < closes.max() else 50
        rest = {"macd": line, "signal": signal, "band_low": lower, "band_high": upper}
        return {"rsi": round(float(rsi), 1), **{k: rounded(v[-1], 4) for k, v in rest.items()}}


Market = dict[str, Series]  # by coin


def rounded(number: float, digits: int = 6) -> float:
    return float(f"{number:.{digits}g}")


@lru_cache(maxsize=1)
def sample(seed: int, minute: int) -> Market:
    """Hourly candles up to this minute: seeded waves, and every few days a crash that fades."""
    market = {}
    for coin, level in SAMPLE.items():
        chance = Random(f"{seed} {coin}")
        waves = [
            (0.0022 * n**0.55, chance.uniform(n, 2 * n), chance.random()) for n in (3, 9, 27, 81)
        ]
        every, start = chance.randint(70, 140), chance.randint(0, 140)
        closes, volumes = [], []
        for hour in (minute / 60 - back for back in reversed(range(MOST))):
            swing = sum(size * math.sin(math.tau * (hour / n + phase)) for size, n, phase in waves)
            since_crash = (hour + start) % every
            closes.append(rounded(level * math.exp(swing - 0.07 * math.exp(-since_crash / 12))))
            volumes.append((1 + 0.6 * math.sin(hour / 2 + start)) * (7 if since_crash < 1 else 1))
        market[coin] = Series(datetime.fromtimestamp(minute * 60, UTC), closes, volumes)
    return market
